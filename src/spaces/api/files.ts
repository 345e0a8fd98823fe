// A space's files, as the host sees them. The work is done by the file service inside the space.
import { z } from "zod";
import { contentSchema, pathSchema } from "../../protocol/fields.ts";
import type { FileRequest } from "../../protocol/file-messages.ts";
import { MAX_READ_BYTES, tooLargeToRead } from "../../protocol/files.ts";
import { FILE_PIECE_BYTES } from "../../protocol/frames.ts";
import { InOrder } from "../../protocol/in-order.ts";
import { type Edit, editsSchema } from "../../protocol/operations.ts";
import { parse } from "../../protocol/parse.ts";
import { checkAnswer, type FileService } from "../guest/file-service.ts";
import { type FileWatch, type WatchOptions, watchFolder } from "./file-watch.ts";

const matchesSchema = z.array(z.object({ file: z.string(), line: z.number(), text: z.string() }));
const pathsSchema = z.array(z.string());
const pieceSchema = z.instanceof(Uint8Array);
const listOptions = z.strictObject({ recursive: z.boolean().optional() });

const entriesOptions = z.strictObject({ depth: z.int().min(1).optional() });
const entrySchema = z.object({
  name: z.string(),
  path: z.string(),
  type: z.enum(["file", "folder", "link", "other"]),
  size: z.number(),
  mode: z.number(),
  modifiedAt: z.number(),
  target: z.string().optional(),
});
const entriesSchema = z.array(entrySchema);

/** `path` is absolute, `mode` has the permission bits, `modifiedAt` is in milliseconds, and a link has a `target`. */
export type FileEntry = z.infer<typeof entrySchema>;

/** `first` until a piece has crossed. */
type Transfer = { path: string; transfer: number; first: boolean };

export type Match = z.infer<typeof matchesSchema>[number];

const checkPath = (path: unknown): string => parse(pathSchema, path, "path");

/** Relative paths start at /workspace. Operations on one space apply in the order in which they were called. */
export class Files {
  readonly #service: FileService;
  readonly #inOrder = new InOrder();

  /** @internal */
  constructor(service: FileService) {
    this.#service = service;
  }

  /** The file as UTF-8 text. */
  async read(path: string): Promise<string> {
    return (await this.#readWhole(path)).toString();
  }

  async readBytes(path: string): Promise<Uint8Array> {
    const { buffer, byteOffset, length } = await this.#readWhole(path);
    return new Uint8Array(buffer.slice(byteOffset, byteOffset + length));
  }

  /** Makes missing folders. The old content stays whole unless all of the new is written. */
  async write(path: string, content: string | Uint8Array): Promise<void> {
    const request = this.#newTransfer(path);
    const checked = parse(contentSchema, content, "content");
    const bytes = typeof checked === "string" ? Buffer.from(checked) : checked;
    await this.#inOrder.add(() => this.#writePieces(request, bytes, true));
  }

  /** Each `oldText` must occur exactly once. All edits apply, or none. */
  async edit(path: string, edits: Edit[]): Promise<void> {
    const request = { type: "edit", path: checkPath(path) } as const;
    const checked = parse(editsSchema, edits, "edits");
    await this.#inOrder.add(() => this.#service.ask(request, checked));
  }

  /** Deletes a file, or a folder with its contents. */
  async delete(path: string): Promise<void> {
    await this.#inOrder.add(() => this.#service.ask({ type: "delete", path: checkPath(path) }));
  }

  /** Sorted paths that begin with `path`. A folder's ends in a slash; with `recursive`, its files take its place. */
  async list(path?: string, options: { recursive?: boolean } = {}): Promise<string[]> {
    const { recursive = false } = parse(listOptions, options, "options");
    const request = { type: "list", path: path === undefined ? path : checkPath(path), recursive } as const;
    return checkAnswer(pathsSchema, await this.#inOrder.settled.then(() => this.#service.ask(request)));
  }

  /** A link is described, and not followed. */
  async stat(path: string): Promise<FileEntry> {
    return this.#ask(entrySchema, { type: "stat", path: checkPath(path) });
  }

  /** All that is in a folder, down to `depth` levels, each folder before its content. */
  async entries(path = ".", options: { depth?: number } = {}): Promise<FileEntry[]> {
    const { depth = 1 } = parse(entriesOptions, options, "options");
    return this.#ask(entriesSchema, { type: "entries", path: checkPath(path), depth });
  }

  /** Also makes the folders above it. Rejects with `file_exists` if the folder is there already. */
  async mkdir(path: string): Promise<FileEntry> {
    return this.#ask(entrySchema, { type: "mkdir", path: checkPath(path) });
  }

  /** Makes missing folders, and replaces a file at `to`. */
  async move(from: string, to: string): Promise<FileEntry> {
    return this.#ask(entrySchema, { type: "move", path: checkPath(from), to: checkPath(to) });
  }

  /** Resolves once it is watching the folder. The space stays awake until the watch ends. */
  async watch(path = ".", options: WatchOptions = {}): Promise<FileWatch> {
    const transfer = this.#newTransfer(path);
    return this.#inOrder.add(() => watchFolder(this.#service, transfer, options));
  }

  /** The lines that match a regular expression, in ripgrep's syntax. Skips `.git`, ignored and binary files. */
  async grep(pattern: string, path?: string): Promise<Match[]> {
    parse(pathSchema, pattern, "pattern");
    await this.#inOrder.settled;
    return checkAnswer(
      matchesSchema,
      await this.#service.ask({
        type: "grep",
        pattern,
        threads: this.#service.threads,
        path: path === undefined ? path : checkPath(path),
      }),
    );
  }

  /** A file of any size, in constant memory. */
  readStream(path: string): ReadableStream<Uint8Array> {
    const request = this.#newTransfer(path);
    const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
      const piece = await this.#readPiece(request);
      if (piece.length > 0) controller.enqueue(piece);
      if (piece.length < FILE_PIECE_BYTES) controller.close();
    };
    return new ReadableStream({
      start: () => this.#inOrder.settled,
      pull,
      cancel: () => this.#service.abandon(request),
    });
  }

  /** The file appears when the stream is closed; aborting it leaves the old content. */
  writeStream(path: string): WritableStream<Uint8Array | string> {
    const request = this.#newTransfer(path);
    return new WritableStream({
      start: () => this.#inOrder.settled,
      write: (chunk) => this.#writePieces(request, typeof chunk === "string" ? Buffer.from(chunk) : chunk, false),
      close: () => this.#writePieces(request, new Uint8Array(), true),
      abort: () => this.#service.abandon(request),
    });
  }

  async #ask<Schema extends z.ZodType>(schema: Schema, request: FileRequest): Promise<z.output<Schema>> {
    return checkAnswer(schema, await this.#inOrder.add(() => this.#service.ask(request)));
  }

  #newTransfer(path: string): Transfer {
    return { path: checkPath(path), transfer: this.#service.newTransfer(), first: true };
  }

  async #readPiece(request: Transfer): Promise<Uint8Array> {
    const piece = await this.#service.ask({ type: "read", ...request });
    request.first = false;
    return checkAnswer(pieceSchema, piece);
  }

  #readWhole(path: string): Promise<Buffer> {
    const request = this.#newTransfer(path);
    return this.#inOrder.add(async () => {
      const pieces: Uint8Array[] = [];
      for (let bytes = 0; bytes <= MAX_READ_BYTES; ) {
        const piece = await this.#readPiece(request);
        pieces.push(piece);
        bytes += piece.length;
        if (piece.length < FILE_PIECE_BYTES) return Buffer.concat(pieces);
      }
      await this.#service.abandon(request);
      throw tooLargeToRead(path);
    });
  }

  async #writePieces(request: Transfer, bytes: Uint8Array, last: boolean): Promise<void> {
    let start = 0;
    do {
      const piece = bytes.subarray(start, start + FILE_PIECE_BYTES);
      start += FILE_PIECE_BYTES;
      await this.#service.ask({ type: "write", ...request, last: last && start >= bytes.length }, piece);
      request.first = false;
    } while (start < bytes.length);
  }
}
