import { z } from "zod";
import { languageSchema } from "./options.ts";

export type SkillLanguage = "typescript" | "python" | "bash";

export const MAX_SKILL_CODE = 256 * 1024;

export const skillInput = z.strictObject({
  name: z.string(),
  code: z
    .string()
    .refine((code) => code.trim() !== "", "is empty")
    .refine((code) => code.length <= MAX_SKILL_CODE, "is longer than 256 KiB. Split it into several skills"),
  language: languageSchema.optional(),
  description: z.string().max(1024).optional(),
  tags: z
    .array(z.string().refine((tag) => /^[^,]{1,64}$/.test(tag), "a tag has 1 to 64 characters, and no comma"))
    .max(32)
    .optional(),
});

export type SkillInput = z.input<typeof skillInput>;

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
  /** Their folder in the space. Another content has another path. */
  path: string;
  /** The script that an import of the skill loads, relative to `path`. */
  main: string | null;
  /** Set if its calls must say whose they are, so that their arguments are migrated. */
  origin: string | null;
  files: { path: string; content: Uint8Array; executable: boolean }[];
};
