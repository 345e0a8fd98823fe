import { BubblewrapBackend } from "../backends/bubblewrap/backend.ts";

/**
 * A process's first plan waits for Python to say where it lives, which can take as long as a command takes to load.
 * So this makes one meanwhile, and the backend remembers the answer. It starts no sandbox.
 */
export async function headStart(): Promise<void> {
  // Whoever makes a space hears of a failure.
  await new BubblewrapBackend(undefined).plan({ mounts: [], limits: {} }).catch(() => {});
}
