// Watches folders with inotify itself: `fs.watch` cannot tell a removal from a move, nor a write from a chmod.
import { dlopen } from "bun:ffi";
import fs from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { SpaceError } from "../../../src/protocol/errors.ts";
import { type FileRequest, PART_FILE } from "../../../src/protocol/file-messages.ts";
import { CLOEXEC, cString, libc, NONBLOCK } from "../libc.ts";
import { passOverClosed } from "./find.ts";
import { keep, recall } from "./sessions.ts";

type Event = { type: string; name: string; path: string };

const [MODIFY, ATTRIB, MOVED_FROM, MOVED_TO, CREATE, DELETE] = [0x2, 0x4, 0x40, 0x80, 0x100, 0x200];
const [MOVE_SELF, OVERFLOW, IGNORED, ONLY_FOLDER, NOT_UNLINKED, IS_FOLDER] = [
  0x800, 0x4000, 0x8000, 0x1000000, 0x4000000, 0x40000000,
];
const TYPES = new Map([
  [CREATE, "create"],
  [MOVED_TO, "create"],
  [MODIFY, "write"],
  [DELETE, "remove"],
  [MOVED_FROM, "rename"],
  [ATTRIB, "chmod"],
]);
const WANTED = [...TYPES.keys(), MOVE_SELF, ONLY_FOLDER, NOT_UNLINKED].reduce((all, bit) => all | bit);

const MAX_WATCHES = 32;
const MAX_FOLDERS = 10_000;
const MAX_WAITING = 10_000;
const INTERVAL = 20;

const inotify = dlopen("libc.so.6", {
  inotify_init1: { args: ["i32"], returns: "i32" },
  inotify_add_watch: { args: ["i32", "ptr", "u32"], returns: "i32" },
  inotify_rm_watch: { args: ["i32", "i32"], returns: "i32" },
}).symbols;

const scratch = Buffer.allocUnsafe(64 * 1024);
const watches = new Set<Watch>();

const tooMany = (problem: string): SpaceError => new SpaceError("file_failed", problem);
const overflow = (): SpaceError =>
  tooMany(
    `The watch fell over ${MAX_WAITING} events behind, and was ended. Read them sooner, or watch a narrower folder.`,
  );

class Watch {
  readonly #root: string;
  readonly #isRecursive: boolean;
  readonly #fd = inotify.inotify_init1(CLOEXEC | NONBLOCK);
  /** What the names in each folder begin with, by its watch descriptor. */
  readonly #prefixes = new Map<number, string>();
  readonly #timer = setInterval(() => this.poll(), INTERVAL);
  readonly #events: Event[] = [];
  #failure: unknown;
  #onNews = (): void => {};

  constructor(root: string, isRecursive: boolean) {
    this.#root = root;
    this.#isRecursive = isRecursive;
    watches.add(this);
    try {
      if (this.#fd < 0 || watches.size > MAX_WATCHES) throw tooMany("The space has too many watches. End some.");
      this.#add("", false);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Nothing once it has ended. */
  async next(): Promise<Event[] | undefined> {
    while (this.#events.length === 0 && watches.has(this))
      await new Promise<void>((resolve) => {
        this.#onNews = resolve;
      });
    if (this.#events.length > 0) return this.#events.splice(0);
    if (this.#failure) throw this.#failure;
    return undefined;
  }

  close(): void {
    if (!watches.delete(this)) return;
    clearInterval(this.#timer);
    libc.close(this.#fd);
    this.#onNews();
  }

  poll(): void {
    try {
      const count = libc.read(this.#fd, scratch, scratch.length);
      // An event is a watch descriptor, a mask, a cookie, and the length of the padded name that follows.
      for (let at = 0; at < count && watches.has(this); ) {
        const end = at + 16 + scratch.readUInt32LE(at + 12);
        this.#take(
          scratch.readInt32LE(at),
          scratch.readUInt32LE(at + 4),
          scratch.toString("utf8", at + 16, end).replace(/\0+$/, ""),
        );
        at = end;
      }
    } catch (error) {
      this.#failure = error;
      this.close();
    }
  }

  /** A file that this service has written arrives whole, which inotify takes for a creation alone. */
  noteWritten(folder: string, name: string): void {
    this.poll();
    const last = this.#events.at(-1);
    if (last?.type === "create" && `${fs.realpathSync(this.#root)}/${last.name}` === `${folder}/${name}`)
      this.#events.push({ ...last, type: "write" });
  }

  /** In a folder that `isNew`, things may have appeared before it was watched. */
  #add(prefix: string, isNew: boolean): void {
    const folder = `${this.#root}/${prefix}`;
    const descriptor =
      this.#prefixes.size < MAX_FOLDERS ? inotify.inotify_add_watch(this.#fd, cString(folder), WANTED) : -1;
    const entries = fs.readdirSync(folder, { withFileTypes: true });
    if (descriptor < 0)
      throw tooMany(`"${this.#root}" has too many folders to watch. Watch a narrower one, or leave out recursive.`);
    this.#prefixes.set(descriptor, prefix);
    for (const entry of entries) {
      if (isNew) this.#report("create", prefix + entry.name);
      if (entry.isDirectory()) this.#descend(prefix + entry.name, isNew);
    }
  }

  #descend(name: string, isNew: boolean): void {
    try {
      if (this.#isRecursive) this.#add(`${name}/`, isNew);
    } catch (error) {
      passOverClosed(error as NodeJS.ErrnoException);
    }
  }

  #take(descriptor: number, mask: number, base: string): void {
    if (mask & OVERFLOW) throw overflow();
    const prefix = this.#prefixes.get(descriptor);
    if (mask & IGNORED) this.#prefixes.delete(descriptor);
    if (prefix === "" && mask & (IGNORED | MOVE_SELF)) this.close();
    const type = TYPES.get(mask & ~IS_FOLDER);
    if (prefix === undefined || !type || !base || PART_FILE.test(base)) return;
    if (type === "chmod" && /^#\d+$/.test(base)) return; // A draft, which has no name yet.
    const name = prefix + base;
    this.#report(type, name);
    if (mask & IS_FOLDER && type === "create") this.#descend(name, (mask & CREATE) !== 0);
    if (!(mask & IS_FOLDER) || type !== "rename") return;
    for (const [inner, way] of this.#prefixes)
      if (way.startsWith(`${name}/`) && this.#prefixes.delete(inner)) inotify.inotify_rm_watch(this.#fd, inner);
  }

  #report(type: string, name: string): void {
    const last = this.#events.at(-1);
    if (last?.type === type && last.name === name) return;
    if (this.#events.length >= MAX_WAITING) throw overflow();
    this.#events.push({ type, name, path: resolve(this.#root, name) });
    this.#onNews();
  }
}

export function noteWritten(path: string): void {
  for (const watch of watches) watch.noteWritten(fs.realpathSync(dirname(path)), basename(path));
}

export function watch({ path, transfer, first, recursive }: Extract<FileRequest, { type: "watch" }>): unknown {
  return first ? keep(transfer, new Watch(resolve(path), recursive)) : recall<Watch>(transfer).next();
}
