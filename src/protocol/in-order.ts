const nothing = (): void => {};

/** Does each piece of work after the one before it. */
export class InOrder {
  /** Resolves once all that was added so far has ended. It keeps neither a failure nor a result, which may be large. */
  settled: Promise<void> = Promise.resolve();

  add<Value>(work: () => Promise<Value>): Promise<Value> {
    const result = this.settled.then(work);
    this.settled = result.then(nothing, nothing);
    return result;
  }
}
