// Tells a data folder from its copies, which name the same volumes and pods.
import { statSync } from "node:fs";
import { resolve } from "node:path";

/** Where a file or folder was made. */
export type Origin = { path: string; inode: string };

export const inodeOf = (path: string): string => String(statSync(path, { bigint: true, throwIfNoEntry: false })?.ino);

export const originAt = (path: string): Origin => ({ path: resolve(path), inode: inodeOf(path) });

export const isCopy = (path: string, origin: Origin): boolean => inodeOf(path) !== origin.inode;

/** A copy whose original is gone, as after a restore, has taken its place. */
export const isSecondCopy = (path: string, origin: Origin): boolean =>
  isCopy(path, origin) && !isCopy(origin.path, origin);
