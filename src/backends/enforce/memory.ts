// Whether a sandbox's programs hold more memory than they may, by the cheapest count that can tell.
import type { Counts } from "./cgroup-counts.ts";
import { type Member, proportionalBytes } from "./processes.ts";

/** Walking pages is slow, so what it found to be shared is trusted for this many milliseconds. */
const SHARED_TIME = 250;

const total = (members: Member[], bytesOf: (member: Member) => number): number =>
  members.reduce((sum, member) => sum + bytesOf(member), 0);

export class MemoryGauge {
  readonly #limit: number;
  readonly #cgroup: Counts;
  readonly #fileBytes: () => number;
  #wasOver = false;
  #shared = { bytes: 0, at: 0 };

  /** `fileBytes` gives what the space's files take, which a cgroup counts and the limit does not. */
  constructor(limit: number, cgroup: Counts, fileBytes: () => number) {
    this.#limit = limit;
    this.#cgroup = cgroup;
    this.#fileBytes = fileBytes;
  }

  isOver(members: () => Member[]): boolean {
    const charged = this.#cgroup.memoryBytes();
    if (charged === undefined) return this.#areOver(members());
    if (charged <= this.#limit) {
      this.#wasOver = false;
      return false;
    }
    // The cgroup also sees memory that no process has mapped. Files may change during the count, hence both looks.
    const [before, held, after] = [this.#fileBytes(), this.#cgroup.heldBytes() ?? 0, this.#fileBytes()];
    const notFiles = held - Math.max(before, after);
    if (Number.isNaN(notFiles)) return this.#areOver(members());
    // A file that is being deleted leaves one count before the other, so only a process's own size is believed at once.
    const wasOver = this.#wasOver;
    this.#wasOver = notFiles > this.#limit && after >= before;
    return this.#wasOver && (wasOver || this.#areOver(members()));
  }

  #areOver(members: Member[]): boolean {
    if (members.some(({ bytes }) => bytes > this.#limit)) return true;
    const counted = total(members, ({ bytes }) => bytes);
    const now = performance.now();
    if (counted - (now - this.#shared.at < SHARED_TIME ? this.#shared.bytes : 0) <= this.#limit) return false;
    const held = total(members, proportionalBytes);
    this.#shared = { bytes: counted - held, at: now };
    // Shares move while they are being added up, as forks come and go, so the sum must be too high twice.
    return held > this.#limit && total(members, proportionalBytes) > this.#limit;
  }
}
