// The system call filter, as classic BPF. It is a deny list, so it needs a review as kernels gain calls.
import { SpaceError } from "../../protocol/errors.ts";

/** A call's number on x86-64, and on arm64 if it exists there. */
type Numbers = readonly [x64: number, arm64?: number];

// biome-ignore format: a table
const FORBIDDEN: Record<string, Numbers> = {
  ptrace: [101, 117], process_vm_readv: [310, 270], process_vm_writev: [311, 271], process_madvise: [440, 440],
  pidfd_getfd: [438, 438], kcmp: [312, 272], keyctl: [250, 219], add_key: [248, 217], request_key: [249, 218],
  bpf: [321, 280], perf_event_open: [298, 241], userfaultfd: [323, 282], mount: [165, 40], umount2: [166, 39],
  pivot_root: [155, 41], chroot: [161, 51], unshare: [272, 97], setns: [308, 268], open_by_handle_at: [304, 265],
  name_to_handle_at: [303, 264], fanotify_init: [300, 262], syslog: [103, 116], acct: [163, 89], quotactl: [179, 60],
  quotactl_fd: [443, 443], swapon: [167, 224], swapoff: [168, 225], reboot: [169, 142], kexec_load: [246, 104],
  kexec_file_load: [320, 294], init_module: [175, 105], finit_module: [313, 273], delete_module: [176, 106],
  iopl: [172], ioperm: [173], modify_ldt: [154], uselib: [134], personality: [135, 92], mbind: [237, 235],
  set_mempolicy: [238, 237], migrate_pages: [256, 238], move_pages: [279, 239],
};

/** Reported as missing, so that callers fall back to an older call that the filter can judge. */
// biome-ignore format: a table
const ABSENT: Record<string, Numbers> = {
  clone3: [435, 435], io_uring_setup: [425, 425], io_uring_enter: [426, 426], io_uring_register: [427, 427],
  open_tree: [428, 428], open_tree_attr: [467, 467], move_mount: [429, 429], fsopen: [430, 430], fsconfig: [431, 431],
  fsmount: [432, 432], fspick: [433, 433], mount_setattr: [442, 442], memfd_secret: [447, 447],
};

/** These hold memory that belongs to no process, which only a cgroup can count. */
const UNOWNED_MEMORY: Record<string, Numbers> = { shmget: [29, 194], msgget: [68, 186] };

/** Its memory is unowned too, and it makes a file that no noexec mount holds. */
const MEMFD_CREATE: Numbers = [319, 279];

/** These could fill the host's disk between two looks of the watchdog. A C library writes zeros in their place. */
const FALLOCATE: Numbers = [285, 47];
const PREALLOCATION = [0x40305828, 0x4030582a, 0x40305839, 0x4030580a, 0x40305824]; // RESVSP, ZERO_RANGE, ALLOCSP

const CLONE: Numbers = [56, 220];
const IOCTL: Numbers = [16, 29];
const SOCKET: Numbers = [41, 198];
const SOCKETPAIR: Numbers = [53, 199];
const SET_AFFINITY: Numbers = [203, 122];

const ARCHITECTURES: Record<string, { column: 0 | 1; audit: number }> = {
  x64: { column: 0, audit: 0xc000003e },
  arm64: { column: 1, audit: 0xc00000b7 },
};

const [LOAD, IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT, RETURN] = [0x20, 0x15, 0x35, 0x45, 0x06];
const [NUMBER, ARCHITECTURE, FIRST_ARGUMENT, SECOND_ARGUMENT] = [0, 4, 16, 24];
const [ALLOW, KILL, EPERM, ENOSYS, EAFNOSUPPORT] = [0x7fff0000, 0x80000000, 0x50001, 0x50026, 0x50061];
const EOPNOTSUPP = 0x5005f;
const X32_BIT = 0x40000000;
const NEW_NAMESPACE_FLAGS = 0x7e020000;
const TERMINAL_INJECTION = [0x5412, 0x541c]; // TIOCSTI, TIOCLINUX
const SOCKET_FAMILIES = [1, 2, 10, 16]; // unix, inet, inet6, netlink

type Instruction = readonly [code: number, ifTrue: number, ifFalse: number, value: number];

const load = (offset: number): Instruction => [LOAD, 0, 0, offset];
const give = (verdict: number): Instruction => [RETURN, 0, 0, verdict];
const when = (test: number, value: number, ...then: Instruction[]): Instruction[] => [
  [test, 0, then.length, value],
  ...then,
];

export type FilterOptions = {
  denyUnownedMemory: boolean;
  lockAffinity: boolean;
  noExec?: boolean;
  denyPreallocation?: boolean;
};

export function seccompFilter(
  { denyUnownedMemory, lockAffinity, noExec, denyPreallocation }: FilterOptions,
  arch: string = process.arch,
): Buffer {
  const architecture = ARCHITECTURES[arch];
  if (!architecture) {
    throw new SpaceError(
      "isolation_unavailable",
      `There is no system call filter for ${arch}.`,
      "Use an x86-64 or arm64 machine.",
    );
  }
  const on = (call: Numbers, ...then: Instruction[]): Instruction[] => {
    const number = call[architecture.column];
    return number === undefined ? [] : when(IF_EQUAL, number, ...then);
  };
  const deny = (calls: Record<string, Numbers>, verdict: number): Instruction[] =>
    Object.values(calls).flatMap((call) => on(call, give(verdict)));
  const anyOf = (values: number[], verdict: number): Instruction[] =>
    values.flatMap((value) => when(IF_EQUAL, value, give(verdict)));
  const checkFamily = [load(FIRST_ARGUMENT), ...anyOf(SOCKET_FAMILIES, ALLOW), give(EAFNOSUPPORT)];

  const program: Instruction[] = [
    // Another architecture's numbering would pass every rule below.
    load(ARCHITECTURE),
    [IF_EQUAL, 1, 0, architecture.audit],
    give(KILL),
    load(NUMBER),
    ...when(IF_AT_LEAST, X32_BIT, give(KILL)),
    // The kernel reads only the low half of these arguments, which is what `load` takes.
    ...on(
      IOCTL,
      load(SECOND_ARGUMENT),
      ...anyOf(TERMINAL_INJECTION, EPERM),
      ...anyOf(denyPreallocation ? PREALLOCATION : [], EOPNOTSUPP),
      give(ALLOW),
    ),
    ...on(CLONE, load(FIRST_ARGUMENT), ...when(IF_ANY_BIT, NEW_NAMESPACE_FLAGS, give(EPERM)), give(ALLOW)),
    ...on(SOCKET, ...checkFamily),
    ...on(SOCKETPAIR, ...checkFamily),
    ...deny(FORBIDDEN, EPERM),
    ...deny(ABSENT, ENOSYS),
    ...(denyUnownedMemory ? deny(UNOWNED_MEMORY, ENOSYS) : []),
    ...(denyUnownedMemory || noExec ? on(MEMFD_CREATE, give(ENOSYS)) : []),
    ...(denyPreallocation ? on(FALLOCATE, give(EOPNOTSUPP)) : []),
    ...(lockAffinity ? on(SET_AFFINITY, give(EPERM)) : []),
    give(ALLOW),
  ];

  const bytes = Buffer.alloc(program.length * 8);
  program.forEach(([code, ifTrue, ifFalse, value], index) => {
    bytes.writeUInt16LE(code, index * 8);
    bytes.set([ifTrue, ifFalse], index * 8 + 2);
    bytes.writeUInt32LE(value, index * 8 + 4);
  });
  return bytes;
}
