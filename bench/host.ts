import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inspect, isDeepStrictEqual } from "node:util";
import type { Lane, Row, Sample } from "./types.ts";

export type Host = AsyncDisposable & {
  lane: Lane;
  pid: number;
  /** Runs the row's task once and gives its milliseconds. Throws on a wrong answer. */
  sample(): Promise<number>;
};

const patience = 30_000;

/**
 * Each lane of each row has a host process of its own. In a shared one, a contestant would pay for
 * the others' garbage, and for their memory whenever it forks.
 */
export async function startHost(row: Row, lane: Lane): Promise<Host> {
  const label = `${lane.contestant} (${row.name}, ${lane.language})`;
  // Empty, because sandbox-runtime searches the working folder before every command.
  const cwd = mkdtempSync(join(tmpdir(), "spaces-bench-"));
  const child = fork(join(import.meta.dirname, "host-process.ts"), [lane.contestant, row.setting, lane.language], {
    cwd,
    env: { ...process.env, DO_NOT_TRACK: "1" },
    // isolated-vm, under utcp, requires this flag.
    execArgv: ["--no-node-snapshot"],
    // Stdout is for the report alone.
    stdio: ["ignore", 2, 2, "ipc"],
  });
  const exited = once(child, "exit").finally(() => rmSync(cwd, { recursive: true, force: true }));
  await nextMessage(child, label);

  let seed = 0;
  return {
    lane,
    pid: child.pid as number,
    async sample() {
      const { program, expected } = row.task(lane.language, ++seed);
      if (!child.connected) throw new Error(`${label} ended early.`);
      child.send(program);
      const { answer, milliseconds } = (await nextMessage(child, label)) as Sample;
      if (isDeepStrictEqual(answer, expected)) return milliseconds;
      const show = (value: unknown): string => inspect(value, { maxArrayLength: 5 });
      throw new Error(`${label} answered ${show(answer)} instead of ${show(expected)}.`);
    },
    async [Symbol.asyncDispose]() {
      if (child.connected) child.disconnect();
      const timer = setTimeout(() => child.kill("SIGKILL"), patience);
      await exited;
      clearTimeout(timer);
    },
  };
}

function nextMessage(child: ChildProcess, label: string): Promise<unknown> {
  const { promise, resolve, reject } = Promise.withResolvers<unknown>();
  const onExit = (): void => reject(new Error(`${label} failed; its error is above.`));
  const timer = setTimeout(() => {
    reject(new Error(`${label} gave no answer in ${patience / 1000} s.`));
    child.kill("SIGKILL");
  }, patience);
  child.once("message", resolve).once("exit", onExit);
  return promise.finally(() => {
    clearTimeout(timer);
    child.off("exit", onExit);
  });
}
