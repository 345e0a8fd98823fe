// A program that calls a quick tool in a loop spends more time waking the host's core than in the tool.
// While one does, the event loop polls between its calls and does not sleep. All its other work goes on.

const BACK_TO_BACK = 0.3;
const LOOP_LENGTH = 4;

let lastCaller: object | undefined;
let lastCall = -Infinity;
let streak = 0;
let isPolling = false;

function poll(): void {
  isPolling = performance.now() - lastCall < BACK_TO_BACK && streak >= LOOP_LENGTH;
  if (isPolling) setImmediate(poll);
}

/** With several callers the host is busy enough, and the cores are better left to them. */
export function noteCall(caller: object, now: number): void {
  streak = now - lastCall < BACK_TO_BACK && caller === lastCaller ? streak + 1 : 0;
  lastCaller = caller;
  lastCall = now;
  if (streak >= LOOP_LENGTH && !isPolling) poll();
}
