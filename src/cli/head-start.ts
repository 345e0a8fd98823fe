// A sandbox takes about as long to start as a command takes to load, so the two go side by side.
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { Hints } from "../backends/backend.ts";
import { BubblewrapBackend } from "../backends/bubblewrap/backend.ts";
import type { SpaceFlags } from "./open-space.ts";

/** Loading holds the thread that has to start the sandbox, so it waits for that; but not for a slow Python, as pyenv's is. */
const PATIENCE = 20;

/** A signal that the command does not yet listen for still ends it, but only after what was started is removed. */
function cleanUpOn(signal: NodeJS.Signals): void {
  process.once(signal, () => {
    if (process.listenerCount(signal) === 0) process.once("exit", () => process.kill(process.pid, signal)).exit(1);
  });
}

export async function headStart({ backend = "auto", image, runtime, mount }: SpaceFlags, hints: Hints): Promise<void> {
  if (image || runtime || (backend !== "auto" && backend !== "bubblewrap")) return;
  for (const signal of ["SIGINT", "SIGTERM"] as const) cleanUpOn(signal);
  const bubblewrap = new BubblewrapBackend(undefined);
  // Mounts need a sandbox of their own, but Python can be asked for its paths. Whoever makes a space hears of a failure.
  if (mount) bubblewrap.plan({ mounts: [], limits: {} }).catch(() => {});
  // On a busy machine the time may be up while the start only waits for its turn.
  else await Promise.race([bubblewrap.startAhead(hints).catch(() => {}), sleep(PATIENCE).then(() => nextTurn())]);
}
