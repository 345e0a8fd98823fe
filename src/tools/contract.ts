import { z } from "zod";
import { toJson } from "./declarations/text.ts";
import type { Entry } from "./entry.ts";

const schema = z.record(z.string(), z.unknown());

/** A tool as some code was written against it. It has no `input` if the tool could not be seen then. */
export const contractSchema = z.object({
  name: z.string(),
  version: z.union([z.string(), z.number()]).optional(),
  input: schema.optional(),
  output: schema.optional(),
  /** How many values the code may pass by position. */
  positions: z.number(),
});

export type Contract = z.infer<typeof contractSchema>;

/** A result type that was only observed is no promise, and a built-in keeps its promises. */
export function contractOf(entry: Entry): Omit<Contract, "positions"> {
  const { name, tool } = entry;
  if (entry.isBuiltIn) return { name };
  const copy = (value: unknown): Contract["input"] => JSON.parse(toJson(value) ?? "{}");
  return { name, version: tool.version, input: copy(entry.input), output: tool.outputSchema && copy(entry.output) };
}
