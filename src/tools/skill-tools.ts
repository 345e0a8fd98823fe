// The built-in tools for skills.
import { z } from "zod";
import { languageOfFence } from "../protocol/fence.ts";
import { type Skill, type SkillBundle, type SkillInput, skillInput } from "../protocol/skills.ts";
import type { BuiltIn } from "./built-ins.ts";
import type { Entry } from "./entry.ts";
import type { Authorship } from "./migration.ts";

/** Keeps what only a guest's requests need out of `space.skills`. */
export const FOR_GUEST = Symbol("for guest");

export type GuestSkills = {
  save(skill: SkillInput): Promise<Skill>;
  bundle(name: string, withFiles: boolean): Promise<SkillBundle>;
  /** Code that is about to be run, marked as an older skill's if it is one. */
  mark(code: string): string;
  /** Nothing if no older skill can have made the call. */
  authorshipOf(entry: Entry, origin: string | undefined): Authorship | undefined;
};

export type SkillStore = {
  load(name: string): Promise<Skill>;
  list(): Promise<Skill[]>;
  search(query: string, options: { limit: number }): Promise<Skill[]>;
  delete(name: string): Promise<void>;
  problems(): Promise<string[]>;
  readonly [FOR_GUEST]: GuestSkills;
};

const texts = z.array(z.string());
const byName = z.strictObject({ name: z.string() });
const summary = z.object({
  name: z.string(),
  language: z.enum(["typescript", "python", "bash"]).nullable(),
  description: z.string(),
  tags: texts,
  tools: texts,
  status: z.enum(["ok", "outdated"]),
  problems: texts,
  version: z.number(),
  usage: z.string(),
  signatures: texts,
});

/** What a program prints, a model pays for. */
const summaryOf = ({ code: _, instructions: __, ...rest }: Skill): z.infer<typeof summary> => rest;

export const SKILL_TOOLS: ReadonlyMap<string, BuiltIn> = new Map<string, BuiltIn>([
  [
    "save_skill",
    {
      description:
        'Keeps code as a skill, by default in the caller\'s language. Later code imports it from "skills/NAME", or in Python from skills.NAME.',
      inputSchema: skillInput,
      outputSchema: summary,
      execute: async (input: SkillInput, _, { skills, language }) =>
        summaryOf(
          await skills[FOR_GUEST].save({
            ...input,
            language: input.language ?? languageOfFence(input.code) ?? language,
          }),
        ),
    },
  ],
  [
    "load_skill",
    {
      description: "Gives a skill with its code and instructions, and puts its files in the folder at path.",
      inputSchema: byName,
      outputSchema: summary.extend({ code: z.string(), instructions: z.string(), path: z.string(), files: texts }),
      // The guest's runtime takes the bundle out, and writes its files.
      execute: async ({ name }: z.infer<typeof byName>, _, { skills }) => {
        const [skill, bundle] = [await skills.load(name), await skills[FOR_GUEST].bundle(name, true)];
        return { ...skill, path: bundle.path, bundle };
      },
    },
  ],
  [
    "list_skills",
    {
      description: "Lists the saved skills, without their code.",
      inputSchema: z.strictObject({}),
      outputSchema: z.array(summary),
      execute: async (_, { log }, { skills }) => {
        for (const problem of (await skills.problems()).slice(0, 5)) log(problem);
        return (await skills.list()).map(summaryOf);
      },
    },
  ],
  [
    "search_skills",
    {
      description: "Finds saved skills by keywords, best first.",
      inputSchema: z.strictObject({ keyword: z.string().max(10_000), limit: z.int().min(1).max(100).default(10) }),
      outputSchema: z.array(summary.extend({ code: z.string() })),
      execute: async ({ keyword, limit }: { keyword: string; limit: number }, _, { skills }) =>
        (await skills.search(keyword, { limit })).map((skill) => ({ ...summaryOf(skill), code: skill.code })),
    },
  ],
  [
    "delete_skill",
    {
      description: "Deletes a skill, with its earlier versions.",
      inputSchema: byName,
      outputSchema: { type: "null" },
      execute: ({ name }: z.infer<typeof byName>, _, { skills }) => skills.delete(name).then(() => null),
    },
  ],
]);
