// Where isolation cannot be had, nothing runs, and the error names the fix.
import { spawn } from "node:child_process";
import { chmodSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { findCgroupRoots } from "../src/backends/bubblewrap/cgroups.ts";
import { diagnose } from "../src/backends/bubblewrap/diagnose.ts";
import { findBubblewrap } from "../src/backends/bubblewrap/programs.ts";
import { createSpaces } from "../src/index.ts";
import { folder, PYTHON } from "./support.ts";

/** Files of /proc, as another machine would have them. */
const pretended = vi.hoisted(() => new Map());
vi.mock("node:fs", async (original) => {
  const fs = await original();
  return { ...fs, readFileSync: (path, ...rest) => pretended.get(path) ?? fs.readFileSync(path, ...rest) };
});

/** Spaces on a machine whose `bwrap` is this script, or that has none. */
function withBubblewrap(script?, mode = 0o755) {
  const bin = folder();
  if (script) writeFileSync(`${bin}/bwrap`, `#!/bin/bash --norc\n${script}`);
  if (script) chmodSync(`${bin}/bwrap`, mode);
  vi.stubEnv("PATH", bin);
  const spaces = createSpaces({ python: PYTHON, pool: 0 });
  onTestFinished(() => spaces.close().finally(() => vi.unstubAllEnvs()));
  return spaces;
}

const refusal = (message) => ({ code: "isolation_unavailable", message: expect.stringMatching(message) });

test("a failing bubblewrap refuses the space, with its words and a fix, and nothing runs without it", async () => {
  const source = folder();
  const options = { mounts: [{ source, target: source, writable: true }] };
  const touch = async (spaces) => (await spaces.create(options)).shell(`touch ${source}/ran`);
  const real = findBubblewrap();
  const spaces = withBubblewrap("echo 'bwrap: No permissions to create new namespace' >&2; exit 1");
  await expect(touch(spaces)).rejects.toMatchObject(
    refusal(/No permissions to create new namespace.*(user namespaces|--security-opt)/),
  );
  const { available, checks } = await spaces.status();
  expect([available, checks[0]]).toMatchObject([false, { ok: false, fix: expect.any(String) }]);
  expect(readdirSync(source)).toEqual([]);
  await touch(withBubblewrap(`exec ${real} "$@"`));
  expect(readdirSync(source)).toEqual(["ran"]);
});

test.each([
  ["is missing", undefined, 0o755, /apt-get install bubblewrap/],
  ["is setuid", "exit", 0o4755, /is setuid.*chmod u-s/],
  [
    "floods its stderr with escapes",
    "printf '\\e[2J%9999999s' x | /bin/tr ' ' x >&2; exit 1",
    0o755,
    /^[ -~]{100,2500}$/,
  ],
])("a bubblewrap that %s gives a short, plain error", async (_, script, mode, message) => {
  await expect(withBubblewrap(script, mode).create()).rejects.toMatchObject(refusal(message));
});

test.each([
  ["0.11.0", expect.stringContaining("CVE-2026-87766")],
  ["0.12.0", undefined],
])("the advice for bubblewrap %s", async (version, fix) => {
  const spaces = withBubblewrap(`[[ $1 == --version ]] && echo bubblewrap ${version} || exec ${findBubblewrap()} "$@"`);
  expect((await spaces.status()).checks.find(({ name }) => name === "bubblewrap").fix).toEqual(fix);
});

const APPARMOR = { "/proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1" };
const NO_NAMESPACE = "No permissions to create new namespace";

test.each([
  [
    "setting up uid map: Permission denied",
    APPARMOR,
    false,
    /profile bwrap \/usr\/bin\/bwrap .*userns.*apparmor_parser/,
  ],
  ["loopback: Failed RTM_NEWADDR: Operation not permitted", APPARMOR, false, /apparmor_parser/],
  [NO_NAMESPACE, { "/proc/sys/user/max_user_namespaces": "0" }, false, /sysctl -w user.max_user_namespaces/],
  [NO_NAMESPACE, { "/proc/sys/kernel/unprivileged_userns_clone": "0" }, false, /-w kernel.unprivileged_userns_clone=1/],
  [NO_NAMESPACE, {}, false, /chroot/],
  [NO_NAMESPACE, {}, true, /seccomp=unconfined.*loosens the container/],
  ["Failed to make / slave: Permission denied", {}, true, /apparmor=unconfined/],
  ["Can't mount proc on /newroot/proc", {}, true, /systempaths=unconfined.*unmask=ALL/],
  ["Creating new namespace failed", { "/proc/version": "4.4.0-19041-Microsoft" }, false, /WSL2/],
  ["Can't mount proc on /proc: Operation not permitted", {}, false, /ProtectKernelTunables/],
  ["cannot open /proc/sys/user/max_user_namespaces: Read-only file system", {}, false, /ProtectKernelTunables/],
  ["pivot_root: Operation not permitted", {}, true, /seccomp=unconfined/],
  ["unshare user ns: No space left on device", {}, false, /Close some spaces/],
  ["Unexpected capabilities but not setuid, old file caps config?", {}, false, /AmbientCapabilities/],
  [
    "loopback: Failed to create NETLINK_ROUTE socket: Address family not supported by protocol",
    {},
    false,
    /AF_NETLINK/,
  ],
  ["Can't find source path /srv/namespace: Permission denied", {}, true, /^Check that/],
  ["Unknown option --disable-userns", {}, false, /too old.*0\.8/],
])("%j has its own fix (%#)", (complaint, files, inContainer, expected) => {
  const { fix } = diagnose(`bwrap: ${complaint}`, "/usr/bin/bwrap", { read: (path) => files[path] ?? "", inContainer });
  expect(fix).toMatch(expected);
  expect(fix).not.toContain("--privileged");
});

/** A plain folder stands for the host's cgroup. */
function inCgroupV2(members) {
  const cgroup = folder();
  for (const [name, text] of Object.entries({
    type: "domain",
    controllers: "cpu memory pids\n",
    procs: members.join("\n"),
    subtree_control: "",
  }))
    writeFileSync(`${cgroup}/cgroup.${name}`, text);
  pretended
    .set("/proc/self/cgroup", "0::/\n")
    .set("/proc/self/mountinfo", `1 2 0:3 / ${cgroup} rw - cgroup2 cgroup2 rw\n`);
  onTestFinished(() => pretended.clear());
  return cgroup;
}

test("on cgroup v2, a host that is alone in its cgroup moves to a leaf and enables controllers", () => {
  const cgroup = inCgroupV2([process.pid]);
  expect(findCgroupRoots().memory).toEqual({ folder: cgroup, version: 2 });
  const [leaf] = readdirSync(cgroup).filter((name) => name.endsWith("-host"));
  expect(readFileSync(`${cgroup}/${leaf}/cgroup.procs`, "utf8")).toBe(String(process.pid));
  expect(readFileSync(`${cgroup}/cgroup.subtree_control`, "utf8")).toMatch(/^\+/);
});

test("on cgroup v2, a host takes along what it has started", () => {
  const child = spawn("sleep", ["60"]);
  onTestFinished(() => void child.kill());
  const cgroup = inCgroupV2([process.pid, child.pid]);
  expect(findCgroupRoots().memory).toEqual({ folder: cgroup, version: 2 });
  const [leaf] = readdirSync(cgroup).filter((name) => name.endsWith("-host"));
  // A plain file keeps only the last that was written.
  expect(readFileSync(`${cgroup}/${leaf}/cgroup.procs`, "utf8")).toBe(String(child.pid));
});

test("a host that shares its cgroup leaves it alone, and says how each limit is kept and how to get one", async () => {
  const cgroup = inCgroupV2([1, process.pid]);
  vi.resetModules();
  const spaces = (await import("../src/index.ts")).createSpaces({ python: PYTHON, pool: 0 });
  onTestFinished(() => spaces.close());
  const { available, checks } = await spaces.status();
  const without = { detail: expect.stringMatching(/^no cgroup: /), fix: expect.stringContaining("Delegate=yes") };
  expect(available).toBe(true);
  expect(checks.filter(({ name }) => /^(?:memory|processes|cpus)$/.test(name))).toMatchObject(Array(3).fill(without));
  await expect(spaces.create({ limits: { cpus: 0.5 } })).rejects.toMatchObject({ code: "limit_unenforceable" });
  expect(readdirSync(cgroup)).toHaveLength(4);
});

test.each(["darwin", "win32"])("on %s, bubblewrap is refused with the way to Linux", (value) => {
  const real = Object.getOwnPropertyDescriptor(process, "platform");
  onTestFinished(() => void Object.defineProperty(process, "platform", real));
  Object.defineProperty(process, "platform", { value });
  expect(findBubblewrap).toThrow(/needs Linux.*virtual machine, container or WSL2/);
});
