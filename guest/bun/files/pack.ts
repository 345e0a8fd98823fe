// Packs the space's own files as a tar, a piece at a time.
import { isUtf8 } from "node:buffer";
import fs from "node:fs";
import tar from "tar-stream";
import { SpaceError } from "../../../src/protocol/errors.ts";
import type { Bounds } from "../../../src/protocol/file-messages.ts";
import { FILE_PIECE_BYTES } from "../../../src/protocol/frames.ts";
import { ARCHIVED, hiddenPaths } from "./own-files.ts";
import { keep, recall } from "./sessions.ts";

const SET_ID = 0o6000;

type Packing = { chunks: AsyncIterator<Uint8Array>; close(): void };

/** The space may have closed a file or folder of its own, which is then opened for as long as `use` takes. */
async function whileOpen(path: string, { mode }: fs.Stats, needed: number, use: () => Promise<void>): Promise<void> {
  if ((mode & needed) === needed) return use();
  fs.chmodSync(path, mode | needed);
  try {
    await use();
  } finally {
    fs.chmodSync(path, mode);
  }
}

/** Exactly `size` bytes, whatever happens to the file meanwhile. */
function* contentOf(path: string, size: number): Generator<Buffer> {
  const fd = fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK | fs.constants.O_NOFOLLOW);
  try {
    for (let at = 0; at < size; at += FILE_PIECE_BYTES) {
      const piece = Buffer.alloc(Math.min(FILE_PIECE_BYTES, size - at));
      fs.readSync(fd, piece, 0, piece.length, at);
      yield piece;
    }
  } finally {
    fs.closeSync(fd);
  }
}

function textOf(name: Buffer, path: string): string {
  if (isUtf8(name)) return name.toString();
  throw new SpaceError(
    "file_failed",
    `"${path}" has the name "${name}", which is not valid UTF-8. Rename or delete it.`,
  );
}

async function addAll(archive: tar.Pack, { mounts }: Bounds): Promise<void> {
  const skipped = new Set([...hiddenPaths(), ...mounts.map(({ target }) => target)]);
  const firstNames = new Map<string, string>();

  const put = async (header: Partial<tar.Header> & { name: string }, content: Iterable<Buffer> = []): Promise<void> => {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const entry = archive.entry(header, (error) => (error ? reject(error) : resolve())).on("error", reject);
    for (const piece of content)
      if (!entry.write(piece))
        await Promise.race([promise, new Promise<void>((drained) => entry.once("drain", drained))]);
    if (header.type === "file") entry.end(undefined);
    await promise;
  };

  const add = async (path: string, name: string): Promise<void> => {
    const stats = skipped.has(path) ? undefined : fs.lstatSync(path, { throwIfNoEntry: false });
    if (!stats) return;
    // The plain header has only whole seconds.
    const header = {
      name,
      mode: stats.mode & ~SET_ID,
      mtime: stats.mtime,
      pax: { mtime: String(stats.mtimeMs / 1000) },
    };
    const identity = `${stats.dev}:${stats.ino}`;
    const linkname = firstNames.get(identity);
    if (stats.isSymbolicLink()) {
      await put({ ...header, type: "symlink", linkname: textOf(fs.readlinkSync(path, "buffer"), path) });
    } else if (stats.isDirectory()) {
      await put({ ...header, type: "directory" });
      await whileOpen(path, stats, 0o500, async () => {
        const names = fs.readdirSync(path, "buffer").map((inner) => textOf(Buffer.from(inner), path));
        for (const inner of names.sort()) await add(`${path}/${inner}`, `${name}/${inner}`);
      });
    } else if (linkname) {
      await put({ ...header, type: "link", linkname });
    } else if (stats.isFile()) {
      if (stats.nlink > 1) firstNames.set(identity, name);
      await whileOpen(path, stats, 0o400, () =>
        put({ ...header, type: "file", size: stats.size }, contentOf(path, stats.size)),
      );
    }
  };

  for (const [name, path] of ARCHIVED) await add(path, name);
  archive.finalize();
}

/** An empty piece is the last. */
export async function packPiece(
  { transfer, first }: { transfer: number; first: boolean },
  bounds: Bounds,
): Promise<Uint8Array> {
  if (first) {
    const archive = tar.pack();
    const packing: Packing = {
      chunks: (archive as AsyncIterable<Uint8Array>)[Symbol.asyncIterator](),
      close: () => archive.destroy(),
    };
    keep(transfer, packing);
    addAll(archive, bounds).catch((error) => archive.destroy(error));
  }
  const { chunks } = recall<Packing>(transfer);
  const gathered: Uint8Array[] = [];
  for (let bytes = 0; bytes < FILE_PIECE_BYTES; ) {
    const { done, value } = await chunks.next();
    if (done) break;
    gathered.push(value);
    bytes += value.length;
  }
  return Buffer.concat(gathered);
}
