// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it removes.
const CONTROLS = /\x1b\[[\d;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]/g;

let held: (() => void)[] | undefined;

/** Writes text from a guest. A terminal gets its colours, and no other control code: some write to the clipboard or type. */
export function writeGuestText(stream: NodeJS.WriteStream, text: string): void {
  if (held && stream.isTTY) held.push(() => writeGuestText(stream, text));
  else stream.write(stream.isTTY ? text.replace(CONTROLS, (code) => (code.length > 1 ? code : "")) : text);
}

export const log = (text: string): void => writeGuestText(process.stderr, `agent-spaces: ${text}\n`);

/** Guest text waits meanwhile, or it could overwrite a question, or push it off the screen. */
export async function withTerminal<Value>(use: () => Promise<Value>): Promise<Value> {
  const waiting: (() => void)[] = [];
  held = waiting;
  try {
    return await use();
  } finally {
    held = undefined;
    for (const write of waiting) write();
  }
}
