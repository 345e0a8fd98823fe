// Untrusted text inside a prompt: every character can be seen, and no line can pass for one of ours.
import { visible } from "../protocol/visible.ts";

const MARGIN = "  | ";

/** Wrapped here, since a terminal's own wrapping would start a line with no margin. */
function* linesOf(paragraphs: string[]): Generator<string> {
  const width = Math.max((process.stderr.columns || 80) - MARGIN.length, 2);
  for (const paragraph of paragraphs) {
    let [line, used] = ["", 0];
    for (const character of paragraph) {
      const cells = character < "\u1100" ? 1 : 2; // At most.
      if (used + cells > width) {
        yield line;
        [line, used] = ["", 0];
      }
      line += character;
      used += cells;
    }
    yield line;
  }
}

/** `hidden` counts the characters that did not fit. */
export function quote(text: string, maxLines = Infinity): { shown: string; hidden: number } {
  const paragraphs = text.split(/\r?\n/).map(visible);
  let hidden = paragraphs.reduce((sum, { length }) => sum + length, 0);
  const lines: string[] = [];
  for (const line of linesOf(paragraphs)) {
    if (lines.length >= maxLines) break;
    lines.push(`${MARGIN}${line}\n`);
    hidden -= line.length;
  }
  if (hidden > 0) lines.push(`  ... ${hidden} more characters\n`);
  return { shown: lines.join(""), hidden };
}
