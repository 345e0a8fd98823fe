// Holds a sandbox to the limits that the kernel cannot state. A cgroup's memory cap must leave room for the
// space's files, which live in memory too, so the limit on what its programs use is kept here.
import { statfsSync } from "node:fs";
import type { ResolvedLimits } from "../../protocol/options.ts";
import type { Breach } from "../backend.ts";
import type { Cgroup } from "./cgroups.ts";
import { type Member, membersOf, proportionalBytes, signal } from "./processes.ts";

const BUSY_INTERVAL = 10;
const IDLE_INTERVAL = 500;
/** A program may touch the process limit and back off; one that stays there has taken the space hostage. */
const SATURATION_TIME = 400;

export const maxFiles = (diskMb: number): number => Math.max(10_000, diskMb * 256);

export type Watched = {
  init: number;
  cgroup: Cgroup;
  limits: ResolvedLimits;
  tmpfs: string[];
  onBreach(breach: Breach): void;
};

export class Watchdog {
  readonly #watched: Watched;
  #timer: NodeJS.Timeout | undefined;
  #interval = Infinity;
  #watchers = 0;
  #kernelKills = 0;
  #victim: number | undefined;
  /** Memory that the quick count overstated when it was last confirmed, and when that was. */
  #shared = { bytes: 0, at: 0 };
  #saturatedSince: number | undefined;
  #files = 0;
  #stopped = false;

  constructor(watched: Watched) {
    this.#watched = watched;
  }

  watch(): () => void {
    this.#watchers++;
    if (this.#interval > BUSY_INTERVAL) this.#schedule(BUSY_INTERVAL);
    return () => {
      this.#watchers--;
    };
  }

  stop(): void {
    this.#stopped = true;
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
    if ((cgroup.memoryBytes() ?? Infinity) > limits.memoryMb * 2 ** 20) this.#checkMemory(list());

    const threads = cgroup.threads() ?? list().reduce((sum, member) => sum + member.threads, 0);
    this.#checkSaturation(threads >= limits.processes * 0.95);
    return threads;
  }

  #schedule(interval: number): void {
    if (this.#stopped) return;
    clearTimeout(this.#timer);
    this.#interval = interval;
    this.#timer = setTimeout(() => this.#tick(), interval).unref();
  }

  #tick(): void {
    const started = performance.now();
    try {
      this.inspect();
      this.#checkFiles();
    } catch {
      // The sandbox is ending, or the host is short of descriptors; the next tick tries again.
    }
    // It slows down after a run, and never takes more than a tenth of the host's time.
    const wanted =
      this.#watchers > 0 || this.#saturatedSince ? BUSY_INTERVAL : Math.min(IDLE_INTERVAL, this.#interval * 4);
    this.#schedule(Math.max(wanted, Math.min(IDLE_INTERVAL, (performance.now() - started) * 10)));
  }

  #checkMemory(members: Member[]): void {
    const { init, limits, onBreach } = this.#watched;
    const limit = limits.memoryMb * 2 ** 20;
    const living = members.filter(({ pid }) => pid !== init && pid !== this.#victim);
    const roughly = living.reduce((sum, { bytes }) => sum + bytes, 0);
    const now = performance.now();
    if (roughly - (now - this.#shared.at < 250 ? this.#shared.bytes : 0) <= limit) return;
    const largest = living.reduce((a, b) => (b.bytes > a.bytes ? b : a));
    const shares = (): number => living.reduce((sum, member) => sum + proportionalBytes(member), 0);
    const exactly = largest.bytes > limit ? roughly : shares();
    this.#shared = { bytes: roughly - exactly, at: now };
    // Shares move while they are being added up, as forks come and go, so a sum must be too high twice.
    if (exactly <= limit || (largest.bytes <= limit && shares() <= limit)) return;
    this.#victim = largest.pid;
    onBreach("memory");
    signal(largest.pid, "SIGKILL");
  }

  #checkSaturation(saturated: boolean): void {
    this.#saturatedSince = saturated ? (this.#saturatedSince ?? performance.now()) : undefined;
    if (this.#saturatedSince === undefined || performance.now() - this.#saturatedSince < SATURATION_TIME) return;
    this.#saturatedSince = undefined;
    this.#watched.onBreach("processes");
  }

  /** An empty file takes none of a tmpfs's size, but does take kernel memory. */
  #checkFiles(): void {
    const { init, tmpfs, limits, onBreach } = this.#watched;
    const counts = tmpfs.map((path) => statfsSync(`/proc/${init}/root${path}`));
    const files = counts.reduce((sum, { files, ffree }) => sum + files - ffree, 0);
    const grew = files > this.#files;
    this.#files = files;
    if (grew && files > maxFiles(limits.diskMb)) onBreach("files");
  }
}
