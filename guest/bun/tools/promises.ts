import type { CallFailure } from "../../../src/protocol/messages.ts";
import { type Client, type Pending, ToolError } from "./client.ts";

/** Promises of calls that nothing has awaited yet. */
const unobserved = new Set<ToolPromise>();
let anyRejected = false;

function at<Thrown extends Error>(place: string, error: Thrown): Thrown {
  error.stack = `${error.name}: ${error.message}\n    at ${place}`;
  return error;
}

export function settle(
  { tool, answer }: Pending,
  place: string,
  resolve: (value: unknown) => void,
  reject: (error: unknown) => void,
): void {
  anyRejected ||= Boolean(answer?.error);
  if (answer?.error) reject(at(place, new ToolError(tool, answer.error, answer.value as CallFailure)));
  else resolve(answer?.value);
}

/** A call that was started without blocking. `place` is the file and line where. */
export class ToolPromise extends Promise<unknown> {
  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  readonly #client: Client;
  readonly #pending: Pending;
  readonly #place: string;

  constructor(client: Client, pending: Pending, place: string) {
    let ends!: { resolve(value: unknown): void; reject(error: unknown): void };
    super((resolve, reject) => {
      ends = { resolve, reject };
    });
    this.#client = client;
    this.#pending = pending;
    this.#place = place;
    unobserved.add(this);
    client.whenAnswered(pending, () => {
      // The program may still be awaiting another call; if it never comes to this one, `forgotten` says so.
      if (pending.answer?.error) Promise.prototype.then.call(this, undefined, () => {});
      settle(pending, place, ends.resolve, ends.reject);
    });
  }

  // biome-ignore lint/suspicious/noThenProperty: `await` calls this, which is how it is noticed.
  override then<Value, Other = never>(
    onValue?: ((value: unknown) => Value | PromiseLike<Value>) | null,
    onError?: ((error: unknown) => Other | PromiseLike<Other>) | null,
  ): Promise<Value | Other> {
    unobserved.delete(this);
    return super.then(onValue, onError);
  }

  /** Blocks for the value, where code uses it as one. */
  force(): unknown {
    unobserved.delete(this);
    return this.#client.wait(this.#pending);
  }

  get succeeded(): boolean {
    return this.#pending.answer !== undefined && !this.#pending.answer.error;
  }

  /** The error for the first call that nothing awaited, since the last time that this was asked. */
  static forgotten(): Error | undefined {
    const promises = [...unobserved];
    // One failed call rightly makes a program skip the awaits that follow it.
    const excused = anyRejected && promises.every((promise) => promise.succeeded);
    unobserved.clear();
    anyRejected = false;
    const [first] = promises;
    if (!first || excused) return undefined;
    const { tool, answer } = first.#pending;
    const fate = answer?.error
      ? `It failed: ${(answer.value as CallFailure).message}`
      : "The call was made, but its result was not used.";
    const error = new Error(
      `The call to ${tool} gave a promise that was never awaited. Add "await" before it. ${fate}`,
    );
    error.name = "MissingAwaitError";
    return at(first.#place, error);
  }
}

/** Replaces the tools' promises in a value, in place, as deep as the rewrite follows them. */
export function mapPromises(value: unknown, replace: (promise: ToolPromise) => unknown, depth = 4): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof ToolPromise) return replace(value);
  if (depth === 0) return value;
  const isPlain = Object.getPrototypeOf(value) === Object.prototype;
  const entries = value instanceof Map || Array.isArray(value) ? value.entries() : isPlain ? Object.entries(value) : [];
  for (const [key, item] of entries) {
    const replaced = mapPromises(item, replace, depth - 1);
    if (Object.is(replaced, item)) continue;
    if (value instanceof Map) value.set(key, replaced);
    else Reflect.set(value, key as string, replaced);
  }
  return value;
}
