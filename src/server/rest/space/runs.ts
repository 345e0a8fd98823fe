// Runs, commands and operations, as JSON or as events.
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { decisionsSchema } from "../../../protocol/approvals.ts";
import { deferred } from "../../../protocol/deadline.ts";
import { eventSchema } from "../../../protocol/operations.ts";
import { type ExecutionOptions, runOptions, shellOptions } from "../../../protocol/options.ts";
import { isRecord } from "../../../protocol/record.ts";
import type { Run } from "../../../protocol/run.ts";
import { readOperations } from "../../../spaces/api/operations-text.ts";
import type { Space } from "../../../spaces/space.ts";
import type { SpaceService } from "../../service.ts";
import { pageFrom, pageQuery, pageSchema } from "../paging.ts";
import { type Call, type Route, route } from "../route.ts";
import { approvalSchema } from "../shapes.ts";
import { EVENT_STREAM, type Feed } from "./feed.ts";
import { type Feeds, keyOf, wantsEvents } from "./feeds.ts";
import { contentSchema, SPACE_PATH, type SpaceRoute } from "./space-route.ts";

export const CALLBACKS = { signal: true, onStart: true, onStdout: true, onStderr: true } as const;

export const runSchema = z.object({
  id: z.string(),
  status: z.enum(["running", "completed", "failed", "timeout", "cancelled", "waiting", "interrupted"]),
  exitCode: z.int().nullable(),
  result: z.unknown().optional(),
  stdout: z.string(),
  stderr: z.string(),
  error: z
    .object({ name: z.string(), message: z.string(), traceback: z.string().optional(), line: z.int().optional() })
    .optional(),
  variablesLost: z.literal(true).optional(),
  ranFresh: z.literal(true).optional(),
  outputs: z.array(z.object({ mimeType: z.string(), data: z.string() })),
  calls: z.array(z.object({ tool: z.string(), ok: z.boolean(), duration: z.number() })),
  approvals: z.array(approvalSchema),
  duration: z.number(),
}) satisfies z.ZodType<Run>;

const GIVES_RUN = { response: runSchema, produces: [EVENT_STREAM] };

const listenersOf = (feed: Feed): ExecutionOptions => ({
  signal: feed.stop.signal,
  onStdout: (text) => feed.write("stdout", text),
  onStderr: (text) => feed.write("stderr", text),
});

export function runRoutes(under: SpaceRoute, feeds: Feeds, service: SpaceService): Route[] {
  async function start(
    call: Call<{ timeout?: number }>,
    begin: (options?: ExecutionOptions) => Promise<Run>,
  ): Promise<unknown> {
    service.checkTimeout(call.body.timeout);
    // Nobody could come back for this one, so nothing is kept.
    if (!wantsEvents(call) && keyOf(call) === undefined) return begin();
    const started = deferred<void>();
    const feed = feeds.start(call, (feed) => {
      const onStart = (id: string): void => {
        feeds.name(call, id, feed);
        call.remember(id);
        feed.push("run", { id });
        started.resolve();
      };
      return begin({ ...listenersOf(feed), onStart });
    });
    // What keeps it from starting gets a status of its own.
    await Promise.race([started.promise, feed.outcome]);
    return feeds.answer(call, feed);
  }

  /** A run that has no feed, as after a restart, has only its first and its last event. */
  async function rejoin(space: Space, call: Call, id: string, name = keyOf(call)): Promise<Response> {
    const known = feeds.find(call, name);
    if (known) return feeds.answer(call, known);
    let run = await space.getRun(id);
    const feed = feeds.listen(call, async (feed) => {
      feed.push("run", { id });
      while (run.status === "running") run = await sleep(100, id, feed.stop).then(() => space.getRun(id));
      return run;
    });
    return feeds.answer(call, feed, 0);
  }

  return [
    under(
      {
        method: "POST",
        path: "/runs",
        name: "run",
        summary: "Run a program",
        body: runOptions.omit(CALLBACKS).extend({ code: z.string() }),
        ...GIVES_RUN,
      },
      (space, call) => {
        const { code, ...options } = call.body;
        return start(call, (listeners) => space.run(code, { ...options, ...listeners }));
      },
      rejoin,
    ),
    under(
      {
        method: "POST",
        path: "/shell",
        name: "shell",
        summary: "Run a command in bash",
        body: shellOptions.omit(CALLBACKS).extend({ command: z.string(), stdin: contentSchema.optional() }),
        ...GIVES_RUN,
      },
      (space, call) => {
        const { command, ...options } = call.body;
        return start(call, (listeners) => space.shell(command, { ...options, ...listeners }));
      },
      rejoin,
    ),
    under(
      {
        method: "GET",
        path: "/runs/:run",
        name: "getRun",
        summary: "Get a run as it stands, or follow it",
        ...GIVES_RUN,
      },
      (space, call) => {
        const id = call.param("run");
        return wantsEvents(call) ? rejoin(space, call, id, id) : space.getRun(id);
      },
    ),
    under(
      {
        method: "POST",
        path: "/runs/:run/resume",
        name: "resumeRun",
        summary: "Decide a run's approvals, and let it go on",
        body: z.strictObject({ decisions: decisionsSchema }),
        ...GIVES_RUN,
      },
      (space, call) => {
        const id = call.param("run");
        const feed = feeds.start(call, (feed) => space.resume(id, call.body.decisions, listenersOf(feed)));
        feeds.takeOver(call, id, feed);
        call.remember(id);
        return feeds.answer(call, feed);
      },
      rejoin,
    ),
    under(
      { method: "POST", path: "/runs/:run/cancel", name: "cancelRun", summary: "Stop a run", response: runSchema },
      (space, { param }) => space.cancel(param("run")),
    ),
    under(
      {
        method: "GET",
        path: "/approvals",
        name: "listApprovals",
        summary: "List the calls that wait for a decision",
        query: pageQuery,
        response: pageSchema(approvalSchema),
      },
      async (space, { query }) => {
        const all = await space.approvals();
        const places = new Map(all.map((approval, at) => [approval, at]));
        return pageFrom(all, query, (approval) => ({ createdAt: places.get(approval) ?? 0, id: "at" }));
      },
    ),
    under(
      {
        method: "POST",
        path: "/operations",
        name: "apply",
        summary: "Apply operations, and give their events",
        body: z
          .unknown()
          .describe("A list of operations, or { operations } with the list or a model's text that holds it."),
        response: z.array(eventSchema),
        produces: [EVENT_STREAM],
      },
      (space, call) => {
        const { body } = call;
        const operations = readOperations(
          isRecord(body) && Object.keys(body).join() === "operations" ? body.operations : body,
        );
        for (const each of operations) if (each.type === "shell") service.checkTimeout(each.timeout ?? undefined);
        if (!wantsEvents(call)) return space.apply(operations);
        const feed = feeds.start(call, (feed) =>
          space.apply(operations, { signal: feed.stop.signal, onRun: (run) => feed.push("shell", run) }),
        );
        call.remember("operations");
        return feeds.events(call, feed);
      },
      (_, call) => feeds.answer(call, feeds.require(call)),
    ),
    // These two outlast their space, whose end a run's last event tells of.
    route(
      {
        method: "GET",
        path: `${SPACE_PATH}/streams/:key`,
        name: "rejoinStream",
        summary: "Take up a stream after its Last-Event-ID, by the Idempotency-Key that began it or by its run's id",
        produces: [EVENT_STREAM],
      },
      (call) => feeds.events(call, feeds.require(call, call.param("key"))),
    ),
    route(
      {
        method: "DELETE",
        path: `${SPACE_PATH}/streams/:key`,
        name: "stopStream",
        summary: "Stop the work behind a stream",
      },
      (call) => feeds.require(call, call.param("key")).stop.abort(),
    ),
  ];
}
