// Tools and skills that were looked up, in words for a model.
import type { DetailLevel, KernelLanguage } from "../protocol/options.ts";
import { MAX_LENGTH } from "./shorten.ts";

export type ToolFinder = {
  search(
    query: string,
    options: { detail: "full"; limit: number; language: KernelLanguage; builtIns: boolean },
  ): Promise<{ name: string; description: string; declaration: string }[]>;
  problems(): Promise<string[]>;
};

export type SkillSummary = {
  name: string;
  description: string;
  language?: string;
  code?: string;
  status: string;
  problems?: string[];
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

export function describeSkill({ name, description, language, code, status, problems = [] }: SkillSummary): string {
  const use =
    language === "python" ? `from skills.${name.replaceAll("-", "_")} import …` : `import { … } from "skills/${name}"`;
  const warning = status === "ok" ? "" : ` It is ${status}: ${problems.join(" ")}`;
  return `${name}: ${brief(description)}${code ? ` (${use})` : ""}${warning}`;
}
