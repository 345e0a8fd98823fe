// What a disk holds. Counting it takes a walk, so the growth of its whole filesystem says when one is worth making.
import { statfsSync, statSync } from "node:fs";
import type { Usage } from "../backend.ts";
import { isRoot } from "./identity.ts";
import { run } from "./programs.ts";

const odometers = new Map<string, { used: Usage; grown: Usage }>();
let grownAnywhere = 0;

/** All that the filesystem of `folder` has been seen to gain, with nothing taken off for what it lost. */
export function growthOf(folder: string): Usage {
  const { blocks, bfree, bsize, files, ffree } = statfsSync(folder);
  const used = { bytes: (blocks - bfree) * bsize, files: files - ffree };
  const last = odometers.get(folder) ?? { used, grown: { bytes: 0, files: 0 } };
  const gain = (kind: keyof Usage): number => Math.max(0, used[kind] - last.used[kind]);
  const grown = { bytes: last.grown.bytes + gain("bytes"), files: last.grown.files + gain("files") };
  grownAnywhere += gain("bytes");
  odometers.set(folder, { used, grown });
  return grown;
}

/** The bytes that `growthOf` has seen, over all folders. */
export const totalGrowth = (): number => grownAnywhere;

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
export async function measure(disk: string, proc = ""): Promise<Usage> {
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
