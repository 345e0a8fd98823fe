// One bubblewrap process, from its start to the removal of all that it used.
import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { SpaceError } from "../../protocol/errors.ts";
import type { ResolvedLimits } from "../../protocol/options.ts";
import type { Hints, Sandbox, SandboxEvents, Usage } from "../backend.ts";
import { DiskQuota } from "../enforce/disk-quota.ts";
import { signal } from "../enforce/processes.ts";
import { seccompFilter } from "../enforce/seccomp.ts";
import type { Identity } from "../identity.ts";
import type { CheckedMount } from "../mounts.ts";
import { memoryWithFiles, tmpfsSizes } from "../own-folders.ts";
import { isWithin } from "../paths.ts";
import { type Confinement, seedOf } from "../policy/confinement.ts";
import { uncoveredError } from "../policy/guards.ts";
import { Cgroup } from "./cgroups.ts";
import { spawnBubblewrap } from "./command.ts";
import { diagnose } from "./diagnose.ts";
import type { Disk } from "./disk.ts";
import { meterOf } from "./disk-usage.ts";
import { prepare } from "./prelude.ts";
import { procOf } from "./processes.ts";
import { run, systemProgram } from "./programs.ts";
import { bubblewrapOptions, FD } from "./recipe.ts";
import type { Runtime } from "./runtime.ts";
import { runtimeFolder } from "./runtime-folder.ts";
import { SandboxFolder } from "./sandbox-folder.ts";
import type { Stage } from "./staging.ts";
import { Watchdog } from "./watchdog.ts";

export type Launch = {
  runtime: Runtime;
  limits: ResolvedLimits;
  mounts: CheckedMount[];
  confinement: Confinement;
  disk: Disk | undefined;
  /** Where bubblewrap finds each folder of the disk, by target. */
  onDisk: ReadonlyMap<string, string>;
  /** Who to become, on a root host. */
  user: Identity | undefined;
  stage: Stage | undefined;
  /** The cores to keep to, where no cgroup can limit CPU time. */
  cores: number[] | undefined;
  hints: Hints;
};

const live = new Set<BubblewrapSandbox>();
let started = 0;

export class BubblewrapSandbox implements Sandbox {
  readonly #launch: Launch;
  readonly #events: SandboxEvents;
  readonly #folder: SandboxFolder;
  readonly #cgroup: Cgroup;
  #child: ChildProcess | undefined;
  #exited: Promise<unknown> | undefined;
  /** The host's id for the sandbox's process 1. */
  #init: number | undefined;
  #watchdog: Watchdog | undefined;
  #quota: DiskQuota | undefined;
  #complaint = "";
  #hasConnected = false;
  /** A supervisor starts only once both hold, so a signal that was meant for the last one cannot end a later run. */
  #isStopped = false;
  #wantsSupervisor = false;
  #isStarting = false;
  #destroyed: Promise<void> | undefined;

  constructor(launch: Launch, events: SandboxEvents) {
    this.#launch = launch;
    this.#events = events;
    this.#folder = new SandboxFolder(`${runtimeFolder()}/${++started}`, launch.user);
    this.#cgroup = new Cgroup(launch.runtime.cgroupRoots, String(started));
    if (started === 1) process.prependOnceListener("exit", () => BubblewrapSandbox.#destroyAllNow());
    live.add(this);
  }

  async start(): Promise<void> {
    const { runtime, limits, mounts, confinement, user, stage, cores, disk, onDisk } = this.#launch;
    const filter = seccompFilter({
      denyUnownedMemory: !runtime.cgroupRoots.memory,
      lockAffinity: cores !== undefined,
      noExec: confinement.noExec,
      denyPreallocation: disk !== undefined,
    });
    const tmpfs = tmpfsSizes(limits, mounts, disk !== undefined);
    const memoryBytes = memoryWithFiles(limits, tmpfs);
    const parts = { folder: this.#folder.path, user, tmpfs, mounts, onDisk, staged: stage?.paths ?? new Map() };
    this.#folder.make();
    for (const place of onDisk.keys()) {
      const seed = seedOf(confinement, place);
      for (const { target } of mounts) if (isWithin(target, place)) seed.set(target, undefined);
      disk?.plant(place, seed, user);
    }
    const { command, points } = prepare(confinement, parts);
    const child = spawnBubblewrap(
      this.#launch,
      command,
      this.#cgroup.create({ memoryBytes, processes: limits.processes, cpus: limits.cpus }),
    );
    if (child.pid === undefined) throw (await once(child, "error"))[0];
    this.#attend(child);

    // Bubblewrap waits for its options, so these are in place before it does anything.
    if (cores) await run(systemProgram("taskset"), ["-pc", cores.join(","), String(child.pid)]);
    const socket = await this.#folder.listen((stream) => this.#accept(stream));
    const options = bubblewrapOptions({ ...parts, runtime, socket, confinement, points });

    this.#pipe(FD.SECCOMP).end(filter);
    this.#pipe(FD.OPTIONS).end(`${options.join("\0")}\0`);
    this.#pipe(0).write(this.#launch.hints.typescript ? "typescript\n" : "\n");
    this.#init = await this.#readInit();
    if (!this.#init) return; // It failed before that, and its exit will say why.
    const { onBreach } = this.#events;
    const onFull = (): unknown => this.#destroyed ?? onBreach("files");
    this.#quota = disk && new DiskQuota(meterOf(disk, procOf(this.#init), mounts), limits.diskMb, onFull);
    this.#watchdog = new Watchdog({
      init: this.#init,
      cgroup: this.#cgroup.counts,
      limits,
      tmpfs: [...tmpfs.keys()],
      quota: this.#quota,
      onBreach,
    });
  }

  watch(purpose?: "files"): () => void {
    if (purpose !== "files") this.#quota?.admitRun();
    const uncovered = uncoveredError(this.#launch.confinement.guards);
    if (uncovered) this.#events.onEnd(uncovered);
    return this.#watchdog?.watch() ?? (() => {});
  }

  inspect(): number {
    return this.#watchdog?.inspect() ?? 0;
  }

  reserve(path: string, wanted: Usage): boolean | Promise<boolean> {
    const { mounts, onDisk } = this.#launch;
    const isIn = (folder: string): boolean => isWithin(path, folder);
    const isOnDisk = [...onDisk.keys()].some(isIn) && !mounts.some(({ target }) => isIn(target));
    return !isOnDisk || (this.#quota?.reserve(wanted) ?? true);
  }

  restart(): void {
    this.#wantsSupervisor = true;
    if (this.#isStopped) this.#startSupervisor();
    else this.#signalInit("SIGUSR1");
  }

  claimDisk(): string {
    const disk = this.#launch.disk as Disk;
    disk.isClaimed = true;
    return disk.name;
  }

  destroy(): Promise<void> {
    this.#destroyed ??= this.#destroy();
    return this.#destroyed;
  }

  #startSupervisor(): void {
    this.#isStopped = false;
    this.#isStarting = true;
    this.#pipe(0).write("\n");
  }

  #pipe(fd: number): Socket {
    return this.#child?.stdio.at(fd) as Socket;
  }

  #readInit(): Promise<number | undefined> {
    return new Promise((resolve) => {
      let info = "";
      const pipe = this.#pipe(FD.INFO);
      pipe.on("data", (chunk) => {
        info += chunk;
        const pid = /"child-pid": (\d+)\D/.exec(info)?.[1];
        if (pid) resolve(Number(pid));
      });
      void this.#exited?.then(() => resolve(undefined));
    });
  }

  #attend(child: ChildProcess): void {
    this.#child = child;
    child.unref();
    for (const stream of child.stdio as unknown as Socket[]) stream?.on("error", () => {}).unref?.(); // A failure shows as the exit.
    this.#pipe(2).on("data", (chunk) => {
      if (!this.#hasConnected) this.#complaint = (this.#complaint + chunk).slice(0, 2000);
    });
    // Process 1 prints a line whenever its supervisor, and all else with it, has ended.
    this.#pipe(1).on("data", () => {
      this.#isStopped = true;
      if (!this.#hasConnected) this.#kill();
      else if (this.#wantsSupervisor) this.#startSupervisor();
    });
    this.#exited = new Promise((resolve) => child.once("exit", resolve));
    void this.#exited.then(async () => {
      if (this.#destroyed) return;
      if (!this.#pipe(2).closed) await Promise.race([once(this.#pipe(2), "close").catch(() => {}), sleep(100)]);
      const ended = new SpaceError(
        "space_failed",
        this.#launch.disk
          ? "The space's sandbox was killed. Its files are kept, so try again."
          : "The space's sandbox was killed, and its files are gone. Create a new space.",
      );
      this.#events.onEnd(this.#hasConnected ? ended : diagnose(this.#complaint, this.#launch.runtime.bubblewrap));
    });
  }

  #accept(stream: Socket): void {
    this.#hasConnected = true;
    if (this.#isStarting) this.#wantsSupervisor = this.#isStarting = false;
    this.#events.onConnection(stream.unref());
  }

  get #isRunning(): boolean {
    return this.#child?.exitCode === null && this.#child.signalCode === null;
  }

  /** While bubblewrap lives it has not reaped process 1, so the id is still ours. */
  #signalInit(name: NodeJS.Signals): void {
    if (this.#init && this.#isRunning) signal(this.#init, name);
  }

  /** When process 1 ends, the kernel ends all the others, and only then does bubblewrap exit. */
  #kill(): void {
    this.#watchdog?.stop();
    if (this.#init) this.#signalInit("SIGKILL");
    else if (this.#isRunning && this.#child?.pid) signal(-this.#child.pid, "SIGKILL");
  }

  async #destroy(): Promise<void> {
    this.#kill();
    this.#child?.ref();
    await this.#exited;
    for (const stream of this.#child?.stdio ?? []) stream?.destroy();
    await this.#folder.remove();
    for (let tries = 0; !this.#cgroup.remove() && tries < 200; tries++) await sleep(5);
    await this.#launch.disk?.release();
    live.delete(this);
  }

  /** At the host's exit there is no event loop to wait in. */
  static #destroyAllNow(): void {
    for (const sandbox of live) sandbox.#kill();
    const pause = new Int32Array(new SharedArrayBuffer(4));
    const deadline = performance.now() + 2000;
    for (const sandbox of live) {
      while (!sandbox.#cgroup.remove() && performance.now() < deadline) Atomics.wait(pause, 0, 0, 1);
    }
  }
}
