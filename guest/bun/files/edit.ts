import { SpaceError } from "../../../src/protocol/errors.ts";
import type { Edit } from "../../../src/protocol/operations.ts";

const withCrlf = (text: string): string => text.replace(/\r?\n/g, "\r\n");

function lineAt(content: Buffer, offset: number): number {
  return content.toString("latin1", 0, offset).split("\n").length;
}

/** Works on bytes, so that a byte order mark and anything that is not UTF-8 come through unchanged. */
export function applyEdits(path: string, original: Buffer, edits: Edit[]): Buffer {
  // Models write "\n". In a file whose every line ends in CRLF, that is what they mean.
  const usesCrlf = original.includes("\r\n") && !/(?<!\r)\n/.test(original.toString("latin1"));
  return edits.reduce((content, edit, index) => {
    const [oldText, newText] = usesCrlf
      ? [withCrlf(edit.oldText), withCrlf(edit.newText)]
      : [edit.oldText, edit.newText];
    const refuse = (problem: string): SpaceError => {
      const shown = JSON.stringify(edit.oldText.slice(0, 80));
      return new SpaceError(
        "edit_failed",
        `Nothing was changed: the oldText of edit ${index + 1}, ${shown}, ${problem}`,
      );
    };
    const start = content.indexOf(oldText);
    if (start < 0)
      throw refuse(`was not found in "${path}". Read the file and copy the text exactly, whitespace included.`);
    const again = content.indexOf(oldText, start + 1);
    if (again >= 0) {
      const lines = `lines ${lineAt(content, start)} and ${lineAt(content, again)}`;
      throw refuse(
        `occurs more than once in "${path}" (${lines}). Include more of the text around it to make it unique.`,
      );
    }
    const end = start + Buffer.byteLength(oldText);
    return Buffer.concat([content.subarray(0, start), Buffer.from(newText), content.subarray(end)]);
  }, original);
}
