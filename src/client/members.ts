// The members of a remote space that are one request a method. The server checks their arguments.
import type { SkillOffer } from "../protocol/insights.ts";
import { parse } from "../protocol/parse.ts";
import { skillInput } from "../protocol/skills.ts";
import type { Contexts, Skills, SpaceTools } from "../spaces/interface.ts";
import { type Api, segment } from "./http.ts";
import type { During } from "./process.ts";

const whole = async <Item>(reply: Promise<{ items: Item[] }>): Promise<Item[]> => (await reply).items;

export function toolsOf(api: Api, during: During): SpaceTools {
  const ask = <Value>(path: string, json: object): Promise<Value> =>
    during(() => api.json("POST", `/tools/${path}`, { json }));
  return {
    search: (query, options) => whole(ask("search", { query, ...options })),
    recommend: (options) => whole(ask("recommend", { ...options })),
    skillOffer: async (tools) => (await ask<{ offer: SkillOffer | null }>("skill-offer", { tools })).offer,
    declarations: async (language, options) =>
      (await ask<{ text: string }>("declarations", { language, ...options })).text,
    identifier: async (name) => (await ask<{ identifier: string }>("identifier", { name })).identifier,
    problems: () => whole(during(() => api.json("GET", "/tools/problems"))),
  };
}

export function skillsOf(api: Api, during: During): Skills {
  const pathOf = (name: string): string => `/skills/${segment(name, "name")}`;
  return {
    save: async (skill) => during(() => api.once("/skills", parse(skillInput, skill, "skill", "invalid_skill"))),
    load: async (name, options) => during(() => api.json("GET", pathOf(name), { query: options })),
    list: () => during(() => api.items("/skills")),
    search: (query, options) => whole(during(() => api.json("POST", "/skill-search", { json: { query, ...options } }))),
    delete: async (name) => api.json("DELETE", pathOf(name)),
    problems: () => whole(api.json("GET", "/skill-problems")),
  };
}

export function contextsOf(api: Api): Contexts {
  const end =
    (action: string): Contexts["reset"] =>
    async (name, options) =>
      (await api.once<{ found: boolean }>(`/contexts/${action}`, { name, ...options })).found;
  return {
    create: (name, options) => api.json("POST", "/contexts", { json: { name, ...options } }),
    list: () => whole(api.json("GET", "/contexts")),
    reset: end("reset"),
    remove: end("remove"),
  };
}
