// One bubblewrap process, from its start to the removal of all that it used.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, closeSync, constants, fstatSync, mkdirSync, openSync, type Stats } from "node:fs";
import { rm } from "node:fs/promises";
import { createServer, type Server, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { SpaceError } from "../../protocol/errors.ts";
import { GUEST_ROOT } from "../../protocol/layout.ts";
import type { ResolvedLimits } from "../../protocol/options.ts";
import type { Hints, Sandbox, SandboxEvents, Usage } from "../backend.ts";
import type { CgroupRoots } from "../enforce/cgroup-counts.ts";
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
import { diagnose } from "./diagnose.ts";
import type { Disk } from "./disk.ts";
import { meterOf } from "./disk-usage.ts";
import { prepare } from "./prelude.ts";
import { procOf } from "./processes.ts";
import { run, systemProgram } from "./programs.ts";
import { bubblewrapOptions, FD, type Runtime } from "./recipe.ts";
import { runtimeFolder } from "./runtime-folder.ts";
import type { Stage } from "./staging.ts";
import { Watchdog } from "./watchdog.ts";

export type Launch = {
  runtime: Runtime;
  cgroupRoots: CgroupRoots;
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

const O_PATH = 0o10000000;

/** Opens what is to be mounted, so that guest/init.sh can confirm that what was mounted is what was checked. */
function pin(source: string, stats: Stats): number {
  const fd = openSync(source, O_PATH | constants.O_NOFOLLOW);
  const { dev, ino } = fstatSync(fd);
  if (dev === stats.dev && ino === stats.ino) return fd;
  closeSync(fd);
  throw new SpaceError(
    "invalid_mount",
    `Cannot mount ${source}: it was replaced while it was being mounted. Try again.`,
  );
}

function ulimitOptions({ limits, cgroupRoots, disk, mounts }: Launch): string {
  // Set inside the user namespace, the process limit counts this sandbox alone.
  const processes = cgroupRoots.pids ? "" : ` -u ${limits.processes}`;
  // A backstop for when the watchdog is late. It counts what is reserved, of which Bun needs a lot.
  const data = cgroupRoots.memory ? "" : ` -d ${(limits.memoryMb * 2 + 4096) * 1024}`;
  // It would also hold in a writable mount, which has no limit.
  const fileSize = disk && !mounts.some(({ writable }) => writable) ? ` -f ${limits.diskMb * 1024}` : "";
  return `-c 0 -n 4096${processes}${data}${fileSize}`;
}

export class BubblewrapSandbox implements Sandbox {
  readonly #launch: Launch;
  readonly #events: SandboxEvents;
  readonly #folder = `${runtimeFolder()}/${++started}`;
  readonly #cgroup: Cgroup;
  #folderFd: number | undefined;
  #server: Server | undefined;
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
    this.#cgroup = new Cgroup(launch.cgroupRoots, String(started));
    if (started === 1) process.prependOnceListener("exit", () => BubblewrapSandbox.#destroyAllNow());
    live.add(this);
  }

  async start(): Promise<void> {
    const { runtime, limits, mounts, confinement, cgroupRoots, user, stage, cores, disk, onDisk } = this.#launch;
    const filter = seccompFilter({
      denyUnownedMemory: !cgroupRoots.memory,
      lockAffinity: cores !== undefined,
      noExec: confinement.noExec,
      denyPreallocation: disk !== undefined,
    });
    const tmpfs = tmpfsSizes(limits, mounts, disk !== undefined);
    const memoryBytes = memoryWithFiles(limits, tmpfs);
    const parts = { folder: this.#folder, user, tmpfs, mounts, onDisk, staged: stage?.paths ?? new Map() };
    this.#makeFolder();
    for (const place of onDisk.keys()) {
      const seed = seedOf(confinement, place);
      for (const { target } of mounts) if (isWithin(target, place)) seed.set(target, undefined);
      disk?.plant(place, seed, user);
    }
    const { command, points } = prepare(confinement, parts);
    const child = this.#spawn(
      command,
      this.#cgroup.create({ memoryBytes, processes: limits.processes, cpus: limits.cpus }),
    );
    if (child.pid === undefined) throw (await once(child, "error"))[0];
    this.#attend(child);

    // Bubblewrap waits for its options, so these are in place before it does anything.
    if (cores) await run(systemProgram("taskset"), ["-pc", cores.join(","), String(child.pid)]);
    const socket = await this.#listen();
    const options = bubblewrapOptions({ ...parts, runtime, socket, confinement, points });

    this.#pipe(FD.SECCOMP).end(filter);
    this.#pipe(FD.OPTIONS).end(`${options.join("\0")}\0`);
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
    this.#pipe(0).write(this.#launch.hints.typescript ? "typescript\n" : "\n");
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

  #spawn(prelude: string[], cgroupFiles: string[]): ChildProcess {
    const { runtime, mounts, confinement, user, stage } = this.#launch;
    const inMounts = confinement.guards.flatMap(({ stats, ...guard }) =>
      stats && guard.view.kind === "mount" ? [{ ...guard, stats }] : [],
    );
    const isCovered = ({ access }: { access: string }): boolean => access === "hidden" || access === "refused";
    // Bubblewrap would make a missing mount point, in the host's folder.
    for (const { source, stats } of inMounts.filter(isCovered)) closeSync(pin(source, stats));
    const pinned = [...mounts, ...inMounts.filter((guard) => !isCovered(guard))];
    const targets = pinned.map(({ target }) => target);
    // Without --norc, bash reads start-up files when its input is a socket.
    const init = [
      "/bin/bash",
      "--norc",
      `${GUEST_ROOT}/init.sh`,
      ulimitOptions(this.#launch),
      String(FD.FOR_INIT),
      String(cgroupFiles.length),
      ...targets,
    ];
    const [program = "", ...args] = [...prelude, runtime.bubblewrap, "--args", String(FD.OPTIONS), "--", ...init];
    const forInit: number[] = [];
    try {
      for (const file of cgroupFiles) forInit.push(openSync(file, constants.O_WRONLY));
      for (const { source, stats } of pinned) forInit.push(pin(source, stats));
      // Detached, so that Ctrl-C in the host's terminal is the host's to handle.
      const options = {
        env: {},
        cwd: "/",
        detached: true,
        stdio: [...Array(6).fill("pipe"), stage?.namespace ?? "ignore", ...forInit],
      };
      if (!stage || !user) return spawn(program, args, { ...options, ...user });
      const enter = [`--mount=/proc/self/fd/${FD.NAMESPACE}`, `--setuid=${user.uid}`, `--setgid=${user.gid}`];
      return spawn(systemProgram("nsenter"), [...enter, "--", program, ...args], options);
    } finally {
      for (const fd of forInit) closeSync(fd);
    }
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
      if (!this.#hasConnected) this.#signalInit("SIGKILL");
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

  #makeFolder(): void {
    const { user } = this.#launch;
    mkdirSync(this.#folder, { mode: 0o700 });
    if (!user) return;
    // The user may pass through, but not plant a link where root is about to write.
    chownSync(this.#folder, 0, user.gid);
    chmodSync(this.#folder, 0o710);
  }

  /** Only the sandbox's user can open the socket: whoever connects can call the space's tools. */
  async #listen(): Promise<string> {
    const { user } = this.#launch;
    const path = `${this.#folder}/host.sock`;
    this.#folderFd = openSync(this.#folder, "r");
    this.#server = createServer((stream) => this.#accept(stream)).unref();
    // A socket's path may have only 107 bytes. `exclusive` keeps it ours in a cluster worker.
    this.#server.listen({ path: `/proc/self/fd/${this.#folderFd}/host.sock`, exclusive: true, backlog: 4096 });
    await once(this.#server, "listening");
    this.#server.on("error", () => {}); // An accept that failed; the guest sees its connection close.
    chmodSync(path, 0o600);
    if (user) chownSync(path, user.uid, user.gid);
    return path;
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
    this.#server?.close();
    if (this.#folderFd !== undefined) closeSync(this.#folderFd);
    await rm(this.#folder, { recursive: true, force: true }).catch(() => {}); // It goes with the runtime folder, then.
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
