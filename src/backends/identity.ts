// Who a sandbox is on the host. A root host gives it another user, since a user namespace only relabels.
import { randomInt } from "node:crypto";
import { readFileSync, type Stats, statSync } from "node:fs";
import { dirname } from "node:path";

export type Identity = { uid: number; gid: number };

export const isRoot = (): boolean => process.getuid?.() === 0;

let unusedRange: [number, number] | undefined;

/** An id that no account has. Inside a container, only the mapped ones can be used. */
export function unusedId(): number {
  if (!unusedRange) {
    const map = readFileSync("/proc/self/uid_map", "utf8").trim().split("\n");
    const ends = map
      .map((line) => line.trim().split(/\s+/).map(Number))
      .map(([first = 0, , count = 0]) => first + count);
    // Both ranges are ones that systemd leaves unassigned.
    unusedRange = Math.max(...ends) > 0x7ffd0000 ? [0x70000000, 0x7ffd0000] : [60_578, 61_184];
  }
  return randomInt(...unusedRange);
}

/** Whether the mode bits give `wanted` (4 read, 2 write, 1 search) to this user, or to any stranger. */
export function permits(stats: Stats, wanted: number, user: Identity | undefined): boolean {
  const shift = stats.uid === user?.uid ? 6 : stats.gid === user?.gid ? 3 : 0;
  return ((stats.mode >> shift) & wanted) === wanted;
}

/** Whether a sandbox's user can pass through every folder down to this one. An ordinary host is that user. */
export function canReach(folder: string, user: Identity | undefined): boolean {
  if (!isRoot()) return true;
  return permits(statSync(folder), 1, user) && (folder === "/" || canReach(dirname(folder), user));
}
