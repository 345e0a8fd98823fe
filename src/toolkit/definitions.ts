// The toolkit's tools: what a model reads of each, and how its arguments are read.
import { z } from "zod";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import { languageNamed } from "../protocol/fence.ts";
import { detailSchema } from "../protocol/options.ts";
import { parse } from "../protocol/parse.ts";
import { isRecord } from "../protocol/record.ts";

export type ToolkitTool = { name: string; description: string; inputSchema: Record<string, unknown> };

/** The input of `code_exec`: plain text, or `{ code }` as an object or JSON where it had to be offered as a function. */
export function codeIn(input: unknown): unknown {
  if (typeof input !== "string") return Object(input).code;
  try {
    return JSON.parse(input).code ?? input;
  } catch {
    return input;
  }
}

const language = z
  .preprocess((name) => languageNamed(name) ?? name, z.enum(["typescript", "python", "bash"]))
  .optional();

const keyword = z.string();

export const DEFINITIONS = {
  execute_code: {
    description: "Runs TypeScript (Bun) by default.",
    input: z.strictObject({ code: z.string(), language }),
  },
  search_tools: {
    description: "Finds and declares functions to call in code.",
    input: z.strictObject({ keyword, detail_level: detailSchema.optional() }),
  },
  save_skill: {
    description: "Keeps a module of exported functions for later tasks.",
    input: z.strictObject({
      name: z.string(),
      code: z.string(),
      language,
      description: z.string().optional(),
      tags: z.array(z.string()).optional(),
    }),
  },
  load_skill: { description: "Gives its code or instructions.", input: z.strictObject({ name: z.string() }) },
  list_skills: { description: "Lists saved skills.", input: z.strictObject({}) },
  search_skills: { description: "Finds saved skills.", input: z.strictObject({ keyword }) },
};

export type ToolName = keyof typeof DEFINITIONS;
export type Input<Name extends ToolName> = z.output<(typeof DEFINITIONS)[Name]["input"]>;

export function toolNamed(name: ToolName): ToolkitTool {
  const { description, input } = DEFINITIONS[name];
  const { properties, required } = z.toJSONSchema(input);
  return { name, description, inputSchema: { type: "object", properties, ...(required && { required }) } };
}

/** Arguments as providers send them: JSON text or an object, and in strict mode with `null` for what is left out. */
export function readArguments(name: ToolName, given: unknown): unknown {
  const { input } = DEFINITIONS[name];
  const fields = Object.entries(input.shape).map(([key, field]) => (field.isOptional() ? `${key}?` : key));
  try {
    const value = typeof given === "string" ? JSON.parse(given.trim() || "{}") : (given ?? {});
    const present = isRecord(value) ? Object.entries(value).filter(([, item]) => item !== null) : undefined;
    return parse(input, present ? Object.fromEntries(present) : value, "arguments");
  } catch (error) {
    const problem = error instanceof SyntaxError ? `The arguments are not JSON: ${error.message}` : messageOf(error);
    const fix = `Nothing was done. ${name} takes a JSON object: {${fields.join(", ")}}.`;
    throw new SpaceError("invalid_arguments", problem.replace(/(?<![.?])$/, "."), fix);
  }
}
