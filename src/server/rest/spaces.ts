// The routes on a key's spaces as a whole.
import { z } from "zod";
import { offersSchema } from "../../protocol/callers.ts";
import { insightsSchema } from "../../protocol/insights.ts";
import { shownSchema } from "../../protocol/queries.ts";
import { statsSchema } from "../../protocol/stats.ts";
import type { SpaceService } from "../service.ts";
import { metadataSchema, spaceRequest } from "../space-request.ts";
import { cursorAt, pageFrom, pageOf, pageQuery, pageSchema, placeOf } from "./paging.ts";
import { type Route, route } from "./route.ts";
import { approvalSchema, snapshotSchema, spaceInfoSchema } from "./shapes.ts";
import { REST_DOOR } from "./space/seats.ts";
import { reply } from "./space/space-route.ts";

const labels = z
  .string()
  .transform((text, context) => {
    try {
      return JSON.parse(text);
    } catch {
      context.addIssue('write it as JSON, such as {"user":"ann"}');
    }
  })
  .pipe(metadataSchema);

export const spacesRoutes = (service: SpaceService): Route[] => [
  route(
    {
      method: "POST",
      path: "/v1/spaces",
      name: "createSpace",
      summary: "Create a space",
      body: spaceRequest.extend({
        functions: offersSchema
          .optional()
          .describe("Tools and handlers in the client's own process, as connect() describes them."),
      }),
      response: spaceInfoSchema,
      status: 201,
    },
    async ({ caller, body: { functions, ...request } }) =>
      (await service.create(caller, request, { [REST_DOOR]: { functions } })).info(),
  ),
  route(
    {
      method: "GET",
      path: "/v1/spaces",
      name: "listSpaces",
      summary: "List the spaces, oldest first",
      query: pageQuery.extend({
        metadata: labels.optional().describe("A JSON object of entries that a space must have."),
        order: z.enum(["asc", "desc"]).optional().describe("With desc, newest first."),
      }),
      response: pageSchema(spaceInfoSchema),
    },
    async ({ caller, query: { cursor, limit, ...rest } }) =>
      pageOf(await service.list(caller, { ...rest, after: placeOf(cursor), limit: limit + 1 }), limit, cursorAt),
  ),
  route(
    { method: "GET", path: "/v1/spaces/:id", name: "getSpace", summary: "Describe a space", response: spaceInfoSchema },
    async ({ caller, param }) => (await service.find(caller, param("id"))).info(),
  ),
  route(
    {
      method: "DELETE",
      path: "/v1/spaces/:id",
      name: "deleteSpace",
      summary: "End a space's processes, and remove it with its files",
    },
    ({ caller, param }) => service.remove(caller, param("id")),
  ),
  route(
    {
      method: "POST",
      path: "/v1/spaces/:id/shown",
      name: "noteShown",
      summary: "Count a text that a model was given, for the statistics of tokens",
      body: shownSchema,
    },
    async ({ caller, param, body }) => (await service.find(caller, param("id"))).noteShown(body),
  ),
  route(
    {
      method: "GET",
      path: "/v1/approvals",
      name: "listAllApprovals",
      summary: "List the calls that wait for a decision, in all spaces",
      query: pageQuery,
      response: pageSchema(approvalSchema),
    },
    async ({ caller, query }) =>
      reply(pageFrom(await service.viewOf(caller).approvals(), query, ({ id }) => ({ createdAt: 0, id }))),
  ),
  route(
    {
      method: "GET",
      path: "/v1/snapshots",
      name: "listAllSnapshots",
      summary: "List the snapshots, oldest first",
      query: pageQuery,
      response: pageSchema(snapshotSchema),
    },
    async ({ caller, query }) => pageFrom(await service.viewOf(caller).snapshots(), query, (snapshot) => snapshot),
  ),
  route(
    { method: "DELETE", path: "/v1/snapshots/:id", name: "deleteSnapshot", summary: "Remove a snapshot" },
    ({ caller, param }) => service.viewOf(caller).deleteSnapshot(param("id")),
  ),
  route(
    {
      method: "GET",
      path: "/v1/stats",
      name: "getStats",
      summary: "Add up this key's history, and count its spaces",
      query: z.strictObject({
        period: z.coerce.number().int().min(1).optional().describe("How far back to look, in milliseconds."),
      }),
      response: statsSchema,
    },
    ({ caller, query }) => service.viewOf(caller).stats(query),
  ),
  route(
    {
      method: "GET",
      path: "/v1/insights",
      name: "getInsights",
      summary: "List the programs worth keeping as skills, and the tools that keep failing",
      response: insightsSchema,
    },
    ({ caller }) => service.viewOf(caller).insights(),
  ),
];
