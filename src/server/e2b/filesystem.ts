// `sandbox.files`, but for content: the service filesystem.Filesystem, on `space.files`.
import { posix } from "node:path";
import { z } from "zod";
import { SpaceError } from "../../protocol/errors.ts";
import type { FileEntry } from "../../spaces/api/files.ts";
import { read, type Service } from "./connect.ts";
import { refusal } from "./errors.ts";
import { absolute, inSpace, USER } from "./paths.ts";

const located = z.object({ path: z.string().default("") });
const listing = located.extend({ depth: z.int().min(1).default(1) });
const move = z.object({ source: z.string(), destination: z.string() });

const TYPES = {
  file: ["FILE_TYPE_FILE", "-"],
  other: ["FILE_TYPE_FILE", "?"],
  folder: ["FILE_TYPE_DIRECTORY", "d"],
  link: ["FILE_TYPE_SYMLINK", "L"],
};

const bitsOf = (mode: number): string => "rwxrwxrwx".replace(/./g, (bit, at) => (mode & (0o400 >> at) ? bit : "-"));
const PERMISSIONS = Array.from({ length: 0o1000 }, (_, mode) => bitsOf(mode));

/** For the entries at or below the path that the client gave, which is how it gets them. */
export function describer(given: string): (entry: FileEntry) => object {
  const [shown, actual] = [absolute(given), inSpace(given)];
  return ({ type, path: own, size, mode, modifiedAt, target }) => {
    const path = shown + own.slice(actual.length);
    const [name, letter] = TYPES[type];
    return {
      name: posix.basename(path),
      type: name,
      path,
      size: String(size),
      mode: mode & 0o777,
      permissions: `${letter}${PERMISSIONS[mode & 0o777]}`,
      owner: USER,
      group: USER,
      modifiedTime: new Date(modifiedAt).toISOString(),
      symlinkTarget: target,
    };
  };
}

/** What would be below a file is missing too. */
export function unlessMissing(error: unknown): undefined {
  if (!(error instanceof SpaceError && ["file_not_found", "not_a_folder"].includes(error.code))) throw error;
}

export const filesystem: Service = {
  methods: {
    async Stat({ space }, request) {
      const { path } = read(located, request);
      const found = await space.files.stat(inSpace(path)).catch(unlessMissing);
      if (found) return { entry: describer(path)(found) };
      throw new SpaceError("file_not_found", `"${absolute(path)}" does not exist.`);
    },
    async ListDir({ space }, request) {
      const { path, depth } = read(listing, request);
      return { entries: (await space.files.entries(inSpace(path), { depth })).map(describer(path)) };
    },
    async MakeDir({ space }, request) {
      const { path } = read(located, request);
      const made = await space.files.mkdir(inSpace(path)).catch(async (error) => {
        // The SDKs take "it exists" to mean that the folder is there.
        const isFile = error.code === "file_exists" && (await space.files.stat(inSpace(path)))?.type === "file";
        throw isFile ? refusal(`"${absolute(path)}" is a file. Remove it, or choose another path.`) : error;
      });
      return { entry: describer(path)(made) };
    },
    async Move({ space }, request) {
      const { source, destination } = read(move, request);
      return { entry: describer(destination)(await space.files.move(inSpace(source), inSpace(destination))) };
    },
    async Remove({ space }, request) {
      await space.files.delete(inSpace(read(located, request).path)).catch(unlessMissing);
      return {};
    },
  },
};
