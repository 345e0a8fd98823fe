// A file that is being written. It has no name until it is whole, so a write that is cut off leaves nothing behind.
import { dlopen } from "bun:ffi";
import fs from "node:fs";
import { dirname } from "node:path";
import { WORKSPACE } from "../../../src/protocol/layout.ts";
import { cString } from "../libc.ts";

/** It has a `name` on a filesystem that cannot do without, such as NFS. */
export type Draft = { fd: number; target: string; name?: string };

const O_TMPFILE = 0o20000000 | fs.constants.O_DIRECTORY;
const AT_FDCWD = -100;
const AT_SYMLINK_FOLLOW = 0x400;

const { linkat } = dlopen("libc.so.6", {
  linkat: { args: ["i32", "ptr", "i32", "ptr", "i32"], returns: "i32" },
}).symbols;

/** One that `PART_FILE` matches. */
export const partName = (): string => `.space-${crypto.randomUUID().slice(0, 8)}.part`;

const nearestFolder = (path: string): string =>
  fs.statSync(path, { throwIfNoEntry: false }) ? path : nearestFolder(dirname(path));

export function openDraft(target: string): Draft {
  const folder = nearestFolder(dirname(target));
  try {
    return { fd: fs.openSync(folder, O_TMPFILE | fs.constants.O_RDWR, 0o666), target };
  } catch {
    // Any other cause shows again here.
    const name = `${folder}/${partName()}`;
    return { fd: fs.openSync(name, "wx"), target, name };
  }
}

const link = ({ fd }: Draft, name: string): boolean =>
  linkat(AT_FDCWD, cString(`/proc/self/fd/${fd}`), AT_FDCWD, cString(name), AT_SYMLINK_FOLLOW) === 0;

export function publish(draft: Draft): void {
  const { fd, target } = draft;
  fs.mkdirSync(dirname(target), { recursive: true });
  if (!draft.name && link(draft, target)) return;
  // Only a file with a name can replace another. At the top of the workspace, a waking space finds it and removes it.
  draft.name ??= [WORKSPACE, dirname(target)]
    .map((folder) => `${folder}/${partName()}`)
    .find((name) => link(draft, name));
  if (!draft.name) {
    draft.name = `${dirname(target)}/${partName()}`;
    fs.copyFileSync(`/proc/self/fd/${fd}`, draft.name);
  }
  fs.renameSync(draft.name, target);
  draft.name = undefined;
}
