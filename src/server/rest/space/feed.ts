// The events of one piece of work, kept so that a client whose connection breaks can take up where it stopped.
import { deferred } from "../../../protocol/deadline.ts";
import { HEARTBEAT } from "../../../protocol/streams.ts";
import { toWire } from "../../../protocol/values.ts";
import type { Exchange } from "../../context.ts";
import { problemOf } from "../../problems.ts";

export const EVENT_STREAM = "text/event-stream";

/** How long a client has to come back. */
export const RETURN_TIME = 60_000;
/** What is kept of a stream that has no end, while it is being read and while it is not. */
const ROOM = { read: 8 * 1024 * 1024, unread: 128 * 1024 };
const PIECE = 64 * 1024;
const EVENT_OVERHEAD = 64;

type Event = { name: string; json: string; text?: undefined } | { name: string; text: string };

const sizeOf = (event: Event): number => EVENT_OVERHEAD + (event.text ?? event.json).length;

export class Feed {
  /** Aborts when the client asks for the work to stop. */
  readonly stop = new AbortController();
  /** It only listens, so it may never end: its oldest events make room, and the server does not wait for it. */
  readonly isPassive: boolean;
  bytes = 0;
  /** By their ids, which count from 1. */
  readonly #events = new Map<number, Event>();
  readonly #outcome = deferred<unknown>();
  readonly #sleepers = new Set<() => void>();
  #last = 0;
  /** An event that someone knows of can no longer grow. */
  #seen = 0;
  #readers = 0;
  #readAt = performance.now();
  #failure: { thrown: unknown } | undefined;
  #isOver = false;

  constructor(isPassive = false) {
    this.isPassive = isPassive;
  }

  get outcome(): Promise<unknown> {
    return this.#outcome.promise;
  }

  get isAbandoned(): boolean {
    return this.#readers === 0 && performance.now() - this.#readAt > RETURN_TIME;
  }

  /** The id after which a reader gets all that comes from now on. */
  mark(): number {
    this.#seen = this.#last;
    return this.#last;
  }

  push(name: string, data: unknown): void {
    this.#add({ name, json: toWire(data ?? null) });
  }

  write(name: "stdout" | "stderr", text: string): void {
    const last = this.#last > this.#seen ? this.#events.get(this.#last) : undefined;
    if (last?.name !== name || last.text === undefined || last.text.length > PIECE) this.#add({ name, text });
    else {
      last.text += text;
      this.bytes += text.length;
    }
  }

  /** Its last event is `done` with the value, or `error` with the problem. */
  endWith(work: Promise<unknown>): void {
    const succeed = (value: unknown): void => {
      this.push("done", value);
      this.#isOver = true;
      this.#outcome.resolve(value);
    };
    work.then(succeed).catch((thrown) => {
      this.#failure = { thrown };
      this.#isOver = true;
      this.#wake();
      this.#outcome.reject(thrown);
    });
  }

  /** The events after the one that the request names. A slow reader costs nothing, since it only has a place. */
  respond(
    exchange: Exchange,
    stopping: AbortSignal,
    after = Number(exchange.incoming.headers["last-event-id"]),
  ): Response {
    const encoder = new TextEncoder();
    let place = Math.min(Math.max(0, Math.trunc(after) || 0), this.#last);
    let isOpen = true;
    const leave = (): void => {
      isOpen = false;
      this.#readers--;
      this.#readAt = performance.now();
      this.#wake();
    };
    this.#readers++;
    if (exchange.outgoing.closed) leave();
    else exchange.outgoing.once("close", leave);
    const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
      const isCalledOff = (): boolean => !isOpen || (this.isPassive && stopping.aborted);
      if (place === this.#last && !this.#isOver && !isCalledOff()) await this.#sleep(stopping);
      if (isCalledOff()) return controller.close();
      let text = "";
      const dropped = this.#last - this.#events.size;
      if (place < dropped) [text, place] = [`id: ${dropped}\nevent: gap\ndata: {}\n\n`, dropped];
      while (place < this.#last && text.length < PIECE) {
        const event = this.#events.get(++place) as Event;
        const data = event.text === undefined ? event.json : JSON.stringify({ text: event.text });
        text += `id: ${place}\nevent: ${event.name}\ndata: ${data}\n\n`;
      }
      this.#seen = Math.max(this.#seen, place);
      const isLast = this.#isOver && place === this.#last;
      if (isLast && this.#failure)
        text += `id: ${place}\nevent: error\ndata: ${JSON.stringify(problemOf(this.#failure.thrown, exchange).problem)}\n\n`;
      controller.enqueue(encoder.encode(text || ":\n\n"));
      if (isLast) controller.close();
    };
    // A comment goes first, so that the headers need not wait for an event.
    const start = (controller: ReadableStreamDefaultController<Uint8Array>): void => {
      if (place === this.#last) controller.enqueue(encoder.encode(":\n\n"));
    };
    const headers = { "content-type": EVENT_STREAM, "cache-control": "no-store", "x-accel-buffering": "no" };
    return new Response(new ReadableStream({ start, pull }), { headers });
  }

  #add(event: Event): void {
    this.#events.set(++this.#last, event);
    this.bytes += sizeOf(event);
    const room = !this.isPassive || event.name === "done" ? Infinity : this.isAbandoned ? ROOM.unread : ROOM.read;
    while (this.bytes > room && this.#events.size > 1) {
      const oldest = this.#last - this.#events.size + 1;
      this.bytes -= sizeOf(this.#events.get(oldest) as Event);
      this.#events.delete(oldest);
    }
    this.#wake();
  }

  #wake(): void {
    for (const wake of this.#sleepers) wake();
  }

  #sleep(stopping: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        this.#sleepers.delete(wake);
        stopping.removeEventListener("abort", wake);
        resolve();
      };
      const timer = setTimeout(wake, HEARTBEAT);
      this.#sleepers.add(wake);
      if (this.isPassive) stopping.addEventListener("abort", wake);
    });
  }
}
