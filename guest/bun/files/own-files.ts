// What belongs to the space among all that it sees, and whether any of that has changed.
import fs from "node:fs";
import type { Bounds } from "../../../src/protocol/file-messages.ts";
import { WORKSPACE } from "../../../src/protocol/layout.ts";
import { HOME } from "../../../src/protocol/package-homes.ts";

/** The folders that an archive holds, by their names in it. */
export const ARCHIVED = new Map([
  ["workspace", WORKSPACE],
  ["home", HOME],
]);

export function mountPoints(): { path: string; isReadOnly: boolean; options: string[] }[] {
  const lines = fs.readFileSync("/proc/self/mountinfo", "utf8").trim().split("\n");
  return lines.map((line) => {
    const [, , , , point = "", options = ""] = line.split(" ");
    const path = point.replace(/\\(\d{3})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 8)));
    return { path, isReadOnly: /^ro\b/.test(options), options: options.split(",") };
  });
}

/** Each has a read-only mount over it, of something with no permissions at all. */
export const hiddenPaths = (): string[] =>
  mountPoints().flatMap(({ path, isReadOnly }) => (isReadOnly && hasNoPermissions(path) ? [path] : []));

function hasNoPermissions(path: string): boolean {
  try {
    return (fs.lstatSync(path).mode & 0o777) === 0;
  } catch {
    return false; // A folder above it is closed.
  }
}

/** Paths are bytes, as a name may be. */
export function changedSince(time: number, { mounts }: Bounds): string | undefined {
  const skipped = new Set([...hiddenPaths(), ...mounts.map(({ target }) => target)]);
  const own = mounts.some(({ target }) => target === WORKSPACE) ? [] : [WORKSPACE];
  const roots = [...own, ...mounts.filter(({ writable }) => writable).map(({ target }) => target)];
  const ahead: Buffer[] = roots.map((root) => Buffer.from(root));
  for (let path = ahead.pop(); path; path = ahead.pop()) {
    try {
      const stats = fs.lstatSync(path);
      if (stats.ctimeMs > time) return String(path);
      for (const name of stats.isDirectory() ? fs.readdirSync(path, "buffer") : []) {
        const inner = Buffer.concat([path, Buffer.from("/"), name]);
        if (!skipped.has(String(inner))) ahead.push(inner);
      }
    } catch (error) {
      // To open a closed folder is to change it. Whatever else cannot be looked at may have changed.
      if ((error as NodeJS.ErrnoException).code !== "EACCES") return String(path).slice(0, 1000);
    }
  }
  return undefined;
}
