// The calls of one run that wait for approval, and the moment at which no more are coming.
import type { Approval, Verdict } from "../../protocol/approvals.ts";
import type { Encoded } from "../../protocol/values.ts";
import type { Ledger } from "../ledger.ts";

export type Pending = Omit<Approval, "input"> & {
  /** Encoded, so that every reader gets a copy of its own. */
  input: Encoded;
  ledger: Ledger;
  expiresAt: number;
  /** Ends the wait, and all that was kept for it. */
  resolve(verdict: Verdict): void;
};

/** Calls that need no approval may lead to more that do, so they are waited for, this long. */
const OTHER_CALLS_TIME = 1000;
const MAX_GATHER_TIME = 5000;

export class Batch {
  readonly pending = new Map<string, Pending>();
  /** Set while `onApproval` has a question, with what is left of it. */
  asking: { left: Set<Pending>; controller: AbortController } | undefined;
  wasRefused = true;
  readonly #onGathered: () => void;
  #timer: NodeJS.Timeout | undefined;
  #patience = 0;

  constructor(onGathered: () => void) {
    this.#onGathered = onGathered;
  }

  /** Calls back once the run has begun and ended no call for `patience` milliseconds. */
  gather(patience = 0): void {
    this.#patience = Math.max(this.#patience, patience);
    if (this.#timer) return;
    const started = performance.now();
    const lookLater = (delay: number, before?: number): void => {
      // A host that was busy has yet to read what came meanwhile, which it does before an immediate.
      const timer = setTimeout(() => setImmediate(() => this.#timer === timer && look(before)), delay);
      this.#timer = timer;
    };
    const look = (before: number | undefined): void => {
      const ledgers = [...new Set(Array.from(this.pending.values(), ({ ledger }) => ledger))];
      const activity = ledgers.reduce((sum, ledger) => sum + ledger.activity, 0);
      const open = ledgers.reduce((sum, ledger) => sum + ledger.openCalls, 0);
      const waited = performance.now() - started;
      const isQuiet = activity === before && (open <= this.pending.size || waited > OTHER_CALLS_TIME);
      if (isQuiet || waited > MAX_GATHER_TIME) {
        this.#timer = undefined;
        this.#onGathered();
      } else lookLater(this.#patience, activity);
    };
    lookLater(0);
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}
