// An agent's work, on stderr.
import type { AgentItem } from "../index.ts";
import { encodeValue } from "../protocol/values.ts";
import { visible } from "../protocol/visible.ts";
import { reportOutputs } from "./outputs.ts";
import { quote } from "./quote.ts";
import { writeGuestText } from "./terminal.ts";

const LINES_SHOWN = 12;

function showWork(item: AgentItem): void {
  const show = (heading: string, text: string): void =>
    writeGuestText(process.stderr, `${visible(heading)}\n${quote(text.trimEnd(), LINES_SHOWN).shown}`);
  if (item.type === "tool-result") show(item.isError ? "failed:" : "result:", item.text);
  else if (item.type === "tool-call") {
    const code = typeof item.input === "string" ? item.input : (Object(item.input).code ?? Object(item.input).command);
    show(`${item.name}:`, typeof code === "string" ? code : encodeValue(item.input).json);
  } else if (item.text) show(item.type === "text" ? "says:" : "thinks:", item.text);
}

/** Text is progress only if work follows it: else it is the answer, which goes to stdout. */
export function progress(savesImages: boolean): (item: AgentItem) => void {
  const held: AgentItem[] = [];
  return (item) => {
    held.push(item);
    if (item.type !== "text") held.splice(0).forEach(showWork);
    if (savesImages && item.type === "tool-result" && item.run)
      reportOutputs(item.run.outputs.filter(({ mimeType }) => mimeType.startsWith("image/")));
  };
}
