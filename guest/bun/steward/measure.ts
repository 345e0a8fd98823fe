// Counts what a space's disk holds, a little at a time, and tidies it.
import fs from "node:fs";
import { PART_FILE } from "../../../src/protocol/file-messages.ts";
import { WORKSPACE } from "../../../src/protocol/layout.ts";
import { mountPoints } from "../files/own-files.ts";
import type { Usage } from "./watchdog.ts";

const SLASH = Buffer.from("/");
const OPEN = 0o500;

/** Nothing if it has just been removed. */
function ifThere<Value>(look: () => Value): Value | undefined {
  try {
    return look();
  } catch (error) {
    if (/^(?:ENOENT|ENOTDIR|ESRCH)$/.test((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}

function* walk(path: Buffer, skipped: Set<string>): Generator<fs.Stats> {
  const stats = ifThere(() => fs.lstatSync(path));
  if (stats) yield stats;
  if (!stats?.isDirectory()) return;
  // Closing a folder must not hide what is in it.
  const isClosed = (stats.mode & OPEN) !== OPEN;
  if (isClosed) ifThere(() => fs.chmodSync(path, stats.mode | OPEN));
  for (const name of ifThere(() => fs.readdirSync(path, "buffer")) ?? []) {
    const inner = Buffer.concat([path, SLASH, name]);
    if (!skipped.has(String(inner))) yield* walk(inner, skipped);
  }
  if (isClosed) ifThere(() => fs.chmodSync(path, stats.mode));
}

/** Files of these folders that have been deleted and are still open. */
function* deletedIn(folders: string[]): Generator<fs.Stats> {
  for (const pid of fs.readdirSync("/proc").filter(Number)) {
    try {
      for (const link of fs.readdirSync(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`)) {
        const path = ifThere(() => fs.readlinkSync(link));
        const stats = folders.some((folder) => path?.startsWith(`${folder}/`)) && ifThere(() => fs.statSync(link));
        if (stats && stats.nlink === 0) yield stats;
      }
    } catch {
      // It has ended, or hides its descriptors.
    }
  }
}

/** `mounts` are the host's folders. Throws if some of it cannot be reached. */
export function* measure(folders: string[], mounts: string[]): Generator<undefined, Usage> {
  const skipped = new Set([...mounts, ...mountPoints().flatMap(({ path, isReadOnly }) => (isReadOnly ? path : []))]);
  const usage = { bytes: 0, files: 0 };
  const seen = new Set<number>();
  for (const found of [...folders.map((folder) => walk(Buffer.from(folder), skipped)), deletedIn(folders)]) {
    for (const { ino, nlink, blocks } of found) {
      if (!seen.has(ino)) usage.bytes += 512 * blocks;
      if (nlink !== 1) seen.add(ino);
      usage.files++;
      yield;
    }
  }
  return usage;
}

/** What writes that were cut short have left. */
export function removeDrafts(): void {
  try {
    for (const name of fs.readdirSync(WORKSPACE)) if (PART_FILE.test(name)) fs.rmSync(`${WORKSPACE}/${name}`);
  } catch {} // They do no harm, then.
}
