// All the feeds of a server, by the names under which their clients come back for them.
import { setMaxListeners } from "node:events";
import { SpaceError } from "../../../protocol/errors.ts";
import { ABORTED_HEADER } from "../../../protocol/streams.ts";
import type { Call } from "../route.ts";
import { EVENT_STREAM, Feed, RETURN_TIME } from "./feed.ts";
import { reply } from "./space-route.ts";

/** Of the feeds that have ended. A run's is only a convenience by then, since the run is stored. */
const MAX_ENDED = { count: 10_000, bytes: 64 * 1024 * 1024 };
const SWEEP_INTERVAL = 10_000;

export const wantsEvents = ({ c }: Call): boolean => c.env.incoming.headers.accept?.includes(EVENT_STREAM) === true;
export const keyOf = ({ c }: Call): string | undefined =>
  c.env.incoming.headers["idempotency-key"] as string | undefined;

/** Another key's space, or another space, has other names. */
const scopeOf = ({ caller, param }: Call): string => `${caller.tenant} ${param("id")} `;

export class Feeds {
  readonly #stopping: AbortSignal;
  readonly #byName = new Map<string, Feed>();
  readonly #names = new WeakMap<Feed, string[]>();
  /** With when each ended, oldest first. */
  readonly #ended = new Map<Feed, number>();
  /** Work that is done for its reader alone. */
  readonly #listening = new Set<Feed>();
  #endedBytes = 0;

  constructor(stopping: AbortSignal) {
    this.#stopping = stopping;
    setMaxListeners(0, stopping);
    setInterval(() => this.#sweep(), SWEEP_INTERVAL).unref();
  }

  /** Starts work whose feed is named by the request's idempotency key. */
  start(call: Call, work: (feed: Feed) => Promise<unknown>, feed = new Feed()): Feed {
    const key = keyOf(call);
    if (key !== undefined) this.name(call, key, feed);
    if (call.c.env.incoming.headers[ABORTED_HEADER]) feed.stop.abort();
    return this.keep(feed, work(feed));
  }

  /** The same for work that only listens. It is stopped once its client has stayed away. */
  listen(call: Call, work: (feed: Feed) => Promise<unknown>): Feed {
    const feed = this.start(call, work, new Feed(true));
    this.#listening.add(feed);
    return feed;
  }

  /** Until some time after the work has ended. */
  keep(feed: Feed, work: Promise<unknown>): Feed {
    const retire = (): void => {
      this.#listening.delete(feed);
      this.#ended.set(feed, performance.now());
      this.#endedBytes += feed.bytes;
      this.#forgetOldest();
    };
    feed.endWith(work);
    feed.outcome.then(retire, retire);
    return feed;
  }

  name(call: Call, name: string, feed: Feed): void {
    const full = scopeOf(call) + name;
    this.#byName.set(full, feed);
    this.#names.set(feed, [...(this.#names.get(feed) ?? []), full]);
  }

  /** Work that is refused gives the name back, so that the run's followers never get another request's error. */
  takeOver(call: Call, runId: string, feed: Feed): void {
    const full = scopeOf(call) + runId;
    const before = this.#byName.get(full);
    this.name(call, runId, feed);
    feed.outcome.catch(() => {
      this.#names.set(feed, this.#names.get(feed)?.filter((name) => name !== full) ?? []);
      if (this.#byName.get(full) !== feed) return;
      if (before && this.#names.get(before)?.includes(full)) this.#byName.set(full, before);
      else this.#byName.delete(full);
    });
  }

  find(call: Call, name = keyOf(call)): Feed | undefined {
    return this.#byName.get(scopeOf(call) + name);
  }

  require(call: Call, name?: string): Feed {
    const feed = this.find(call, name);
    if (feed) return feed;
    throw new SpaceError(
      "stream_not_found",
      "The server no longer has this stream: it restarted, or the stream ended over a minute ago. Nothing is done twice. See history() for what was done.",
    );
  }

  /** Its events, or for a request that does not accept them, its outcome. */
  async answer(call: Call, feed: Feed, after?: number): Promise<Response> {
    return wantsEvents(call) ? this.events(call, feed, after) : reply(await feed.outcome);
  }

  events(call: Call, feed: Feed, after?: number): Response {
    return feed.respond(call.c.env, this.#stopping, after);
  }

  #sweep(): void {
    for (const feed of this.#listening) if (feed.isAbandoned) feed.stop.abort();
    this.#forgetOldest();
  }

  #forgetOldest(): void {
    for (const [feed, endedAt] of this.#ended) {
      const isFull = this.#ended.size > MAX_ENDED.count || (this.#endedBytes > MAX_ENDED.bytes && this.#ended.size > 1);
      if (!isFull && performance.now() - endedAt < RETURN_TIME) return;
      this.#ended.delete(feed);
      this.#endedBytes -= feed.bytes;
      for (const name of this.#names.get(feed) ?? []) if (this.#byName.get(name) === feed) this.#byName.delete(name);
      this.#names.delete(feed);
    }
  }
}
