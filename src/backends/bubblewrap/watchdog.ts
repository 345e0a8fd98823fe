// When to look at a sandbox: often while it is busy, and seldom while nothing runs in it.
import { availableParallelism } from "node:os";
import type { DiskQuota } from "../enforce/disk-quota.ts";
import { BUSY_INTERVAL, IDLE_INTERVAL, type Inspected, Inspector } from "../enforce/inspector.ts";
import { activityOf } from "../enforce/processes.ts";
import { doze, stopDozing } from "./dozing.ts";
import { membersOf, procOf } from "./processes.ts";

const CORES = availableParallelism();

/** How many sandboxes are being watched closely. */
let busy = 0;

/** Many busy spaces share the cores, so each grows more slowly, and looking at all of them would take what they need. */
const busyInterval = (): number => BUSY_INTERVAL * Math.min(10, Math.max(1, busy / (2 * CORES)));

export type Watched = Omit<Inspected, "root" | "members"> & { quota: DiskQuota | undefined };

export class Watchdog {
  readonly #watched: Watched;
  readonly #inspector: Inspector;
  #timer: NodeJS.Timeout | undefined;
  #interval = Infinity;
  #watchers = 0;
  #stopped = false;
  #wasWatched = false;
  #looks = 0;
  #quietLooks = 0;
  #activity: string | undefined;

  constructor(watched: Watched) {
    const { init } = watched;
    this.#watched = watched;
    this.#inspector = new Inspector({ ...watched, root: `/proc/${init}/root`, members: () => membersOf(init) });
  }

  watch(): () => void {
    this.#inspector.beginRun();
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
    return this.#stopped ? 0 : this.#inspector.inspect();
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
        // A run that fails asks for itself what the kernel did to it, so a quick look need seldom.
        if (this.#watchers === 0 || ++this.#looks % 5 === 0) this.inspect();
        else this.#inspector.enforce();
        this.#inspector.checkFiles();
      }
      this.#watched.quota?.look(wasActive);
    } catch {
      // The sandbox is ending, or the host is short of descriptors; the next tick tries again.
    }
    // It slows down after a run, and never takes more than a tenth of the host's time.
    const wanted =
      this.#watchers > 0 || this.#inspector.isSaturated ? busyInterval() : Math.min(IDLE_INTERVAL, this.#interval * 4);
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
    this.#activity = isRecent ? undefined : activityOf(procOf(this.#watched.init));
    return this.#activity === undefined || this.#activity !== before;
  }
}
