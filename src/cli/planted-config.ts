// A mount can guard only a plain file that exists. A configuration that a space made would be trusted by the next
// command in this folder, and starts programs on the host.
import { randomUUID } from "node:crypto";
import { existsSync, lstatSync, renameSync } from "node:fs";
import { resolve } from "node:path";
import { folderHolds } from "../host.ts";
import { messageOf } from "../protocol/errors.ts";
import type { Mount } from "../protocol/options.ts";

export const DEFAULT_CONFIG = "agent-spaces.json";

/** At this process's exit, when its spaces are dead, moves aside a configuration that one of them may have made. */
export function distrustNewConfig(mounts: Mount[]): void {
  const holdsCwd = ({ source }: Mount): boolean => existsSync(source) && folderHolds(source, ".");
  if (!mounts.some((mount) => mount.writable && holdsCwd(mount))) return;
  const path = resolve(DEFAULT_CONFIG);
  const before = lstatSync(path, { throwIfNoEntry: false });
  if (before?.isFile()) return;
  process.once("exit", () => {
    const aside = `${path}.untrusted-${randomUUID().slice(0, 8)}`;
    const problem = `${DEFAULT_CONFIG} appeared while a space could write to this folder`;
    try {
      const after = lstatSync(path, { throwIfNoEntry: false });
      if (!after || after.ctimeMs === before?.ctimeMs) return;
      renameSync(path, aside);
      process.stderr.write(`agent-spaces: ${problem}, so it was moved to ${aside}. Read it before you move it back.\n`);
    } catch (error) {
      process.stderr.write(`agent-spaces: ${problem}. Delete it before the next command. ${messageOf(error)}\n`);
    }
  });
}
