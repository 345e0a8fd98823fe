import type { LanguageModel, ModelMessage, ToolContent, ToolResultPart } from "ai";
import { showImages } from "./sdks/ai.ts";

type Output = ToolResultPart["output"];

export function textOf(output: Output): string {
  if (output.type === "content") return output.value.flatMap((part) => ("text" in part ? part.text : [])).join("\n");
  if (!("value" in output)) return "";
  return typeof output.value === "string" ? output.value : JSON.stringify(output.value);
}

export const imagesOf = (output: Output): { data: string; mediaType: string }[] =>
  output.type === "content" ? output.value.filter((part) => part.type === "image-data") : [];

export const hasImages = ({ role, content }: ModelMessage): boolean =>
  role === "tool" && content.some((part) => part.type === "tool-result" && imagesOf(part.output).length > 0);

const withoutImages = (part: ToolContent[number]): ToolContent[number] =>
  part.type === "tool-result" && part.output.type === "content"
    ? { ...part, output: { type: "text", value: textOf(part.output) } }
    : part;

/** The messages, with images where this model takes them. A step's results are joined, so that none follows an image. */
export function placeImages(messages: ModelMessage[], model: LanguageModel, areShown: boolean): ModelMessage[] {
  const joined: ModelMessage[] = [];
  for (const message of messages) {
    const last = joined.at(-1);
    if (message.role !== "tool") joined.push(message);
    else {
      const content = areShown ? [...message.content] : message.content.map(withoutImages);
      if (last?.role === "tool") last.content.push(...content);
      else joined.push({ ...message, content });
    }
  }
  return showImages({ model, messages: joined }).messages;
}
