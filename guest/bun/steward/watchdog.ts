// Looks at the container's limits from inside, between the turns of the steward's loop.
import { growthOf } from "../../../src/backends/enforce/growth.ts";
import { BUSY_INTERVAL, IDLE_INTERVAL, Inspector } from "../../../src/backends/enforce/inspector.ts";
import { activityOf } from "../../../src/backends/enforce/processes.ts";
import type { StewardSetup } from "../../../src/protocol/steward.ts";
import { gauges } from "./gauges.ts";
import { measure } from "./measure.ts";

export type Usage = ReturnType<typeof growthOf>;

/** The steward's other work waits for a count this long at a time. */
const SLICE_TIME = 2;
/** The host may count the disk only after a rest, so it is told a few more times. */
const REMINDERS = 4;

export class Watchdog {
  readonly inspector: Inspector;
  readonly #setup: StewardSetup;
  readonly #send: (message: object) => void;
  readonly #counts: Generator<undefined, Usage>[] = [];
  #isClose = false;
  #interval = IDLE_INTERVAL;
  #due = performance.now() + IDLE_INTERVAL;
  #activity: string | undefined;
  #reminders = 0;

  constructor(setup: StewardSetup, send: (message: object) => void) {
    this.#setup = setup;
    this.#send = send;
    const { cgroup, members, ownBytes } = gauges();
    const memoryMb = setup.limits.memoryMb + ownBytes / 2 ** 20;
    this.inspector = new Inspector({
      init: process.pid,
      members,
      root: "",
      cgroup,
      limits: { ...setup.limits, memoryMb },
      tmpfs: setup.inMemory,
      onBreach: (breach) => send({ type: "breach", breach }),
    });
    this.#growth();
  }

  /** The milliseconds until `work` has something to do. */
  get rest(): number {
    return this.#counts.length > 0 ? 0 : Math.max(0, Math.ceil(this.#due - performance.now()));
  }

  watch(closely: boolean): void {
    this.#isClose = closely;
    if (!closely) return;
    this.inspector.beginRun();
    this.#due = Math.min(this.#due, performance.now() + BUSY_INTERVAL);
  }

  measure(): void {
    this.#counts.push(measure(this.#setup.onDisk, this.#setup.mounts));
  }

  /** Whether it took a look. */
  work(): boolean {
    this.#count();
    const started = performance.now();
    if (started < this.#due) return false;
    try {
      this.inspector.inspect();
      this.inspector.checkFiles();
      this.#reportActivity();
    } catch {
      // It is short of descriptors; the next look tries again.
    }
    // It slows down after a run, and never takes more than a tenth of the time.
    const wanted = this.#isClose || this.inspector.isSaturated ? BUSY_INTERVAL : this.#interval * 4;
    this.#interval = Math.min(IDLE_INTERVAL, Math.max(wanted, (performance.now() - started) * 10));
    this.#due = performance.now() + this.#interval;
    return true;
  }

  #growth(): Usage | undefined {
    const [folder] = this.#setup.onDisk;
    return folder === undefined ? undefined : growthOf(folder);
  }

  #reportActivity(): void {
    const growth = this.#growth();
    if (!growth) return;
    const before = this.#activity;
    this.#activity = this.#isClose ? undefined : activityOf("/proc", process.pid);
    if (this.#activity === undefined || this.#activity !== before) this.#reminders = REMINDERS;
    if (this.#reminders-- > 0) this.#send({ type: "active", growth });
  }

  #count(): void {
    const [count] = this.#counts;
    if (!count) return;
    let usage: Usage | null | undefined;
    try {
      for (const until = performance.now() + SLICE_TIME; !usage && performance.now() < until; )
        usage = count.next().value;
    } catch {
      usage = null;
    }
    if (usage === undefined) return;
    this.#counts.shift();
    this.#send({ type: "measured", usage });
  }
}
