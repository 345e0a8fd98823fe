// The system calls that Bun has no API for: blocking socket reads, real pipes and polling.
import { dlopen, type FFIFunction, type Pointer, read } from "bun:ffi";

type Argument = number | NodeJS.TypedArray | null;
type CFunction = (...args: Argument[]) => number;

/** Bound on first use, because binding is most of what a short program would spend here. */
function bind(name: string, args: FFIFunction["args"], returns: FFIFunction["returns"] = "i32"): CFunction {
  let symbol: CFunction | undefined;
  return (...values) => {
    symbol ??= dlopen("libc.so.6", { [name]: { args, returns } }).symbols[name] as unknown as CFunction;
    return symbol(...values);
  };
}

export const libc = {
  socket: bind("socket", ["i32", "i32", "i32"]),
  connect: bind("connect", ["i32", "ptr", "i32"]),
  bind: bind("bind", ["i32", "ptr", "i32"]),
  listen: bind("listen", ["i32", "i32"]),
  accept: bind("accept4", ["i32", "ptr", "ptr", "i32"]),
  shutdown: bind("shutdown", ["i32", "i32"]),
  setsockopt: bind("setsockopt", ["i32", "i32", "i32", "ptr", "i32"]),
  getsockopt: bind("getsockopt", ["i32", "i32", "i32", "ptr", "ptr"]),
  setenv: bind("setenv", ["ptr", "ptr", "i32"]),
  open: bind("open", ["ptr", "i32"]),
  read: bind("read", ["i32", "ptr", "usize"]),
  write: bind("write", ["i32", "ptr", "usize"]),
  yield: bind("sched_yield", []),
  close: bind("close", ["i32"]),
  poll: bind("poll", ["ptr", "usize", "i32"]),
  pipe2: bind("pipe2", ["ptr", "i32"]),
  fcntl: bind("fcntl", ["i32", "i32", "i32"]),
  ioctl: bind("ioctl", ["i32", "usize", "ptr"]),
  access: bind("access", ["ptr", "i32"]),
  chmod: bind("chmod", ["ptr", "i32"]),
  mkdir: bind("mkdir", ["ptr", "i32"]),
  fchmod: bind("fchmod", ["i32", "i32"]),
  prctl: bind("prctl", ["i32", "usize", "ptr", "usize", "usize"]),
  setsid: bind("setsid", []),
  signal: bind("signal", ["i32", "usize"]),
  kill: bind("kill", ["i32", "i32"]),
  waitpid: bind("waitpid", ["i32", "ptr", "i32"]),
  waitid: bind("waitid", ["i32", "i32", "ptr", "i32"]),
  syscall: bind("syscall", ["i64", "i64", "i64"]),
  spawn: bind("posix_spawnp", ["ptr", "ptr", "ptr", "ptr", "ptr", "ptr"]),
  actionsInit: bind("posix_spawn_file_actions_init", ["ptr"]),
  actionsDestroy: bind("posix_spawn_file_actions_destroy", ["ptr"]),
  actionsDup2: bind("posix_spawn_file_actions_adddup2", ["ptr", "i32", "i32"]),
  actionsOpen: bind("posix_spawn_file_actions_addopen", ["ptr", "i32", "ptr", "i32", "i32"]),
  actionsChdir: bind("posix_spawn_file_actions_addchdir_np", ["ptr", "ptr"]),
  attributesFlags: bind("posix_spawnattr_setflags", ["ptr", "i16"]),
  attributesDefaultSignals: bind("posix_spawnattr_setsigdefault", ["ptr", "ptr"]),
};

export const cString = (text: string): Buffer => Buffer.from(`${text}\0`);

export const SOCK_STREAM = 1;
export const POLLIN = 1;
export const POLLOUT = 4;
export const POLLHUP = 16;
export const F_SETFL = 4;
export const CLOEXEC = 0o2000000;
export const NONBLOCK = 0o4000;

const EINTR = 4;
const EAGAIN = 11;
// Looked up ahead, since a look-up after a failed call could change the number.
const errnoAddress = bind("__errno_location", [], "ptr")() as unknown as Pointer;

export const lastErrno = (): number => read.i32(errnoAddress);

/** Whether the call that has just failed only needs to be made again. */
export function shouldRetry(): boolean {
  const errno = lastErrno();
  return errno === EAGAIN || errno === EINTR;
}

/** Blocks until one of the descriptors is ready, and gives the events of each. */
export function poll(watched: readonly (readonly [fd: number, events: number])[], timeout = -1): number[] {
  // A pollfd is an int, a short of wanted events and a short of events that happened.
  const table = new Int32Array(watched.length * 2);
  watched.forEach((entry, index) => void table.set(entry, index * 2));
  libc.poll(table, watched.length, timeout);
  return watched.map((_, index) => (table[index * 2 + 1] ?? 0) >>> 16);
}

/** Writes everything, calling `wait` when the descriptor is full. False if the other end has gone. */
export function writeAll(fd: number, bytes: Uint8Array, wait: () => unknown = () => poll([[fd, POLLOUT]])): boolean {
  for (let rest = bytes; rest.length > 0; ) {
    const written = libc.write(fd, rest, rest.length);
    if (written === rest.length) break;
    if (written >= 0) rest = rest.subarray(written);
    else if (shouldRetry()) wait();
    else return false;
  }
  return true;
}

/** A file's first `size` bytes. Loading `node:fs` for this would add half again to a short program's time. */
export function readFile(path: string, size: number): Buffer {
  const content = Buffer.allocUnsafe(size + 1);
  const fd = libc.open(cString(path), CLOEXEC);
  const count = libc.read(fd, content, size);
  libc.close(fd);
  return content.subarray(0, Math.max(count, 0));
}
