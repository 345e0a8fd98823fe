import { setImmediate as nextTurn } from "node:timers/promises";

let last: Promise<void> = Promise.resolve();

/** Starting or removing a sandbox holds the thread for milliseconds, so in a burst each takes a turn of the event loop. */
export function takeTurn(): Promise<void> {
  last = last.then(() => nextTurn());
  return last;
}
