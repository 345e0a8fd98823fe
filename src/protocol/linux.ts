// A guest is always Linux. `os.constants` has the host's numbers, which differ on macOS and Windows.

const SIGNAL_NAMES = `HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT
  CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`;

export const SIGNALS = {
  ...Object.fromEntries(SIGNAL_NAMES.split(/\s+/).map((name, index) => [`SIG${name}`, index + 1])),
  SIGIOT: 6,
  SIGPOLL: 29,
} as Record<NodeJS.Signals, number>;

/** Those that starting a process can give. */
export const ERRNO = {
  EPERM: 1,
  ENOENT: 2,
  EIO: 5,
  E2BIG: 7,
  ENOEXEC: 8,
  EBADF: 9,
  EAGAIN: 11,
  ENOMEM: 12,
  EACCES: 13,
  ENOTDIR: 20,
  EISDIR: 21,
  EINVAL: 22,
  ENFILE: 23,
  EMFILE: 24,
  ETXTBSY: 26,
  ENOSPC: 28,
  ENAMETOOLONG: 36,
  ELOOP: 40,
};

export const nameOf = <Name extends string>(table: Record<Name, number>, number: unknown): Name | undefined =>
  (Object.keys(table) as Name[]).find((name) => table[name] === number);
