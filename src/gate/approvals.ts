// A space's pending approvals: asking for them a batch at a time, and settling each exactly once.
import {
  type Approval,
  type Decision,
  decisionSchema,
  decisionsSchema,
  type OnApproval,
  type Question,
  type Verdict,
} from "../protocol/approvals.ts";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import type { DecisionEvent } from "../protocol/history.ts";
import { newId } from "../protocol/ids.ts";
import { parse } from "../protocol/parse.ts";
import { decodeValue, encodeValue } from "../protocol/values.ts";
import { Batch, type Pending } from "./batch.ts";
import type { History } from "./history.ts";
import type { Ledger } from "./ledger.ts";

/**
 * `asking`: the run's clock stops. `waiting`: an answer will take a while, so its program stops too.
 * Without `onApproval`, it is said again whenever a batch is complete.
 */
export type Phase = "running" | "asking" | "waiting";

export type ApprovalsParts = {
  spaceId: string;
  history: History;
  timeout: number;
  onApproval: OnApproval | undefined;
  /** `wasRefused`: every call of the batch that has just ended was denied. */
  onPhase(runId: string, phase: Phase, wasRefused?: boolean): void;
};

export type Ask = {
  ledger: Ledger;
  tool: string;
  input: unknown;
  question?: Question;
  /** How far apart the caller's concurrent calls may arrive. */
  patience: number;
  signal?: AbortSignal;
};

const MAX_PENDING = 10_000;
const MAX_PENDING_BYTES = 128 * 1024 * 1024;
/** A handler that answers sooner is a rule rather than a person, and nothing is stopped for it. */
const QUICK_ANSWER = 200;

const shown = ({ id, spaceId, runId, tool, input, question }: Pending): Approval => ({
  id,
  spaceId,
  runId,
  tool,
  input: decodeValue(input),
  ...(question && { question: structuredClone(question) }),
});

const verdictOf = (decision: Decision): Verdict => (typeof decision === "boolean" ? { approved: decision } : decision);
const denial = (reason: string): Verdict => ({ approved: false, reason });

export class Approvals {
  readonly #parts: ApprovalsParts;
  /** By run. A run that another started asks in that one's name. */
  readonly #batches = new Map<string, Batch>();
  readonly #watched = new WeakSet<Ledger>();
  #count = 0;
  #bytes = 0;

  constructor(parts: ApprovalsParts) {
    this.#parts = parts;
  }

  list(runId?: string): Approval[] {
    const batches = runId === undefined ? [...this.#batches.values()] : [this.#batches.get(runId)];
    return batches.flatMap((batch) => Array.from(batch?.pending.values() ?? [], shown));
  }

  ask({ ledger, tool, input: given, question, patience, signal }: Ask): Promise<Verdict> {
    const { spaceId, timeout, onApproval } = this.#parts;
    const input = encodeValue(given);
    if (ledger.signal.aborted || signal?.aborted) return Promise.resolve(denial("The call was aborted."));
    if (this.#count >= MAX_PENDING || this.#bytes + input.json.length > MAX_PENDING_BYTES) {
      throw new SpaceError("call_refused", `Too many calls wait for approval (${this.#count}). Make fewer at a time.`);
    }
    return new Promise((resolve) => {
      const expire = (): void => this.#settle(pending, denial(`Nobody answered within ${timeout} ms.`), "expiry");
      const withdraw = (): void => this.#settle(pending, denial("The question was withdrawn."), "abort");
      // Only a run that has not come back keeps the host process alive.
      const timer = onApproval ? setTimeout(expire, timeout) : setTimeout(expire, timeout).unref();
      const end = (verdict: Verdict): void => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", withdraw);
        resolve(verdict);
      };
      const runId = ledger.rootId;
      const pending: Pending = { id: newId("approval"), spaceId, runId, tool, input, question, ledger, resolve: end };
      signal?.addEventListener("abort", withdraw);
      this.#add(pending).gather(patience);
    });
  }

  /** Applies all of the decisions, or throws and applies none. What they leave out stays pending. */
  decide(runId: string, decisions: unknown): void {
    for (const [pending, verdict] of this.#read(runId, decisions)) this.#settle(pending, verdict, "resume");
    this.#batches.get(runId)?.gather();
  }

  denyAll(reason: string, isMeant: (pending: Pending) => boolean = () => true): void {
    for (const { pending } of this.#batches.values())
      for (const one of pending.values()) if (isMeant(one)) this.#settle(one, denial(reason), "abort");
  }

  #add(pending: Pending): Batch {
    const { runId, ledger } = pending;
    if (!this.#watched.has(ledger)) {
      this.#watched.add(ledger);
      ledger.signal.addEventListener("abort", () =>
        this.denyAll(messageOf(ledger.signal.reason), (other) => other.ledger === ledger),
      );
    }
    let batch = this.#batches.get(runId);
    if (!batch) {
      batch = new Batch(() => void this.#present(runId));
      this.#batches.set(runId, batch);
      this.#parts.onPhase(runId, "asking");
    }
    batch.pending.set(pending.id, pending);
    this.#count++;
    this.#bytes += pending.input.json.length;
    return batch;
  }

  #read(runId: string, decisions: unknown): Map<Pending, Verdict> {
    const known = this.#batches.get(runId)?.pending;
    const entries = Object.entries(parse(decisionsSchema, decisions, "decisions")).map(([id, decision]) => {
      const pending = known?.get(id);
      if (pending) return [pending, verdictOf(decision)] as const;
      const problem = `The run ${runId} has no pending approval "${id}": it is unknown, decided or expired.`;
      throw new SpaceError(
        "approval_not_found",
        `${problem} Nothing was changed. See approvals() for those that wait.`,
      );
    });
    return new Map(entries);
  }

  async #present(runId: string): Promise<void> {
    const { onApproval, onPhase } = this.#parts;
    const batch = this.#batches.get(runId);
    if (!batch || batch.asking) return;
    if (!onApproval) return onPhase(runId, "waiting");

    const asked = [...batch.pending.values()];
    const asking = { left: new Set(asked), controller: new AbortController() };
    batch.asking = asking;
    const slow = setTimeout(() => batch.asking === asking && onPhase(runId, "waiting"), QUICK_ANSWER);
    let verdicts = new Map<Pending, Verdict>();
    let otherwise = denial("onApproval gave no decision for it.");
    try {
      const answer = await onApproval(asked.map(shown), { signal: asking.controller.signal });
      const { data: forAll } = decisionSchema.safeParse(answer);
      if (forAll !== undefined) otherwise = verdictOf(forAll);
      else {
        // Those that were settled in another way meanwhile are no fault of the handler's.
        const late = new Set(asked.filter((one) => !asking.left.has(one)).map(({ id }) => id));
        const entries = Object.entries(parse(decisionsSchema, answer, "decisions"));
        verdicts = this.#read(runId, Object.fromEntries(entries.filter(([id]) => !late.has(id))));
      }
    } catch (error) {
      otherwise = denial(`onApproval failed: ${messageOf(error)}`);
    }
    clearTimeout(slow);
    for (const pending of asked) this.#settle(pending, verdicts.get(pending) ?? otherwise, "onApproval");
  }

  #settle(pending: Pending, verdict: Verdict, by: DecisionEvent["by"]): void {
    const { id, runId, tool, input } = pending;
    const { history, onPhase } = this.#parts;
    const batch = this.#batches.get(runId);
    if (!batch?.pending.delete(id)) return;
    this.#count--;
    this.#bytes -= input.json.length;
    const reason = verdict.reason === undefined ? {} : { reason: history.cut(verdict.reason, 1000) };
    const event: DecisionEvent = { type: "decision", approvalId: id, tool, approved: verdict.approved, by, ...reason };
    history.record(event, runId, input.json);
    batch.wasRefused &&= !verdict.approved;
    pending.resolve(verdict);

    const { asking } = batch;
    if (asking?.left.delete(pending) && asking.left.size === 0) {
      batch.asking = undefined;
      batch.gather();
      asking.controller.abort();
    }
    if (batch.pending.size > 0) return;
    batch.stop();
    this.#batches.delete(runId);
    onPhase(runId, "running", batch.wasRefused);
  }
}
