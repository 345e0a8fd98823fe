// A disk is a pod that is kept, or a volume claim. Its name says which, so the name alone lets any host find it.
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { SpaceError } from "../../protocol/errors.ts";
import { KUBERNETES_MARK } from "../disk-makers.ts";
import { inodeOf, isSecondCopy, type Origin, originAt } from "../origin.ts";
import type { Cluster } from "./cluster.ts";
import { FOLDER, newName } from "./names.ts";
import type { Storage } from "./pod-spec.ts";

const markIn = (folder: string): string => `${folder}/${KUBERNETES_MARK}`;

/** Nothing if no disk was ever claimed for the folder. */
const readMark = (folder: string): { id: string; origin: Origin } | undefined =>
  existsSync(markIn(folder)) ? JSON.parse(readFileSync(markIn(folder), "utf8")) : undefined;

/** A path would not do, as two installations may each have /data. The inode keeps a copy from sweeping the original's disks. */
export function idOfFolder(folder: string): string | undefined {
  const mark = readMark(folder);
  return mark && `${mark.id}-${inodeOf(folder)}`;
}

function markFolder(folder: string): string {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const mark = { id: randomBytes(12).toString("hex"), origin: originAt(folder) };
  writeFileSync(`${markIn(folder)}.new`, JSON.stringify(mark), { flush: true });
  renameSync(`${markIn(folder)}.new`, markIn(folder));
  return idOfFolder(folder) as string;
}

export const newDiskName = (storage: Storage): string => newName(storage === "volume" ? "volume" : "space");

export const storageOf = (name: string): Storage => (name.startsWith("agent-spaces-volume-") ? "volume" : "pod");

const kindOf = (name: string) => (storageOf(name) === "volume" ? "PersistentVolumeClaim" : "Pod");

export function filesGone(name: string, why: string): SpaceError {
  const [place, fix] =
    storageOf(name) === "volume"
      ? ["volume claim", "Restore it from a backup, or close the space."]
      : ["pod", "Close the space. With kubernetes.storageClass, files outlive their pod."];
  return new SpaceError("data_unavailable", `The space's files are gone: its ${place} ${name} ${why}`, fix);
}

/** Takes it from its owner, so that it outlives this host. */
export async function claim(cluster: Cluster, name: string, folder: string): Promise<void> {
  const labels = { [FOLDER]: idOfFolder(folder) ?? markFolder(folder) };
  await cluster.patch(kindOf(name), name, { metadata: { ownerReferences: [], labels } });
}

/** Never rejects. */
export async function removeDisk(cluster: Cluster, name: string): Promise<void> {
  if (storageOf(name) === "pod") return cluster.discard(name);
  await cluster.clearUp(() =>
    Promise.all([cluster.remove("Pod", name), cluster.remove("PersistentVolumeClaim", name)]),
  );
}

/** Of a closed space. A copy of a data folder leaves the original's disks to it. Never rejects. */
export async function removeOwnDisk(cluster: Cluster, name: string, folder: string): Promise<void> {
  const mark = readMark(folder);
  if (!mark || !isSecondCopy(folder, mark.origin)) return removeDisk(cluster, name);
  await cluster.clearUp(async () => {
    const disk = await cluster.read(kindOf(name), name);
    if (disk?.metadata?.labels?.[FOLDER] === idOfFolder(folder)) await removeDisk(cluster, name);
  });
}

/** Only claimed disks have the label: what is warm or starting goes with its host's lease. */
export async function sweep(cluster: Cluster, folderId: string, kept: string[], hasVolumes: boolean): Promise<void> {
  const [names, labels] = [new Set(kept), `${FOLDER}=${folderId}`];
  const volumes = hasVolumes ? await cluster.list("PersistentVolumeClaim", { labels }) : [];
  for (const { metadata } of [...volumes, ...(await cluster.list("Pod", { labels }))])
    if (metadata?.name && !names.has(metadata.name)) await removeDisk(cluster, metadata.name);
}
