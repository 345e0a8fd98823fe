// Rollups are kept by steps of time, in several sizes, so that any period is the sum of a few.
import { addRollup, emptyRollup, type Rollup } from "./rollup.ts";

export const MINUTE = 60_000;
export const DAY = 1440 * MINUTE;
/** The sizes of steps, each a multiple of the one before. */
export const SPANS = [MINUTE, 10 * MINUTE, 60 * MINUTE, 360 * MINUTE, DAY];
/** The span of the one step that holds all time, and is never pruned. */
export const ALL_TIME = 0;
const MOST_STEPS = 72;

/** A span's rollups, by the times at which their steps start. */
export type Steps = Map<number, Rollup>;

export const startOf = (time: number, span: number): number => (span === ALL_TIME ? 0 : time - (time % span));

/** The smallest that covers a period in few steps. */
export const spanFor = (period: number): number => SPANS.find((span) => period <= span * MOST_STEPS) ?? DAY;

/** The start of the oldest step of a span that a period can still ask for. */
export const oldestStep = (span: number, maxAge: number, now: number): number =>
  startOf(Math.max(0, now - (span === DAY ? maxAge : Math.min(maxAge, span * MOST_STEPS))), span);

/** `rollup` must lie within one step of the span. */
export function addToSteps(steps: Steps, span: number, rollup: Rollup): void {
  const start = startOf(rollup.since ?? 0, span);
  steps.set(start, addRollup(steps.get(start) ?? emptyRollup(), rollup));
}
