import { z } from "zod";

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
