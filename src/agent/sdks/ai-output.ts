import type { ToolResultPart } from "ai";
import type { Answer } from "../../toolkit/toolkit.ts";

/** An answer as the AI SDK gives it to a model. `dress` has the last word on each image. */
export function outputOf(
  { text, isError, images }: Omit<Answer, "run">,
  dress = <Part extends object>(part: Part): Part => part,
): ToolResultPart["output"] {
  if (images.length === 0) return { type: isError ? "error-text" : "text", value: text };
  const parts = images.map(({ mimeType, data }) => dress({ type: "image-data" as const, mediaType: mimeType, data }));
  return { type: "content", value: [{ type: "text", text }, ...parts] };
}
