// Describing, making and moving files and folders.
import fs from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { SpaceError } from "../../../src/protocol/errors.ts";
import { partName } from "./draft.ts";
import { passOverClosed } from "./find.ts";
import { mountPoints } from "./own-files.ts";

const MAX_ENTRIES = 100_000;

export function stat(given: string) {
  const path = resolve(given);
  // That link is part of the space's layout, and stands for the workspace.
  const stats = path === "/home/user" ? fs.statSync(given) : fs.lstatSync(given);
  const type = stats.isFile() ? "file" : stats.isDirectory() ? "folder" : stats.isSymbolicLink() ? "link" : "other";
  const entry = {
    name: basename(path),
    path,
    type,
    size: stats.size,
    mode: stats.mode & 0o7777,
    modifiedAt: Math.floor(stats.mtimeMs),
  };
  return type === "link" ? { ...entry, target: fs.readlinkSync(given) } : entry;
}

type Entry = ReturnType<typeof stat>;

/** Follows no link but `folder` itself. */
export async function entries(folder: string, depth: number, found: Entry[] = []): Promise<Entry[]> {
  for (const name of (await fs.promises.readdir(folder)).sort()) {
    if (found.length >= MAX_ENTRIES)
      throw new SpaceError(
        "file_too_large",
        `There are over ${MAX_ENTRIES} entries. Ask for a folder further down, or a lower depth.`,
      );
    try {
      const entry = stat(`${folder}/${name}`);
      found.push(entry);
      if (entry.type === "folder" && depth > 1) await entries(`${folder}/${name}`, depth - 1, found);
    } catch (error) {
      passOverClosed(error as NodeJS.ErrnoException);
    }
  }
  return found;
}

export function makeFolder(path: string): Entry {
  if (fs.statSync(path, { throwIfNoEntry: false })?.isDirectory())
    throw new SpaceError("file_exists", `The folder "${path}" exists already.`);
  fs.mkdirSync(path, { recursive: true });
  return stat(path);
}

/** The copy takes the target's place only when it is whole. */
function moveAcrossMounts(from: string, to: string): void {
  for (const path of [dirname(from), ...(fs.lstatSync(from).isDirectory() ? [from] : [])])
    fs.accessSync(path, fs.constants.W_OK);
  const real = `${fs.realpathSync(dirname(resolve(from)))}/${basename(resolve(from))}/`;
  if (mountPoints().some(({ path }) => `${path}/`.startsWith(real)))
    throw Object.assign(new Error(), { code: "EBUSY" });
  const copy = `${dirname(to)}/${partName()}`;
  try {
    fs.cpSync(from, copy, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true });
    fs.renameSync(copy, to);
  } finally {
    fs.rmSync(copy, { recursive: true, force: true });
  }
  fs.rmSync(from, { recursive: true });
}

export function move(from: string, to: string): Entry {
  fs.lstatSync(from);
  if (resolve(to).startsWith(resolve(from).replace(/\/?$/, "/")))
    throw new SpaceError("file_failed", `"${from}" cannot be moved into itself. Choose a place outside it.`);
  fs.mkdirSync(dirname(resolve(to)), { recursive: true });
  try {
    fs.renameSync(from, to);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EXDEV") throw error;
    moveAcrossMounts(from, to);
  }
  return stat(to);
}
