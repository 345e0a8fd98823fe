// Lets a run that wrote nothing end without a round trip to the supervisor, which is a quarter of a short run.
// The supervisor empties a pipe at once, so an empty pipe proves nothing. The pipe's mode, which both ends see,
// tells the rest: a kernel sets the execute bit, and the supervisor clears it before it takes anything.
// guest/python/agent_spaces/quiet.py is the same for Python's kernel.
import { cString, libc } from "./libc.ts";

const FIONREAD = 0x541b;
const X_OK = 1;
const unread = new Int32Array(1);
const OUTPUTS = [1, 2].map((fd) => ({ fd, path: cString(`/proc/self/fd/${fd}`) }));

export function markTaken(fd: number): void {
  libc.fchmod(fd, 0o600);
}

/** Whether nothing was written since this was last asked. If something was, the host must drain the pipes. */
export function wasQuiet(): boolean {
  const isQuiet = OUTPUTS.every(
    ({ fd, path }) => libc.ioctl(fd, FIONREAD, unread) === 0 && unread[0] === 0 && libc.access(path, X_OK) === 0,
  );
  if (!isQuiet) for (const { fd } of OUTPUTS) libc.fchmod(fd, 0o700);
  return isQuiet;
}
