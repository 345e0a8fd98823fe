// Reads and writes, a piece at a time. A write goes to a draft that replaces its target at the end,
// so a full disk or a broken stream leaves the old content whole.
import fs from "node:fs";
import { dirname, resolve } from "node:path";
import { SpaceError } from "../../../src/protocol/errors.ts";
import { FILE_PIECE_BYTES } from "../../../src/protocol/frames.ts";
import { type Draft, openDraft, publish } from "./draft.ts";
import { noteWritten } from "./watch.ts";

type Transfer = { fd: number } | Draft;

type Piece = { path: string; transfer: number; first: boolean };

const transfers = new Map<number, Transfer>();

const scratch = Buffer.allocUnsafe(FILE_PIECE_BYTES);

function requireFile(path: string, stats: fs.Stats): void {
  if (stats.isDirectory()) throw new SpaceError("is_a_folder", `"${path}" is a folder. Name a file in it.`);
  if (!stats.isFile())
    throw new SpaceError("file_failed", `"${path}" is a device, pipe or socket. Name a regular file.`);
}

export function requireReadable(path: string, maxBytes = Infinity): void {
  const stats = fs.statSync(path);
  requireFile(path, stats);
  if (stats.size > maxBytes) {
    throw new SpaceError(
      "file_too_large",
      `"${path}" is larger than ${maxBytes / 2 ** 20} MiB. Read it in parts, with Bun.file(path) or open(path).`,
    );
  }
}

function openForReading(path: string): Transfer {
  requireReadable(path);
  return { fd: fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK) };
}

/** The file that a write reaches, through links, whether or not it exists yet. */
function writeTarget(path: string): string {
  if (!fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return path;
  return writeTarget(resolve(fs.realpathSync(dirname(path)), fs.readlinkSync(path)));
}

function openForWriting(path: string): Transfer {
  const existing = fs.statSync(path, { throwIfNoEntry: false });
  if (existing) {
    requireFile(path, existing);
    fs.accessSync(path, fs.constants.W_OK);
  }
  if (path.endsWith("/")) throw new SpaceError("file_failed", `"${path}" ends in a slash. Name a file.`);
  const draft = openDraft(writeTarget(path));
  if (existing) fs.fchmodSync(draft.fd, existing.mode);
  return draft;
}

export function abandon(id: number): void {
  const transfer = transfers.get(id);
  if (!transfer) return;
  transfers.delete(id);
  fs.closeSync(transfer.fd);
  if ("name" in transfer && transfer.name) fs.rmSync(transfer.name, { force: true });
}

function resume({ path, transfer: id, first }: Piece, open: (path: string) => Transfer): Transfer {
  const transfer = first ? open(path) : transfers.get(id);
  if (!transfer)
    throw new SpaceError(
      "file_failed",
      `The transfer of "${path}" was cut off, because the space's file service was killed. Start it again.`,
    );
  transfers.set(id, transfer);
  return transfer;
}

export function readPiece(request: Piece): Uint8Array {
  const transfer = resume(request, openForReading);
  const piece = scratch;
  let filled = 0;
  for (let count = -1; count !== 0 && filled < piece.length; filled += count) {
    count = fs.readSync(transfer.fd, piece, filled, piece.length - filled, null);
  }
  if (filled < piece.length) abandon(request.transfer);
  return new Uint8Array(piece.subarray(0, filled));
}

export function writePiece(request: Piece & { last: boolean }, piece: Uint8Array): void {
  const { transfer: id, last } = request;
  const transfer = resume(request, openForWriting);
  try {
    for (let written = 0; written < piece.length; ) written += fs.writeSync(transfer.fd, piece, written);
    if (last && "target" in transfer) {
      publish(transfer);
      noteWritten(transfer.target);
    }
  } catch (error) {
    abandon(id);
    throw error;
  }
  if (last) abandon(id);
}

/** Writes a whole file from within this process. The host's transfer numbers are never negative. */
export function writeWhole(path: string, content: Uint8Array): void {
  writePiece({ path, transfer: -1, first: true, last: true }, content);
}

export function readWhole(path: string): Buffer {
  requireReadable(path);
  return fs.readFileSync(path);
}
