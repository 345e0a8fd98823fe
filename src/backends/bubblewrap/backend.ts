import { closeSync, readFileSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import { InOrder } from "../../protocol/in-order.ts";
import { resolveLimits } from "../../protocol/limits.ts";
import {
  type Backend,
  type Check,
  failedCheck,
  type Hints,
  type Plan,
  type Sandbox,
  type SandboxEvents,
  type SandboxSpec,
} from "../backend.ts";
import { type Identity, isRoot, unusedId } from "../identity.ts";
import { checkMounts } from "../mounts.ts";
import { ownTargets } from "../own-folders.ts";
import { commonPlan } from "../plan.ts";
import { confine, isConfined, UNCONFINED } from "../policy/confinement.ts";
import { hasWorkedAhead, startAhead, takeAhead } from "./ahead.ts";
import { DELEGATE_CGROUP, describeMachine } from "./checks.ts";
import { diagnose } from "./diagnose.ts";
import { Disk, removeDisks } from "./disk.ts";
import { findBubblewrap, run } from "./programs.ts";
import { reach, type Unplaced, withinReach } from "./reach.ts";
import { NAMESPACES, runtimeEnv, systemBinds, treeOf } from "./recipe.ts";
import { type Runtime, searchRuntime } from "./runtime.ts";
import { runtimeFolder } from "./runtime-folder.ts";
import { BubblewrapSandbox } from "./sandbox.ts";

let nextCore = 0;
const turns = new InOrder();

/** A start holds the thread for milliseconds, so those of a burst each take a turn of the event loop. */
const takeTurn = (): Promise<void> => turns.add(() => nextTurn());

/** Takes the host's cores in turn, so that spaces spread over them. */
function chooseCores(count: number): number[] {
  const list = /^Cpus_allowed_list:\s+(.*)$/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1] ?? "0";
  const cores = list.split(",").flatMap((range) => {
    const [first = 0, last = first] = range.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  });
  return cores.slice(0, count).map(() => cores[nextCore++ % cores.length] ?? 0);
}

export class BubblewrapBackend implements Backend {
  readonly name = "bubblewrap";
  readonly #interpreter: string | undefined;
  #runtime: Runtime | undefined;

  constructor(python: string | undefined) {
    this.#interpreter = python;
  }

  async plan(spec: SandboxSpec): Promise<Plan> {
    return this.#plan(spec, await this.#findRuntime());
  }

  async #plan(spec: SandboxSpec, runtime: Runtime): Promise<Plan> {
    const asked = spec.limits;
    const python = runtime.python instanceof Error ? undefined : runtime.python;
    const { mounts, listings, owner } = await checkMounts(spec, {
      programs: [runtime.bun, runtime.bubblewrap, ...(python?.homes ?? [])],
      ownFolder: runtimeFolder(),
      shown: () => systemBinds(runtime).map(([source]) => source),
    });
    const limits = resolveLimits(asked);
    const pinsCores = asked.cpus !== undefined && !runtime.cgroupRoots.cpu;
    if (pinsCores && !Number.isInteger(asked.cpus)) {
      const problem = "A fraction of a CPU needs a cgroup, and this process can make none.";
      throw new SpaceError("limit_unenforceable", `${problem} Give limits.cpus a whole number. Or: ${DELEGATE_CGROUP}`);
    }
    const own = ownTargets(limits, mounts, spec.disk !== undefined);
    const placed = spec.disk?.name ? new Disk(spec.disk).placed : undefined;
    const confinement = isConfined(spec)
      ? await confine(spec, placed, treeOf(runtime, mounts, listings, own), {
          runtimes: ["/bin/bash", "/bin/sh", "/lib", "/lib64", ...(python ? [python.executable] : [])],
          runOnHost: mounts.flatMap(({ runOnHost }) => runOnHost),
        })
      : UNCONFINED;
    const common = commonPlan(runtime.key, spec, mounts, confinement);
    return {
      ...common,
      env: runtimeEnv(runtime),
      python: runtime.python instanceof Error ? runtime.python : runtime.python.executable,
      start: (events, hints) => {
        const waiting = takeAhead(common.key, hints, events);
        if (waiting) return waiting;
        const cores = pinsCores ? chooseCores(asked.cpus ?? 1) : undefined;
        const disk = spec.disk && new Disk(spec.disk);
        return this.#start({ runtime, limits, mounts, confinement, disk, cores, hints }, owner, events);
      },
    };
  }

  /**
   * Starts a sandbox with the default options, for the process's first space to take if it has those.
   * Resolves once it goes on by itself.
   */
  async startAhead(hints: Hints): Promise<void> {
    const { likely, found } = searchRuntime(this.#interpreter);
    startAhead(await this.#plan({ mounts: [], limits: {} }, likely() ?? (await found)), hints);
    await takeTurn();
  }

  readonly removeDisks = removeDisks;

  async checks(): Promise<Check[]> {
    try {
      return await describeMachine(await this.#findRuntime());
    } catch (error) {
      return [failedCheck("bubblewrap", error)];
    }
  }

  /** Why bubblewrap cannot make a sandbox here, if it cannot. */
  async trial(): Promise<Error | undefined> {
    // This waits for Python, which takes longer than the trial, and a plan has to do it anyway.
    this.#findRuntime().catch(() => {}); // That plan hears of a failure.
    if (await hasWorkedAhead()) return undefined;
    try {
      const bubblewrap = findBubblewrap();
      const id = isRoot() ? unusedId() : undefined;
      const options = [
        ...NAMESPACES,
        "--disable-userns",
        "--ro-bind",
        "/",
        "/",
        "--proc",
        "/proc",
        "/bin/sh",
        "-c",
        "",
      ];
      return await run(bubblewrap, options, { uid: id, gid: id, env: {}, cwd: "/", timeout: 10_000 }).then(
        () => undefined,
        (error) => diagnose(error.stderr || messageOf(error), bubblewrap),
      );
    } catch (error) {
      return error as Error;
    }
  }

  async #findRuntime(): Promise<Runtime> {
    this.#runtime ??= await searchRuntime(this.#interpreter).found;
    return this.#runtime;
  }

  async #start(launch: Unplaced, owner: Identity | undefined, events: SandboxEvents): Promise<Sandbox> {
    await takeTurn();
    const id = isRoot() ? unusedId() : undefined;
    const { disk, confinement } = launch;
    const user = owner ?? (id === undefined ? undefined : (disk?.ownUser ?? { uid: id, gid: id }));
    try {
      await disk?.open(user, owner === undefined, [...confinement.contents.keys()]);
      const { stage, onDisk, isShared } = await reach(launch, user, owner === undefined);
      const sandbox = new BubblewrapSandbox(
        { ...launch, confinement: withinReach(confinement, user), user, stage, onDisk },
        events,
      );
      try {
        await sandbox.start();
        return sandbox;
      } catch (error) {
        await sandbox.destroy();
        throw error;
      } finally {
        if (stage && !isShared) closeSync(stage.namespace);
      }
    } catch (error) {
      await disk?.release();
      if (error instanceof SpaceError) throw error;
      throw new SpaceError(
        "isolation_unavailable",
        `The sandbox could not be set up, so nothing was run. ${messageOf(error)}.`,
        "Check the host's free disk space, and its limits on open files, processes and cgroups.",
      );
    }
  }
}
