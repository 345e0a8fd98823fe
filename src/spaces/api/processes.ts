// Starts a space's background processes, each as a run with no deadline, and knows those that are live.
import { setImmediate as nextTurn } from "node:timers/promises";
import { deferred } from "../../protocol/deadline.ts";
import { SpaceError } from "../../protocol/errors.ts";
import type { Stream } from "../../protocol/messages.ts";
import type { SpawnOptions } from "../../protocol/options.ts";
import type { Run } from "../../protocol/run.ts";
import { keepingAlive } from "../runs/keep-alive.ts";
import { checkCommand, type OnSpawn } from "../runs/run-shell.ts";
import type { Runner } from "../runs/runner.ts";
import type { Runs } from "../runs/runs.ts";
import { SpaceProcess } from "./process.ts";

const MAX_PROCESSES = 64;
/** How long a server may take to listen. */
const START_TIME = 5000;

const quoted = (word: string): string => (/^[\w./:@%+,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function asScript(command: string | string[]): string {
  if (!Array.isArray(command)) return command;
  if (command.length > 0 && command.every((word) => typeof word === "string"))
    return `exec -- ${command.map(quoted).join(" ")}`;
  throw new SpaceError(
    "invalid_options",
    "A command that is a list must hold a program and its arguments, as strings.",
  );
}

export class Processes {
  readonly #runner: Runner;
  readonly #runs: Runs;
  /** With when each started. */
  readonly #live = new Map<SpaceProcess, number>();
  #count = 0;

  constructor(runner: Runner, runs: Runs) {
    this.#runner = runner;
    this.#runs = runs;
  }

  get live(): SpaceProcess[] {
    return [...this.#live.keys()];
  }

  get isStarting(): boolean {
    return [...this.#live.values()].some((since) => performance.now() - since < START_TIME);
  }

  async spawn(command: string | string[], options: SpawnOptions): Promise<SpaceProcess> {
    const { cwd, env = {}, stdin, timeout, pty, signal, onStart, ...listeners } = options;
    const code = asScript(command);
    checkCommand(code);
    if (this.#count >= MAX_PROCESSES)
      throw new SpaceError("call_refused", `A space has at most ${MAX_PROCESSES} spawned processes. Kill one first.`);
    const [started, ended] = [deferred<SpaceProcess>(), deferred<Run>()];
    let spawned: SpaceProcess | undefined;

    const onSpawn: OnSpawn = async ({ run, supervisor, process, folder }) => {
      const early: [Stream, Buffer][] = [];
      process.onOutput = (...output) => early.push(output);
      const pid = await run.unlessStopped(process.started);
      if (pid) {
        const info = { id: run.id, pid, command, cwd: folder, env, hasPty: pty !== undefined };
        const next = (): Promise<Run> | undefined => this.#runs.wait(run.id);
        spawned = new SpaceProcess({ info, run, supervisor, process, ended: ended.promise, next });
        spawned.listen(listeners);
        if (stdin !== undefined) void spawned.write(stdin);
        this.#live.set(spawned, performance.now());
        started.resolve(spawned);
        // So whoever awaits `spawn` has the process before any of its output.
        await nextTurn();
      }
      for (const output of early) run.write(...output);
      process.onOutput = run.write;
    };
    const forget = (): void => {
      this.#count--;
      if (spawned) this.#live.delete(spawned);
    };
    ended.promise.then(forget, forget);
    ended.promise.then(({ error }) => {
      const code = error?.name === "SpawnError" ? "invalid_options" : "space_failed";
      started.reject(signal?.aborted ? signal.reason : new SpaceError(code, error?.message ?? "It did not start."));
    }, started.reject);

    this.#count++;
    const job = { language: "bash", code, cwd, env, timeout, pty } as const;
    const onEnd = (last: Run | Promise<Run>): void => void Promise.resolve(last).then(ended.resolve, ended.reject);
    const launch = async (): Promise<Run> => this.#runner.start({ job, options: { signal, onStart }, onSpawn, onEnd });
    launch().catch(ended.reject);
    return keepingAlive(started.promise);
  }
}
