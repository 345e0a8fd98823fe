// Background processes, and the ports of their servers.
import { isUtf8 } from "node:buffer";
import { z } from "zod";
import { SpaceError } from "../../../protocol/errors.ts";
import { portSchema, spawnOptions, terminalSize } from "../../../protocol/options.ts";
import type { SpaceProcess } from "../../../spaces/api/process.ts";
import type { Space } from "../../../spaces/space.ts";
import type { Call, Route } from "../route.ts";
import { EVENT_STREAM, Feed } from "./feed.ts";
import type { Feeds } from "./feeds.ts";
import { CALLBACKS, runSchema } from "./runs.ts";
import { contentSchema, type SpaceRoute, whole } from "./space-route.ts";

const command = z.union([z.string(), z.array(z.string())]);
const processSchema = z.object({
  id: z.string().describe("Its run's. Its output is at streams/{id}."),
  pid: z.int(),
  command,
  cwd: z.string(),
  env: z.record(z.string(), z.string()),
  hasPty: z.boolean(),
  lastEvent: z.int().describe("The id of its stream's latest event."),
});

/** One that has ended can still be asked how, and have what it started killed. */
const REMEMBERED = 80;

export function processRoutes(under: SpaceRoute, feeds: Feeds): Route[] {
  const known = new WeakMap<Space, Map<string, SpaceProcess>>();

  /** From now on its output has a feed, under its id. */
  function describe(space: Space, call: Call, spawned: SpaceProcess): z.input<typeof processSchema> {
    const { id, pid, command, cwd, env, hasPty } = spawned;
    const all = known.get(space) ?? new Map<string, SpaceProcess>();
    known.set(space, all.set(id, spawned));
    if (all.size > REMEMBERED) all.delete(all.keys().next().value as string);
    let feed = feeds.find(call, id);
    if (!feed?.isPassive) {
      const own = new Feed(true);
      const onData = (bytes: Uint8Array, stream: "stdout" | "stderr"): void => {
        const buffer = Buffer.from(bytes);
        if (isUtf8(buffer)) own.write(stream, buffer.toString());
        else own.push(stream, { base64: buffer.toString("base64") });
      };
      feed = feeds.keep(own, spawned.ended.finally(spawned.listen({ onData })));
      feeds.name(call, id, feed);
    }
    return { id, pid, command, cwd, env, hasPty, lastEvent: feed.mark() };
  }

  async function find(space: Space, { param }: Call): Promise<SpaceProcess | undefined> {
    const id = param("process");
    const found = known.get(space)?.get(id) ?? (await space.processes()).find((live) => live.id === id);
    if (!found) await space.getRun(id);
    return found;
  }

  async function findLive(space: Space, call: Call): Promise<SpaceProcess> {
    const found = await find(space, call);
    if (found) return found;
    throw new SpaceError("run_not_found", "This process has ended. List the processes for those that live.");
  }

  return [
    under(
      {
        method: "POST",
        path: "/processes",
        name: "spawn",
        summary: "Start a background process",
        body: spawnOptions.omit({ ...CALLBACKS, onData: true }).extend({ command, stdin: contentSchema.optional() }),
        response: processSchema,
        status: 201,
      },
      async (space, call) => {
        const { command, ...options } = call.body;
        return describe(space, call, await space.spawn(command, options));
      },
    ),
    under(
      {
        method: "GET",
        path: "/processes",
        name: "listProcesses",
        summary: "List the background processes",
        response: z.object({ items: z.array(processSchema) }),
      },
      async (space, call) => whole((await space.processes()).map((live) => describe(space, call, live))),
    ),
    under(
      {
        method: "GET",
        path: "/processes/:process",
        name: "getProcess",
        summary: "Describe a background process",
        response: processSchema,
      },
      async (space, call) => describe(space, call, await findLive(space, call)),
    ),
    under(
      {
        method: "POST",
        path: "/processes/:process/input",
        name: "writeInput",
        summary: "Write to its input, or close that",
        body: z.strictObject({ data: contentSchema.optional(), end: z.boolean().optional() }),
      },
      async (space, call) => {
        const { data, end } = call.body;
        if (data !== undefined) await (await findLive(space, call)).write(data);
        if (end) await (await find(space, call))?.end();
      },
    ),
    under(
      {
        method: "POST",
        path: "/processes/:process/kill",
        name: "killProcess",
        summary: "Signal it and all that it started",
        body: z.strictObject({ signal: z.string().optional() }),
      },
      async (space, call) => (await find(space, call))?.kill(call.body.signal as NodeJS.Signals | undefined),
    ),
    under(
      {
        method: "POST",
        path: "/processes/:process/resize",
        name: "resizeTerminal",
        summary: "Resize its terminal",
        body: terminalSize,
      },
      async (space, call) => (await findLive(space, call)).resize(call.body),
    ),
    under(
      {
        method: "POST",
        path: "/processes/:process/wait",
        name: "waitForProcess",
        summary: "Give its run once it ends, or waits for approval",
        body: z.strictObject({ untilEnd: z.boolean().optional() }),
        response: runSchema.extend({ signal: z.string().optional() }),
        produces: [EVENT_STREAM],
      },
      async (space, call) => {
        const found = await find(space, call);
        const feed = feeds.listen(
          call,
          ({ stop }) =>
            new Promise((resolve, reject) => {
              stop.signal.addEventListener("abort", () =>
                reject(new SpaceError("stream_not_found", "Nobody waits any more.")),
              );
              const next = !found
                ? space.getRun(call.param("process"))
                : call.body.untilEnd
                  ? found.ended
                  : found.wait();
              next.then((run) => resolve({ ...run, signal: found?.signal }), reject);
            }),
        );
        call.remember("wait");
        return feeds.answer(call, feed);
      },
      (_, call) => feeds.answer(call, feeds.require(call)),
    ),
    under(
      {
        method: "POST",
        path: "/ports",
        name: "exposePort",
        summary: "Give a port a URL on the server's own loopback",
        body: z.strictObject({ port: portSchema }),
        response: z.object({ url: z.string() }),
      },
      async (space, { body }) => ({ url: await space.expose(body.port) }),
    ),
  ];
}
