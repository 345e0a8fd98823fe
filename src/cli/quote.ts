// Untrusted text inside a prompt: every character can be seen, and no line can pass for one of ours.

const MARGIN = "  | ";
/** Controls, bidi and other invisible characters, unusual blanks, and accents piled high enough to cover a line. */
const UNSEEN = /[\p{C}\p{Default_Ignorable_Code_Point}\u2800]|(?! )\p{Z}|(?<=\p{M}{3})\p{M}/gu;

export const visible = (text: string): string =>
  text.replace(UNSEEN, (character) => {
    const code = (character.codePointAt(0) as number).toString(16).padStart(4, "0");
    return code.length > 4 ? `\\u{${code}}` : `\\u${code}`;
  });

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
