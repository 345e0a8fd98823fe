// What a space offers a model: its tools, its skills and its toolkit.
import { z } from "zod";
import { skillOfferSchema, toolNames } from "../../../protocol/insights.ts";
import { detailSchema, kernelLanguageSchema } from "../../../protocol/options.ts";
import { skillInput } from "../../../protocol/skills.ts";
import type { Skills } from "../../../skills/skills.ts";
import { pageOf, pageQuery, pageSchema } from "../paging.ts";
import type { Route } from "../route.ts";
import { type SpaceRoute, whole } from "./space-route.ts";

const limit = z.int().min(1).optional();
const language = kernelLanguageSchema.optional();
const builtIns = z.boolean().optional();
const detail = detailSchema.optional();

const foundSchema = pageSchema(
  z.union([
    z.string(),
    z.object({
      name: z.string(),
      description: z.string(),
      declaration: z.string().optional(),
      warning: z.string().optional(),
    }),
  ]),
);
export const skillSchema = z.looseObject({
  name: z.string(),
  code: z.string(),
  description: z.string(),
  tags: z.array(z.string()),
  tools: z.array(z.string()),
  status: z.enum(["ok", "outdated"]),
  problems: z.array(z.string()),
});
const sentences = pageSchema(z.string());

export async function skillPage(skills: Skills, { cursor = "", limit }: z.output<typeof pageQuery>) {
  const rest = (await skills.list()).filter(({ name }) => name > cursor).sort((a, b) => (a.name < b.name ? -1 : 1));
  return pageOf(rest, limit, ({ name }) => name);
}

export const knowledgeRoutes = (under: SpaceRoute): Route[] => [
  under(
    {
      method: "GET",
      path: "/tools",
      name: "listTools",
      summary: "List the tools, or with a query the best matches",
      query: z.strictObject({
        query: z.string().default(""),
        limit: z.coerce.number().int().min(1).optional(),
        detail,
        language,
        builtIns: z.stringbool().optional(),
        record: z.stringbool().optional(),
      }),
      response: foundSchema,
    },
    async ({ tools }, { query: { query, limit = query ? undefined : 100_000, ...options } }) =>
      whole(await tools.search(query, { limit, ...options })),
  ),
  under(
    {
      method: "POST",
      path: "/tools/search",
      name: "searchTools",
      summary: "Find tools, best first",
      body: z.strictObject({ query: z.string(), limit, detail, language, builtIns, record: z.boolean().optional() }),
      response: foundSchema,
    },
    async ({ tools }, { body: { query, ...options } }) => whole(await tools.search(query, options)),
  ),
  under(
    {
      method: "POST",
      path: "/tools/recommend",
      name: "recommendTools",
      summary: "Predict the tools that will be called next, likeliest first",
      body: z.strictObject({ after: toolNames.optional(), limit, detail, language }),
      response: foundSchema,
    },
    async ({ tools }, { body }) => whole(await tools.recommend(body)),
  ),
  under(
    {
      method: "POST",
      path: "/tools/skill-offer",
      name: "offerSkill",
      summary: "Say whether calling these tools together keeps succeeding",
      body: z.strictObject({ tools: toolNames }),
      response: z.object({ offer: skillOfferSchema.nullable() }),
    },
    async ({ tools }, { body }) => ({ offer: await tools.skillOffer(body.tools) }),
  ),
  under(
    {
      method: "POST",
      path: "/tools/declarations",
      name: "declareTools",
      summary: "Give the tools' typed API as one text",
      body: z.strictObject({ language, builtIns }),
      response: z.object({ text: z.string() }),
    },
    async ({ tools }, { body: { language, ...options } }) => ({ text: await tools.declarations(language, options) }),
  ),
  under(
    {
      method: "POST",
      path: "/tools/identifier",
      name: "identifyTool",
      summary: "Give the expression by which code calls a tool",
      body: z.strictObject({ name: z.string() }),
      response: z.object({ identifier: z.string() }),
    },
    async ({ tools }, { body }) => ({ identifier: await tools.identifier(body.name) }),
  ),
  under(
    {
      method: "GET",
      path: "/tools/problems",
      name: "listToolProblems",
      summary: "Say which tools are unavailable",
      response: sentences,
    },
    async ({ tools }) => whole(await tools.problems()),
  ),
  under(
    {
      method: "GET",
      path: "/toolkit",
      name: "getToolkit",
      summary: "Give the instructions and the few tools that a model needs",
      response: z.looseObject({ instructions: z.string(), tools: z.array(z.looseObject({ name: z.string() })) }),
    },
    (space) => {
      const { instructions, tools, briefing } = space.toolkit();
      return { instructions, tools, briefing };
    },
  ),
  under(
    {
      method: "GET",
      path: "/skills",
      name: "listSkills",
      summary: "List the skills",
      query: pageQuery,
      response: pageSchema(skillSchema),
    },
    ({ skills }, { query }) => skillPage(skills, query),
  ),
  under(
    {
      method: "POST",
      path: "/skills",
      name: "saveSkill",
      summary: "Save a skill, in place of one of that name",
      body: skillInput,
      response: skillSchema,
      status: 201,
    },
    ({ skills }, { body }) => skills.save(body),
  ),
  under(
    {
      method: "GET",
      path: "/skills/:name",
      name: "loadSkill",
      summary: "Get a skill",
      query: z.strictObject({ version: z.coerce.number().int().min(0).optional() }),
      response: skillSchema,
    },
    ({ skills }, { param, query }) => skills.load(param("name"), query),
  ),
  under(
    { method: "DELETE", path: "/skills/:name", name: "deleteSkill", summary: "Delete a skill" },
    ({ skills }, { param }) => skills.delete(param("name")),
  ),
  under(
    {
      method: "POST",
      path: "/skill-search",
      name: "searchSkills",
      summary: "Find skills, best first",
      body: z.strictObject({ query: z.string(), limit }),
      response: pageSchema(skillSchema),
    },
    async ({ skills }, { body: { query, ...options } }) => whole(await skills.search(query, options)),
  ),
  under(
    {
      method: "GET",
      path: "/skill-problems",
      name: "listSkillProblems",
      summary: "Say which folders are not readable skills",
      response: sentences,
    },
    async ({ skills }) => whole(await skills.problems()),
  ),
];
