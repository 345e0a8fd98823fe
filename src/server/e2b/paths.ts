// E2B's users work in /home/user, which leads to the space's workspace.
import { posix } from "node:path";
import { WORKSPACE } from "../../protocol/layout.ts";

export const USER = "user";
export const HOME = `/home/${USER}`;

/** The path as E2B reports it. `~` and relative paths start at the home folder. */
export const absolute = (path = ""): string => posix.resolve(HOME, path.replace(/^~(?=\/|$)/, HOME));

/** The home folder is a link, which must not be what is described, moved or removed. */
export function inSpace(path?: string): string {
  const whole = absolute(path);
  return `${whole}/`.startsWith(`${HOME}/`) ? WORKSPACE + whole.slice(HOME.length) : whole;
}

/** With these, `~` and `pwd` are as in E2B. Bash keeps a `PWD` only if it leads to the working folder. */
export const placeVariables = (home: string, cwd?: string) => ({ HOME: home, PWD: absolute(cwd) });
