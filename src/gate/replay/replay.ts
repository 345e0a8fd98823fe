// Takes a run through its recorded calls again. No tool runs until it has made every one of them.
import type { CallFailure } from "../../protocol/messages.ts";
import { decodeValue, Sealed } from "../../protocol/values.ts";
import type { Restored } from "../approvals/approvals.ts";
import type { CallRequest } from "../call-tool.ts";
import { type Journal, keyOf, type RecordedCall } from "./journal.ts";

type Held = { key: string; request: CallRequest; proceed(request: CallRequest): void };

/** Threads may bring the calls in another order, so one that is not due yet waits this long for the others. */
const PATIENCE = 1500;

export class Replay {
  readonly #journal: Journal;
  readonly #approvals: ReadonlyMap<string, Restored>;
  readonly #onDifference: (reason: string) => void;
  /** The calls that have yet to be made, by their keys, with the next one last. */
  readonly #expected = new Map<string, RecordedCall[]>();
  /** Answers come in the order that they had, on which a concurrent program's later calls may depend. */
  readonly #queued = new Map<number, { request: CallRequest; call: RecordedCall }>();
  readonly #waiting: Held[] = [];
  #early: Held[] = [];
  #answered = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(journal: Journal, calls: RecordedCall[], approvals: Restored[], onDifference: (reason: string) => void) {
    this.#journal = journal;
    this.#approvals = new Map(approvals.map((approval) => [approval.id, approval]));
    this.#onDifference = onDifference;
    for (const call of calls) {
      const same = this.#expected.get(call.key) ?? [];
      this.#expected.set(call.key, same);
      same.push(call);
    }
    for (const same of this.#expected.values()) same.reverse();
  }

  get hasCaughtUp(): boolean {
    return this.#expected.size === 0;
  }

  /** A recorded call that has not been made. */
  get missing(): string | undefined {
    return this.#expected.values().next().value?.at(-1)?.name;
  }

  take(request: CallRequest, proceed: Held["proceed"]): void {
    const held = { key: keyOf(request), request, proceed };
    if (this.#match(held)) {
      for (let count = Infinity; this.#early.length < count; ) {
        count = this.#early.length;
        this.#early = this.#early.filter((early) => !this.#match(early));
      }
      this.#timer?.refresh();
    } else this.#early.push(held);

    if (this.hasCaughtUp) this.#release();
    else if (this.#early.length > 0) this.#timer ??= setTimeout(() => this.#differ(), PATIENCE).unref();
  }

  /** Refuses what is held, so that its program's allowance of open calls comes back. */
  stop(): void {
    clearTimeout(this.#timer);
    for (const { request } of [...this.#waiting.splice(0), ...this.#early.splice(0), ...this.#queued.values()])
      request.reject("call_refused", { message: "The run has ended." });
    this.#queued.clear();
  }

  #match({ key, request, proceed }: Held): boolean {
    const same = this.#expected.get(key);
    const call = same?.at(-1);
    if (!same || !call || call.after > this.#answered) return false;
    same.pop();
    if (same.length === 0) this.#expected.delete(key);
    const followed = this.#journal.follow(request, key);
    if (call.answer) {
      this.#queued.set(call.answer.turn, { request: followed, call });
      for (let due = this.#queued.get(this.#answered); due; due = this.#queued.get(this.#answered))
        this.#answer(due.request, due.call);
    } else {
      request.setAside();
      this.#waiting.push({
        key,
        proceed,
        request: { ...followed, restored: this.#approvals.get(call.approvalId ?? "") },
      });
    }
    return true;
  }

  #answer(request: CallRequest, { answer, logs }: RecordedCall): void {
    const { ledger, name } = request;
    const { value, error } = answer ?? {};
    this.#queued.delete(this.#answered++);
    try {
      ledger.close(
        ledger.admit(name, () => {}),
        !error,
      );
    } catch {
      // It was refused for the run's limit the first time too, which the record says.
    }
    for (const line of logs) request.log(line);
    if (error && value) request.reject(error, decodeValue(value) as CallFailure);
    else request.resolve(value && new Sealed(value));
  }

  #release(): void {
    clearTimeout(this.#timer);
    for (const { request, proceed } of this.#waiting.splice(0)) proceed(request);
    for (const { key, request, proceed } of this.#early.splice(0)) proceed(this.#journal.follow(request, key));
  }

  #differ(): void {
    const [made, due] = [this.#early[0]?.request.name, this.missing];
    if (made === undefined) this.#timer = undefined;
    else
      this.#onDifference(
        made === due ? `its call to ${made} had other arguments` : `it called ${made} where it had called ${due}`,
      );
  }
}
