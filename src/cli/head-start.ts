// A sandbox takes about as long to start as the command takes to load, so the two go side by side.
import { setTimeout as sleep } from "node:timers/promises";
import { BubblewrapBackend } from "../backends/bubblewrap/backend.ts";

/** Loading holds the thread that has to start the sandbox, so it waits for that; but not for a slow Python, as pyenv's is. */
const PATIENCE = 20;

/** Whoever makes a space hears of a failure. */
export async function headStart(command: string, typescript: boolean, hasMounts: boolean): Promise<void> {
  const backend = new BubblewrapBackend(undefined);
  // A client starts its MCP servers whether or not they get used, and mounts need a sandbox of their own.
  if (command === "mcp" || hasMounts) return void backend.plan({ mounts: [], limits: {} }).catch(() => {});
  await Promise.race([backend.startAhead({ typescript }).catch(() => {}), sleep(PATIENCE)]);
}
