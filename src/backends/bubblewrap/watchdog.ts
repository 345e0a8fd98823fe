// Holds a sandbox to the limits that the kernel cannot state. A cgroup's memory cap must leave room for the
// space's files that are in memory, so the limit on what its programs use is kept here.
import { type StatsFs, statfsSync } from "node:fs";
import { availableParallelism } from "node:os";
import type { ResolvedLimits } from "../../protocol/options.ts";
import type { Breach } from "../backend.ts";
import { maxFiles } from "../paths.ts";
import type { Cgroup } from "./cgroups.ts";
import type { DiskQuota } from "./disk-quota.ts";
import { doze, stopDozing } from "./dozing.ts";
import { MemoryGauge } from "./memory.ts";
import { activityOf, type Member, membersOf, signal } from "./processes.ts";

const BUSY_INTERVAL = 10;
const IDLE_INTERVAL = 500;
/** A program may touch the process limit and back off; one that stays there has taken the space hostage. */
const SATURATION_TIME = 400;

const DYING_TIME = 1000;
const CORES = availableParallelism();

/** How many sandboxes are being watched closely. */
let busy = 0;

/** Many busy spaces share the cores, so each grows more slowly, and looking at all of them would take what they need. */
const busyInterval = (): number => BUSY_INTERVAL * Math.min(10, Math.max(1, busy / (2 * CORES)));

export type Watched = {
  init: number;
  cgroup: Cgroup;
  limits: ResolvedLimits;
  tmpfs: string[];
  quota: DiskQuota | undefined;
  onBreach(breach: Breach): void;
};

export class Watchdog {
  readonly #watched: Watched;
  readonly #memory: MemoryGauge;
  #timer: NodeJS.Timeout | undefined;
  #interval = Infinity;
  #watchers = 0;
  #kernelKills = 0;
  #refusedForks = 0;
  #victim: { pid: number; until: number } | undefined;
  #saturatedSince: number | undefined;
  #files = 0;
  #stopped = false;
  #wasWatched = false;
  #quietLooks = 0;
  #activity: string | undefined;

  constructor(watched: Watched) {
    this.#watched = watched;
    const fileBytes = (): number => this.#sumOverTmpfs(({ blocks, bfree, bsize }) => (blocks - bfree) * bsize);
    this.#memory = new MemoryGauge(watched.limits.memoryMb * 2 ** 20, watched.cgroup, fileBytes);
  }

  watch(): () => void {
    // What the last run made before it was killed is not this one's doing, which may be here to delete it.
    if (this.#files > maxFiles(this.#watched.limits.diskMb)) this.#files = this.#countFiles();
    if (this.#watchers++ === 0) busy++;
    this.#wasWatched = true;
    if (this.#interval > 2 * busyInterval()) this.#schedule(busyInterval());
    return () => {
      if (--this.#watchers === 0) busy--;
    };
  }

  stop(): void {
    this.#stopped = true;
    stopDozing(this.#rouse);
    clearTimeout(this.#timer);
  }

  /** Gives the number of processes and threads. */
  inspect(): number {
    if (this.#stopped) return 0;
    const { init, cgroup, limits, onBreach } = this.#watched;
    let members: Member[] | undefined;
    const list = (): Member[] => {
      members ??= membersOf(init);
      return members;
    };

    const kills = cgroup.memoryKills() ?? 0;
    if (kills > this.#kernelKills) onBreach("memory");
    this.#kernelKills = kills;
    if (this.#memory.isOver(list)) this.#killLargest(list());

    const threads = cgroup.threads() ?? list().reduce((sum, member) => sum + member.threads, 0);
    const isSaturated = threads >= limits.processes * 0.95;
    const refused = cgroup.refusedForks() ?? 0;
    if (isSaturated || refused > this.#refusedForks) onBreach("crowded");
    this.#refusedForks = refused;
    this.#checkSaturation(isSaturated);
    return threads;
  }

  #schedule(interval: number): void {
    if (this.#stopped) return;
    clearTimeout(this.#timer);
    if (interval < IDLE_INTERVAL) stopDozing(this.#rouse);
    this.#interval = interval;
    this.#timer = setTimeout(() => this.#tick(), interval).unref();
  }

  #tick(): void {
    const started = performance.now();
    const wasActive = this.#wasActive();
    this.#quietLooks = wasActive ? 0 : this.#quietLooks + 1;
    try {
      // Some excesses are believed only when they are seen twice.
      if (this.#quietLooks < 3) {
        this.inspect();
        this.#checkFiles();
      }
      this.#watched.quota?.look(wasActive);
    } catch {
      // The sandbox is ending, or the host is short of descriptors; the next tick tries again.
    }
    // It slows down after a run, and never takes more than a tenth of the host's time.
    const wanted =
      this.#watchers > 0 || this.#saturatedSince ? busyInterval() : Math.min(IDLE_INTERVAL, this.#interval * 4);
    const interval = Math.max(wanted, Math.min(IDLE_INTERVAL, (performance.now() - started) * 10));
    const isQuiet = wanted === IDLE_INTERVAL && !wasActive && !this.#stopped && !this.#watched.quota?.isPending;
    if (!isQuiet) stopDozing(this.#rouse);
    this.#schedule(isQuiet ? Math.max(interval, doze(this.#rouse)) : interval);
  }

  readonly #rouse = (delay: number): void => {
    stopDozing(this.#rouse);
    this.#schedule(IDLE_INTERVAL / 4 + delay);
  };

  /** Whether anything may have run since the last look. */
  #wasActive(): boolean {
    const before = this.#activity;
    const isRecent = this.#wasWatched || this.#interval < IDLE_INTERVAL / 4;
    this.#wasWatched = this.#watchers > 0;
    this.#activity = isRecent ? undefined : activityOf(this.#watched.init);
    return this.#activity === undefined || this.#activity !== before;
  }

  #killLargest(members: Member[]): void {
    const others = members.filter(({ pid }) => pid !== this.#watched.init);
    // The last one's memory still counts while it dies.
    if (
      others.length === 0 ||
      others.some(({ pid }) => pid === this.#victim?.pid && performance.now() < this.#victim.until)
    )
      return;
    const { pid } = others.reduce((a, b) => (b.bytes > a.bytes ? b : a));
    this.#victim = { pid, until: performance.now() + DYING_TIME };
    this.#watched.onBreach("memory");
    signal(pid, "SIGKILL");
  }

  /** NaN where the host may not look inside the sandbox. */
  #sumOverTmpfs(used: (counts: StatsFs) => number): number {
    const { init, tmpfs } = this.#watched;
    try {
      return tmpfs.reduce((sum, path) => sum + used(statfsSync(`/proc/${init}/root${path}`)), 0);
    } catch {
      return Number.NaN;
    }
  }

  #checkSaturation(saturated: boolean): void {
    this.#saturatedSince = saturated ? (this.#saturatedSince ?? performance.now()) : undefined;
    if (this.#saturatedSince === undefined || performance.now() - this.#saturatedSince < SATURATION_TIME) return;
    this.#saturatedSince = undefined;
    this.#watched.onBreach("processes");
  }

  #countFiles(): number {
    return this.#sumOverTmpfs(({ files, ffree }) => files - ffree);
  }

  /** An empty file takes none of a tmpfs's size, but does take kernel memory. */
  #checkFiles(): void {
    const { limits, onBreach } = this.#watched;
    const files = this.#countFiles();
    const grew = files > this.#files;
    this.#files = files;
    if (grew && files > maxFiles(limits.diskMb)) onBreach("files");
  }
}
