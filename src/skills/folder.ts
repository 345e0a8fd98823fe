// A folder on the host that a guest may be changing through a mount. No link in it is ever followed.
import * as fs from "node:fs";
import { writeFile } from "node:fs/promises";
import { join, parse, sep } from "node:path";
import { IS_WINDOWS } from "../host.ts";
import { SpaceError } from "../protocol/errors.ts";

const { O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_RDONLY } = fs.constants;
const IS_LINUX = process.platform === "linux";
/** O_PATH needs no right to list the folder. */
const AS_FOLDER = (IS_LINUX ? 0o10000000 : O_RDONLY) | O_DIRECTORY;
const MAX_DEPTH = 64;

/** What `act` gives, or nothing if it fails with one of `codes`. */
export function unless<Value>(codes: string[], act: () => Value): Value | undefined {
  try {
    return act();
  } catch (error) {
    if (codes.includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}

export class Folder {
  readonly path: string;
  readonly #descriptor: number;

  private constructor(path: string, descriptor: number) {
    this.path = path;
    this.#descriptor = descriptor;
  }

  /** `path` is absolute. A link on the way counts only where root made it, since no space acts as root. */
  static open(path: string, create = false): Folder | undefined {
    const { root } = parse(path);
    let folder: Folder | undefined = new Folder(root, fs.openSync(root, AS_FOLDER));
    for (const name of path.slice(root.length).split(sep).filter(Boolean)) {
      const parent: Folder = folder;
      try {
        // Windows gives every file the user 0.
        const isTrusted = !IS_WINDOWS && parent.stat(name)?.uid === 0 && fs.fstatSync(parent.#descriptor).uid === 0;
        folder = parent.#child(name, create, isTrusted);
      } finally {
        parent.close();
      }
      if (!folder) return undefined;
    }
    return folder;
  }

  close(): void {
    fs.closeSync(this.#descriptor);
  }

  /** What `use` makes of a folder below this one, or nothing if there is none. */
  in<Value>(names: string[], use: (folder: Folder) => Value, create = false): Value | undefined {
    const [name, ...rest] = names;
    if (name === undefined) return use(this);
    const child = this.#child(name, create);
    if (!child) return undefined;
    let value: Value | undefined;
    try {
      value = child.in(rest, use, create);
      return value instanceof Promise ? (value.finally(() => child.close()) as Value) : value;
    } finally {
      if (!(value instanceof Promise)) child.close();
    }
  }

  entries(): fs.Dirent[] {
    return fs.readdirSync(this.#self, { withFileTypes: true }).sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  stat(path: string): fs.Stats | undefined {
    return this.#atFile(path, (at) => fs.lstatSync(at, { throwIfNoEntry: false }));
  }

  read(path: string, maxBytes: number): Buffer | undefined {
    const refuse = (problem: string): Error => new SpaceError("invalid_skill", `${join(this.path, path)} ${problem}`);
    return this.#atFile(path, (at) => {
      if (fs.lstatSync(at, { throwIfNoEntry: false })?.isSymbolicLink())
        throw refuse("is a link, which is not followed. Put the file itself there.");
      const descriptor = unless(["ENOENT"], () => fs.openSync(at, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
      if (descriptor === undefined) return undefined;
      try {
        const stats = fs.fstatSync(descriptor);
        if (!stats.isFile()) throw refuse("is not a regular file.");
        if (stats.size > maxBytes) throw refuse(`is larger than ${Math.floor(maxBytes / 1024)} KiB. Make it smaller.`);
        const content = Buffer.alloc(stats.size);
        return content.subarray(0, fs.readSync(descriptor, content, 0, stats.size, 0));
      } finally {
        fs.closeSync(descriptor);
      }
    });
  }

  /** Writes a new file, and makes its folders. It fails if the name is taken. */
  async create(path: string, content: string | Uint8Array, mode = 0o666): Promise<void> {
    await this.#atFile(path, (at) => writeFile(at, content, { flag: "wx", mode, flush: true }), true);
  }

  /** Makes a folder, and says whether this call was the one that made it. */
  claim(path: string): boolean {
    return this.#atFile(path, (at) => unless(["EEXIST"], () => fs.mkdirSync(at) ?? true), true) ?? false;
  }

  /** False if there is nothing at `from`. */
  move(from: string, to: string): boolean {
    const rename = (source: string): boolean | undefined =>
      this.#atFile(to, (target) => unless(["ENOENT"], () => fs.renameSync(source, target) ?? true), true);
    return this.#atFile(from, rename) ?? false;
  }

  /** Removes a file, a link, or a folder with all that it holds. */
  remove(path: string, depth = 0): void {
    if (depth > MAX_DEPTH) throw new SpaceError("invalid_skill", `${this.path} is nested too deeply to remove.`);
    const isFolder = this.stat(path)?.isDirectory();
    if (isFolder)
      this.in(path.split("/"), (folder) => {
        for (const { name } of folder.entries()) folder.remove(name, depth + 1);
      });
    this.#atFile(path, (at) => unless(["ENOENT"], () => (isFolder ? fs.rmdirSync(at) : fs.unlinkSync(at))));
  }

  /** Linux names an open folder by its descriptor, so that nothing can be swapped in between two steps. */
  get #self(): string {
    return IS_LINUX ? `/proc/self/fd/${this.#descriptor}` : this.path;
  }

  #at(name: string): string {
    if (/^\.{0,2}$|[/\0]/.test(name) || name.includes(sep))
      throw new SpaceError("invalid_skill", `A path in ${this.path} leaves its folder. Name a file inside it.`);
    return `${this.#self}/${name}`;
  }

  #atFile<Value>(path: string, use: (at: string) => Value, create = false): Value | undefined {
    const names = path.split("/");
    const last = names.pop() ?? "";
    return this.in(names, (folder) => use(folder.#at(last)), create);
  }

  #child(name: string, create: boolean, mayBeLink = false): Folder | undefined {
    const [at, path] = [this.#at(name), join(this.path, name)];
    if (create && !this.stat(name)) unless(["EEXIST"], () => fs.mkdirSync(at));
    const open = (): number => fs.openSync(at, AS_FOLDER | (mayBeLink ? 0 : O_NOFOLLOW));
    // Windows has neither flag.
    const descriptor =
      IS_WINDOWS && !this.stat(name)?.isDirectory() ? undefined : unless(["ENOENT", "ENOTDIR", "ELOOP"], open);
    if (descriptor !== undefined) return new Folder(path, descriptor);
    const stats = this.stat(name);
    if (!stats && !create) return undefined;
    const problem = stats?.isSymbolicLink()
      ? "is a link, which is not followed, since a space could have made it. Use the folder itself, or a copy."
      : "is not a folder.";
    throw new SpaceError("invalid_skill", `${path} ${problem}`);
  }
}
