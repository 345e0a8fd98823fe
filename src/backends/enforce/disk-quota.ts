// Holds a disk to `limits.diskMb`. A plain folder has no quota, so what the space's programs write is counted afterwards.
import type { Usage } from "../backend.ts";
import { maxFiles } from "../paths.ts";

export type Meter = {
  isNew: boolean;
  /** All that the disk's filesystem has been seen to gain. It is cheap. */
  growth(): Usage;
  /** What the disk holds, which takes a walk. */
  measure(): Promise<Usage>;
};

const MIB = 2 ** 20;
const KINDS = ["bytes", "files"] as const;
const NOTHING: Usage = { bytes: 0, files: 0 };
const ANY: Usage = { bytes: Infinity, files: Infinity };
/** Folders and the ends of blocks take room too. */
const SLACK: Usage = { bytes: MIB, files: 100 };
/** How far past twice its limit a space may be, and still run code to clear up. */
const GRACE: Usage = { bytes: 1024 * MIB, files: 100_000 };

const LEAST_REST = 20;
const DYING_TIME = 200;
/** What others delete can hide a disk's growth, so one that is in use is also counted now and then. */
const ROUTINE_INTERVAL = 2000;
const ROUTINE_INTERVAL_OF_HOST = 500;
const MAX_FAILURES = 3;

let lastRoutine = 0;

const combine = (a: Usage, b: Usage, by: (a: number, b: number) => number): Usage => ({
  bytes: by(a.bytes, b.bytes),
  files: by(a.files, b.files),
});
const sum = (a: Usage, b: Usage): Usage => combine(a, b, (x, y) => x + y);
const difference = (a: Usage, b: Usage): Usage => combine(a, b, (x, y) => x - y);
const exceeds = (usage: Usage, bound: Usage, margin = NOTHING): boolean =>
  KINDS.some((kind) => usage[kind] > bound[kind] + margin[kind]);

export class DiskQuota {
  readonly #meter: Meter;
  readonly #limit: Usage;
  readonly #onBreach: () => void;
  /** Nothing until a disk that was there before has been counted. */
  #counted: Usage | undefined;
  /** A space that is over its limit may stay so, and delete files, but not grow. */
  #allowed: Usage;
  #growthAtCount: Usage;
  /** What the host has written since the count. */
  #written = NOTHING;
  #wasUsed = false;
  #countedAt = performance.now();
  #restsUntil = 0;
  #failures = 0;
  #isSuspect = false;
  #counting: Promise<void> | undefined;

  constructor(meter: Meter, diskMb: number, onBreach: () => void) {
    this.#meter = meter;
    this.#limit = { bytes: diskMb * MIB, files: maxFiles(diskMb) };
    this.#onBreach = onBreach;
    this.#counted = meter.isNew ? NOTHING : undefined;
    this.#allowed = meter.isNew ? this.#limit : ANY;
    this.#growthAtCount = meter.growth();
  }

  /** Whether it may be over its limit and has yet to be counted. */
  get isPending(): boolean {
    return this.#wasUsed && this.#isSuspect;
  }

  /** Each run can add a little before it is stopped, so there is a point from which each is stopped as it starts. */
  admitRun(): void {
    const check = (): void => {
      if (exceeds(this.#counted ?? NOTHING, sum(this.#limit, this.#limit), GRACE)) this.#breach();
    };
    // Not at once, as the run has yet to begin.
    void (this.#counted ? Promise.resolve() : this.#count()).then(check);
  }

  /** Counts if that is due. `wasUsed` says that the sandbox has done anything since the last look. */
  look(wasUsed: boolean): void {
    this.#wasUsed ||= wasUsed;
    this.#isSuspect = exceeds(this.#estimate(), this.#allowed, SLACK) || this.#allowed === ANY;
    const now = performance.now();
    if (!this.#wasUsed || this.#counting || now < this.#restsUntil) return;
    const isRoutine = now - this.#countedAt > ROUTINE_INTERVAL && now - lastRoutine > ROUTINE_INTERVAL_OF_HOST;
    if (isRoutine) lastRoutine = now;
    if (isRoutine || this.#isSuspect) void this.#count();
  }

  /** See `Sandbox.reserve`. */
  reserve(wanted: Usage): boolean | Promise<boolean> {
    const take = (usage: Usage): boolean => {
      const after = sum(usage, wanted);
      // To empty a file takes no room, and is a way to make some.
      if (after.files > this.#limit.files || (wanted.bytes > 0 && after.bytes > this.#limit.bytes)) return false;
      this.#written = sum(this.#written, wanted);
      return true;
    };
    const estimate = this.#estimate();
    if (!exceeds(estimate, this.#limit) && take(estimate)) return true;
    // A count that is under way may have missed what was last deleted.
    return Promise.resolve(this.#counting)
      .then(() => this.#count())
      .then(() => take(sum(this.#counted ?? NOTHING, this.#written)));
  }

  /** The most that it is likely to hold now. */
  #estimate(): Usage {
    const grown = difference(this.#meter.growth(), this.#growthAtCount);
    return sum(this.#counted ?? ANY, combine(grown, this.#written, Math.max));
  }

  #count(): Promise<void> {
    this.#counting ??= this.#walk().finally(() => {
      this.#counting = undefined;
    });
    return this.#counting;
  }

  async #walk(): Promise<void> {
    const started = performance.now();
    this.#wasUsed = false;
    try {
      const [growth, written] = [this.#meter.growth(), this.#written];
      this.#counted = await this.#meter.measure();
      this.#growthAtCount = growth;
      this.#written = difference(this.#written, written);
      this.#failures = 0;
    } catch {
      // Folders that keep moving can break a walk, which must not be a way around the limit.
      this.#wasUsed = true;
      this.#failures++;
    }
    this.#countedAt = performance.now();
    this.#restsUntil = this.#countedAt + Math.max(LEAST_REST, this.#countedAt - started);
    const counted = this.#counted ?? NOTHING;
    if (this.#failures >= MAX_FAILURES || exceeds(counted, this.#allowed, SLACK)) this.#breach();
    else if (this.#failures === 0)
      this.#allowed = combine(this.#limit, combine(this.#allowed, counted, Math.min), Math.max);
  }

  /** What is written until the writers are dead is not held against the next run, which may be here to delete it. */
  #breach(): void {
    this.#allowed = ANY;
    this.#wasUsed = true;
    this.#failures = 0;
    this.#restsUntil = performance.now() + DYING_TIME;
    this.#onBreach();
  }
}
