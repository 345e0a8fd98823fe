// Bubblewrap cannot mount noexec, nor mount a part of its own tmpfs again. A policy that needs either has those
// mounts made just before it, by the same unprivileged user in a namespace of their own, and bubblewrap keeps their flags.
import { chmodSync, chownSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Identity } from "../identity.ts";
import type { CheckedMount } from "../mounts.ts";
import { isWithin, unescapeMountPath } from "../paths.ts";
import { type Confinement, seedOf } from "../policy/confinement.ts";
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
    .map((line) => unescapeMountPath(line.split(" ")[4]));
  return points
    .filter((point) => point !== folder && isWithin(point, folder))
    .map((point) => point.slice(folder.length));
}

/** Writes what a folder in memory starts with, if anything. */
function writeSeed(confinement: Confinement, target: string, folder: string): boolean {
  const seed = seedOf(confinement, target);
  for (const [path, content] of seed) {
    const inSeed = folder + path.slice(target.length);
    makeFolder(content === undefined ? inSeed : dirname(inSeed));
    if (content !== undefined) makeFile(inSeed, content);
  }
  return seed.size > 0;
}

type Parts = {
  /** The sandbox's own folder on the host. */
  folder: string;
  user: Identity | undefined;
  tmpfs: Map<string, number>;
  mounts: CheckedMount[];
  /** Where bubblewrap finds each folder of the disk, by target. */
  onDisk: ReadonlyMap<string, string>;
  staged: ReadonlyMap<string, string>;
};

export function prepare(confinement: Confinement, { folder, user, tmpfs, mounts, onDisk, staged }: Parts): Prelude {
  const points = new Map(onDisk);
  let count = 0;
  const pointFor = (target: string): string => {
    const point = `${folder}/point-${count++}`;
    makeFolder(point);
    points.set(target, point);
    return point;
  };
  const steps: string[] = [];
  for (const [target, bytes] of tmpfs) {
    const seed = `${folder}/seed-${count}`;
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
  for (const [target, source] of confinement.noExec ? onDisk : []) {
    const point = pointFor(target);
    steps.push("bind", source, point, "remount", "noexec", point);
  }
  if (steps.length === 0) return { command: [], points };
  const shell = ["/bin/sh", "-c", `PATH=/usr/bin:/bin${SCRIPT}`, "sh", ...steps, "--"];
  return { command: [systemProgram("unshare"), "--map-root-user", "--mount", ...shell], points };
}
