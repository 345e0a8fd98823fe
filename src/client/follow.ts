// Follows a stream of events to its end, over as many connections as that takes.
import { within } from "../protocol/deadline.ts";
import { SpaceError } from "../protocol/errors.ts";
import { ABORTED_HEADER, HEARTBEAT } from "../protocol/streams.ts";
import { fromWire } from "../protocol/values.ts";
import { type Api, onceOnly, pause } from "./http.ts";

export type Following = {
  /** The route that starts the work. */
  path: string;
  json: unknown;
  /** Asks the server to stop the work. The stream still ends as the server says. */
  signal?: AbortSignal;
  /** It must not throw. */
  onEvent(event: string, data: never): void;
};

const ACCEPT = { accept: "text/event-stream" };

type Event = { id: string; event: string; data: string };

/** Reads the events as our server writes them: a line for each field. */
async function* eventsOf(response: Response): AsyncGenerator<Event> {
  const reader = (response.body as ReadableStream<Uint8Array>).getReader();
  const decoder = new TextDecoder();
  let [line, event] = ["", {} as Event];
  try {
    for (;;) {
      const { value, done } = await within(3 * HEARTBEAT, reader.read(), () => new Error("it has gone silent"));
      if (done) return;
      const pieces = decoder.decode(value, { stream: true }).split("\n");
      const rest = pieces.pop();
      for (const piece of pieces) {
        line += piece;
        const colon = line.indexOf(": ");
        if (colon > 0) event[line.slice(0, colon) as keyof Event] = line.slice(colon + 2);
        else if (line === "" && event.data !== undefined) {
          yield event;
          event = {} as Event;
        }
        line = "";
      }
      line += rest;
    }
  } finally {
    reader.cancel().catch(() => {}); // It has failed already.
  }
}

/** One stream's place, which outlasts its connections. */
export class Reading {
  readonly #onEvent: Following["onEvent"];
  #last: string;
  #end: Event | undefined;

  constructor(onEvent: Following["onEvent"], after = 0) {
    this.#onEvent = onEvent;
    this.#last = String(after);
  }

  readonly take = async (response: Response): Promise<void> => {
    try {
      for await (const event of eventsOf(response)) {
        this.#last = event.id;
        if (event.event === "done" || event.event === "error") this.#end = event;
        else this.#onEvent(event.event, fromWire(event.data) as never);
      }
    } catch {} // Another connection takes up from the last event.
  };

  /** Gives the data of `done`. Rejects with `stream_not_found` if the server has lost the stream, as by a restart. */
  async toEnd<Value>(api: Api, key: string, signal?: AbortSignal): Promise<Value> {
    for (let before: string | undefined; !this.#end; ) {
      if (before === this.#last) await pause(200);
      before = this.#last;
      await api.send("GET", `/streams/${key}`, { headers: { ...ACCEPT, "last-event-id": before }, signal }, this.take);
    }
    if (this.#end.event === "done") return fromWire(this.#end.data) as Value;
    const { code, detail } = JSON.parse(this.#end.data);
    throw new SpaceError(code, detail);
  }
}

export const isLost = (error: unknown): boolean => error instanceof SpaceError && error.code === "stream_not_found";

/** Starts the work once, and reads its stream to the end. */
export async function follow<Value>(api: Api, { path, json, signal, onEvent }: Following): Promise<Value> {
  const once = onceOnly();
  const key = once["idempotency-key"];
  const reading = new Reading(onEvent);
  // If this does not arrive, neither do the events, and that is reported.
  const stop = (): void => void api.json("DELETE", `/streams/${key}`).catch(() => {});
  try {
    const headers = { ...ACCEPT, ...once, ...(signal?.aborted && { [ABORTED_HEADER]: "true" }) };
    await api.send("POST", path, { json, headers }, (response) => {
      // Any sooner, it could overtake what it is to stop.
      if (signal?.aborted) stop();
      signal?.addEventListener("abort", stop);
      return reading.take(response);
    });
    return await reading.toEnd(api, key);
  } finally {
    signal?.removeEventListener("abort", stop);
  }
}
