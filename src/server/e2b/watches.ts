// `watchDir`: as a stream, and by polling, which is how the synchronous Python SDK does it.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { SpaceError } from "../../protocol/errors.ts";
import type { Space } from "../../spaces/space.ts";
import { read, type Service } from "./connect.ts";
import { describer, unlessMissing } from "./filesystem.ts";
import { inSpace } from "./paths.ts";

const watch = z.object({
  path: z.string().default(""),
  recursive: z.boolean().optional(),
  includeEntry: z.boolean().optional(),
});
const named = z.object({ watcherId: z.string() });

const MAX_WATCHERS = 32;
const MAX_EVENTS = 1000;
/** A poll is answered once no event has come for so long. The others wait in the guest. */
const QUIET_TIME = 20;

type Watcher = { events: AsyncGenerator<object>; next?: Promise<IteratorResult<object>>; stop: AbortController };

const watchers = new WeakMap<Space, Map<string, Watcher>>();

/** Resolves once it is watching. */
async function watching(space: Space, request: unknown, signal: AbortSignal): Promise<AsyncGenerator<object>> {
  const { path, recursive, includeEntry } = read(watch, request);
  const events = await space.files.watch(inSpace(path), { recursive, signal });
  return (async function* () {
    for await (const { name, type, path: changed } of events) {
      const found = includeEntry ? await space.files.stat(changed).catch(unlessMissing) : undefined;
      yield { name, type: `EVENT_TYPE_${type.toUpperCase()}`, entry: found && describer(path)(found) };
    }
  })();
}

function find(space: Space, request: unknown): Watcher {
  const found = watchers.get(space)?.get(read(named, request).watcherId);
  if (found) return found;
  throw new SpaceError("not_found", "No watcher has this id. Watch the folder again.");
}

export const watches: Service = {
  streams: {
    async WatchDir({ space }, request, { send, keepAlive, signal }) {
      const events = await watching(space, request, signal);
      send({ start: {} });
      keepAlive({ keepalive: {} });
      for await (const filesystem of events) send({ filesystem });
    },
  },
  methods: {
    async CreateWatcher({ space }, request) {
      const own = watchers.get(space) ?? new Map<string, Watcher>();
      watchers.set(space, own);
      const [watcherId, stop] = [randomUUID(), new AbortController()];
      const events = await watching(space, request, stop.signal);
      // Only now, since others may have been made meanwhile.
      if (own.size >= MAX_WATCHERS) {
        stop.abort();
        throw new SpaceError("call_refused", `A sandbox has at most ${MAX_WATCHERS} watchers. Stop one.`);
      }
      own.set(watcherId, { events, stop });
      return { watcherId };
    },
    async GetWatcherEvents({ space }, request) {
      const watcher = find(space, request);
      const events: object[] = [];
      while (events.length < MAX_EVENTS) {
        const next = watcher.next ?? watcher.events.next();
        watcher.next = next;
        const came = await Promise.race([next, sleep(QUIET_TIME)]);
        // Another poll may have taken it.
        if (!came || came.done || watcher.next !== next) break;
        watcher.next = undefined;
        events.push(came.value);
      }
      return { events };
    },
    async RemoveWatcher({ space }, request) {
      find(space, request).stop.abort();
      watchers.get(space)?.delete(read(named, request).watcherId);
      return {};
    },
  },
};
