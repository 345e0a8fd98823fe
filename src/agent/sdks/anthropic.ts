// The toolkit for Anthropic's Messages API.
import type Anthropic from "@anthropic-ai/sdk";
import { parse } from "../../protocol/parse.ts";
import type { Answer } from "../../toolkit/toolkit.ts";
import {
  type AnswerOptions,
  answerCalls,
  type CodeToolsOptions,
  commonOptions,
  type HasToolkit,
  toolsOf,
  withAnswer,
} from "./common.ts";

export type { AnswerOptions, CodeToolsOptions };

/** A message of the plain API or of the beta one. */
type Reply = { content: { type: string }[]; stop_reason?: string | null };
type Results = { role: "user"; content: Anthropic.ToolResultBlockParam[] };

export type CodeTools = Anthropic.Tool[] & {
  /** Runs a reply's calls, and gives the message that answers them. The list is empty if it made none. */
  answer(reply: Reply, options?: AnswerOptions): Promise<Results[]>;
};

function toBlock({ id, text, images, isError }: Answer & { id: string }): Anthropic.ToolResultBlockParam {
  const blocks = images.map(({ mimeType, data }): Anthropic.ImageBlockParam => {
    const media_type = mimeType as Anthropic.Base64ImageSource["media_type"];
    return { type: "image", source: { type: "base64", media_type, data } };
  });
  const content = blocks.length > 0 ? [{ type: "text" as const, text }, ...blocks] : text;
  // The API allows only text in a result that is marked as an error. The text says so too.
  return { type: "tool_result", tool_use_id: id, content, ...(isError && blocks.length === 0 && { is_error: true }) };
}

export function codeTools(space: HasToolkit, given: CodeToolsOptions = {}): CodeTools {
  const options = parse(commonOptions, given, "options");
  const toolkit = space.toolkit();
  const tools = toolsOf(toolkit, options).map(({ inputSchema, ...about }) => ({
    ...about,
    input_schema: inputSchema as Anthropic.Tool.InputSchema,
  }));
  return withAnswer(tools, async ({ content, stop_reason }: Reply, answerOptions?: AnswerOptions) => {
    const calls = content.filter((block): block is Anthropic.ToolUseBlock => block.type === "tool_use");
    const isCutOff = !["tool_use", "end_turn", "pause_turn"].includes(stop_reason ?? "tool_use");
    const answered = await answerCalls(toolkit, { calls, isCutOff }, options, answerOptions);
    return answered.length > 0 ? [{ role: "user" as const, content: answered.map(toBlock) }] : [];
  });
}
