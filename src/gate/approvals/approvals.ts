// A space's pending approvals: asking for them a batch at a time, and settling each exactly once.
import {
  type Approval,
  type Decision,
  decisionSchema,
  decisionsSchema,
  type OnApproval,
  type Question,
  type Verdict,
} from "../../protocol/approvals.ts";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import type { DecisionEvent } from "../../protocol/history.ts";
import { newId } from "../../protocol/ids.ts";
import { parse } from "../../protocol/parse.ts";
import { decodeValue, encodeValue } from "../../protocol/values.ts";
import type { History } from "../history/history.ts";
import type { Ledger } from "../ledger.ts";
import { Batch, type Pending } from "./batch.ts";

/**
 * `asking`: the run's clock stops. `waiting`: an answer will take a while, so its program stops too.
 * Without `onApproval`, it is said again whenever a batch is complete.
 */
export type Phase = "running" | "asking" | "waiting";

export type ApprovalsParts = {
  spaceId: string;
  history: History;
  timeout: number;
  /** Nobody is asked until it resolves. */
  onBatch(runId: string): Promise<void> | undefined;
  /** `wasRefused`: every call of the batch that has just ended was denied. */
  onPhase(runId: string, phase: Phase, wasRefused?: boolean): void;
};

/** An approval that outlives its run's process. In a replay it has the decision, and a way to say that it does not fit. */
export type Restored = Pick<Pending, "id" | "tool" | "input" | "expiresAt"> & {
  verdict?: Verdict;
  differ?(reason: string): void;
};

export type Ask = {
  ledger: Ledger;
  tool: string;
  input: unknown;
  question?: Question;
  /** How far apart the caller's concurrent calls may arrive. */
  patience: number;
  signal?: AbortSignal;
  restored?: Restored;
  /** Told of the approval's id. */
  onApproval?(id: string): void;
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

/** Throws unless every decision is well formed, and for one of the run's `pending` approvals. */
export function readDecisions<Item>(
  runId: string,
  decisions: unknown,
  pending: ReadonlyMap<string, Item> | undefined,
): Map<Item, Verdict> {
  const entries = Object.entries(parse(decisionsSchema, decisions, "decisions")).map(([id, decision]) => {
    const item = pending?.get(id);
    if (item) return [item, verdictOf(decision)] as const;
    const problem = `The run ${runId} has no pending approval "${id}": it is unknown, decided or expired.`;
    throw new SpaceError("approval_not_found", `${problem} Nothing was changed. See approvals() for those that wait.`);
  });
  return new Map(entries);
}

export class Approvals {
  onApproval: OnApproval | undefined;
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

  get isBusy(): boolean {
    return this.#count > 0;
  }

  /** A tool's own question cannot outlive the tool. */
  toRestore(runId: string): Restored[] {
    const pending = [...(this.#batches.get(runId)?.pending.values() ?? [])].filter(({ question }) => !question);
    return pending.map(({ id, tool, input, expiresAt }) => ({ id, tool, input, expiresAt }));
  }

  ask({ ledger, tool, input: given, question, patience, signal, restored, onApproval }: Ask): Promise<Verdict> {
    const { spaceId, timeout } = this.#parts;
    const input = encodeValue(given);
    if (restored && (restored.tool !== tool || restored.input.json !== input.json)) {
      restored.differ?.(`the input of ${tool} is no longer the one that was shown for approval`);
      return new Promise(() => {}); // Its call fails with the run.
    }
    const { id = newId("approval"), expiresAt = Date.now() + timeout } = restored ?? {};
    onApproval?.(id);
    if (ledger.signal.aborted || signal?.aborted) return Promise.resolve(denial("The call was aborted."));
    if (this.#count >= MAX_PENDING || this.#bytes + input.json.length > MAX_PENDING_BYTES) {
      throw new SpaceError("call_refused", `Too many calls wait for approval (${this.#count}). Make fewer at a time.`);
    }
    return new Promise((resolve) => {
      const expire = (): void => this.#settle(pending, denial(`Nobody answered within ${timeout} ms.`), "expiry");
      const withdraw = (): void => this.#settle(pending, denial("The question was withdrawn."), "abort");
      // Only a run that has not come back keeps the host process alive.
      const timer = setTimeout(expire, Math.max(0, expiresAt - Date.now()));
      if (!this.onApproval) timer.unref();
      const end = (verdict: Verdict): void => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", withdraw);
        resolve(verdict);
      };
      const runId = ledger.rootId;
      const pending: Pending = { id, expiresAt, spaceId, runId, tool, input, question, ledger, resolve: end };
      signal?.addEventListener("abort", withdraw);
      this.#add(pending).gather(patience);
      if (restored?.verdict) this.#settle(pending, restored.verdict, "resume");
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
    return readDecisions(runId, decisions, this.#batches.get(runId)?.pending);
  }

  async #present(runId: string): Promise<void> {
    const { onApproval } = this;
    const { onPhase, onBatch } = this.#parts;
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
      await onBatch(runId);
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
