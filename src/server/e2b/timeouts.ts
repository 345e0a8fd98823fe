// A sandbox's timeout is its space's expiry, which outlasts a restart. One that was paused by hand has none.

import { LONGEST_TIMER } from "../../protocol/fields.ts";
import type { SpaceInfo } from "../../protocol/queries.ts";
import type { Fleet } from "../../spaces/fleet/fleet.ts";
import type { Space } from "../../spaces/space.ts";

/** `pauses` in place of being killed. Traffic then starts it again for `resumesFor` milliseconds, if that is given. */
export type Lifecycle = { pauses?: boolean; resumesFor?: number };

/** The space of a sandbox that pauses expires so long after the timeout. */
const PAUSED_LIFE = 100 * 365 * 24 * 60 * 60_000;

export const lifespanOf = (timeout: number, { pauses }: Lifecycle): number => timeout + (pauses ? PAUSED_LIFE : 0);

export const endOf = ({ expiresAt }: SpaceInfo, lifecycle: Lifecycle): number | null =>
  expiresAt === null ? null : expiresAt - lifespanOf(0, lifecycle);

/** One whose space only sleeps is running. */
export function isPaused(info: SpaceInfo, lifecycle: Lifecycle): boolean {
  const end = endOf(info, lifecycle);
  return end === null || (lifecycle.pauses === true && end <= Date.now());
}

/** Ends the processes of the sandboxes that pause, when their time is up. */
export class Pauser {
  readonly #fleet: Fleet;
  readonly #timers = new Map<string, NodeJS.Timeout>();

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
  }

  /** For whatever may have woken a sandbox or moved its timeout. */
  watch({ space: { id }, pauses }: Lifecycle & { space: Pick<Space, "id"> }): void {
    if (!pauses) return;
    clearTimeout(this.#timers.get(id));
    this.#timers.delete(id);
    const tenancy = this.#fleet.present.get(id);
    if (!tenancy) return;
    const left = (endOf(tenancy.info, { pauses }) ?? 0) - Date.now();
    const again = (): void => this.watch({ space: { id }, pauses });
    // What could not be written stays queued, and fails the next use.
    if (left <= 0) tenancy.sleep().catch(() => {});
    else this.#timers.set(id, setTimeout(again, Math.min(left, LONGEST_TIMER)).unref());
  }
}
