import { openSync } from "node:fs";
import { createInterface } from "node:readline";
import { ReadStream } from "node:tty";
import { IS_WINDOWS } from "../host.ts";

const QUIET = 50;
const CTRL_C = 3;

/** The person pressed Ctrl-C, or else the input ended or no answer is wanted any more. */
export class NoAnswer extends Error {
  readonly isInterrupt: boolean;

  constructor(isInterrupt = false) {
    super(isInterrupt ? "The user pressed Ctrl-C." : "The terminal's input ended.");
    this.isInterrupt = isInterrupt;
  }
}

let reopened: ReadStream | undefined;

/** The terminal, even after stdin has been read to its end for the program. */
export function keyboard(): ReadStream | undefined {
  if (process.stdin.isTTY && !process.stdin.readableEnded) return process.stdin;
  try {
    reopened ??= new ReadStream(IS_WINDOWS ? openSync("\\\\.\\CONIN$", "r+") : openSync("/dev/tty", "r"));
  } catch {
    // The process has no terminal.
  }
  return reopened;
}

/** What was typed before a question was shown is no answer to it. Raw mode gives up an unfinished line too. */
function dropTypedAhead(input: ReadStream): Promise<void> {
  return new Promise((resolve, reject) => {
    let isInterrupted = false;
    const drop = (keys: Buffer): void => {
      isInterrupted ||= Buffer.from(keys).includes(CTRL_C);
      quiet.refresh();
    };
    // A timer that is late fires before input is polled, and an immediate after.
    const quiet = setTimeout(setImmediate, QUIET, () => {
      clearTimeout(quiet);
      input.off("data", drop);
      if (isInterrupted) reject(new NoAnswer(true));
      else resolve();
    });
    input.setRawMode(true).on("data", drop).resume();
  });
}

/** Writes `text`, then reads a line after `prompt`, on stderr. Rejects with `NoAnswer`. */
export async function readLine(text: string, prompt: string, signal: AbortSignal): Promise<string> {
  const input = keyboard();
  if (!input?.readable || signal.aborted) throw new NoAnswer();
  try {
    await dropTypedAhead(input);
    if (!input.readable || signal.aborted) throw new NoAnswer();
    // The program may have left its text black on black.
    process.stderr.write(`\x1b[0m${text}`);
    const lines = createInterface({ input, output: process.stderr, terminal: true, prompt, historySize: 0, signal });
    return await new Promise<string>((resolve, reject) => {
      const fail = (isInterrupt: boolean) => (): void => reject(new NoAnswer(isInterrupt));
      lines.on("line", resolve).on("SIGINT", fail(true)).on("close", fail(false)).on("error", fail(false)).prompt();
    }).finally(() => lines.close());
  } finally {
    if (input.readable) input.setRawMode(false).pause();
  }
}
