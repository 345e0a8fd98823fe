// `sandbox.files`, but for content: the service filesystem.Filesystem, on `space.files`.
import { posix } from "node:path";
import { z } from "zod";
import { SpaceError } from "../../protocol/errors.ts";
import type { FileEntry } from "../../spaces/files.ts";
import { read, type Service } from "./connect.ts";
import { absolute, inSpace, USER } from "./paths.ts";

const located = z.object({ path: z.string().default("") });
const listing = located.extend({ depth: z.int().min(1).default(1) });
const move = z.object({ source: z.string(), destination: z.string() });
const watch = located.extend({ recursive: z.boolean().optional(), includeEntry: z.boolean().optional() });

const TYPES = {
  file: ["FILE_TYPE_FILE", "-"],
  other: ["FILE_TYPE_FILE", "?"],
  folder: ["FILE_TYPE_DIRECTORY", "d"],
  link: ["FILE_TYPE_SYMLINK", "L"],
};

/** `within` is the path that the client gave, at or above the entry's. */
function entryOf({ type, path: own, size, mode, modifiedAt, target }: FileEntry, within: string): object {
  const path = posix.join(absolute(within), posix.relative(inSpace(within), own));
  const [name, letter] = TYPES[type];
  return {
    name: posix.basename(path),
    type: name,
    path,
    size: String(size),
    mode: mode & 0o777,
    permissions: letter + "rwxrwxrwx".replace(/./g, (bit, at) => (mode & (0o400 >> at) ? bit : "-")),
    owner: USER,
    group: USER,
    modifiedTime: new Date(modifiedAt),
    symlinkTarget: target,
  };
}

/** What would be below a file is missing too. */
function unlessMissing(error: unknown): undefined {
  if (!(error instanceof SpaceError && ["file_not_found", "not_a_folder"].includes(error.code))) throw error;
}

export const filesystem: Service = {
  methods: {
    async Stat({ space }, request) {
      const { path } = read(located, request);
      const found = await space.files.stat(inSpace(path)).catch(unlessMissing);
      if (found) return { entry: entryOf(found, path) };
      throw new SpaceError("file_not_found", `"${absolute(path)}" does not exist.`);
    },
    async ListDir({ space }, request) {
      const { path, depth } = read(listing, request);
      return { entries: (await space.files.entries(inSpace(path), { depth })).map((entry) => entryOf(entry, path)) };
    },
    async MakeDir({ space }, request) {
      const { path } = read(located, request);
      return { entry: entryOf(await space.files.mkdir(inSpace(path)), path) };
    },
    async Move({ space }, request) {
      const { source, destination } = read(move, request);
      return { entry: entryOf(await space.files.move(inSpace(source), inSpace(destination)), destination) };
    },
    async Remove({ space }, request) {
      await space.files.delete(inSpace(read(located, request).path)).catch(unlessMissing);
      return {};
    },
  },
  streams: {
    async WatchDir({ space }, request, { send, keepAlive, signal }) {
      const { path, recursive, includeEntry } = read(watch, request);
      const events = await space.files.watch(inSpace(path), { recursive, signal });
      send({ start: {} });
      keepAlive({ keepalive: {} });
      for await (const { name, type, path: changed } of events) {
        const found = includeEntry ? await space.files.stat(changed).catch(unlessMissing) : undefined;
        send({ filesystem: { name, type: `EVENT_TYPE_${type.toUpperCase()}`, entry: found && entryOf(found, path) } });
      }
    },
  },
};
