// Records each request. A failure is also told to the running programs, since most clients hide a proxy's reasons.
import type { RequestEvent } from "../../protocol/history.ts";

const NOTICES_PER_SECOND = 20;

export class Reporter {
  readonly passed: (event: RequestEvent) => void;
  readonly #notify: (text: string) => void;
  #since = -Infinity;
  #notices = 0;

  constructor(record: (event: RequestEvent) => void, notify: (text: string) => void) {
    this.passed = record;
    this.#notify = notify;
  }

  failed(event: RequestEvent & { reason: string }, wasAbandoned: boolean): void {
    this.passed(event);
    if (wasAbandoned) return;
    const now = performance.now();
    if (now - this.#since > 1000) [this.#since, this.#notices] = [now, 0];
    if (++this.#notices <= NOTICES_PER_SECOND) this.#notify(event.reason);
  }
}
