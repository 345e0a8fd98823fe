// What a sandbox's user can get to on a root host, where bubblewrap runs as that user.
import { realpathSync, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { canReach, type Identity, isRoot, permits } from "../identity.ts";
import { diskTargets } from "../own-folders.ts";
import { isWithin } from "../paths.ts";
import type { Confinement } from "../policy/confinement.ts";
import { runtimeBinds } from "./recipe.ts";
import type { Launch } from "./sandbox.ts";
import { type Stage, stage } from "./staging.ts";

const runtimeStages = new Map<string, Promise<Stage>>();

/** A failure is forgotten, so that a fix takes effect without a restart. */
function sharedStage(key: string, closed: string[]): Promise<Stage> {
  const known = runtimeStages.get(key);
  if (known) return known;
  const made = stage(closed);
  runtimeStages.set(key, made);
  made.catch(() => runtimeStages.delete(key));
  return made;
}

/** Root sees into folders that a space can neither enter nor open up, where bubblewrap could mount nothing. */
export function withinReach(confinement: Confinement, user: Identity | undefined): Confinement {
  const closed = confinement.guards.filter(
    ({ isFolder, stats }) => user && isFolder && stats && stats.uid !== user.uid && !permits(stats, 1, user),
  );
  const isReached = (path: string): boolean => !closed.some(({ target }) => target !== path && isWithin(path, target));
  return { ...confinement, guards: confinement.guards.filter(({ target }) => isReached(target)) };
}

export type Unplaced = Omit<Launch, "user" | "stage" | "onDisk">;

/** Brings all that is to be mounted within the user's reach. `isOwn` says that the user may pass through to the disk. */
export async function reach(
  { runtime, mounts, disk }: Unplaced,
  user: Identity | undefined,
  isOwn: boolean,
): Promise<Pick<Launch, "stage" | "onDisk"> & { isShared: boolean }> {
  const isClosed = (path: string): boolean =>
    isRoot() && ![path, realpathSync(path)].every((way) => canReach(dirname(way), user));
  const parts = disk ? diskTargets(mounts).map((target) => [target, disk.pathOf(target)] as const) : [];
  const wanted = [
    ...runtimeBinds(runtime).map(([source]) => source),
    ...mounts.map(({ source }) => source),
    ...(disk && isOwn ? [disk.folder] : parts.map(([, path]) => path)),
  ];
  const closed = [...new Set(wanted.filter(isClosed))];
  // A namespace does not see folders that are mounted on the host later, so one with mounts is made anew.
  const isShared = mounts.length === 0;
  const key = JSON.stringify([closed, disk && statSync(disk.folder).ino]);
  const staged = closed.length === 0 ? undefined : await (isShared ? sharedStage(key, closed) : stage(closed));
  const at = (path: string): string =>
    staged?.paths.get(path) ?? (path === disk?.folder ? path : `${at(dirname(path))}/${basename(path)}`);
  return { stage: staged, onDisk: new Map(parts.map(([target, path]) => [target, at(path)])), isShared };
}
