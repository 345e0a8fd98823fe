// What differs between the systems that the host may run on.
import { realpathSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, relative, sep } from "node:path";

export const IS_WINDOWS = process.platform === "win32";

/** Set below `agent-spaces mcp`, for Windows, where a process cannot be known by its title. */
export const NESTED_VARIABLE = "AGENT_SPACES_NESTED";

/** Whether a folder of the host is or holds `path`, however either is linked or spelt. Both must exist. */
export function folderHolds(folder: string, path: string): boolean {
  // Only the native call gives a name's true case.
  const way = relative(realpathSync.native(folder), realpathSync.native(path));
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}

/** Where to look for settings. A user with no account and no HOME, as in many containers, has none. */
export function settingsHome(): string {
  try {
    return homedir();
  } catch {
    return "/nonexistent";
  }
}
