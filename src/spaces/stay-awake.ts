// A program that calls a quick tool in a loop spends more time waking the host's core than in the tool.
// While calls come back to back, the event loop polls between them and does not sleep. All its other work goes on.

const BACK_TO_BACK = 0.1;

let lastCall = -Infinity;
let isPolling = false;

function poll(): void {
  isPolling = performance.now() - lastCall < BACK_TO_BACK;
  if (isPolling) setImmediate(poll);
}

export function noteCall(): void {
  const now = performance.now();
  const follows = now - lastCall < BACK_TO_BACK;
  lastCall = now;
  if (follows && !isPolling) poll();
}
