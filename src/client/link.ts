// The caller's end of the line over which the server uses its functions: it polls for tasks, and posts answers.
import type { Delivery, FromCaller, ToCaller } from "../protocol/callers.ts";
import { messageOf } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import { HEARTBEAT } from "../protocol/streams.ts";
import { toWire } from "../protocol/values.ts";
import { joinTrace, NO_CONTEXT } from "../telemetry/api.ts";
import { type Api, pause } from "./http.ts";
import { type Held, Tasks } from "./tasks.ts";

const IDLE_POLL = 2000;
/** Runs often follow one another, and then share a poll. */
const LINGER = 50;
const BATCH_BYTES = 1024 * 1024;

type Letter = { id: number; json: string };
type Batch = { epoch: string; letters: Letter[]; body: string };

/**
 * An open request keeps a process alive, and web APIs have no way around that. So a poll waits at the server only while
 * there is work. Otherwise it comes back at once, and the next follows on a timer that keeps nothing alive.
 */
export class Link {
  readonly id = newId("caller");
  readonly #api: Api;
  readonly #tasks: Tasks;
  readonly #held: Held;
  #epoch = "";
  #heard = 0;
  #batch = 0;
  #outbox: Letter[] = [];
  #isPosting = false;
  #isPolling = false;
  #holds = 0;
  /** The polls since the last sign of work. */
  #quiet = 0;
  #lingering: ReturnType<typeof setTimeout> | undefined;
  #endWait = (): void => {};
  #endRest = (): void => {};

  constructor(api: Api, held: Held) {
    this.#api = api;
    this.#held = held;
    this.#tasks = new Tasks(held, (message) => this.#send(message));
  }

  /** Tasks are taken without delay until the work is done. */
  async during<Value>(work: () => Promise<Value>): Promise<Value> {
    this.#holds++;
    this.#endRest();
    this.watch();
    try {
      return await work();
    } finally {
      if (--this.#holds === 0 && this.#isPolling) {
        clearTimeout(this.#lingering);
        this.#lingering = setTimeout(() => {
          this.#lingering = undefined;
          if (this.#holds === 0) this.#endWait();
        }, LINGER);
      }
    }
  }

  /** Polls for as long as there are functions to serve. */
  watch(): void {
    if (!this.#isPolling) void this.#poll();
  }

  async #poll(): Promise<void> {
    this.#isPolling = true;
    for (this.#quiet = 0; this.#held.size > 0; this.#quiet++) {
      const tasks = await this.#fetch().catch(() => undefined); // The next poll tries again.
      if (tasks !== undefined && tasks + this.#holds > 0) this.#quiet = 0;
      else await this.#rest(Math.min(IDLE_POLL, 5 * 2 ** this.#quiet));
    }
    this.#isPolling = false;
  }

  /** Tells the server, whose calls would otherwise wait for us a while. */
  async close(): Promise<void> {
    this.#held.clear();
    this.#tasks.abortAll("The connection to the server was closed.");
    this.#endWait();
    this.#endRest();
    if (this.#isPolling)
      await this.#api.json("DELETE", this.#path, { isSingle: true, signal: AbortSignal.timeout(2000) }).catch(() => {}); // It finds out by itself.
  }

  get #path(): string {
    return `/callers/${this.id}`;
  }

  /** Gives the number of messages. Quick answers ride on the next poll, so a loop of calls takes one request each. */
  async #fetch(): Promise<number> {
    let [count, answers] = [0, undefined as Batch | undefined];
    do {
      const messages = await this.#exchange(answers);
      count += messages.length;
      // Here too, since the poll that carries their answers is often broken off.
      if (messages.length > 0) this.#quiet = 0;
      answers = await this.#take(messages);
    } while (answers);
    return count;
  }

  async #exchange(answers: Batch | undefined): Promise<ToCaller[]> {
    const controller = new AbortController();
    const wait = this.#holds > 0 || this.#lingering !== undefined;
    this.#endWait = () => controller.abort();
    const silence = setTimeout(this.#endWait, wait ? 2 * HEARTBEAT : 5000);
    const call = { query: { epoch: this.#epoch, after: this.#heard, wait }, signal: controller.signal, isSingle: true };
    const { epoch, last, messages } = await this.#api
      .json<Delivery>(answers ? "POST" : "GET", this.#path, { ...call, body: answers?.body })
      .finally(() => clearTimeout(silence))
      .catch(async (error) => {
        if (answers) await this.#deliver(answers);
        throw error;
      });
    if (epoch !== this.#epoch) {
      this.#tasks.abortAll("The server no longer waits for this call.");
      this.#outbox = [];
    }
    if (epoch !== this.#epoch || last > 0) [this.#epoch, this.#heard] = [epoch, last];
    return messages;
  }

  /** Gives the answers, if all came within a moment. With no task left open, nothing can then overtake them. */
  async #take(messages: ToCaller[]): Promise<Batch | undefined> {
    if (messages.length === 0 || this.#held.size === 0) return undefined;
    const gathers = !this.#isPosting && this.#tasks.isIdle;
    this.#isPosting ||= gathers;
    const taken = messages.map((message) =>
      this.during(() => joinTrace(message.trace, () => this.#tasks.take(message), NO_CONTEXT)),
    );
    if (!gathers) return undefined;
    await Promise.race([Promise.all(taken), pause(1)]);
    const bytes = this.#outbox.reduce((sum, { json }) => sum + json.length, 0);
    const answers = this.#tasks.isIdle && bytes > 0 && bytes <= BATCH_BYTES;
    const batch = answers ? this.#batchOf(this.#outbox.splice(0)) : undefined;
    void this.#post();
    return batch;
  }

  #rest(milliseconds: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, milliseconds);
      timer.unref?.();
      this.#endRest = resolve;
    });
  }

  /** Throws if the message has no form as data. */
  #send(message: FromCaller): void {
    this.#outbox.push({ id: message.id, json: toWire(message) });
    if (!this.#isPosting) void this.#post();
  }

  /** One post at a time keeps the order, and what comes meanwhile goes together in the next. */
  async #post(): Promise<void> {
    this.#isPosting = true;
    while (this.#outbox.length > 0) {
      let bytes = 0;
      const over = this.#outbox.findIndex(({ json }) => {
        bytes += json.length;
        return bytes > BATCH_BYTES;
      });
      await this.#deliver(this.#batchOf(this.#outbox.splice(0, over < 0 ? this.#outbox.length : Math.max(over, 1))));
    }
    this.#isPosting = false;
  }

  #batchOf(letters: Letter[], epoch = this.#epoch): Batch {
    const messages = letters.map(({ json }) => json).join(",");
    const body = `{"epoch":${JSON.stringify(epoch)},"batch":${++this.#batch},"messages":[${messages}]}`;
    return { epoch, letters, body };
  }

  /** Never rejects. */
  async #deliver({ epoch, letters, body }: Batch): Promise<void> {
    await this.#api.json("POST", this.#path, { body }).catch((error) => {
      const message = `The tool ran, but its answer did not reach the server. ${messageOf(error)}`;
      const errors = letters.map(({ id }) => ({ id, json: toWire({ type: "error", id, message }) }));
      const call = { body: this.#batchOf(errors, epoch).body, isSingle: true };
      return this.#api.json("POST", this.#path, call).catch(() => {}); // The server gives up on us by itself.
    });
  }
}
