// How an entry of policy.commands or policy.files names paths in the space. One that would guard nothing is refused.
import { posix } from "node:path";
import { SpaceError } from "../../protocol/errors.ts";
import { WORKSPACE } from "../../protocol/layout.ts";
import { HOME } from "../../protocol/package-homes.ts";
import { isWithin } from "../paths.ts";
import type { SpaceTree } from "./space-tree.ts";

export const invalid = (option: string, given: string, problem: string, fix: string): SpaceError =>
  new SpaceError("invalid_policy", `${option} has "${given}", ${problem}.`, fix);

export function checkPattern(option: string, given: string): void {
  if (given.startsWith("!") || /\{.*,/.test(given) || (given.includes("*") && /[?[]/.test(given)))
    throw invalid(option, given, "but only * and ** are wildcards", "Write it with those, or as several entries.");
}

/** The entry as an absolute path or pattern. */
export function inSpace(option: string, given: string, tree: SpaceTree): string {
  checkPattern(option, given);
  const path = posix.resolve(WORKSPACE, given.replace(/^~(?=\/|$)/, HOME));
  const mount = tree.views.find(({ kind, source }) => kind === "mount" && isWithin(path, source));
  // /workspace and the system's folders may be on both sides, and then the space's is meant.
  if (!mount || tree.kindOf(mount.source) || isWithin(path, WORKSPACE)) return path;
  const fix = `Write "${mount.target}${path.slice(mount.source.length)}", where the space sees it.`;
  throw invalid(option, given, "which is a path on the host", fix);
}
