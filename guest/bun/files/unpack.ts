// Unpacks a tar into a new space. Another space made it, so it may hold anything: nothing is written through a link,
// into a mount or outside the folders that an archive holds.
import fs from "node:fs";
import { dirname, normalize } from "node:path";
import tar from "tar-stream";
import { SpaceError } from "../../../src/protocol/errors.ts";
import type { Bounds } from "../../../src/protocol/file-messages.ts";
import { ARCHIVED, hiddenPaths } from "./own-files.ts";
import { forget, keep, recall } from "./sessions.ts";

type Header = Omit<tar.Header, "pax"> & { pax?: unknown };
type Unpacking = { archive: tar.Extract; done: Promise<void>; close(): void };

const damaged = (name: string): SpaceError =>
  new SpaceError(
    "file_failed",
    `The snapshot is damaged: "${name.slice(0, 200)}" has no place in a space. Take another.`,
  );

function placeOf(name: string): string {
  const [top = "", ...rest] = normalize(name).replace(/\/$/, "").split("/");
  const root = ARCHIVED.get(top);
  if (root === undefined) throw damaged(name);
  return [root, ...rest].join("/");
}

/** Whether a path, or a folder above it, is one of `paths` or fits one of `patterns`. */
function covering(paths: string[], patterns: string[] = []): (path: string) => boolean {
  const known = new Set(paths);
  const globs = patterns.map((pattern) => new Bun.Glob(pattern.replace(/[?[\]{}\\]/g, "\\$&")));
  const isCovered = (path: string): boolean =>
    known.has(path) || globs.some((glob) => glob.match(path)) || (path !== "/" && isCovered(dirname(path)));
  return isCovered;
}

function isGuarded(path: string): boolean {
  try {
    fs.accessSync(path, fs.constants.W_OK);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EROFS";
  }
}

function stamp(path: string, { type, mode = 0o644, mtime, pax }: Header): void {
  if (type !== "symlink") fs.chmodSync(path, mode & 0o1777);
  const seconds = Math.max(0, Number((pax as { mtime?: string } | null)?.mtime) || Number(mtime) / 1000);
  fs.lutimesSync(path, seconds, seconds);
}

async function writeFile(path: string, content: AsyncIterable<Uint8Array>): Promise<void> {
  const fd = fs.openSync(path, "wx", 0o600);
  try {
    for await (const piece of content) fs.writeFileSync(fd, piece);
  } finally {
    fs.closeSync(fd);
  }
}

async function placeAll(archive: tar.Extract, { mounts, placed = [], readOnly, hidden }: Bounds): Promise<void> {
  const isLeftOut = covering([...hiddenPaths(), ...placed, ...mounts.map(({ target }) => target)], hidden);
  const isReadOnly = covering([], readOnly);
  const folders = new Map<string, Header>();
  const roots = new Set(ARCHIVED.values());

  const place = async (header: Header, content: AsyncIterable<Uint8Array>): Promise<void> => {
    const { name, type, size } = header;
    const [path, linkname] = [placeOf(name), header.linkname ?? ""];
    if (isLeftOut(path)) return;
    if (!roots.has(path) && !folders.has(dirname(path))) throw damaged(name);
    const existing = fs.lstatSync(path, { throwIfNoEntry: false });
    if (type === "directory" && existing?.isDirectory()) return void folders.set(path, header);
    const isFixed = isGuarded(existing ? path : dirname(path));
    // What stood in for a guarded file that the space never had.
    if (isFixed && (type === "directory" || (type === "file" && !size)))
      return void (type === "directory" && folders.set(path, header));
    if (isFixed || (type !== "directory" && isReadOnly(path))) {
      const problem = `policy.files.readOnly covers "${path}", and a file of a snapshot cannot be made read-only.`;
      throw new SpaceError("file_forbidden", `${problem} Give its content in \`files\` too, or fork the space.`);
    }
    if (existing?.isDirectory()) throw damaged(name);
    if (existing) fs.unlinkSync(path);
    if (type === "directory") {
      fs.mkdirSync(path, 0o700);
      return void folders.set(path, header);
    }
    if (type === "link") {
      const first = placeOf(linkname);
      if (isLeftOut(first)) return;
      if (!folders.has(dirname(first)) || !fs.lstatSync(first).isFile()) throw damaged(name);
      return fs.linkSync(first, path);
    }
    if (type === "symlink") fs.symlinkSync(linkname, path);
    else if (type === "file") await writeFile(path, content);
    else throw damaged(name);
    stamp(path, header);
  };

  for await (const entry of archive) {
    await place(entry.header, entry as AsyncIterable<Uint8Array>);
    entry.resume();
  }
  // Last, and innermost first, as a folder may be closed and gets a new time with each file.
  for (const [path, header] of [...folders].reverse()) if (fs.existsSync(path) && !isGuarded(path)) stamp(path, header);
}

/** The first request brings the bounds, and each further one but the last a piece. */
export async function unpackPiece(
  { transfer, first, last }: { transfer: number; first: boolean; last: boolean },
  value: unknown,
): Promise<void> {
  if (first) {
    const archive = tar.extract();
    const unpacking: Unpacking = { archive, done: placeAll(archive, value as Bounds), close: () => archive.destroy() };
    unpacking.done.catch(() => {}); // The next piece hears of it.
    return keep(transfer, unpacking);
  }
  const { archive, done } = recall<Unpacking>(transfer);
  if (last) {
    archive.end(undefined);
    await done.finally(() => forget(transfer));
  } else if (!archive.write(Buffer.from(value as Uint8Array))) {
    await new Promise<void>((resolve, reject) => {
      archive.once("drain", resolve);
      done.then(resolve, reject);
    });
  }
}
