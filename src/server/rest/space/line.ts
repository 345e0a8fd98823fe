// The server's end of the line to one caller: the tasks that wait to be fetched, and those that wait for answers.
import type { ServerResponse } from "node:http";
import type { FromCaller, Task } from "../../../protocol/callers.ts";
import { messageOf, SpaceError } from "../../../protocol/errors.ts";
import { newId } from "../../../protocol/ids.ts";
import { HEARTBEAT } from "../../../protocol/streams.ts";
import { toWire } from "../../../protocol/values.ts";
import { traceFields } from "../../../telemetry/api.ts";
import { ToolFailure } from "../../../tools/source.ts";
import type { ToolContext } from "../../../tools/tool.ts";

/** How long a caller may be silent. One that has just taken tasks may be blocked by them. */
const PATIENCE = { usual: 10_000, working: 60_000, lost: 1000 };
const DELIVERY_BYTES = 4 * 1024 * 1024;
const MAX_OUTBOX_BYTES = 256 * 1024 * 1024;
const LETTER_OVERHEAD = 100;

const ADVICE =
  "It has ended, or lost its connection. A process that has the functions can give them again with get(id, { tools, onApproval }).";

export class CallerLost extends Error {
  readonly wasSent: boolean;

  constructor(wasSent: boolean) {
    super(
      wasSent
        ? `The client that took this call did not answer, so the call may have had its effect. ${ADVICE}`
        : `No client is connected to take this call, so it did not run. ${ADVICE}`,
    );
    this.wasSent = wasSent;
  }
}

type Context = Pick<ToolContext, "abortSignal"> & Partial<Pick<ToolContext, "log" | "ask">>;
type Open = { context: Context; asked: Map<number, AbortController>; end(error: unknown, value?: unknown): void };

function errorOf({ message, details, mayAbridge, isSourceDown }: Extract<FromCaller, { type: "error" }>): Error {
  if (isSourceDown) return new SpaceError("source_unavailable", message);
  return details ? new ToolFailure(message, details, { mayAbridge }) : new Error(message);
}

export class Line {
  #epoch = newId("epoch");
  /** By number. A task's id is the number of the message that brought it. */
  readonly #outbox = new Map<number, string>();
  readonly #open = new Map<number, Open>();
  #outboxBytes = 0;
  #count = 0;
  #sent = 0;
  #batch = 0;
  #endPoll: (() => void) | undefined;
  #isFlushDue = false;
  #patience = PATIENCE.usual;
  #silentSince = performance.now();

  get isBusy(): boolean {
    return this.#open.size > 0;
  }

  /** How long its caller has been silent. Nothing is left open once that is too long. */
  check(): number {
    const silence = this.#endPoll ? 0 : performance.now() - this.#silentSince;
    if (this.isBusy && silence > this.#patience) this.lose();
    return silence;
  }

  request(task: Task & { handle: string }, context: Context): Promise<unknown> {
    const { abortSignal } = context;
    return new Promise((resolve, reject) => {
      abortSignal.throwIfAborted();
      // A caller that was given up may be just coming back.
      if (!this.isBusy && this.check() > this.#patience - PATIENCE.lost) this.#expect(PATIENCE.lost);
      const id = this.#count + 1;
      this.#post({ ...task, id, trace: traceFields() });
      const abort = (): void => {
        end(abortSignal.reason);
        if (id > this.#sent) this.#drop(id);
        else this.#post({ type: "abort", id, reason: messageOf(abortSignal.reason) });
      };
      const end = (error: unknown, value?: unknown): void => {
        this.#open.delete(id);
        abortSignal.removeEventListener("abort", abort);
        if (error) reject(error);
        else resolve(value);
      };
      abortSignal.addEventListener("abort", abort);
      this.#open.set(id, { context, asked: new Map(), end });
      if (this.#outboxBytes > MAX_OUTBOX_BYTES) this.lose();
    });
  }

  /** The messages after the one numbered `after`, as a `Delivery`. With `wait`, it waits a while for one. */
  async poll(
    { epoch, after, wait }: { epoch: string; after: number; wait: boolean },
    outgoing: ServerResponse,
  ): Promise<string> {
    for (const number of epoch === this.#epoch ? this.#outbox.keys() : []) {
      if (number > after) break;
      this.#drop(number);
    }
    this.release();
    const began = this.#epoch;
    if (wait && this.#outbox.size === 0 && !outgoing.closed) await this.#hold(outgoing);
    const messages: string[] = [];
    let [bytes, last] = [0, 0];
    for (const [number, json] of outgoing.closed ? [] : this.#outbox) {
      [bytes, last] = [bytes + json.length, number];
      if (messages.push(json) && bytes > DELIVERY_BYTES) break;
    }
    this.#sent = Math.max(this.#sent, last);
    // The end of its last poll is no sign of a caller that has hung up meanwhile.
    if (began === this.#epoch || !outgoing.closed) this.#expect(last > 0 ? PATIENCE.working : PATIENCE.usual);
    return `{"epoch":"${this.#epoch}","last":${last},"messages":[${messages.join(",")}]}`;
  }

  receive({ epoch, batch, messages }: { epoch: string; batch: number; messages: FromCaller[] }): void {
    if (epoch !== this.#epoch || batch <= this.#batch) return;
    this.#batch = batch;
    this.#silentSince = performance.now();
    for (const message of messages) {
      const open = this.#open.get(message.id);
      if (message.type === "result") open?.end(undefined, message.value);
      else if (message.type === "error") open?.end(errorOf(message));
      else if (message.type === "log") open?.context.log?.(message.text);
      else if (message.type === "withdraw") open?.asked.get(message.ask)?.abort();
      else if (open) void this.#ask(open, message);
    }
  }

  /** Ends the poll that waits, if one does. */
  release(): void {
    this.#endPoll?.();
  }

  /** If the caller does come back, the new epoch tells it that its tasks are void. */
  lose(): void {
    for (const [id, open] of this.#open) open.end(new CallerLost(id <= this.#sent));
    this.#outbox.clear();
    this.#outboxBytes = 0;
    this.#epoch = newId("epoch");
    this.#patience = 0;
  }

  #expect(patience: number): void {
    [this.#patience, this.#silentSince] = [patience, performance.now()];
  }

  #hold(outgoing: ServerResponse): Promise<void> {
    return new Promise((resolve) => {
      const end = (): void => {
        clearTimeout(timer);
        outgoing.off("close", end);
        this.#endPoll = undefined;
        resolve();
      };
      const timer = setTimeout(end, HEARTBEAT);
      outgoing.on("close", end);
      this.#endPoll = end;
    });
  }

  async #ask({ context, asked }: Open, { id, ask, question }: Extract<FromCaller, { type: "ask" }>): Promise<void> {
    const withdrawal = new AbortController();
    asked.set(ask, withdrawal);
    const verdict = await context
      .ask?.(question, withdrawal.signal)
      .catch((error) => ({ approved: false, reason: messageOf(error) }));
    asked.delete(ask);
    if (this.#open.has(id)) this.#post({ type: "verdict", id, ask, verdict });
  }

  /** What one turn of the event loop posts goes together. */
  #post(message: object): void {
    const json = toWire(message);
    this.#outbox.set(++this.#count, json);
    this.#outboxBytes += json.length + LETTER_OVERHEAD;
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    setImmediate(() => {
      this.#isFlushDue = false;
      if (this.#outbox.size > 0) this.release();
    });
  }

  #drop(number: number): void {
    this.#outboxBytes -= (this.#outbox.get(number)?.length ?? -LETTER_OVERHEAD) + LETTER_OVERHEAD;
    this.#outbox.delete(number);
  }
}
