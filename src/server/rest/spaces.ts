// The routes on a key's spaces as a whole.
import { z } from "zod";
import type { SpaceService } from "../service.ts";
import { metadataSchema, spaceRequest } from "../space-request.ts";
import { cursorAt, pageFrom, pageOf, pageQuery, pageSchema, placeOf } from "./paging.ts";
import { type Route, route } from "./route.ts";
import { approvalSchema, snapshotSchema, spaceInfoSchema } from "./shapes.ts";
import { creationFields, REST_DOOR } from "./space/index.ts";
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
      body: spaceRequest.extend(creationFields),
      response: spaceInfoSchema,
      status: 201,
    },
    async ({ caller, body }) => {
      const fields = Object.entries(body);
      const only = (isOwn: boolean) => Object.fromEntries(fields.filter(([name]) => name in creationFields === isOwn));
      return (await service.create(caller, only(false), { [REST_DOOR]: only(true) })).info();
    },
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
      summary: "Count this key's spaces, and the server's warm ones",
      response: z.object({ spaces: z.int(), awake: z.int(), warm: z.int() }),
    },
    ({ caller }) => service.viewOf(caller).stats(),
  ),
];
