/** Lets `size` jobs go at once; the others wait in order. */
export class Turns {
  #free: number;
  #isStalled = false;
  readonly #waiting: ((isTaken: boolean) => void)[] = [];

  constructor(size: number) {
    this.#free = size;
  }

  /** Nothing if the turn is free at once, and false if it will not be for long. Every turn that is taken must be ended. */
  take(): Promise<boolean> | undefined {
    if (this.#isStalled) return Promise.resolve(false);
    if (this.#free <= 0) return new Promise((resolve) => this.#waiting.push(resolve));
    this.#free--;
    return undefined;
  }

  end(): void {
    const next = this.#free < 0 ? undefined : this.#waiting.shift();
    if (next) next(true);
    else this.#free++;
  }

  /** A job that is idle gives its turn to another, and later takes one back even if none is free. */
  lend(isLent: boolean): void {
    if (isLent) this.end();
    else this.#free--;
  }

  /** A job that is idle keeps its turn, and the others are sent away. */
  stall(isStalled: boolean): void {
    this.#isStalled = isStalled;
    if (isStalled) for (const resolve of this.#waiting.splice(0)) resolve(false);
  }
}
