// The protocol that a model speaks without tool calling. docs/protocol.schema.json is generated from this.
import { z } from "zod";
import { pathSchema as path, timeoutSchema } from "./fields.ts";

export const editsSchema = z.array(z.strictObject({ oldText: z.string().min(1), newText: z.string() })).min(1);

export const operationSchema = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("message"), content: z.string() }).describe("Text for the user. It gives no event."),
  z
    .strictObject({ type: z.literal("createFile"), path, content: z.string() })
    .describe("Writes a file, and its folders."),
  z.strictObject({ type: z.literal("readFile"), path }).describe("Reads a file as UTF-8 text."),
  z
    .strictObject({ type: z.literal("editFile"), path, edits: editsSchema })
    .describe("Replaces each oldText, which must occur exactly once. All edits apply, or none."),
  z.strictObject({ type: z.literal("deleteFile"), path }).describe("Deletes a file, or a folder with its contents."),
  z
    .strictObject({ type: z.literal("shell"), command: z.string(), timeout: timeoutSchema.nullish() })
    .describe("Runs a command in bash. The timeout is in milliseconds."),
]);

const verdict = { success: z.boolean(), error: z.string().optional().describe("The cause, when success is false.") };
const approval = z.object({
  id: z.string(),
  spaceId: z.string(),
  runId: z.string(),
  tool: z.string(),
  input: z.unknown(),
});
const fileEvent = { path: z.string(), ...verdict };

export const eventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("createFile"), ...fileEvent }),
  z.object({ type: z.literal("readFile"), ...fileEvent, content: z.string().optional() }),
  z.object({ type: z.literal("editFile"), ...fileEvent }),
  z.object({ type: z.literal("deleteFile"), ...fileEvent }),
  z.object({
    type: z.literal("shell"),
    ...verdict,
    exitCode: z.int().nullable().describe("null if the command was not run, or waits for approval."),
    stdout: z.string(),
    stderr: z.string(),
    id: z.string().optional().describe("The run that waits for approval."),
    approvals: z.array(approval).optional(),
  }),
  z
    .object({ type: z.literal("userMessage"), content: z.string() })
    .describe("Text from the user, added by the application."),
]);

export type Edit = z.infer<typeof editsSchema>[number];
export type Operation = z.infer<typeof operationSchema>;
export type SpaceEvent = z.infer<typeof eventSchema>;

export function protocolJsonSchema(): object {
  const definition = (schema: z.ZodType): object => ({
    ...z.toJSONSchema(schema, { io: "input" }),
    $schema: undefined,
  });
  return {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    title: "Agent Spaces protocol",
    description: "A list of operations, or a list of events.",
    anyOf: [{ $ref: "#/$defs/operations" }, { $ref: "#/$defs/events" }],
    $defs: {
      operations: { type: "array", items: { $ref: "#/$defs/operation" } },
      events: { type: "array", items: { $ref: "#/$defs/event" } },
      operation: definition(operationSchema),
      event: definition(eventSchema),
    },
  };
}
