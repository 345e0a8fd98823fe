// What a sandbox is, as bubblewrap's options. docs/threat-model.md gives the reason for each.
import { existsSync, lstatSync, readlinkSync } from "node:fs";
import { dirname } from "node:path";
import { GUEST_ROOT, HOST_SOCKET, WORKSPACE } from "../../protocol/layout.ts";
import type { ResolvedLimits } from "../../protocol/options.ts";
import type { CheckedMount } from "./mounts.ts";
import { SYSTEM_FOLDERS } from "./paths.ts";
import type { Python } from "./python.ts";
import { runtimeFolder, SHARED_ETC } from "./runtime-folder.ts";

export type Runtime = { bubblewrap: string; guest: string; bun: string; ripgrep: string; python: Python | Error };

export type Bind = [source: string, target: string];

/** The descriptors that bubblewrap is started with. From `FOR_INIT` come the cgroups' files, then the mounts' folders. */
export const FD = { SECCOMP: 3, OPTIONS: 4, INFO: 5, NAMESPACE: 6, FOR_INIT: 7 } as const;

const MIB = 2 ** 20;

/** The places that a space can write, in memory, with their sizes in bytes. */
export function tmpfsSizes({ diskMb }: ResolvedLimits, mounts: CheckedMount[]): Map<string, number> {
  const sizes = new Map([
    [WORKSPACE, diskMb * MIB],
    ["/tmp", diskMb * MIB],
    ["/dev/shm", Math.min(diskMb, 64) * MIB],
  ]);
  for (const { target } of mounts) sizes.delete(target);
  return sizes;
}

export function runtimeBinds({ bun, ripgrep, python }: Runtime): Bind[] {
  const pythonBinds = python instanceof Error ? [] : python.paths.map((path): Bind => [path, path]);
  return [[bun, `${GUEST_ROOT}/bin/bun`], [ripgrep, `${GUEST_ROOT}/bin/rg`], ...pythonBinds];
}

export function runtimeEnv({ python }: Runtime): Record<string, string> & { PATH: string } {
  const pythonBin = python instanceof Error ? [] : [dirname(python.executable)];
  const folders = new Set([`${GUEST_ROOT}/bin`, ...pythonBin, "/usr/local/bin", "/usr/bin", "/bin"]);
  return { PATH: [...folders].join(":"), ...(python instanceof Error ? {} : python.env) };
}

let system: string[] | undefined;

function systemOptions(): string[] {
  system ??= [
    ...SYSTEM_FOLDERS.filter(existsSync).flatMap((path) =>
      lstatSync(path).isSymbolicLink() ? ["--symlink", readlinkSync(path), path] : ["--ro-bind", path, path],
    ),
    ...["--ro-bind", `${runtimeFolder()}/etc`, "/etc"],
    ...SHARED_ETC.filter(existsSync).flatMap((path) => ["--ro-bind", path, path]),
  ];
  return system;
}

export type Recipe = {
  runtime: Runtime;
  mounts: CheckedMount[];
  tmpfs: Map<string, number>;
  socket: string;
  /** Where bubblewrap finds a host path that its user cannot reach directly. */
  staged: ReadonlyMap<string, string>;
};

export function bubblewrapOptions({ runtime, mounts, tmpfs, socket, staged }: Recipe): string[] {
  const at = (path: string): string => staged.get(path) ?? path;
  const links = runtime.python instanceof Error ? [] : runtime.python.links;
  return [
    // Each by name: --unshare-all and the -try forms skip in silence what they cannot have.
    ["--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup"],
    ["--disable-userns", "--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1"],
    ["--uid", "1000", "--gid", "1000", "--hostname", "space"],
    ["--clearenv", "--setenv", "PATH", runtimeEnv(runtime).PATH, "--setenv", "SHELL", "/bin/bash"],
    systemOptions(),
    ["--proc", "/proc", "--dev", "/dev"],
    ...[...tmpfs].map(([path, bytes]) => ["--size", String(bytes), "--tmpfs", path]),
    ["--dir", "/tmp/home", "--ro-bind", runtime.guest, GUEST_ROOT, "--ro-bind", socket, HOST_SOCKET],
    ...mounts.flatMap(({ source, target, writable, guards }) =>
      [{ below: "", writable }, ...guards].map((part) => [
        part.writable ? "--bind" : "--ro-bind",
        at(source) + part.below,
        target + part.below,
      ]),
    ),
    ...runtimeBinds(runtime).map(([source, target]) => ["--ro-bind", at(source), target]),
    ...links.map(([path, target]) => ["--symlink", target, path]),
    // With /proc read-only, no process can write to another's memory, which would give it process 1.
    ["--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/"],
    ["--chdir", "/", "--seccomp", String(FD.SECCOMP), "--info-fd", String(FD.INFO)],
  ].flat();
}
