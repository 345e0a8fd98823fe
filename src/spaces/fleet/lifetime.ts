// Whether a space is awake, asleep or closed, and the changes between those, one at a time.

import { InOrder } from "../../protocol/in-order.ts";
import type { Machine } from "./machine.ts";

export type LifetimeParts = {
  /** Nothing for a space whose files are in memory, which cannot sleep. */
  sleepAfter: number | undefined;
  isBusy(): boolean;
  wake(): Promise<Machine>;
  sleep(machine: Machine): Promise<void>;
};

export class Lifetime {
  /** Nothing unless it is awake, and staying so. */
  machine: Machine | undefined;
  /** Why it can no longer be used. */
  failure: Error | undefined;
  readonly #parts: LifetimeParts;
  readonly #changes = new InOrder();
  #waking: Promise<Machine> | undefined;
  #usedAt = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(parts: LifetimeParts) {
    this.#parts = parts;
  }

  /** The machine at once if it is awake, so that what is asked of it begins in that order. */
  use(): Machine | Promise<Machine> {
    if (this.failure) throw this.failure;
    this.touch();
    if (this.machine) return this.machine;
    this.#waking ??= this.#changes.add(async () => {
      try {
        if (this.failure) throw this.failure;
        return this.adopt(await this.#parts.wake());
      } finally {
        this.#waking = undefined;
      }
    });
    return this.#waking;
  }

  get idleTime(): number {
    return performance.now() - this.#usedAt;
  }

  /** Whether it may sleep early, to make room for another. A space between two steps of its work must not. */
  get isSpare(): boolean {
    const { sleepAfter = Infinity, isBusy } = this.#parts;
    return this.machine !== undefined && this.idleTime >= sleepAfter / 10 && !isBusy();
  }

  touch(): void {
    this.#usedAt = performance.now();
  }

  adopt(machine: Machine): Machine {
    this.machine = machine;
    this.touch();
    this.#checkIdle();
    return machine;
  }

  /** Also waits for a change that is under way. */
  async sleep(): Promise<void> {
    if (this.#waking) await this.#waking.catch(() => {}); // Whoever woke it hears of that.
    const { machine } = this;
    this.machine = undefined;
    clearTimeout(this.#timer);
    await (machine ? this.#changes.add(() => this.#parts.sleep(machine)) : this.#changes.settled);
  }

  /** Waits for the changes that are under way. */
  settled(): Promise<unknown> {
    return this.#changes.settled;
  }

  #checkIdle(): void {
    const { sleepAfter, isBusy } = this.#parts;
    if (sleepAfter === undefined) return;
    if (isBusy()) this.touch();
    const left = sleepAfter - this.idleTime;
    // What could not be written stays queued, and fails the next use.
    if (left <= 0) this.sleep().catch(() => {});
    else this.#timer = setTimeout(() => this.#checkIdle(), Math.ceil(left)).unref();
  }
}
