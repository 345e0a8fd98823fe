// What a sandbox is, as bubblewrap's options. docs/threat-model.md gives the reason for each.
import { existsSync, lstatSync, readlinkSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { GUEST_ROOT, HOST_SOCKET, WORKSPACE } from "../../protocol/layout.ts";
import { HOME } from "../../protocol/package-homes.ts";
import { statsOf } from "../file-stats.ts";
import type { Listing } from "../listing.ts";
import type { CheckedMount } from "../mounts.ts";
import { isWithin, SYSTEM_FOLDERS, WORKSPACE_ALIAS } from "../paths.ts";
import type { Confinement } from "../policy/confinement.ts";
import { memoryView, mountViews, SpaceTree, type View } from "../policy/space-tree.ts";
import { guardMounts, type Locate, type Step } from "./guard-mounts.ts";
import type { Python } from "./python.ts";
import type { Runtime } from "./runtime.ts";
import { runtimeFolder, SHARED_ETC } from "./runtime-folder.ts";

export type Bind = [source: string, target: string];

/** The descriptors that bubblewrap is started with. From `FOR_INIT` come the cgroups' files, then the mounts' folders and guarded paths. */
export const FD = { SECCOMP: 3, OPTIONS: 4, INFO: 5, NAMESPACE: 6, FOR_INIT: 7 } as const;

/** Each by name: --unshare-all and the -try forms skip in silence what they cannot have. */
export const NAMESPACES = ["user", "pid", "net", "ipc", "uts", "cgroup"].map((kind) => `--unshare-${kind}`);

export function runtimeBinds({ bun, ripgrep, python }: Runtime): Bind[] {
  const pythonBinds = python instanceof Error ? [] : python.paths.map((path): Bind => [realpathSync(path), path]);
  return [[bun, `${GUEST_ROOT}/bin/bun`], [ripgrep, `${GUEST_ROOT}/bin/rg`], ...pythonBinds];
}

export function runtimeEnv({ python }: Runtime): Record<string, string> & { PATH: string } {
  const pythonBin = python instanceof Error ? [] : [dirname(python.executable)];
  const folders = new Set([`${GUEST_ROOT}/bin`, ...pythonBin, "/usr/local/bin", "/usr/bin", "/bin"]);
  return { PATH: [...folders].join(":"), ...(python instanceof Error ? {} : python.env) };
}

let system: { binds: Bind[]; links: [path: string, target: string][] } | undefined;

function systemLayout(): NonNullable<typeof system> {
  if (system) return system;
  const present = SYSTEM_FOLDERS.filter(existsSync);
  const links = present.filter((path) => lstatSync(path).isSymbolicLink());
  const shared = [...present.filter((path) => !links.includes(path)), ...SHARED_ETC.filter(existsSync)];
  system = {
    binds: [[`${runtimeFolder()}/etc`, "/etc"], ...shared.map((path): Bind => [realpathSync(path), path])],
    links: links.map((path) => [path, readlinkSync(path)]),
  };
  return system;
}

/** A mount at the host's own path shows the host's links, such as a venv's lib64. Bubblewrap puts nothing on a link. */
const isShownLink = (path: string, mounts: CheckedMount[]): boolean =>
  mounts.some(({ source, target }) => source === target && isWithin(path, target)) &&
  statsOf(path)?.isSymbolicLink() === true;

const pythonLinks = ({ python }: Runtime, mounts: CheckedMount[]): Python["links"] =>
  python instanceof Error ? [] : python.links.filter(([path]) => !isShownLink(path, mounts));

/** The host's own folders and files that a space sees. */
export const systemBinds = (runtime: Runtime): Bind[] => [...systemLayout().binds, ...runtimeBinds(runtime)];

/** The links that bubblewrap makes. A Python or a mount that needs the place of `WORKSPACE_ALIAS` keeps it. */
function linksOf(runtime: Runtime, mounts: CheckedMount[]): Python["links"] {
  const links = [...systemLayout().links, ...pythonLinks(runtime, mounts)];
  const taken = [
    ...links.map(([path]) => path),
    ...runtimeBinds(runtime).map(([, target]) => target),
    ...mounts.map(({ target }) => target),
  ];
  const isTaken = taken.some((path) => isWithin(path, WORKSPACE_ALIAS) || isWithin(WORKSPACE_ALIAS, path));
  return isTaken ? links : [...links, [WORKSPACE_ALIAS, WORKSPACE]];
}

/** The same layout as `bubblewrapOptions` gives, for a policy to be matched against. */
export function treeOf(
  runtime: Runtime,
  mounts: CheckedMount[],
  listings: Listing[],
  memory: Iterable<string>,
): SpaceTree {
  const shown = systemBinds(runtime).filter(
    ([, target]) => !isWithin(target, GUEST_ROOT) && !isShownLink(target, mounts),
  );
  const views = [
    ...shown.map(([source, target]): View => ({ kind: "system", source, target, writable: false })),
    ...mountViews(mounts, listings),
    ...[...memory].map(memoryView),
  ];
  return new SpaceTree(views, new Map(linksOf(runtime, mounts)));
}

export type Recipe = {
  runtime: Runtime;
  mounts: CheckedMount[];
  tmpfs: Map<string, number>;
  onDisk: ReadonlyMap<string, string>;
  socket: string;
  /** The sandbox's own folder on the host. */
  folder: string;
  confinement: Confinement;
  /** Where the prelude has mounted some of the space's folders, by target. */
  points: ReadonlyMap<string, string>;
  /** Where bubblewrap finds a host path that its user cannot reach directly. */
  staged: ReadonlyMap<string, string>;
};

export function bubblewrapOptions(recipe: Recipe): string[] {
  const { runtime, mounts, tmpfs, socket, staged, points } = recipe;
  const at = (path: string): string => staged.get(path) ?? path;
  const locate: Locate = ({ source, target }, executable) =>
    (executable ? undefined : points.get(target)) ?? at(source);
  const guards = guardMounts(recipe.confinement, recipe.folder, locate);
  const { binds } = systemLayout();
  const bind = (source: string, target: string, writable = false): Step => [
    target,
    [writable ? "--bind" : "--ro-bind", source, target],
  ];
  const steps: Step[] = [
    ...binds.map(([source, target]) => bind(source, target)),
    ...[...tmpfs].map(([path, bytes]): Step => {
      const point = points.get(path);
      return point ? bind(point, path, true) : [path, ["--size", String(bytes), "--tmpfs", path]];
    }),
    ...[...recipe.onDisk].map(([target, source]) => bind(points.get(target) ?? source, target, true)),
    bind(runtime.guest, GUEST_ROOT),
    bind(socket, HOST_SOCKET),
    ...mounts.map(({ source, target, writable }) => bind(points.get(target) ?? at(source), target, writable)),
    ...runtimeBinds(runtime)
      .filter(([, target]) => !isShownLink(target, mounts))
      .map(([source, target]) => bind(at(source), target)),
    ...guards.steps,
  ];
  return [
    NAMESPACES,
    ["--disable-userns", "--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1"],
    ["--uid", "1000", "--gid", "1000", "--hostname", "space"],
    ["--clearenv", "--setenv", "PATH", runtimeEnv(runtime).PATH, "--setenv", "SHELL", "/bin/bash"],
    ["--proc", "/proc", "--dev", "/dev"],
    // A mount covers all that is below it, so the outer ones go first.
    ...steps.sort(([a], [b]) => a.length - b.length).map(([, options]) => options),
    ["--dir", HOME],
    ...linksOf(runtime, mounts).map(([path, target]) => ["--symlink", target, path]),
    guards.last,
    // With /proc read-only, no process can write to another's memory, which would give it process 1.
    ["--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/"],
    ["--chdir", "/", "--seccomp", String(FD.SECCOMP), "--info-fd", String(FD.INFO)],
  ].flat();
}
