/** Rejects with `late()` if the promise takes longer; no error grants as long again. Keeps the host process alive. */
export async function within<Value>(
  milliseconds: number,
  promise: Promise<Value>,
  late: () => Error | undefined,
): Promise<Value> {
  let timer: NodeJS.Timeout | undefined;
  const expired = new Promise<never>((_, reject) => {
    timer = setInterval(() => {
      const error = late();
      if (error) reject(error);
    }, milliseconds);
  });
  try {
    return await Promise.race([promise, expired]);
  } finally {
    clearInterval(timer);
  }
}

export type Deferred<Value> = { promise: Promise<Value>; resolve(value: Value): void; reject(error: Error): void };

/** Its rejection needs no listener, since there may be nobody waiting. */
export function deferred<Value>(): Deferred<Value> {
  const made = {} as Deferred<Value>;
  made.promise = new Promise((resolve, reject) => {
    made.resolve = resolve;
    made.reject = reject;
  });
  made.promise.catch(() => {});
  return made;
}
