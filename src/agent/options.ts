import { z } from "zod";
import type { Space } from "../spaces/interface.ts";
import type { LanguageModel, ModelMessage } from "./ai-types.ts";
import type { AgentItem } from "./turn.ts";

const has = (value: unknown, method: string): boolean => typeof Object(value)[method] === "function";
const count = z.int().positive();

export const agentOptions = z.strictObject({
  model: z.custom<unknown>(
    (model) => typeof model === "string" || has(model, "doGenerate") || has(model, "doStream"),
    'give an AI SDK language model, such as openai("gpt-5")',
  ),
  space: z.custom<Space>((space) => has(space, "toolkit"), "give a space: await createSpace()"),
  mode: z.enum(["tools", "code_exec", "protocol"]).default("tools"),
  instructions: z.string().optional(),
  messages: z.array(z.unknown()).default([]),
  maxSteps: count.default(20),
  contextTokens: count.default(100_000),
  images: z.boolean().default(true),
  maxRetries: z.int().nonnegative().optional(),
  maxOutputTokens: count.optional(),
  temperature: z.number().optional(),
  providerOptions: z.record(z.string(), z.record(z.string(), z.unknown())).optional(),
});

export const resumeOptions = z.strictObject({
  signal: z.instanceof(AbortSignal).optional(),
  onItem: z.custom<(item: AgentItem) => void>((value) => typeof value === "function", "give a function").optional(),
});

const toolChoice = z.union(
  [
    z.string(),
    z.strictObject({ type: z.literal("tool"), toolName: z.string() }),
    z.strictObject({ type: z.enum(["function", "custom"]), name: z.string() }),
  ],
  'give "auto", "none", "required" or the name of a tool',
);

export const turnOptions = resumeOptions.extend({
  toolChoice: toolChoice.optional(),
  files: z.array(z.string().min(1)).optional(),
});

export const promptSchema = z.string().regex(/\S/, "it is empty");

// Given to the schema, these types would be declared as imports from `ai`, which may not be installed.
export type AgentOptions = z.input<typeof agentOptions> & { model: LanguageModel; messages?: ModelMessage[] };
export type Settings = Omit<z.output<typeof agentOptions>, "messages"> & {
  model: LanguageModel;
  messages: ModelMessage[];
};
export type ResumeOptions = z.input<typeof resumeOptions>;
export type TurnOptions = z.input<typeof turnOptions>;
export type ToolChoice = z.input<typeof toolChoice>;
