/** Measures a run's time and tells when it is up. It stands still while the run waits for approval. */
export class RunClock {
  readonly #limit: number;
  readonly #onLate: () => void;
  #before = 0;
  #stoppedAt = 0;
  #since: number | undefined;
  #timer: NodeJS.Timeout | undefined;
  readonly #keepsAlive: boolean;

  constructor(limit: number, onLate: () => void, keepsAlive: boolean) {
    this.#keepsAlive = keepsAlive;
    this.#limit = limit;
    this.#onLate = onLate;
  }

  get elapsed(): number {
    return this.#before + (this.#since === undefined ? 0 : performance.now() - this.#since);
  }

  /** With `countsPause`, as if it had not been stopped. */
  start(countsPause = false): void {
    if (this.#since !== undefined) return;
    this.#since = performance.now();
    if (countsPause) this.#before += this.#since - this.#stoppedAt;
    if (this.#limit === Infinity) return;
    this.#timer = setTimeout(this.#onLate, Math.ceil(Math.max(0, this.#limit - this.#before)));
    if (!this.#keepsAlive) this.#timer.unref();
  }

  stop(): void {
    this.#stoppedAt = performance.now();
    this.#before = this.elapsed;
    this.#since = undefined;
    // Once time is up the timer stays, or a program that asks again within a millisecond would put it off for ever.
    if (this.#before < this.#limit) clearTimeout(this.#timer);
  }
}
