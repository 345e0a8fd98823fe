// The tools that every space has. They pass the gate like any other, and act on the space that calls them.
import { z } from "zod";
import { contentSchema } from "../protocol/fields.ts";
import type { WorkspaceTool } from "../protocol/file-messages.ts";
import { editsSchema } from "../protocol/operations.ts";
import { detailSchema, languageSchema } from "../protocol/options.ts";
import { FOR_GUEST, SKILL_TOOLS, type SkillStore } from "./skill-tools.ts";
import type { Schema, Tool, ToolContext } from "./tool.ts";

const searchInput = z.strictObject({
  keyword: z.string().max(10_000),
  detail_level: detailSchema.default("description"),
  limit: z.int().min(1).max(1000).default(10),
});
const executeInput = z.strictObject({ code: z.string(), language: languageSchema.optional() });

/** What a built-in can ask of the space, on behalf of the program that called it. */
export type CallingSpace = {
  skills: SkillStore;
  language: "typescript" | "python" | "bash";
  search(input: z.output<typeof searchInput>): Promise<unknown[]>;
  problems(): string[];
  execute(input: z.output<typeof executeInput>, signal: AbortSignal): Promise<unknown>;
  workspace(name: WorkspaceTool, input: unknown, signal: AbortSignal): Promise<unknown>;
};

export type BuiltIn = Omit<Tool<unknown>, "execute"> & {
  execute(input: never, context: ToolContext, space: CallingSpace): Promise<unknown>;
};

// The bounds on a path would only lengthen every declaration.
const isPath = (text: string): boolean => text !== "" && text.length <= 4096 && !text.includes("\0");
const path = z.string().refine(isPath, "expected a path of 1 to 4096 characters");
const include_ignored = z.boolean().default(false);
const changed = z.object({ path: z.string(), diff: z.string() });

const SKIPS = "Skips .git and the files that .gitignore or .ignore names, unless include_ignored.";

function workspaceTool(
  name: WorkspaceTool,
  description: string,
  input: z.ZodRawShape,
  outputSchema: Schema,
): [string, BuiltIn] {
  const execute: BuiltIn["execute"] = (input, { abortSignal }, space) => space.workspace(name, input, abortSignal);
  return [name, { description, inputSchema: z.strictObject(input), outputSchema, execute }];
}

export const BUILT_INS: ReadonlyMap<string, BuiltIn> = new Map<string, BuiltIn>([
  [
    "search_tools",
    {
      description:
        'Finds tools by keywords, best first. "name-only" gives names, "description" gives { name, description }, and "full" adds each declaration.',
      inputSchema: searchInput,
      outputSchema: { type: "array" },
      execute: async (input, { log }, space) => {
        const found = await space.search(input);
        // What was looked for may be in a source that is down.
        if (found.length === 0) for (const problem of space.problems().slice(0, 5)) log(problem);
        return found;
      },
    },
  ],
  workspaceTool(
    "list_files",
    `Lists a folder as sorted paths that begin with path. A folder ends in a slash; with recursive, its files take its place and links are left out. ${SKIPS}`,
    { path: path.optional(), recursive: z.boolean().default(false), include_ignored },
    z.array(z.string()),
  ),
  workspaceTool("read_file", "Reads a text file. Relative paths start at /workspace.", { path }, z.string()),
  workspaceTool(
    "write_file",
    "Writes a file, making its folders, and gives the unified diff.",
    { path, content: contentSchema.meta({ format: "binary" }) },
    changed,
  ),
  workspaceTool(
    "edit_file",
    "Replaces each oldText, which must occur exactly once in the file, and gives the unified diff. All edits apply, or none.",
    { path, edits: editsSchema },
    changed,
  ),
  workspaceTool(
    "grep_file",
    `Searches a file or a folder for lines that match a regular expression (ripgrep; (?i) ignores case). Skips binary files. ${SKIPS}`,
    {
      pattern: z
        .string()
        .regex(/^[^\0]*$/)
        .max(30_000),
      path: path.optional(),
      include_ignored,
    },
    z.object({ matches: z.array(z.object({ file: z.string(), line: z.number(), text: z.string() })) }),
  ),
  workspaceTool(
    "largest_files",
    `Finds the largest files under a folder, with their sizes in bytes. ${SKIPS}`,
    { path: path.optional(), limit: z.int().min(1).default(10), include_ignored },
    z.array(z.object({ path: z.string(), size: z.number() })),
  ),
  [
    "execute_code",
    {
      description:
        "Runs code in a process of its own, with the same files and tools but no variables. By default it is in the caller's language.",
      inputSchema: executeInput,
      outputSchema: z.object({ exit_code: z.number(), result: z.any(), stdout: z.string(), stderr: z.string() }),
      execute: ({ code, language }: z.output<typeof executeInput>, { abortSignal }, space) =>
        space.execute({ code: space.skills[FOR_GUEST].mark(code), language }, abortSignal),
    },
  ],
  ...SKILL_TOOLS,
]);
