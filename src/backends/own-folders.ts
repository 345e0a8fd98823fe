// The folders that a space can write without a mount: in memory, or on its disk.
import { WORKSPACE } from "../protocol/layout.ts";
import type { ResolvedLimits } from "../protocol/options.ts";
import { HOME } from "../protocol/package-homes.ts";

const MIB = 2 ** 20;

/** The places that a space can write, in memory, with their sizes in bytes. */
export function tmpfsSizes(
  { diskMb }: ResolvedLimits,
  mounts: { target: string }[],
  hasDisk: boolean,
): Map<string, number> {
  const sizes = new Map([
    [WORKSPACE, diskMb * MIB],
    ["/tmp", diskMb * MIB],
    ["/dev/shm", Math.min(diskMb, 64) * MIB],
  ]);
  for (const { target } of mounts) sizes.delete(target);
  if (hasDisk) sizes.delete(WORKSPACE);
  return sizes;
}

/** Each folder of a disk, by where a space sees it. */
export const DISK_PARTS = new Map([
  [WORKSPACE, "workspace"],
  [HOME, "home"],
]);

/** The places that are on a space's disk, unless a mount stands there. */
export const diskTargets = (mounts: { target: string }[]): string[] =>
  [...DISK_PARTS.keys()].filter((place) => !mounts.some(({ target }) => target === place));

/** All of them, by where a space sees each. */
export const ownTargets = (limits: ResolvedLimits, mounts: { target: string }[], hasDisk: boolean): string[] => [
  ...tmpfsSizes(limits, mounts, hasDisk).keys(),
  ...(hasDisk ? diskTargets(mounts) : []),
];

/** The kernel counts files in memory too, so its cap must leave room for them. */
export const memoryWithFiles = ({ memoryMb }: ResolvedLimits, tmpfs: Map<string, number>): number =>
  [...tmpfs.values()].reduce((sum, bytes) => sum + bytes, memoryMb * MIB);
