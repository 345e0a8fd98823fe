// Records each request. A failure is also told to the running programs, since most clients hide a proxy's reasons.
import type { RequestEvent } from "../../protocol/history.ts";

const NOTICES_PER_SECOND = 20;

export class Reporter {
  readonly #record: (event: RequestEvent) => void;
  readonly #recorded = new WeakSet<RequestEvent>();
  readonly #notify: (text: string) => void;
  #since = -Infinity;
  #notices = 0;

  constructor(record: (event: RequestEvent) => void, notify: (text: string) => void) {
    this.#record = record;
    this.#notify = notify;
  }

  /** Before anything is sent, so that a request which is never answered is on record too. Its outcome is filled in. */
  begin(event: RequestEvent): void {
    if (!this.#recorded.has(event)) this.#record(event);
    this.#recorded.add(event);
  }

  failed(event: RequestEvent, reason: string, wasAbandoned: boolean): void {
    this.begin(Object.assign(event, { reason }));
    if (wasAbandoned) return;
    const now = performance.now();
    if (now - this.#since > 1000) [this.#since, this.#notices] = [now, 0];
    if (++this.#notices <= NOTICES_PER_SECOND) this.#notify(reason);
  }
}
