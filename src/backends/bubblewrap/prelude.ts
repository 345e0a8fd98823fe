// Bubblewrap cannot mount noexec, nor mount a part of its own tmpfs again. A policy that needs either has those
// mounts made just before it, by the same unprivileged user in a namespace of their own, and bubblewrap keeps their flags.
import { chmodSync, chownSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { isWithin } from "../paths.ts";
import type { Confinement } from "../policy/confinement.ts";
import type { Identity } from "./identity.ts";
import type { CheckedMount } from "./mounts.ts";
import { systemProgram } from "./programs.ts";
import { makeFile, makeFolder } from "./runtime-folder.ts";

/** `command` goes before bubblewrap's. `points` are where it leaves each of the space's folders, by target. */
export type Prelude = { command: string[]; points: Map<string, string> };

/** Takes steps of three arguments, up to a `--`. */
const SCRIPT = `
while [ "$1" != -- ]; do
  case $1 in
    tmpfs) mount -t tmpfs -o "$2" tmpfs "$3" ;;
    fill) cp -R --no-preserve=mode "$2/." "$3" ;;
    bind) mount --rbind "$2" "$3" ;;
    remount) mount -o "remount,bind,$2" "$3" ;;
  esac || { echo "A policy's mounts failed." >&2; exit 1; }
  shift 3
done
shift
exec "$@"`;

export const isPreludeFailure = (complaint: string): boolean => /^unshare: |A policy's mounts failed/m.test(complaint);

/** A flag belongs to one mount, so each filesystem below a folder needs its own. */
function mountPointsBelow(folder: string): string[] {
  const points = readFileSync("/proc/self/mountinfo", "utf8")
    .split("\n")
    .map((line) =>
      (line.split(" ")[4] ?? "").replace(/\\(\d{3})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 8))),
    );
  return points
    .filter((point) => point !== folder && isWithin(point, folder))
    .map((point) => point.slice(folder.length));
}

/** Writes what a folder in memory starts with, if anything. */
function writeSeed({ guards, contents }: Confinement, target: string, seed: string): boolean {
  const own = guards.filter(({ view }) => view.kind === "memory" && view.target === target);
  const inSeed = (path: string): string => seed + path.slice(target.length);
  const files = new Map<string, Uint8Array | string>();
  for (const guard of own) guard.isFolder ? makeFolder(inSeed(guard.target)) : files.set(guard.target, "");
  const hidden = own.filter(({ access }) => access === "hidden");
  for (const [path, content] of contents)
    if (isWithin(path, target) && !hidden.some((guard) => isWithin(path, guard.target))) files.set(path, content);
  for (const [path, content] of files) {
    makeFolder(dirname(inSeed(path)));
    makeFile(inSeed(path), content);
  }
  return own.length > 0;
}

type Parts = {
  /** The sandbox's own folder on the host. */
  folder: string;
  user: Identity | undefined;
  tmpfs: Map<string, number>;
  mounts: CheckedMount[];
  staged: ReadonlyMap<string, string>;
};

export function prepare(confinement: Confinement, { folder, user, tmpfs, mounts, staged }: Parts): Prelude {
  const points = new Map<string, string>();
  const pointFor = (target: string): string => {
    const point = `${folder}/point-${points.size}`;
    makeFolder(point);
    points.set(target, point);
    return point;
  };
  const steps: string[] = [];
  for (const [target, bytes] of tmpfs) {
    const seed = `${folder}/seed-${points.size}`;
    const isSeeded = writeSeed(confinement, target, seed);
    if (!isSeeded && !confinement.noExec) continue;
    const point = pointFor(target);
    steps.push("tmpfs", `size=${bytes},mode=755,nosuid,nodev${confinement.noExec ? ",noexec" : ""}`, point);
    if (!isSeeded) continue;
    chmodSync(seed, 0o700);
    if (user) chownSync(seed, user.uid, user.gid);
    steps.push("fill", seed, point);
  }
  for (const { source, target } of confinement.noExec ? mounts : []) {
    const point = pointFor(target);
    steps.push("bind", staged.get(source) ?? source, point);
    for (const below of ["", ...mountPointsBelow(source)]) steps.push("remount", "noexec", point + below);
  }
  if (steps.length === 0) return { command: [], points };
  const shell = ["/bin/sh", "-c", `PATH=/usr/bin:/bin${SCRIPT}`, "sh", ...steps, "--"];
  return { command: [systemProgram("unshare"), "--map-root-user", "--mount", ...shell], points };
}
