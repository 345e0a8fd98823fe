// Deciding on a space's parked runs.
import { type Restored, readDecisions } from "../../gate/approvals/approvals.ts";
import type { Gate } from "../../gate/call-tool.ts";
import type { Journal } from "../../gate/replay/journal.ts";
import { Replay } from "../../gate/replay/replay.ts";
import type { Approval, Verdict } from "../../protocol/approvals.ts";
import { SpaceError } from "../../protocol/errors.ts";
import type { DecisionEvent } from "../../protocol/history.ts";
import type { ExecutionOptions } from "../../protocol/options.ts";
import type { Run } from "../../protocol/run.ts";
import { decodeValue } from "../../protocol/values.ts";
import type { Lifetime } from "../fleet/lifetime.ts";
import type { ActiveRun } from "../runs/active-run.ts";
import { CLOCK_TICK, type Runner } from "../runs/runner.ts";
import type { Keeper } from "./keeper.ts";
import { notReplayed, type Parked } from "./parked.ts";

export type ParkedParts = {
  spaceId: string;
  gate: Gate;
  keeper: Keeper;
  runner: Runner;
  lifetime: Lifetime;
  /** The path of a file that has changed since then. */
  changedSince(time: number): Promise<string | undefined>;
};

export class ParkedRuns {
  readonly #parts: ParkedParts;

  constructor(parts: ParkedParts) {
    this.#parts = parts;
  }

  approvals(): Approval[] {
    const { spaceId, keeper } = this.#parts;
    this.expire();
    return [...keeper.parked].flatMap(([runId, { approvals }]) =>
      approvals.map(({ id, tool, input }) => ({ id, spaceId, runId, tool, input: decodeValue(input) })),
    );
  }

  /** No program is there to catch the denial, so the run ends with it. */
  expire(): void {
    for (const parked of this.#parts.keeper.parked.values()) {
      if (parked.approvals.every(({ expiresAt }) => expiresAt > Date.now())) continue;
      this.#end(parked, notReplayed(parked.run, "its approval has expired"), "expiry").catch(() => {}); // It stays queued.
    }
  }

  cancel(runId: string): Promise<Run> | undefined {
    const parked = this.#parts.keeper.parked.get(runId);
    const error = { name: "AbortError", message: "The run was cancelled." };
    return (
      parked && this.#end(parked, { ...parked.run, status: "cancelled", exitCode: 130, error, approvals: [] }, "abort")
    );
  }

  /** Nothing, with nothing decided, if the run is no longer parked as it was. */
  async resume(runId: string, decisions: unknown, options: ExecutionOptions): Promise<Run | undefined> {
    const { gate, keeper, lifetime, changedSince } = this.#parts;
    this.expire();
    const parked = keeper.parked.get(runId);
    if (!parked) return undefined;
    const verdicts = readDecisions(
      runId,
      decisions,
      new Map(parked.approvals.map((approval) => [approval.id, approval])),
    );
    if (options.signal?.aborted) return this.cancel(runId);
    if (verdicts.size === 0) return structuredClone(parked.run);
    for (const { tool } of parked.approvals) {
      await gate.catalog.findLoading(tool).catch((error) => {
        throw new SpaceError(
          error.code,
          error.message,
          "Nothing was changed. Give the space its tools again: get(id, { tools }).",
        );
      });
    }
    const changed = parked.obstacle ? undefined : await changedSince(parked.startedAt - CLOCK_TICK);
    // From here on nothing may wait, or a second decision or a cancellation could come between.
    if (keeper.parked.get(runId) !== parked || !(parked.obstacle || lifetime.machine)) return undefined;
    const obstacle = parked.obstacle ?? (changed && gate.shield.textsToModel(`${changed} has changed since it began`));
    return obstacle
      ? this.#end(parked, notReplayed(parked.run, obstacle), "abort")
      : this.#replay(parked, verdicts, options);
  }

  #replay(parked: Parked, verdicts: Map<Restored, Verdict>, options: ExecutionOptions): Promise<Run> {
    const { runner } = this.#parts;
    const { job, calls, run: before } = parked;
    const prepare = (run: ActiveRun): void => {
      const differ = (reason: string): void =>
        run.halt({ status: "interrupted", error: notReplayed(before, reason).error as never });
      const approvals = parked.approvals.map((approval) => ({ ...approval, verdict: verdicts.get(approval), differ }));
      const replay = new Replay(run.ledger.journal as Journal, calls, approvals, differ);
      run.ledger.replay = replay;
      run.amend = (ended) => {
        replay.stop();
        if (replay.hasCaughtUp) return ended;
        this.#deny(parked, "abort");
        const { status, exitCode, error } = ended;
        if (status === "interrupted" || status === "cancelled")
          return { ...before, status, exitCode, error, approvals: [] };
        const cause = ended.error ? ` (${ended.error.name}: ${ended.error.message})` : "";
        return notReplayed(before, `it ended before its call to ${replay.missing}${cause}`);
      };
    };
    // It saw the variables of earlier runs, which are gone; those of later ones it must not see.
    return runner.start({
      job: { ...job, fresh: job.fresh || runner.hasVariables(job.language, job.context) },
      options,
      id: before.id,
      prepare,
    });
  }

  #deny({ run, approvals }: Parked, by: DecisionEvent["by"]): void {
    for (const { id, tool, input } of approvals)
      this.#parts.gate.history.record(
        { type: "decision", approvalId: id, tool, approved: false, by },
        run.id,
        input.json,
      );
  }

  #end(parked: Parked, run: Run, by: DecisionEvent["by"]): Promise<Run> {
    const { gate, keeper } = this.#parts;
    gate.history.ignored.delete(run.id);
    this.#deny(parked, by);
    gate.history.recordRun(parked.job, run);
    return keeper.end(run);
  }
}
