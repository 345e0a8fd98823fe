import { z } from "zod";
import { SpaceError } from "./errors.ts";
import { type Language, withoutFence } from "./fence.ts";
import { languageSchema } from "./options.ts";

export type SkillLanguage = Language;

const MAX_SKILL_CODE = 256 * 1024;

export const skillInput = z.strictObject({
  name: z.string(),
  code: z
    .string()
    .refine((code) => withoutFence(code).trim() !== "", "is empty")
    .refine((code) => code.length <= MAX_SKILL_CODE, "is longer than 256 KiB. Split it into several skills"),
  language: languageSchema.optional(),
  description: z.string().max(1024).optional(),
  tags: z
    .array(z.string().refine((tag) => /^[^,]{1,64}$/.test(tag), "a tag has 1 to 64 characters, and no comma"))
    .max(32)
    .optional(),
});

export type SkillInput = z.input<typeof skillInput>;

/** For a space with `pii`. In another space that shares the skill, a token stands for someone else's data. */
export function refuseTokens({
  code,
  description = "",
  tags = [],
}: Pick<SkillInput, "code" | "description" | "tags">): void {
  const text = [code, description, ...tags].join("\n");
  // A name that also stands outside brackets is a constant in a list or an index.
  const constants = new Set(text.match(/(?<![[\w])[A-Z]\w*/g));
  const token = text.match(/\[[A-Z]\w{0,99}_\d+\]/g)?.find((found) => !constants.has(found.slice(1, -1)));
  if (!token) return;
  const problem = `The skill holds ${token}, which stands for personal data in this space only.`;
  throw new SpaceError("invalid_skill", problem, "Take the value as a parameter, and save again.");
}

/** They enclose the part of SKILL.md that a save writes. */
export const [BEGIN, END] = ["<!-- Each save rewrites this part. -->", "<!-- What is outside it is kept. -->"];

/** What a person, or another agent, wrote before and after that part. */
export function handWritten(instructions: string): [string, string] {
  const [begin, end] = [instructions.indexOf(BEGIN), instructions.lastIndexOf(END)];
  if (begin < 0 || end < begin) return [instructions.trim(), ""];
  return [instructions.slice(0, begin).trim(), instructions.slice(end + END.length).trim()];
}

export type Skill = {
  name: string;
  /** Empty if the skill has only instructions, or several scripts of which none is the main one. */
  code: string;
  language: SkillLanguage | null;
  description: string;
  tags: string[];
  /** The tools that its code calls, also through the skills that it uses. */
  tools: string[];
  status: "ok" | "outdated";
  /** What broke, and warnings that leave it `"ok"`: a deprecated tool, or a source that is down. */
  problems: string[];
  /** Counts its saves. 0 for a folder that was written elsewhere. */
  version: number;
  /** The line of code that imports or runs it. */
  usage: string;
  signatures: string[];
  /** The text of SKILL.md below its front matter. */
  instructions: string;
  /** From `load` only: the paths of its files, relative to its folder. */
  files?: string[];
};

/** What a guest needs to put a skill's files in place. */
export type SkillBundle = {
  name: string;
  /** Their folder in the space. Another content has another path. */
  path: string;
  /** The script that an import of the skill loads, relative to `path`. */
  main: string | null;
  /** Set if its calls must say whose they are, so that their arguments are migrated. */
  origin: string | null;
  files: { path: string; content: Uint8Array; executable: boolean }[];
};
