// Tools and skills that were looked up, in words for a model.
import type { DetailLevel, KernelLanguage } from "../protocol/options.ts";
import { handWritten, type Skill } from "../protocol/skills.ts";
import { listOf } from "./outline.ts";
import { MAX_LENGTH } from "./shorten.ts";

export type ToolFinder = {
  search(
    query: string,
    options: { detail: "full"; limit: number; language: KernelLanguage; builtIns: boolean },
  ): Promise<{ name: string; description: string; declaration: string }[]>;
  problems(): Promise<string[]>;
};

const DECLARED = 3;

function brief(description: string): string {
  const text = description.replace(/\s+/g, " ").trim();
  return text.length > 200 ? `${text.slice(0, 200)}…` : text;
}

export async function findTools(
  tools: ToolFinder,
  keyword: string,
  detail: DetailLevel,
  language: KernelLanguage,
): Promise<string> {
  const found = await tools.search(keyword, { detail: "full", limit: 10, language, builtIns: true });
  const [best] = found;
  if (!best) return ["No tool matches. Try other words.", ...(await tools.problems()).slice(0, 5)].join("\n");
  if (detail === "name-only") return found.map(({ name }) => name).join("\n");
  if (detail === "description")
    return found.map(({ name, description }) => `${name}: ${brief(description)}`).join("\n");
  if (best.name === keyword.trim()) return best.declaration.trimEnd();
  let text = "";
  let count = 0;
  for (const { declaration } of found.slice(0, DECLARED)) {
    if (count > 0 && text.length + declaration.length > MAX_LENGTH / 2) break;
    text += declaration;
    count++;
  }
  const others = found.slice(count).map(({ name }) => name);
  return others.length > 0 ? `${text}Search for a name to get its declaration: ${others.join(", ")}` : text.trimEnd();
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
