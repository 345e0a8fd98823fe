// Starts a space's runs on its machine, waking that first.
import { setTimeout as sleep } from "node:timers/promises";
import type { Gate } from "../../gate/call-tool.ts";
import type { Run } from "../../protocol/run.ts";
import { kernelKey } from "../api/contexts.ts";
import type { Keeper } from "../durable/keeper.ts";
import type { Lifetime } from "../fleet/lifetime.ts";
import type { Machine } from "../fleet/machine.ts";
import type { ServiceKind } from "../guest/service.ts";
import type { ActiveRun } from "./active-run.ts";
import { runCode } from "./run-code.ts";
import { type OnSpawn, runShell } from "./run-shell.ts";
import type { Job, Runs, Start } from "./runs.ts";

export type RunnerParts = {
  gate: Gate;
  runs: Runs;
  lifetime: Lifetime;
  keeper: Keeper | undefined;
  onUse(kind: ServiceKind): void;
};

/** `prepare` sees the run before its program starts. */
export type Launch = Omit<Start, "execute"> & { prepare?(run: ActiveRun): void; onSpawn?: OnSpawn };

/** A file's times may lag the clock by this much. */
export const CLOCK_TICK = 11;

export class Runner {
  readonly #parts: RunnerParts;
  /** After a sleep: the next run hears of it, and so does the first in each kernel that had variables. */
  #unaware = new Set<string>();
  readonly #used = new Set<string>();
  /** Shared by all who start meanwhile, so that they keep their order. */
  #pause: Promise<void> | undefined;

  constructor(parts: RunnerParts) {
    this.#parts = parts;
  }

  /** `kernels` had variables, if that is known. */
  noteSleep(kernels: Iterable<string> = this.#used): void {
    this.#unaware = new Set([...this.#unaware, "next", ...kernels]);
    this.#used.clear();
  }

  /** Whether a kernel of this language has run anything since the last sleep. */
  hasVariables(language: Job["language"], context?: string): boolean {
    return this.#used.has(kernelKey(language, context));
  }

  /** Its variables were given up on purpose, so no run is told. */
  forget(kernel: string): void {
    this.#used.delete(kernel);
    this.#unaware.delete(kernel);
  }

  start(launch: Launch): Promise<Run> {
    const { gate, lifetime, keeper } = this.#parts;
    if (!keeper || launch.parent || launch.id) return this.#wakeAndStart(launch);
    // What could not be recorded does not begin.
    if (keeper.store.writer.isFailing) return keeper.flush().then(() => this.start(launch));
    // A replay tells by their times whether files have changed, so what came before must be clearly before.
    const tooSoon = gate.mayAsk() ? CLOCK_TICK - lifetime.idleTime : 0;
    if (tooSoon > 0)
      this.#pause ??= sleep(Math.ceil(tooSoon)).then(() => {
        this.#pause = undefined;
      });
    return this.#pause ? this.#pause.then(() => this.#wakeAndStart(launch)) : this.#wakeAndStart(launch);
  }

  #wakeAndStart(launch: Launch): Promise<Run> {
    const machine = this.#parts.lifetime.use();
    return machine instanceof Promise ? machine.then(() => this.#wakeAndStart(launch)) : this.#startOn(machine, launch);
  }

  #startOn(machine: Machine, { prepare, onSpawn, ...start }: Launch): Promise<Run> {
    const { gate, runs, onUse } = this.#parts;
    const { guest } = machine;
    const { language, code: written, fresh = false, check = false, context, cwd, env, stdin, pty } = start.job;
    const code = gate.shield.toProgram(written);
    if (language === "python" && guest.plan.python instanceof Error) throw guest.plan.python;
    if (language !== "bash" && !fresh && !context) onUse(language);
    const execute = (run: ActiveRun): Promise<Run> => {
      const kernel = language === "bash" || fresh ? undefined : kernelKey(language, context);
      if (kernel) this.#used.add(kernel);
      if (prepare) prepare(run);
      else if (!start.parent && !onSpawn) this.#tellOfSleep(run, kernel);
      if (language === "bash")
        return runShell({ run, guest, command: code, cwd, stdin, pty, onSpawn, env: { ...machine.env, ...env } });
      return runCode({
        run,
        guest,
        catalog: gate.catalog,
        kernels: machine.kernelsOf(language, context),
        cwd,
        env,
        code,
        written,
        fresh,
        check,
        cell: start.job.cell,
      });
    };
    return runs.start({ ...start, execute });
  }

  #tellOfSleep(run: ActiveRun, kernel: string | undefined): void {
    const isNext = this.#unaware.delete("next");
    if (!(kernel && this.#unaware.delete(kernel)) && !isNext) return;
    run.variablesLost = true;
    run.notify("The space slept, so the variables and processes of earlier runs were lost; files are kept.");
  }
}
