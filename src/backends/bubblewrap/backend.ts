import { closeSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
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
import { canReach, type Identity, isRoot, permits, unusedId } from "../identity.ts";
import { checkMounts, keyOfMounts, refuseShowing, refuseUnlimitedWorkspace } from "../mounts.ts";
import { diskTargets, tmpfsSizes } from "../own-folders.ts";
import { isWithin } from "../paths.ts";
import { type Confinement, confine, isConfined, UNCONFINED } from "../policy/confinement.ts";
import { hasWorkedAhead, startAhead, takeAhead } from "./ahead.ts";
import { DELEGATE_CGROUP, describeMachine } from "./checks.ts";
import { diagnose } from "./diagnose.ts";
import { Disk, removeDisks } from "./disk.ts";
import { findBubblewrap, run } from "./programs.ts";
import { NAMESPACES, runtimeBinds, runtimeEnv, systemBinds, treeOf } from "./recipe.ts";
import { type Runtime, searchRuntime } from "./runtime.ts";
import { runtimeFolder } from "./runtime-folder.ts";
import { BubblewrapSandbox, type Launch } from "./sandbox.ts";
import { type Stage, stage } from "./staging.ts";

let nextCore = 0;
let lastTurn: Promise<void> = Promise.resolve();
const runtimeStages = new Map<string, Promise<Stage>>();

/** A failure is forgotten, so that a fix takes effect without a restart. */
function sharedStage(key: string, closed: string[]): Promise<Stage> {
  const known = runtimeStages.get(key);
  if (known) return known;
  const made = stage(closed);
  runtimeStages.set(key, made);
  made.catch(() => runtimeStages.delete(key));
  return made;
}

/** A start holds the thread for milliseconds, so those of a burst each take a turn of the event loop. */
function takeTurn(): Promise<void> {
  lastTurn = lastTurn.then(() => nextTurn());
  return lastTurn;
}

/** Takes the host's cores in turn, so that spaces spread over them. */
function chooseCores(count: number): number[] {
  const list = /^Cpus_allowed_list:\s+(.*)$/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1] ?? "0";
  const cores = list.split(",").flatMap((range) => {
    const [first = 0, last = first] = range.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  });
  return cores.slice(0, count).map(() => cores[nextCore++ % cores.length] ?? 0);
}

/** Root sees into folders that a space can neither enter nor open up, where bubblewrap could mount nothing. */
function withinReach(confinement: Confinement, user: Identity | undefined): Confinement {
  const closed = confinement.guards.filter(
    ({ isFolder, stats }) => user && isFolder && stats && stats.uid !== user.uid && !permits(stats, 1, user),
  );
  const isReached = (path: string): boolean => !closed.some(({ target }) => target !== path && isWithin(path, target));
  return { ...confinement, guards: confinement.guards.filter(({ target }) => isReached(target)) };
}

type Unplaced = Omit<Launch, "user" | "stage" | "onDisk">;

/** Brings all that is to be mounted within the user's reach. `isOwn` says that the user may pass through to the disk. */
async function reach(
  { runtime, mounts, disk }: Unplaced,
  user: Identity | undefined,
  isOwn: boolean,
): Promise<Pick<Launch, "stage" | "onDisk"> & { isShared: boolean }> {
  const isClosed = (path: string): boolean =>
    isRoot() && ![path, realpathSync(path)].every((way) => canReach(dirname(way), user));
  const parts = disk ? diskTargets(mounts).map((target) => [target, disk.pathOf(target)] as const) : [];
  const wanted = [
    ...runtimeBinds(runtime).map(([source]) => source),
    ...mounts.map(({ source }) => source),
    ...(disk && isOwn ? [disk.folder] : parts.map(([, path]) => path)),
  ];
  const closed = [...new Set(wanted.filter(isClosed))];
  // A namespace does not see folders that are mounted on the host later, so one with mounts is made anew.
  const isShared = mounts.length === 0;
  const key = JSON.stringify([closed, disk && statSync(disk.folder).ino]);
  const staged = closed.length === 0 ? undefined : await (isShared ? sharedStage(key, closed) : stage(closed));
  const at = (path: string): string =>
    staged?.paths.get(path) ?? (path === disk?.folder ? path : `${at(dirname(path))}/${basename(path)}`);
  return { stage: staged, onDisk: new Map(parts.map(([target, path]) => [target, at(path)])), isShared };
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
    const { mounts: given, limits: asked } = spec;
    const programs = [
      runtime.bun,
      runtime.bubblewrap,
      ...(runtime.python instanceof Error ? [] : runtime.python.homes),
    ];
    const { mounts, listings, owner } = await checkMounts(given, { programs, ownFolder: runtimeFolder() });
    const limits = resolveLimits(asked);
    const pinsCores = asked.cpus !== undefined && !runtime.cgroupRoots.cpu;
    if (pinsCores && !Number.isInteger(asked.cpus)) {
      const problem = "A fraction of a CPU needs a cgroup, and this process can make none.";
      throw new SpaceError("limit_unenforceable", `${problem} Give limits.cpus a whole number. Or: ${DELEGATE_CGROUP}`);
    }
    refuseUnlimitedWorkspace(asked, mounts);
    const sources = mounts.map(({ source }) => source);
    if (spec.disk)
      refuseShowing(
        spec.disk.folder,
        systemBinds(runtime).map(([source]) => source),
        sources,
      );
    const own = [
      ...tmpfsSizes(limits, mounts, spec.disk !== undefined).keys(),
      ...(spec.disk ? diskTargets(mounts) : []),
    ];
    const placed = spec.disk?.name ? new Disk(spec.disk).placed : undefined;
    const confinement = isConfined(spec)
      ? await confine(spec, placed, treeOf(runtime, mounts, listings, own), {
          runtimes: [
            "/bin/bash",
            "/bin/sh",
            "/lib",
            "/lib64",
            ...(runtime.python instanceof Error ? [] : [runtime.python.executable]),
          ],
          runOnHost: mounts.flatMap(({ runOnHost }) => runOnHost),
        })
      : UNCONFINED;
    const { memoryMb, processes, cpus, diskMb } = limits;
    const key = JSON.stringify([
      runtime.key,
      memoryMb,
      processes,
      cpus,
      diskMb,
      keyOfMounts(mounts),
      confinement.key,
      spec.disk,
    ]);
    return {
      key,
      placed: confinement.placed,
      mounts: mounts.map(({ target, writable }) => ({ target, writable })),
      env: runtimeEnv(runtime),
      python: runtime.python instanceof Error ? runtime.python : runtime.python.executable,
      start: (events, hints) => {
        const waiting = takeAhead(key, hints, events);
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
