// What one sandbox may cost the host, over all of its connections together.

import { type Deferred, deferred } from "../../protocol/deadline.ts";
import { MAX_BODY_BYTES } from "../../protocol/frames.ts";

const MAX_UNREAD_BYTES = 16 * 1024 * 1024;
const MAX_OPEN_CALLS = 1024;
const MAX_OPEN_BYTES = 2 * MAX_BODY_BYTES;
/** Milliseconds of the host's thread that a sandbox gets before the others have had a turn. */
const TURN_TIME = 4;

export class Budget {
  /** The bytes that are left for frames that are arriving, or waiting to be handled. */
  incoming = 8 * MAX_BODY_BYTES;
  #unread = 0;
  #openCalls = 0;
  #openBytes = 0;
  #spent = 0;
  #changed: Deferred<void> | undefined;

  /** Nothing if another request may be handled now. Otherwise, when to ask again. */
  forRequest(): Promise<void> | undefined {
    return this.#unless(this.#openCalls >= MAX_OPEN_CALLS || this.#openBytes >= MAX_OPEN_BYTES) ?? this.forAnswer();
  }

  /** The same for making an answer, which waits while the guest leaves earlier ones unread. */
  forAnswer(): Promise<void> | undefined {
    return this.#unless(this.#unread > MAX_UNREAD_BYTES);
  }

  /** The same for any frame, which waits once the sandbox has had its turn. */
  forFrame(): Promise<void> | undefined {
    return this.#unless(this.#spent > TURN_TIME);
  }

  spend(milliseconds: number): void {
    const hadTime = this.#spent <= TURN_TIME;
    this.#spent += milliseconds;
    if (!hadTime || this.#spent <= TURN_TIME) return;
    setImmediate(() => {
      this.#spent = 0;
      this.#wake();
    });
  }

  addUnread(bytes: number): void {
    this.#unread += bytes;
    if (bytes < 0) this.#wake();
  }

  /** `calls` is 1 when one is opened, and -1 when it is answered. */
  addOpen(calls: 1 | -1, bytes: number): void {
    this.#openCalls += calls;
    this.#openBytes += calls * bytes;
    if (calls < 0) this.#wake();
  }

  #unless(isFull: boolean): Promise<void> | undefined {
    if (!isFull) return undefined;
    this.#changed ??= deferred();
    return this.#changed.promise;
  }

  #wake(): void {
    this.#changed?.resolve();
    this.#changed = undefined;
  }
}
