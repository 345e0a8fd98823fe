// A descriptor that becomes readable when a child ends. gVisor has no pidfd, so there a pipe stands in for one.
import { CLOEXEC, libc } from "../libc.ts";

const PIDFD_OPEN = 434;
const P_PID = 1;
/** WNOHANG, WEXITED and WNOWAIT. */
const ONLY_LOOK = 0x1000005;
/** A child that ends just before `poll` begins does not interrupt it. */
const LOOK_INTERVAL = 250;

/** The pipes' other ends, by process. */
const standIns = new Map<number, number>();

/** Makes a child's end interrupt `poll`. The listener itself is never called, as the event loop never runs. */
export function interruptOnExits(): void {
  if (process.listenerCount("SIGCHLD") === 0) process.on("SIGCHLD", () => {});
}

export function exitOf(pid: number): number {
  const fd = libc.syscall(PIDFD_OPEN, pid, 0);
  const ends = new Int32Array(2);
  if (fd >= 0 || libc.pipe2(ends, CLOEXEC) !== 0) return fd;
  interruptOnExits();
  standIns.set(pid, ends[1] ?? -1);
  return ends[0] ?? -1;
}

/** Makes the stand-ins of ended children readable. Gives the milliseconds for which `poll` may then wait. */
export function noticeExits(): number {
  for (const [pid, fd] of standIns) {
    const info = new Int32Array(32); // A siginfo_t, which starts with the signal's number if there is one.
    if (libc.waitid(P_PID, pid, info, ONLY_LOOK) === 0 && info[0] === 0) continue;
    standIns.delete(pid);
    libc.close(fd);
  }
  return standIns.size > 0 ? LOOK_INTERVAL : -1;
}
