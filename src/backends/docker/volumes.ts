// A space's disk is a pair of volumes, as the engine may not see the data folder. That holds a record of each disk,
// which is written first and removed last, so no volume is forgotten and none of another data folder is touched.
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { SpaceError } from "../../protocol/errors.ts";
import type { Backend, SandboxSpec } from "../backend.ts";
import { RECORDS } from "../disk-makers.ts";
import type { Identity } from "../identity.ts";
import { isCopy, isSecondCopy, type Origin, originAt } from "../origin.ts";
import { DISK_PARTS } from "../own-folders.ts";
import { LABEL, removeContainer } from "./attached.ts";
import { type Engine, unless } from "./engine.ts";

/** `placed` are the paths of the initial files that are guarded, which a pattern must find again when the space wakes. */
export type DiskRecord = { user: Identity; placed: string[] };

export type Volume = { Name: string; Mountpoint: string };

const recordOf = (folder: string, name: string): string => `${folder}/${name}/${RECORDS.docker}`;

/**
 * A copy of a data folder names the original's volumes. It sweeps none, since a disk that no space has may since have
 * gone to a space of the original. And it removes a closed space's only if the original is gone, as after a restore.
 */
async function isAnothers(folder: string, name: string, isSweep: boolean): Promise<boolean> {
  const { origin } = (await readRecord({ folder, name }).catch(() => undefined)) ?? {};
  return origin !== undefined && (isSweep ? isCopy : isSecondCopy)(`${folder}/${name}`, origin);
}

/** Its container's name too, so that two never use one disk. */
export const nameInEngine = (disk: string): string => `agent-spaces-${disk}`;

export const newDiskName = (): string => randomBytes(12).toString("hex");

const gone = (what: string): SpaceError =>
  new SpaceError(
    "data_unavailable",
    `The space's files are gone: ${what}.`,
    "Use the backend and the engine that it was made with, restore it from a backup, or close the space.",
  );

/** Nothing for a new disk. */
export async function readRecord(disk: SandboxSpec["disk"]): Promise<(DiskRecord & { origin: Origin }) | undefined> {
  if (!disk?.name) return undefined;
  const path = recordOf(disk.folder, disk.name);
  return readFile(path, "utf8")
    .then(JSON.parse)
    .catch(() => Promise.reject(gone(`${path} is missing or incomplete`)));
}

async function eachPart(name: string, get: (volume: string) => Promise<Volume>): Promise<Map<string, Volume>> {
  const found = [...DISK_PARTS].map(
    async ([target, part]) => [target, await get(`${nameInEngine(name)}-${part}`)] as const,
  );
  await Promise.allSettled(found);
  return new Map(await Promise.all(found));
}

/** The volumes, by where a space sees them. */
export async function createDisk(
  engine: Engine,
  folder: string,
  name: string,
  record: DiskRecord,
): Promise<Map<string, Volume>> {
  await mkdir(`${folder}/${name}`, { recursive: true, mode: 0o700 });
  const origin = originAt(`${folder}/${name}`);
  await writeFile(recordOf(folder, name), JSON.stringify({ ...record, origin }), { flush: true });
  return eachPart(name, (Name) => engine.ask("POST", "/volumes/create", { Name, Labels: { [LABEL]: "disk" } }));
}

/** The same. The container of a host that was killed may not have ended yet. */
export async function openDisk(engine: Engine, name: string): Promise<Map<string, Volume>> {
  await removeContainer(engine, nameInEngine(name));
  return eachPart(name, async (volume) => {
    const found = await engine.ask<Volume>("GET", `/volumes/${volume}`).catch(unless(404));
    return found ?? Promise.reject(gone(`Docker has no volume ${volume}`));
  });
}

async function removeVolumes(engine: Engine, name: string): Promise<void> {
  await removeContainer(engine, nameInEngine(name));
  for (const part of DISK_PARTS.values())
    await engine.ask("DELETE", `/volumes/${nameInEngine(name)}-${part}`).catch(unless(404));
}

/** What cannot be removed now keeps its record, and is swept when the data folder is next opened. */
export async function removeDisks(
  engine: () => Engine,
  ...[folder, which]: Parameters<Backend["removeDisks"]>
): Promise<void> {
  const kept = new Set("except" in which ? which.except : []);
  const names = "only" in which ? [which.only] : await readdir(folder).catch(() => []);
  for (const name of names.filter((name) => !kept.has(name) && existsSync(recordOf(folder, name)))) {
    try {
      if (!(await isAnothers(folder, name, "except" in which))) await removeVolumes(engine(), name);
      await rm(`${folder}/${name}`, { recursive: true });
    } catch {}
  }
}
