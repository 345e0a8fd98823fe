// The runs of one space: those in progress, those that wait for approval, and what is kept of those that have ended.
import type { Phase } from "../gate/approvals.ts";
import type { Gate } from "../gate/call-tool.ts";
import { Ledger } from "../gate/ledger.ts";
import { SpaceError } from "../protocol/errors.ts";
import type { ExecutionOptions, ResolvedLimits } from "../protocol/options.ts";
import type { Run } from "../protocol/run.ts";
import { ActiveRun, type Stop } from "./active-run.ts";

export type Start = {
  language: string;
  code: string;
  options: ExecutionOptions;
  /** The calls of the run whose `execute_code` started this one. */
  parent: Ledger | undefined;
  execute(run: ActiveRun): Promise<Run>;
};

type Listener = (run: Run | Promise<Run>) => void;

const REMEMBERED_RUNS = 1000;
const RECORDED_CODE = 16 * 1024;

const withoutOutput = ({
  id,
  status,
  exitCode,
  duration,
}: Pick<Run, "id" | "status" | "exitCode" | "duration">): Run => ({
  id,
  status,
  exitCode,
  stdout: "",
  stderr: "",
  outputs: [],
  calls: [],
  approvals: [],
  duration,
});

export class Runs {
  readonly #gate: Gate;
  readonly #limits: ResolvedLimits;
  /** Whether a run that waits comes back to its caller. */
  readonly #returnsWaiting: boolean;
  /** Each with those who wait for its next `Run`. */
  readonly #active = new Map<string, { run: ActiveRun; listeners: Listener[] }>();
  /** A ledger is kept for what its run left in the background. */
  readonly #ended = new Map<string, { ledger: Ledger; run: Run }>();
  /** For calls that name no run that is remembered, while none is in progress to take them. */
  readonly #orphans: Ledger;
  /** Any program can name an ended run, so together those get one allowance, which each new run renews. */
  readonly #background = { left: 0 };
  /** What happened while no run was there to hear of it. */
  readonly #notices = new Set<string>();

  constructor(gate: Gate, limits: ResolvedLimits, returnsWaiting: boolean) {
    this.#gate = gate;
    this.#limits = limits;
    this.#returnsWaiting = returnsWaiting;
    this.#orphans = new Ledger("background", limits.toolCalls);
    this.#orphans.takeRecords();
  }

  /** Those whose programs are going now. */
  get running(): ActiveRun[] {
    return Array.from(this.#active.values(), ({ run }) => run).filter((run) => run.hasBegun && run.phase !== "waiting");
  }

  find(runId: string): ActiveRun | undefined {
    return this.#active.get(runId)?.run;
  }

  /** Where a call that names this run is counted. */
  ledgerFor(runId: string): Ledger {
    return (this.find(runId) ?? this.#ended.get(runId) ?? this.running[0])?.ledger ?? this.#orphans;
  }

  start({ language, code, options, parent, execute }: Start): Promise<Run> {
    // What a nested run gives goes to code, which could have made it itself.
    const run = new ActiveRun(this.#limits, options, parent ?? this.#gate.shield);
    const listeners: Listener[] = [];
    this.#active.set(run.id, { run, listeners });
    if (parent) void run.enter(this.find(parent.rootId)?.phase ?? "running");
    else this.#background.left = this.#limits.toolCalls;
    for (const notice of this.#notices) run.notify(notice);
    this.#notices.clear();
    const executing = execute(run);
    const end = (ended: Run | undefined): void => {
      this.#active.delete(run.id);
      const result = ended && this.#conclude(run, ended, language, code, listeners.length === 0);
      for (const listener of listeners) listener(result ?? executing);
    };
    executing.then(end, () => end(undefined));
    return new Promise((resolve) => listeners.push(resolve));
  }

  /** The run's next `Run`: when it ends, or waits again. */
  async resume(runId: string, decisions: unknown, options: ExecutionOptions): Promise<Run> {
    const active = this.#active.get(runId);
    const next = (): Promise<Run> | undefined => active && new Promise((resolve) => active.listeners.push(resolve));
    if (!active && !this.#ended.has(runId) && runId !== this.#orphans.runId) {
      throw new SpaceError(
        "approval_not_found",
        `This space has no run "${runId}". See approvals() for those that wait.`,
      );
    }
    // A run that is being stopped takes its approvals with it.
    if (options.signal?.aborted) active?.run.listen(options);
    const stopped = active?.run.stop && (await next());
    if (stopped && options.signal?.aborted) return stopped;
    this.#gate.approvals.decide(runId, decisions);
    if (stopped) return stopped;
    active?.run.listen(options);
    const background = { id: runId, status: "completed", exitCode: 0, duration: 0 } as const;
    return next() ?? this.#ended.get(runId)?.run ?? withoutOutput(background);
  }

  async enter(runId: string, phase: Phase, wasRefused = false): Promise<void> {
    const family = Array.from(this.#active.values(), ({ run }) => run).filter(({ ledger }) => ledger.rootId === runId);
    await Promise.all(family.map((run) => run.enter(phase, wasRefused)));
    const { run, listeners = [] } = this.#active.get(runId) ?? {};
    if (phase !== "waiting" || run?.phase !== phase || run.stop || !this.#returnsWaiting) return;
    for (const listener of listeners.splice(0)) listener(run.soFar(this.#gate.approvals.list(runId)));
  }

  tellNext(notice: string): void {
    this.#notices.add(notice);
  }

  stopAll(stop: Stop): void {
    for (const { run } of this.#active.values()) run.halt(stop);
    this.#gate.approvals.denyAll(stop.error.message);
    for (const { ledger } of [{ ledger: this.#orphans }, ...this.#ended.values()]) ledger.stop(stop.error.message);
  }

  /** A run that ended with nobody listening, after its approval expired, is kept whole for `resume`. */
  #conclude(active: ActiveRun, run: Run, language: string, code: string, isUnheard: boolean): Run {
    const { history } = this.#gate;
    const { id, status, exitCode, duration, error } = run;
    const failure = error && { error: { name: error.name, message: history.cut(error.message, 1000) } };
    history.recordTokens("run", active.tally, id);
    history.record(
      { type: "run", language, code: history.cut(code, RECORDED_CODE), status, exitCode, duration, ...failure },
      id,
    );

    if (active.ledger.rootId === id) active.ledger.shared = this.#background;
    this.#ended.set(id, { ledger: active.ledger, run: isUnheard ? run : withoutOutput(run) });
    if (this.#ended.size > REMEMBERED_RUNS)
      for (const [old, { ledger }] of this.#ended) if (!ledger.busy && this.#ended.delete(old)) break;
    return run;
  }
}
