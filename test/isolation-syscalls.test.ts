// The system call filter. Each denial is compared with a space whose bubblewrap is started without the filter.
import { writeFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { findBubblewrap } from "../src/backends/bubblewrap/programs.ts";
import { seccompFilter } from "../src/backends/enforce/seccomp.ts";
import { createSpaces } from "../src/index.ts";
import { folder, open, PYTHON, python, resultOf } from "./support.ts";

/** `edit` is a sed script for bubblewrap's options. */
async function unfiltered(edit = "") {
  const [bin, real] = [folder(), findBubblewrap()];
  writeFileSync(
    `${bin}/bwrap`,
    `#!/bin/bash --norc\nexec ${real} "$@" 4< <(/bin/sed -z '/^--seccomp$/,+1d; ${edit}' <&4)`,
    { mode: 0o755 },
  );
  vi.stubEnv("PATH", `${bin}:${process.env.PATH}`);
  const spaces = createSpaces({ python: PYTHON, pool: 0 });
  onTestFinished(() => spaces.close());
  return spaces.create().finally(() => vi.unstubAllEnvs());
}

// A name, its number on x86-64, and that on arm64, from Linux's headers.
const FORBIDDEN = `
  ptrace:101:117 process_vm_readv:310:270 process_vm_writev:311:271 process_madvise:440:440 pidfd_getfd:438:438
  kcmp:312:272 keyctl:250:219 add_key:248:217 request_key:249:218 bpf:321:280 perf_event_open:298:241
  userfaultfd:323:282 mount:165:40 umount2:166:39 pivot_root:155:41 chroot:161:51 unshare:272:97 setns:308:268
  open_by_handle_at:304:265 name_to_handle_at:303:264 fanotify_init:300:262 syslog:103:116 acct:163:89
  quotactl:179:60 quotactl_fd:443:443 swapon:167:224 swapoff:168:225 reboot:169:142 kexec_load:246:104
  kexec_file_load:320:294 init_module:175:105 finit_module:313:273 delete_module:176:106 iopl:172 ioperm:173
  modify_ldt:154 uselib:134 personality:135:92 mbind:237:235 set_mempolicy:238:237 migrate_pages:256:238
  move_pages:279:239`;
const ABSENT = `
  clone3:435:435 io_uring_setup:425:425 io_uring_enter:426:426 io_uring_register:427:427 open_tree:428:428
  open_tree_attr:467:467 move_mount:429:429 fsopen:430:430 fsconfig:431:431 fsmount:432:432 fspick:433:433
  mount_setattr:442:442 memfd_secret:447:447`;

/** Each call's name, number and first two arguments, which are invalid unless they are given. */
const callsOf = (table, args = [-1, -1]) =>
  table
    .trim()
    .split(/\s+/)
    .map((entry) => entry.split(":"))
    .map(([name, x64, arm64]) => [`${name}(${args})`, Number({ x64, arm64 }[process.arch]), ...args])
    .filter(([, number]) => number);

// Without privileges, many calls give EPERM anyway. So a second filter has marked calls fail with ENOSYS, unless the
// first has refused them: its verdict, TRACE with no tracer, is the weaker one. None of them reaches the kernel's code.
const MARK_CALLS = `
rules = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in
    [(0x20, 0, 0, 56), (0x15, 0, 1, MARK), (6, 0, 0, 0x7ff00000), (6, 0, 0, 0x7fff0000)]))
assert c.prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(rules))) == 0`;

function errorsOf(space, calls, before = "") {
  const code = `import ctypes, errno, struct
c, MARK = ctypes.CDLL(None, use_errno=True), 0x5eed${before}
def error(*args): return c.syscall(*map(ctypes.c_long, [*args, 0, 0, 0, MARK])) < 0 and errno.errorcode[ctypes.get_errno()]
{name: error(*args) for name, *args in ${JSON.stringify(calls)}}`;
  return resultOf(space, code, python);
}

const each = (calls, error) => Object.fromEntries(calls.map(([name]) => [name, error]));

test("calls that reach into the kernel, other processes, new namespaces or a terminal are refused", async () => {
  const namespaces = [0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000];
  const calls = [
    ...callsOf(FORBIDDEN),
    ...namespaces.flatMap((flag) => callsOf("clone:56:220", [flag, -1])),
    // TIOCSTI and TIOCLINUX, of which the kernel reads the low half.
    ...[0x5412, 0x541c]
      .flatMap((low) => [low, 2 ** 32 + low])
      .flatMap((request) => callsOf("ioctl:16:29", [-1, request])),
  ];
  const sockets = [17, 38, 40].flatMap((family) => callsOf("socket:41:198 socketpair:53:199", [family, -1]));
  const all = [...calls, ...sockets];
  expect(await errorsOf(await open(), all, MARK_CALLS)).toEqual({
    ...each(calls, "EPERM"),
    ...each(sockets, "EAFNOSUPPORT"),
  });
  expect(await errorsOf(await unfiltered(), all, MARK_CALLS)).toEqual(each(all, "ENOSYS"));
});

test("calls that the filter cannot judge are reported as missing", async () => {
  const calls = callsOf(ABSENT);
  expect(await errorsOf(await open(), calls)).toEqual(each(calls, "ENOSYS"));
  // A kernel may really lack the others.
  const present = calls.filter(([name]) => !/^(?:io_uring|memfd_secret|open_tree_attr|mount_setattr)/.test(name));
  expect(await errorsOf(await unfiltered(), present)).toEqual(each(present, expect.stringMatching(/^E(?!NOSYS)/)));
});

test("a call with another architecture's number kills its process", async () => {
  const x32 = "import ctypes; ctypes.CDLL(None).syscall(0x40000000 + 39)";
  // mov eax, 20 (getpid); int 0x80; ret
  const i386 = `import ctypes, mmap; code = mmap.mmap(-1, 4096, prot=7); code.write(bytes.fromhex("b814000000cd80c3"))
ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(code)))()`;
  const [space, control] = [await open(), await unfiltered()];
  for (const code of process.arch === "x64" ? [x32, i386] : [x32]) {
    const { error } = await control.run(code, python);
    // A kernel with no 32-bit calls ends the process by itself.
    const isAbsent = code === i386 && error?.message.includes("SIGSEGV");
    if (!isAbsent) expect(error).toBeUndefined();
    expect((await space.run(code, python)).error.message).toContain(isAbsent ? "SIGSEGV" : "SIGSYS");
  }
});

test("a nested user namespace is refused even without the filter", async () => {
  expect((await (await unfiltered()).shell("unshare -U true")).stderr).toContain("unshare failed");
  expect((await (await unfiltered("/^--disable-userns$/d")).shell("unshare -U true")).exitCode).toBe(0);
});

test("a processor that the filter has no numbers for is refused", () => {
  expect(() => seccompFilter({}, "riscv64")).toThrow(/riscv64/);
});
