// What the server lists for a person who looks around: a space's programs, and its own catalog.
import { z } from "zod";

const time = z.int().describe("Milliseconds since 1970.");

export const programSchema = z.object({
  id: z.string().describe("The run's."),
  status: z.string(),
  language: z.string(),
  code: z.string().describe("It ends in … where it was cut."),
  startedAt: time,
  endedAt: time.nullable(),
});

export const catalogToolSchema = z.object({
  name: z.string().describe("As code calls it."),
  description: z.string(),
  isBuiltIn: z.boolean(),
  mayAsk: z.boolean().describe("A call may have to wait for approval."),
});

export const declaredToolSchema = catalogToolSchema.extend({
  declarations: z.object({ typescript: z.string(), python: z.string() }),
});

export type Program = z.infer<typeof programSchema>;
export type CatalogTool = z.infer<typeof catalogToolSchema>;
export type DeclaredTool = z.infer<typeof declaredToolSchema>;
