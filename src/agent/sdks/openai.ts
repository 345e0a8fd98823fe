// The toolkit for OpenAI's Responses and Chat Completions APIs.
import type OpenAI from "openai";
import { z } from "zod";
import { SpaceError } from "../../protocol/errors.ts";
import { parse } from "../../protocol/parse.ts";
import type { Image } from "../../toolkit/attachments.ts";
import { CODE_EXEC, type Toolkit, type ToolkitTool } from "../../toolkit/toolkit.ts";
import {
  type AnswerOptions,
  answerCalls,
  commonOptions,
  type HasToolkit,
  IMAGES_FOLLOW,
  toolsOf,
  withAnswer,
} from "./common.ts";

const openaiOptions = commonOptions.extend({
  api: z.enum(["responses", "chat"]).optional(),
  /** One tool, `code_exec`, whose input is plain Python. */
  freeform: z.boolean().optional(),
  strict: z.boolean().optional(),
});

export type CodeToolsOptions = z.input<typeof openaiOptions>;
export type { AnswerOptions };

type Reply = Pick<OpenAI.Responses.Response, "output" | "status">;
type Completion = Pick<OpenAI.ChatCompletion, "choices">;
type Output = OpenAI.Responses.ResponseInputItem.FunctionCallOutput | OpenAI.Responses.ResponseCustomToolCallOutput;

/** `answer` runs a reply's calls, and gives what to send next. The list is empty if it made none. */
export type ResponsesTools = (OpenAI.Responses.FunctionTool | OpenAI.Responses.CustomTool)[] & {
  answer(response: Reply, options?: AnswerOptions): Promise<Output[]>;
};
export type ChatTools = OpenAI.ChatCompletionTool[] & {
  answer(completion: Completion, options?: AnswerOptions): Promise<OpenAI.ChatCompletionMessageParam[]>;
};

const urlOf = ({ mimeType, data }: Image): string => `data:${mimeType};base64,${data}`;

/** Strict mode wants every field required, so an optional one may be null. */
function strictSchema(schema: ToolkitTool["inputSchema"]): Record<string, unknown> {
  const { properties, required = [] } = schema as { properties: Record<string, object>; required?: string[] };
  const fields = Object.entries(properties).map(([name, field]) => [
    name,
    required.includes(name) ? field : { anyOf: [field, { type: "null" }] },
  ]);
  return {
    ...schema,
    properties: Object.fromEntries(fields),
    required: Object.keys(properties),
    additionalProperties: false,
  };
}

function functionsOf(toolkit: Toolkit, options: CodeToolsOptions) {
  const { strict = false } = options;
  return toolsOf(toolkit, options).map(({ inputSchema, ...about }) => ({
    ...about,
    parameters: strict ? strictSchema(inputSchema) : inputSchema,
    strict,
  }));
}

function codeExec({ briefing }: Toolkit, { instructions = true }: CodeToolsOptions) {
  const description = "Runs a Python program. The input is its plain text.";
  return {
    name: CODE_EXEC,
    description: instructions ? `${description}\n${briefing.pythonInstructions}` : description,
  };
}

function requireList(list: unknown, expected: string): void {
  if (Array.isArray(list)) return;
  const fix = 'Pass the whole reply, and give codeTools { api: "chat" } for Chat Completions only.';
  throw new SpaceError("invalid_options", `answer expects a reply of ${expected}.`, fix);
}

function forResponses(toolkit: Toolkit, options: CodeToolsOptions): ResponsesTools {
  const tools: ResponsesTools[number][] = options.freeform
    ? [{ type: "custom", ...codeExec(toolkit, options) }]
    : functionsOf(toolkit, options).map((tool) => ({ type: "function", ...tool }));
  return withAnswer(tools, async ({ output, status = "completed" }: Reply, answerOptions?: AnswerOptions) => {
    requireList(output, "the Responses API");
    const calls = output
      .filter((item) => item.type === "function_call" || item.type === "custom_tool_call")
      .map((item) => ({
        item,
        id: item.call_id,
        name: item.name,
        input: "input" in item ? item.input : item.arguments,
      }));
    const isCutOff = status !== "completed";
    const answered = await answerCalls(toolkit, { calls, isCutOff }, options, answerOptions);
    return answered.map(({ item, id, text, images }): Output => {
      const parts = images.map((image) => ({ type: "input_image", image_url: urlOf(image), detail: "auto" }) as const);
      const content = parts.length > 0 ? [{ type: "input_text" as const, text }, ...parts] : text;
      return { type: `${item.type}_output`, call_id: id, output: content };
    });
  });
}

function forChat(toolkit: Toolkit, options: CodeToolsOptions): ChatTools {
  const tools: ChatTools[number][] = options.freeform
    ? [{ type: "custom", custom: codeExec(toolkit, options) }]
    : functionsOf(toolkit, options).map((tool) => ({ type: "function", function: tool }));
  return withAnswer(tools, async ({ choices }: Completion, answerOptions?: AnswerOptions) => {
    requireList(choices, "Chat Completions");
    const calls = (choices[0]?.message.tool_calls ?? []).map((call) =>
      call.type === "custom"
        ? { id: call.id, ...call.custom }
        : { id: call.id, name: call.function.name, input: call.function.arguments },
    );
    const isCutOff = ["length", "content_filter"].includes(choices[0]?.finish_reason ?? "");
    const answered = await answerCalls(toolkit, { calls, isCutOff }, options, answerOptions);
    const messages: OpenAI.ChatCompletionMessageParam[] = answered.map(({ id, text }) => ({
      role: "tool",
      tool_call_id: id,
      content: text,
    }));
    // A tool's message can hold only text.
    const parts = answered
      .flatMap(({ images }) => images)
      .map((image) => ({ type: "image_url" as const, image_url: { url: urlOf(image) } }));
    if (parts.length > 0) messages.push({ role: "user", content: [{ type: "text", text: IMAGES_FOLLOW }, ...parts] });
    return messages;
  });
}

export function codeTools(space: HasToolkit, options?: CodeToolsOptions & { api?: "responses" }): ResponsesTools;
export function codeTools(space: HasToolkit, options: CodeToolsOptions & { api: "chat" }): ChatTools;
export function codeTools(space: HasToolkit, given: CodeToolsOptions = {}): ResponsesTools | ChatTools {
  const options = parse(openaiOptions, given, "options");
  return (options.api === "chat" ? forChat : forResponses)(space.toolkit(), options);
}
