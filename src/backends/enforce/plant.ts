// Makes the things that guards and mounts are put on, in a space's own folder, while no guest code runs there.
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { dirname } from "node:path";
import { statsOf } from "../file-stats.ts";
import type { Identity } from "../identity.ts";
import { foldersAbove, isWithin } from "../paths.ts";
import type { Seed } from "../policy/confinement.ts";

/** Makes what is missing in `folder`, which the space sees at `target`, and leaves the rest untouched. */
export function plant(folder: string, target: string, seed: Seed, user: Identity | undefined): void {
  for (const [path, content] of seed) {
    const way = [path, ...foldersAbove(path)].filter((step) => isWithin(step, target)).reverse();
    for (const step of way) ensure(folder + step.slice(target.length), step === path ? content : undefined, user);
  }
}

/** A folder, if there is no `content`. */
export function make(path: string, content: string | Uint8Array | undefined, user: Identity | undefined): void {
  if (content === undefined) fs.mkdirSync(path);
  else fs.writeFileSync(path, content, { flag: "wx" });
  fs.chmodSync(path, content === undefined ? 0o755 : 0o644);
  if (user) fs.chownSync(path, user.uid, user.gid);
}

/** A mount would follow a link that the space has left at a mount point, so what is in the way is moved aside. */
export function ensure(path: string, content: string | Uint8Array | undefined, user: Identity | undefined): void {
  const stats = statsOf(path);
  if (stats?.isFile() && content !== undefined) return;
  if (stats?.isDirectory() && content === undefined) {
    if (!(stats.mode & 0o100)) fs.chmodSync(path, stats.mode | 0o700);
    return;
  }
  const { mode } = fs.lstatSync(dirname(path));
  if (!(mode & 0o200)) fs.chmodSync(dirname(path), mode | 0o200);
  if (stats) fs.renameSync(path, `${path}.${randomBytes(3).toString("hex")}`);
  make(path, content, user);
}
