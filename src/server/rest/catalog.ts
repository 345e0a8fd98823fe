// The server's tools and a key's skills, with no space made. No search here enters history.
import { z } from "zod";
import { type CatalogTool, catalogToolSchema, declaredToolSchema } from "../../protocol/browse.ts";
import { SpaceError } from "../../protocol/errors.ts";
import { skillInput } from "../../protocol/skills.ts";
import { Skills } from "../../skills/skills.ts";
import { SpaceTools } from "../../spaces/api/space-tools.ts";
import { catalogOf } from "../../spaces/settings.ts";
import type { Catalog } from "../../tools/catalog.ts";
import { declarations } from "../../tools/declarations/declarations.ts";
import type { Entry } from "../../tools/entry.ts";
import { askedBy } from "../../tools/tool-rules.ts";
import type { SpaceService } from "../service.ts";
import { pageOf, pageQuery, pageSchema } from "./paging.ts";
import { type Call, type Route, route } from "./route.ts";
import { skillPage, skillSchema } from "./space/knowledge.ts";

const catalogQuery = pageQuery.extend({
  query: z.string().max(1000).default(""),
  cursor: z.coerce.number().int().min(0).default(0).describe("The `next` of the page before."),
});
const problems = z.array(z.string());

export function catalogRoutes(service: SpaceService): Route[] {
  const { options } = service;
  const asks = askedBy(options.policy?.tools);
  /** Kept, since its search index goes with it. */
  let known: Catalog | undefined;

  async function load(): Promise<Catalog> {
    known ??= await catalogOf(options.tools, options);
    await known.load();
    return known;
  }

  const describe = (entry: Entry): CatalogTool => ({
    name: entry.identifier,
    description: entry.description,
    isBuiltIn: entry.isBuiltIn,
    mayAsk: Boolean(entry.tool.needsApproval || asks?.(entry)),
  });

  async function search(catalog: Catalog, query: string, limit: number): Promise<readonly Entry[]> {
    if (query.trim() === "") return catalog.entries.slice(0, limit);
    const names = await new SpaceTools(catalog).search(query, { limit, builtIns: true, detail: "name-only" });
    return names.flatMap((name) => catalog.peek(name) ?? []);
  }

  const skillsOf = async ({ caller }: Call): Promise<Skills> =>
    Skills.open((await service.defaultsFor(caller)).skills, await load());

  return [
    route(
      {
        method: "GET",
        path: "/v1/catalog",
        name: "listCatalog",
        summary: "List the tools that every space gets, or with a query the best matches",
        query: catalogQuery,
        response: pageSchema(catalogToolSchema).extend({ total: z.int().describe("Of all tools."), problems }),
      },
      async ({ query: { query, cursor, limit } }) => {
        const catalog = await load();
        const found = (await search(catalog, query, cursor + limit + 1)).slice(cursor).map(describe);
        const page = pageOf(found, limit, () => String(cursor + limit));
        return { ...page, total: catalog.entries.length, problems: catalog.problems };
      },
    ),
    route(
      {
        method: "GET",
        path: "/v1/catalog/:name",
        name: "getCatalogTool",
        summary: "Get a tool with its declarations",
        response: declaredToolSchema,
      },
      async ({ param }) => {
        const catalog = await load();
        const entry = catalog.peek(param("name"));
        if (!entry || !catalog.permits(entry))
          throw new SpaceError(
            "not_found",
            "The server has no tool of this name. A space's own tools are not in its catalog.",
          );
        const [typescript, python] = [declarations([entry], "typescript"), declarations([entry], "python")];
        return { ...describe(entry), declarations: { typescript, python } };
      },
    ),
    route(
      {
        method: "GET",
        path: "/v1/skills",
        name: "listAllSkills",
        summary: "List this key's skills, checked against the server's tools",
        query: pageQuery,
        response: pageSchema(skillSchema).extend({ problems }),
      },
      async (call) => {
        const skills = await skillsOf(call);
        return { ...(await skillPage(skills, call.query)), problems: await skills.problems() };
      },
    ),
    route(
      {
        method: "POST",
        path: "/v1/skills",
        name: "saveSharedSkill",
        summary: "Save a skill for this key's spaces, in place of one of that name",
        body: skillInput,
        response: skillSchema,
        status: 201,
      },
      async (call) => {
        const saved = await (await skillsOf(call)).save(call.body);
        await service.fleet.chronicle.recordSave(call.caller.tenant, saved);
        return saved;
      },
    ),
    route(
      {
        method: "GET",
        path: "/v1/skills/:name",
        name: "loadSharedSkill",
        summary: "Get a skill of this key",
        response: skillSchema,
      },
      async (call) => (await skillsOf(call)).load(call.param("name")),
    ),
    route(
      { method: "DELETE", path: "/v1/skills/:name", name: "deleteSharedSkill", summary: "Delete a skill of this key" },
      async (call) => (await skillsOf(call)).delete(call.param("name")),
    ),
  ];
}
