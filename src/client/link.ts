// The caller's end of the line over which the server uses its functions: it polls for tasks, and posts answers.
import type { Delivery, FromCaller, ToCaller } from "../protocol/callers.ts";
import { messageOf } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import { HEARTBEAT } from "../protocol/streams.ts";
import { toWire } from "../protocol/values.ts";
import { joinTrace, NO_CONTEXT } from "../telemetry/api.ts";
import type { Api } from "./http.ts";
import { type Held, Tasks } from "./tasks.ts";

const IDLE_POLL = 2000;
/** Runs often follow one another, and then share a poll. */
const LINGER = 50;
const BATCH_BYTES = 1024 * 1024;

type Letter = { id: number; json: string };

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
    for (let quiet = 0; this.#held.size > 0; quiet++) {
      const tasks = await this.#fetch().catch(() => undefined); // The next poll tries again.
      if (tasks !== undefined && tasks + this.#holds > 0) quiet = 0;
      else await this.#rest(Math.min(IDLE_POLL, 5 * 2 ** quiet));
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

  async #fetch(): Promise<number> {
    const controller = new AbortController();
    const wait = this.#holds > 0 || this.#lingering !== undefined;
    this.#endWait = () => controller.abort();
    const silence = setTimeout(this.#endWait, wait ? 2 * HEARTBEAT : 5000);
    const call = { query: { epoch: this.#epoch, after: this.#heard, wait }, signal: controller.signal, isSingle: true };
    const { epoch, last, messages } = await this.#api
      .json<Delivery>("GET", this.#path, call)
      .finally(() => clearTimeout(silence));
    if (epoch !== this.#epoch) {
      this.#tasks.abortAll("The server no longer waits for this call.");
      this.#outbox = [];
    }
    if (epoch !== this.#epoch || last > 0) [this.#epoch, this.#heard] = [epoch, last];
    for (const message of messages) this.#take(message);
    return messages.length;
  }

  #take(message: ToCaller): void {
    if (this.#held.size > 0)
      void this.during(() => joinTrace(message.trace, () => this.#tasks.take(message), NO_CONTEXT));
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
      const letters = this.#outbox.splice(0, over < 0 ? this.#outbox.length : Math.max(over, 1));
      const epoch = this.#epoch;
      await this.#postBatch(
        epoch,
        letters.map(({ json }) => json),
      ).catch((error) => {
        const message = `The tool ran, but its answer did not reach the server. ${messageOf(error)}`;
        const errors = letters.map(({ id }) => toWire({ type: "error", id, message }));
        return this.#postBatch(epoch, errors, true).catch(() => {}); // The server gives up on us by itself.
      });
    }
    this.#isPosting = false;
  }

  #postBatch(epoch: string, messages: string[], isSingle = false): Promise<unknown> {
    const body = `{"epoch":${JSON.stringify(epoch)},"batch":${++this.#batch},"messages":[${messages.join(",")}]}`;
    return this.#api.json("POST", this.#path, { body, isSingle });
  }
}
