// A space while it is awake: its guest, with the kernels, network and callers that last as long as that does.
import type { Breach } from "../../backends/backend.ts";
import type { Gate } from "../../gate/call-tool.ts";
import type { KernelLanguage } from "../../protocol/options.ts";
import { kernelKey } from "../api/contexts.ts";
import { Callers, type SpaceFor } from "../guest/callers.ts";
import { programEnv } from "../guest/environment.ts";
import type { Guest } from "../guest/guest.ts";
import { Kernels } from "../guest/kernels.ts";
import { Network } from "../guest/network.ts";
import { limitError } from "../runs/explain.ts";
import type { Runs } from "../runs/runs.ts";
import type { Settings } from "../settings.ts";

export type MachineParts = {
  guest: Guest;
  gate: Gate;
  runs: Runs;
  settings: Settings;
  spaceFor: SpaceFor;
  /** The guest has ended without being told to. */
  onEnd(error: Error): void;
};

const REPEAT_TIME = 1000;

export class Machine {
  readonly guest: Guest;
  readonly network: Network;
  /** The space's own variables, with those of its network and secrets. */
  readonly env: Record<string, string>;
  readonly #parts: MachineParts;
  readonly #kernels = new Map<string, Kernels>();
  #clearedAt = -Infinity;

  constructor(parts: MachineParts) {
    const { guest, gate, runs, settings } = parts;
    const { secrets } = gate.shield;
    this.#parts = parts;
    this.guest = guest;
    this.network = new Network({
      guest,
      secrets,
      allow: settings.policy.network?.allow ?? [],
      record: (event) => runs.noteRequest(event),
      notify: (text) => {
        for (const run of runs.requesters) run.notify(text);
      },
    });
    this.env = { ...this.network.env, ...settings.env, ...secrets?.env };
    const callers = new Callers(gate, runs, guest.budget, parts.spaceFor);
    guest.adopt({
      onCaller: (connection, hello) => callers.serve(connection, hello),
      onBreach: (breach) => this.#onBreach(breach),
      onEnd: parts.onEnd,
    });
    for (const language of ["typescript", "python"] as const) {
      const warm = guest.spare(language);
      if (warm) this.kernelsOf(language).prepare(warm);
    }
  }

  kernelsOf(language: KernelLanguage, context?: string): Kernels {
    const key = kernelKey(language, context);
    const { names } = this.#parts.gate.catalog;
    const kernels =
      this.#kernels.get(key) ??
      new Kernels(this.guest, language, { env: programEnv(this.guest.plan.env, this.env), tools: names }, key);
    this.#kernels.set(key, kernels);
    kernels.learnOf(names);
    return kernels;
  }

  async endKernels(key: string): Promise<void> {
    const kernels = this.#kernels.get(key);
    this.#kernels.delete(key);
    await kernels?.end();
  }

  destroy(reason?: Error): Promise<void> {
    this.network.close();
    return this.guest.destroy(reason);
  }

  #onBreach(breach: Breach): void {
    const { runs, settings } = this.#parts;
    const error = limitError(breach, settings.limits);
    const needsStopping = breach === "processes" || breach === "files";
    const { running } = runs;
    if (running.length === 0 && breach !== "crowded") runs.tellNext(`Background work was stopped. ${error.message}`);
    for (const run of [...running, ...runs.spawned]) {
      // It explains a process's failure only if that follows soon.
      if (run.isSpawned && !run.breaches.has(breach))
        setTimeout(() => run.breaches.delete(breach), REPEAT_TIME).unref();
      run.breaches.add(breach);
      if (needsStopping) run.halt({ status: "failed", error: { ...error } });
    }
    if (!needsStopping) return;
    // If sparing the kernels did not help a moment ago, the cause is a thread or timer of theirs.
    const now = performance.now();
    void this.guest.clear(running.length > 0 || now - this.#clearedAt > REPEAT_TIME);
    this.#clearedAt = now;
  }
}
