// Looks at files that may be missing, or closed to this user.
import { lstatSync, type Stats } from "node:fs";

/** Nothing, if the path is missing or out of this user's reach. */
export function tryOn<Value>(path: string, look: (path: string) => Value): Value | undefined {
  try {
    return look(path);
  } catch {
    return undefined;
  }
}

export const statsOf = (path: string): Stats | undefined => tryOn(path, (found) => lstatSync(found));

/** The same for all names of a file, and different for a new file that got a freed inode. */
export const identityOf = ({ dev, ino, birthtimeMs }: Stats): string => `${dev}:${ino}:${birthtimeMs}`;
