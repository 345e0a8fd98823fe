// The toolkit for the AI SDK.
import type { FilePart, LanguageModel, ModelMessage, Tool, ToolContent, ToolResultPart } from "ai";
import { parse } from "../../protocol/parse.ts";
import type { Answer, ToolkitTool } from "../../toolkit/toolkit.ts";
import { outputOf } from "./ai-output.ts";
import { type CodeToolsOptions, callTool, commonOptions, type HasToolkit, IMAGES_FOLLOW, toolsOf } from "./common.ts";

export type { CodeToolsOptions };

/** Without the `Run`: the SDK sends a tool's output to the browser, as JSON. */
export type CodeOutput = Omit<Answer, "run">;

/** Lets everything through, since the toolkit says better what is wrong. */
function schemaOf({ inputSchema }: ToolkitTool): Tool<unknown>["inputSchema"] {
  // The SDK writes into it.
  const copy = (): Record<string, unknown> => structuredClone(inputSchema);
  const validate = (value: unknown) => ({ value });
  return { "~standard": { version: 1, vendor: "agent-spaces", validate, jsonSchema: { input: copy, output: copy } } };
}

// A tool is not told which provider it serves, and those for Chat Completions turn a result's parts into JSON text.
const UNSENT = { type: "text", text: "[This provider gets images only with `prepareStep: showImages`.]" };

function toModelOutput({ output }: { output: CodeOutput }): ToolResultPart["output"] {
  return outputOf(output, (part) => Object.defineProperty(part, "toJSON", { value: () => UNSENT }));
}

export function codeTools(space: HasToolkit, given: CodeToolsOptions = {}): Record<string, Tool<unknown, CodeOutput>> {
  const options = parse(commonOptions, given, "options");
  const toolkit = space.toolkit();
  const tools = toolsOf(toolkit, options).map((tool): [string, Tool<unknown, CodeOutput>] => [
    tool.name,
    {
      description: tool.description,
      inputSchema: schemaOf(tool),
      toModelOutput,
      async execute(input, { abortSignal }) {
        const { text, isError, images } = await callTool(toolkit, { name: tool.name, input }, options, abortSignal);
        return { text, isError, images };
      },
    },
  ]);
  return Object.fromEntries(tools);
}

const TAKES_IMAGES_IN_RESULTS = /^(?:openai\.responses|azure\.responses|anthropic\.messages)$/;

function withImagesAfter(message: ModelMessage): ModelMessage[] {
  if (message.role !== "tool") return [message];
  const images: FilePart[] = [];
  const content = message.content.map((part): ToolContent[number] => {
    if (part.type !== "tool-result" || part.output.type !== "content") return part;
    const { value } = part.output;
    if (!value.every(({ type }) => type === "text" || type === "image-data")) return part;
    const texts: string[] = [];
    for (const item of value) {
      if (item.type === "image-data") images.push({ type: "file", data: item.data, mediaType: item.mediaType });
      if (item.type === "text") texts.push(item.text);
    }
    return { ...part, output: { type: "text", value: texts.join("\n") } };
  });
  if (images.length === 0) return [message];
  return [
    { ...message, content },
    { role: "user", content: [{ type: "text", text: IMAGES_FOLLOW }, ...images] },
  ];
}

/** A `prepareStep` that moves images from tool results to a user's message, unless the provider takes them there. */
export function showImages({ model, messages }: { model: LanguageModel; messages: ModelMessage[] }): {
  messages: ModelMessage[];
} {
  const isTaken = typeof model !== "string" && TAKES_IMAGES_IN_RESULTS.test(model.provider);
  return { messages: isTaken ? messages : messages.flatMap(withImagesAfter) };
}
