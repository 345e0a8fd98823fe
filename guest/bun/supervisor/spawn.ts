import { ptr } from "bun:ffi";
import type { Spawn } from "../../../src/protocol/messages.ts";
import { CLOEXEC, cString, F_SETFL, libc, NONBLOCK } from "../libc.ts";
import { exitOf } from "./exits.ts";
import { openTerminal } from "./terminal.ts";

/** A started process and our ends of its pipes. `exit` becomes readable when it ends. A closed one is -1. */
export type Child = { pid: number; exit: number; stdin: number; stdout: number; stderr: number };

const F_SETFD = 2;
const FD_CLOEXEC = 1;
const SPAWN_DEFAULT_SIGNALS = 0x04;
const SPAWN_EMPTY_MASK = 0x08;
const SPAWN_NEW_SESSION = 0x80;
const EMFILE = 24;
const PR_SET_DUMPABLE = 4;

/** Guest code has the same user, and could otherwise open this process's memory and descriptors. */
export function hideFromGuest(): void {
  libc.prctl(PR_SET_DUMPABLE, 0, null, 0, 0);
}

/** A NULL-ended array of C strings, with the strings in the same buffer so that they live as long as it does. */
function cStrings(texts: string[]): Buffer {
  let offset = (texts.length + 1) * 8;
  const block = Buffer.alloc(texts.reduce((size, text) => size + Buffer.byteLength(text) + 1, offset));
  const address = ptr(block);
  texts.forEach((text, index) => {
    block.writeBigUInt64LE(BigInt(address + offset), index * 8);
    offset += block.write(text, offset) + 1;
  });
  return block;
}

// A zeroed posix_spawnattr_t is an initialised one.
const attributes = Buffer.alloc(512);
libc.attributesFlags(attributes, SPAWN_DEFAULT_SIGNALS | SPAWN_EMPTY_MASK | SPAWN_NEW_SESSION);
libc.attributesDefaultSignals(attributes, Buffer.alloc(128, 0xff));

/** The kernel that guest/supervise.sh started beside this process. */
export function inherit(pid: number): Child {
  for (const fd of [3, 4, 5]) {
    libc.fcntl(fd, F_SETFD, FD_CLOEXEC);
    libc.fcntl(fd, F_SETFL, NONBLOCK);
  }
  return { pid, exit: exitOf(pid), stdin: 3, stdout: 4, stderr: 5 };
}

/**
 * Starts a process in a session of its own, or gives the errno. Its output goes to real pipes:
 * on the sockets that `Bun.spawn` uses, `echo > /dev/stderr` fails.
 */
export function spawn({ argv, cwd, env, pty }: Spawn): Child | number {
  const actions = Buffer.alloc(128);
  const ours: number[] = [];
  const theirs: number[] = [];
  libc.actionsInit(actions);
  libc.actionsChdir(actions, cString(cwd));
  if (pty) ours.push(...openTerminal(actions, pty));
  for (const target of pty ? [] : [0, 1, 2]) {
    const ends = new Int32Array(2);
    if (libc.pipe2(ends, CLOEXEC) !== 0) break;
    const [our = -1, their = -1] = target === 0 ? ends.reverse() : ends;
    libc.fcntl(our, F_SETFL, NONBLOCK);
    libc.actionsDup2(actions, their, target);
    ours.push(our);
    theirs.push(their);
  }
  const started = new Int32Array(1);
  const variables = cStrings(Object.entries(env).map(([name, value]) => `${name}=${value}`));
  const errno =
    ours.length < (pty ? 2 : 3)
      ? EMFILE
      : libc.spawn(started, cString(argv[0] ?? ""), actions, attributes, cStrings(argv), variables);
  libc.actionsDestroy(actions);
  for (const fd of errno ? [...theirs, ...ours] : theirs) libc.close(fd);
  if (errno) return errno;
  const [pid = 0] = started;
  const [stdin = -1, stdout = -1, stderr = -1] = ours;
  return { pid, exit: exitOf(pid), stdin, stdout, stderr };
}
