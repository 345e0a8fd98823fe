// What a space may do, and what it may not see.
import { z } from "zod";
import { pathSchema } from "./fields.ts";
import { hostRuleSchema } from "./host-rule.ts";

const listOf = <Item extends z.ZodType>(item: Item) => z.array(item).max(10_000).optional();

const toolGlob = z.string().min(1).max(1024);

const OPERATION_TYPES = ["message", "createFile", "readFile", "editFile", "deleteFile", "shell"] as const;

export const policySchema = z.strictObject({
  tools: z
    .strictObject({
      allow: listOf(toolGlob),
      deny: listOf(toolGlob),
      ask: listOf(toolGlob),
      askDestructive: z.boolean().optional(),
    })
    .optional(),
  commands: z.strictObject({ allow: listOf(pathSchema), deny: listOf(pathSchema) }).optional(),
  files: z
    .strictObject({ readOnly: listOf(pathSchema), hidden: listOf(pathSchema), writable: listOf(pathSchema) })
    .optional(),
  network: z.strictObject({ allow: listOf(hostRuleSchema) }).optional(),
  operations: listOf(z.enum(OPERATION_TYPES)),
});

export const secretsSchema = z.record(
  z.string().regex(/^[A-Za-z_]\w{0,127}$/, "a secret's name must be a variable's: letters, digits and _"),
  z.strictObject({
    // Masking anything shorter would garble ordinary text.
    value: z.string().min(4, "a secret needs at least 4 characters").max(32_000),
    tools: listOf(toolGlob),
    hosts: listOf(hostRuleSchema),
  }),
);

export type Policy = z.input<typeof policySchema>;
export type ToolRules = NonNullable<Policy["tools"]>;
export type CommandRules = NonNullable<Policy["commands"]>;
export type FileRules = NonNullable<Policy["files"]>;
export type SecretOptions = z.input<typeof secretsSchema>;
