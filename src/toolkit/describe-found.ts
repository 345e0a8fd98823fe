// Tools and skills that were looked up, in words for a model.
import type { SkillOffer } from "../protocol/insights.ts";
import type { DetailLevel, KernelLanguage } from "../protocol/options.ts";
import { handWritten, type Skill } from "../protocol/skills.ts";
import { listOf } from "./outline.ts";
import { MAX_LENGTH } from "./shorten.ts";

type Found = { name: string; description: string; declaration: string; warning?: string };
type Asked = { detail: "full"; limit: number; language: KernelLanguage };

export type ToolFinder = {
  search(query: string, options: Asked & { builtIns: boolean }): Promise<Found[]>;
  recommend(options: Asked & { after: string[] }): Promise<Found[]>;
  skillOffer(tools: string[]): Promise<SkillOffer | null>;
  problems(): Promise<string[]>;
};

const DECLARED = 3;
const RECOMMENDED = 3;
/** About 300 tokens, which is less than another search would cost. */
const RECOMMENDED_LENGTH = 1200;

function brief(description: string): string {
  const text = description.replace(/\s+/g, " ").trim();
  return text.length > 200 ? `${text.slice(0, 200)}…` : text;
}

function declaredOf(found: Found[]): Found[] {
  let length = 0;
  return found.slice(0, DECLARED).filter(({ declaration }, at) => {
    length += declaration.length;
    return at === 0 || length <= MAX_LENGTH / 2;
  });
}

/** The tools that were called with the best match before: declared as far as they fit, and otherwise named. */
async function companyOf(tools: ToolFinder, declared: Found[], language: KernelLanguage) {
  const after = declared.slice(0, 1).map(({ name }) => name);
  const likely = await tools.recommend({ after, detail: "full", limit: RECOMMENDED, language });
  const company = likely.filter(({ name }) => !declared.some((tool) => tool.name === name));
  let left = RECOMMENDED_LENGTH;
  const fitting = company.filter(({ declaration }) => {
    const fits = declaration.length <= left;
    if (fits) left -= declaration.length;
    return fits;
  });
  return { company, fitting };
}

const namesOf = (tools: Found[]): string[] => tools.map(({ name }) => name);
const declare = (tools: Found[]): string =>
  tools
    .map(({ declaration }) => declaration)
    .join("")
    .trimEnd();
const warningsOf = (tools: Found[]): string[] =>
  tools.flatMap(({ name, warning }) => (warning ? `Warning for ${name}: ${warning}` : []));

export async function findTools(
  tools: ToolFinder,
  keyword: string,
  detail: DetailLevel,
  language: KernelLanguage,
): Promise<string> {
  const found = await tools.search(keyword, { detail: "full", limit: 10, language, builtIns: true });
  const [best] = found;
  if (!best) return ["No tool matches. Try other words.", ...(await tools.problems()).slice(0, 5)].join("\n");
  if (detail === "name-only") return namesOf(found).join("\n");
  if (detail === "description")
    return [...found.map(({ name, description }) => `${name}: ${brief(description)}`), ...warningsOf(found)].join("\n");
  const matches = best.name === keyword.trim() ? [best] : found;
  const declared = declaredOf(matches);
  const { company, fitting } = await companyOf(tools, declared, language);
  const shown = [...declared, ...fitting];
  const others = [...new Set(namesOf([...company, ...matches]))].filter((name) => !namesOf(shown).includes(name));
  return [
    declare(declared),
    fitting.length > 0 && `Often called with ${best.name}:\n${declare(fitting)}`,
    ...warningsOf(shown),
    others.length > 0 && `Search for a name to get its declaration: ${others.join(", ")}`,
  ]
    .filter(Boolean)
    .join("\n");
}

function heading({ name, description, status, problems }: Skill): string[] {
  return [`${name}${status === "ok" ? "" : ` (${status})`}: ${description}`, ...problems];
}

/** Enough to use it without loading it. */
export const summarizeSkill = (skill: Skill): string =>
  [...heading(skill), skill.usage, ...skill.signatures].join("\n  ");

export function describeSkill(skill: Skill): string {
  const { name, code, usage, instructions, version, files = [] } = skill;
  // What a save wrote only repeats the rest.
  const notes = handWritten(instructions);
  const hasFiles = files.length > (version === 0 ? 1 : 2);
  const folder = `load_skill(${JSON.stringify(name)}).path`;
  return [
    ...heading(skill),
    ...notes,
    hasFiles && `Its files are in the folder that ${folder} gives in code: ${listOf(files, 200)}`,
    version > 0 && `Use: ${usage}`,
    code && `Code:\n${code}`,
  ]
    .filter(Boolean)
    .join("\n");
}
