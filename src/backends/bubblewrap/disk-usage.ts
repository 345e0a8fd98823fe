// What a disk holds.
import { statSync } from "node:fs";
import type { Usage } from "../backend.ts";
import type { Meter } from "../enforce/disk-quota.ts";
import { growthOf } from "../enforce/growth.ts";
import { isRoot } from "../identity.ts";
import type { CheckedMount } from "../mounts.ts";
import type { Disk } from "./disk.ts";
import { run } from "./programs.ts";

/**
 * Prints kilobytes, files, and then the device, inode and blocks of each deleted file that is still open or mapped.
 * An ordinary user gets into the folders that a space has closed as the root of a user namespace.
 */
const COUNT = `
count() {
  sum=$(du -s "$1" -- "$disk") || { [ "$opener" ] && sum=$($opener du -s "$1" -- "$disk" | grep . || echo "$sum"); }
  echo "\${sum%%[!0-9]*}"
}
exec 2>/dev/null
count -k
count --inodes
[ "$proc" ] && cd "$proc" && find -L [0-9]*/task/*/fd [0-9]*/map_files -maxdepth 1 -type f -links 0 -printf '%D %i %b\\n'
true`;

/** Walks in other processes, as a disk may be of any size. With `proc`, the sandbox's /proc, deleted files count. */
async function measure(disk: string, proc = ""): Promise<Usage> {
  const env = { PATH: "/usr/bin:/bin", disk, proc, opener: isRoot() ? "" : "unshare --map-root-user" };
  const { stdout } = await run("/bin/sh", ["-c", COUNT], { env, cwd: "/", maxBuffer: 2 ** 23 });
  const [kilobytes, files, ...open] = stdout.split("\n");
  if (!kilobytes || !files) throw new Error(`du could not count ${disk}.`);
  const device = `${statSync(disk, { bigint: true }).dev} `;
  const deleted = [
    ...new Map(
      open.filter((line) => line.startsWith(device)).map((line) => line.split(" ").slice(1) as [string, string]),
    ).values(),
  ];
  return {
    bytes: deleted.reduce((sum, blocks) => sum + 512 * Number(blocks), 1024 * Number(kilobytes)),
    files: Number(files) + deleted.length,
  };
}

export function meterOf(disk: Disk, proc: string, mounts: CheckedMount[]): Meter {
  // A deleted file does not show which folder it was in, and through such a mount the space has no limit anyway.
  const sharesFilesystem = mounts.some(({ writable, stats }) => writable && stats.dev === statSync(disk.folder).dev);
  return {
    isNew: disk.isNew,
    growth: () => growthOf(disk.folder),
    measure: () => measure(disk.path, sharesFilesystem ? undefined : proc),
  };
}
