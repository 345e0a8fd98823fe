// A space's past and future: its history, its contexts, its sleep and expiry, and its copies.
import { z } from "zod";
import { contextName, contextOptions, forkOptions, lifespanSchema } from "../../../protocol/options.ts";
import { MAX_LAST_EVENTS } from "../../../protocol/queries.ts";
import type { SpaceService } from "../../service.ts";
import { pageFrom, pageOf, pageQuery, pageSchema } from "../paging.ts";
import type { Route } from "../route.ts";
import { snapshotSchema, spaceInfoSchema } from "../shapes.ts";
import type { Seats } from "./seats.ts";
import { type SpaceRoute, whole } from "./space-route.ts";

const eventId = z.coerce.number().int().min(0).optional();
const historyQuery = pageQuery.extend({
  cursor: eventId.describe("The `next` of the page before, or any event's id."),
  last: z.coerce.number().int().min(1).max(MAX_LAST_EVENTS).optional().describe("The latest so many, as one page."),
  runId: z.string().optional(),
});
const eventSchema = z.looseObject({ id: z.int(), type: z.string(), time: z.number(), runId: z.string().optional() });
const contextSchema = z.object({ name: z.string(), language: z.string(), cwd: z.string() });
const text = z.strictObject({ text: z.string() });

export const lifetimeRoutes = (under: SpaceRoute, service: SpaceService, seats: Seats): Route[] => [
  under(
    {
      method: "GET",
      path: "/history",
      name: "listHistory",
      summary: "List the audit trail, oldest first",
      query: historyQuery,
      response: pageSchema(eventSchema),
    },
    async (space, { query: { cursor = 0, limit, last, runId } }) =>
      last === undefined
        ? pageOf(await space.history({ after: cursor, limit: limit + 1, runId }), limit, ({ id }) => String(id))
        : whole(await space.history({ limit: last, runId })),
  ),
  under(
    {
      method: "POST",
      path: "/reveal",
      name: "reveal",
      summary: "Restore the personal data in a text",
      body: text,
      response: text,
    },
    async (space, { body }) => ({ text: await space.reveal(body.text) }),
  ),
  under(
    {
      method: "GET",
      path: "/contexts",
      name: "listContexts",
      summary: "List the named sets of variables",
      response: pageSchema(contextSchema),
    },
    async ({ contexts }) => whole(await contexts.list()),
  ),
  under(
    {
      method: "POST",
      path: "/contexts",
      name: "createContext",
      summary: "Make a context",
      body: contextOptions.extend({ name: contextName }),
      response: contextSchema,
    },
    ({ contexts }, { body: { name, ...options } }) => contexts.create(name, options),
  ),
  ...(["reset", "remove"] as const).map((verb) =>
    under(
      {
        method: "POST",
        path: `/contexts/${verb}`,
        name: `${verb}Context`,
        summary: verb === "reset" ? "Clear a context's variables" : "Remove a context",
        body: contextOptions.pick({ language: true }).extend({ name: contextName }),
        response: z.object({ found: z.boolean() }),
      },
      async ({ contexts }, { body: { name, ...options } }) => ({ found: await contexts[verb](name, options) }),
    ),
  ),
  under({ method: "POST", path: "/sleep", name: "sleep", summary: "End its processes, and keep its files" }, (space) =>
    space.sleep(),
  ),
  under(
    {
      method: "PUT",
      path: "/expiry",
      name: "setExpiry",
      summary: "Have it removed that long from now, or never",
      body: z.strictObject({ expiresAfter: lifespanSchema.nullable() }),
    },
    (space, { body }) => space.expireAfter(body.expiresAfter),
  ),
  under(
    {
      method: "POST",
      path: "/snapshots",
      name: "createSnapshot",
      summary: "Keep a copy of its files",
      response: z.object({ id: z.string() }),
      status: 201,
    },
    async (space) => ({ id: await space.snapshot() }),
  ),
  under(
    {
      method: "GET",
      path: "/snapshots",
      name: "listSnapshots",
      summary: "List its snapshots, oldest first",
      query: pageQuery,
      response: pageSchema(snapshotSchema),
    },
    async (space, { caller, query }) => {
      const all = await service.viewOf(caller).snapshots();
      return pageFrom(
        all.filter(({ spaceId }) => spaceId === space.id),
        query,
        (snapshot) => snapshot,
      );
    },
  ),
  under(
    {
      method: "POST",
      path: "/fork",
      name: "fork",
      summary: "Make a space with the same options and a copy of the files",
      body: forkOptions,
      response: spaceInfoSchema,
      status: 201,
    },
    async (space, { caller, body }) => {
      const fork = await service.fork(caller, space, body);
      await seats.copy(caller, space, fork);
      return fork.info();
    },
  ),
];
