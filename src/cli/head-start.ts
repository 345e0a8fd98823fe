import { BubblewrapBackend } from "../backends/bubblewrap/backend.ts";

/**
 * A process's first plan waits for Python to say where it lives, which can take as long as a command takes to load.
 * So this makes one meanwhile, and the backend remembers the answer. It starts no sandbox.
 */
export async function withHeadStart(command: () => Promise<void>): Promise<void> {
  // Whoever makes a space hears of a failure.
  const planned = new BubblewrapBackend(undefined).plan({ mounts: [], limits: {} }).catch(() => {});
  // Python writes into a folder that is removed at exit, so it must have ended by then.
  await command().finally(() => planned);
}
