// For the contestants that start a process for each program.
import type { ChildProcessByStdio, SpawnOptionsWithStdioTuple } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { bun, python } from "./machine.ts";
import type { Language, Program, Sample, Setting } from "./types.ts";

/** Stdin is ignored because bash reads ~/.bashrc when it is a socket. */
export const spawnOptions: SpawnOptionsWithStdioTuple<"ignore", "pipe", "inherit"> = {
  stdio: ["ignore", "pipe", "inherit"],
};

/** A command that prints the program's answer as a line of JSON. Python's `print` does for numbers, without an import. */
export function interpreterCommand({ body, answer }: Program, language: Language): [string, ...string[]] {
  return language === "python"
    ? [python, "-c", `${body}\nprint(${answer}, flush=True)`]
    : [bun, "-e", `${body}\nconsole.log(JSON.stringify(${answer}))`];
}

/** A shell command is timed to its exit. A program is timed to its answer, just as closing a space is not timed. */
export async function timeProcess(
  setting: Setting,
  start: () => Promise<ChildProcessByStdio<null, Readable, null>>,
): Promise<Sample> {
  const started = performance.now();
  const child = await start();
  let stdout = "";
  let answered = Number.NaN;
  child.stdout.on("data", (chunk: Buffer) => {
    answered = performance.now();
    stdout += chunk;
  });
  const [code] = await once(child, "close");
  const exited = performance.now();
  if (code !== 0) throw new Error(`The command exited with ${code}.`);
  return setting === "shell"
    ? { answer: stdout, milliseconds: exited - started }
    : { answer: JSON.parse(stdout), milliseconds: answered - started };
}
