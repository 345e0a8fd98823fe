// Waits for what a run has started and not awaited. src/rewrite/pending-work.ts marks it.
import type { Client } from "../tools/client.ts";

const dropped: Promise<unknown>[] = [];

export function track(value: unknown): unknown {
  // Bun's shell promise starts its command when it is awaited; a dropped one never ran.
  if (value instanceof Promise && !("quiet" in value)) dropped.push(value);
  return value;
}

export function tracking(callback: unknown): unknown {
  if (typeof callback !== "function") return callback;
  return function (this: unknown, ...args: unknown[]) {
    return track(callback.apply(this, args));
  };
}

export function forgetPendingWork(): void {
  dropped.length = 0;
}

/** A server or an interval never ends, so this waits only so long, and then says that work goes on. */
async function eventLoopIdle(client: Client, grace: number): Promise<void> {
  const { promise, resolve } = Promise.withResolvers<boolean>();
  const onIdle = (): void => void (client.busy ? client.idle().then(() => client.socket.listen(false)) : resolve(true));
  const timer = setTimeout(resolve, grace, false).unref();
  process.on("beforeExit", keepAlive).on("beforeExit", onIdle);
  client.socket.listen(false);
  const isIdle = await promise;
  clearTimeout(timer);
  keepAlive();
  process.off("beforeExit", keepAlive).off("beforeExit", onIdle);
  if (!isIdle)
    console.error("[agent-spaces] Timers or callbacks go on in the background. To see their output, await them.");

  function keepAlive(): void {
    client.socket.listen(true);
  }
}

/** `grace` is how long to wait for callbacks, if the program left any. */
export async function finishPendingWork(client: Client, grace: number | undefined): Promise<void> {
  if (grace) await eventLoopIdle(client, grace);
  do {
    if (dropped.length > 0) await Promise.all(dropped.splice(0));
    if (client.busy) await client.idle();
    // The turn lets code that was not awaited take its next step, and lets an unhandled rejection surface.
    await new Promise((resolve) => setImmediate(resolve));
  } while (client.busy || dropped.length > 0);
}
