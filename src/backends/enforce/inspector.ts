// Holds a sandbox to the limits that the kernel cannot state. A cgroup's memory cap must leave room for the
// space's files that are in memory, so the limit on what its programs use is kept here.
// It runs in the host for bubblewrap, and in the steward of a container.
import { type StatsFs, statfsSync } from "node:fs";
import type { ResolvedLimits } from "../../protocol/options.ts";
import type { Breach } from "../backend.ts";
import { maxFiles } from "../paths.ts";
import type { Counts } from "./cgroup-counts.ts";
import { MemoryGauge } from "./memory.ts";
import { type Member, signal } from "./processes.ts";

export const BUSY_INTERVAL = 10;
export const IDLE_INTERVAL = 500;
/** A program may touch the process limit and back off; one that stays there has taken the space hostage. */
const SATURATION_TIME = 400;

const DYING_TIME = 1000;

export type Inspected = {
  /** The one process that is never killed. */
  init: number;
  members(): Member[];
  /** Where the sandbox's root folder is seen. */
  root: string;
  cgroup: Counts;
  limits: Pick<ResolvedLimits, "memoryMb" | "processes" | "diskMb">;
  tmpfs: string[];
  onBreach(breach: Breach): void;
};

export class Inspector {
  readonly #watched: Inspected;
  readonly #memory: MemoryGauge;
  #kernelKills = 0;
  #refusedForks = 0;
  #victim: { pid: number; until: number } | undefined;
  #saturatedSince: number | undefined;
  #files = 0;

  constructor(watched: Inspected) {
    this.#watched = watched;
    const fileBytes = (): number => this.#sumOverTmpfs(({ blocks, bfree, bsize }) => (blocks - bfree) * bsize);
    this.#memory = new MemoryGauge(watched.limits.memoryMb * 2 ** 20, watched.cgroup, fileBytes);
  }

  /** Whether it is at its process limit, and so needs another look soon. */
  get isSaturated(): boolean {
    return this.#saturatedSince !== undefined;
  }

  beginRun(): void {
    // What the last run made before it was killed is not this one's doing, which may be here to delete it.
    if (this.#files > maxFiles(this.#watched.limits.diskMb)) this.#files = this.#countFiles();
  }

  /** Gives the number of processes and threads. */
  inspect(): number {
    const { cgroup, onBreach } = this.#watched;
    const kills = cgroup.memoryKills() ?? 0;
    if (kills > this.#kernelKills) onBreach("memory");
    this.#kernelKills = kills;
    const refused = cgroup.refusedForks() ?? 0;
    if (refused > this.#refusedForks) onBreach("crowded");
    this.#refusedForks = refused;
    return this.enforce();
  }

  /** The same, without asking what the kernel has already done. */
  enforce(): number {
    const { cgroup, limits, onBreach } = this.#watched;
    let members: Member[] | undefined;
    const list = (): Member[] => {
      members ??= this.#watched.members();
      return members;
    };

    if (this.#memory.isOver(list)) this.#killLargest(list());

    const threads = cgroup.threads() ?? list().reduce((sum, member) => sum + member.threads, 0);
    const isSaturated = threads >= limits.processes * 0.95;
    if (isSaturated) onBreach("crowded");
    this.#checkSaturation(isSaturated);
    return threads;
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
    const { root, tmpfs } = this.#watched;
    try {
      return tmpfs.reduce((sum, path) => sum + used(statfsSync(root + path)), 0);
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
  checkFiles(): void {
    const { limits, onBreach } = this.#watched;
    const files = this.#countFiles();
    const grew = files > this.#files;
    this.#files = files;
    if (grew && files > maxFiles(limits.diskMb)) onBreach("files");
  }
}
