// What the host and a container's steward say to each other, as frames on the container's stdio.
// Each connection to HOST_SOCKET is a channel. A sender has `WINDOW` bytes of credit on each, so none holds up another.
import type { ResolvedLimits } from "./options.ts";

export const WINDOW = 256 * 1024;
/** More connections than this wait their turn. */
export const MAX_CHANNELS = 1024;

/** HOST_SOCKET is a link to this, as GUEST_ROOT may be read-only. */
export const STEWARD_SOCKET = "/dev/shm/.host.sock";

/** `data` has bytes for a body. `end` says that no more will follow, and `close` that none are read either. */
export type ChannelMessage =
  { type: "data" | "end" | "close"; channel: number } | { type: "credit"; channel: number; bytes: number };

export type StewardSetup = {
  limits: Pick<ResolvedLimits, "memoryMb" | "processes" | "diskMb">;
  /** The space's own folders that the container's memory cap counts. */
  inMemory: string[];
  /** Those that have no size of their own, and are held to `diskMb` by counting. */
  onDisk: string[];
  /** The targets of its mounts, which have no disk limit. */
  mounts: string[];
  /** See `Confinement`. */
  noExec: boolean;
  /** Paths for the steward to describe before any guest code runs. */
  places: string[];
};

export type ToSteward =
  | ChannelMessage
  /** Has a `StewardSetup` for a body, and is answered with `ready`. */
  | { type: "setup" }
  /** Ends every process and starts a supervisor. It is answered with `started`. */
  | { type: "start"; typescript: boolean }
  | { type: "watch"; closely: boolean }
  /** These are answered in order, with `inspected` and `measured`. */
  | { type: "inspect" | "measure" };

/** What guest/bun/steward/move-in.ts is to do besides, as root in an image that is being made. */
export type Furnishing = {
  user: { uid: number; gid: number };
  /** Empty folders for the user to own, and links by their paths. */
  folders: string[];
  links: Record<string, string>;
  /** What a policy takes out of the image, and the script that stands in for a refused program. */
  covers?: { refused: string[]; hidden: string[]; refusal: string };
};

/** One program: the `files` that hold it, by hard link or copy, and all `names`, which are paths and include links. */
export type Program = { files: string[]; names: string[] };

/** All that an image holds. `runtimes` are the paths that a space cannot run without. */
export type Survey = {
  entries: [path: string, kind: "file" | "folder" | "link"][];
  links: [path: string, target: string][];
  programs: Program[];
  runtimes: string[];
};

/** What guest/bun/steward/plant.ts is to make. Each `place` is a folder in its own container. */
export type Planting = {
  /** Paths in the space below `target`, each with a file's content in base64, or null for a folder. */
  seeds: { place: string; target: string; entries: [path: string, content: string | null][] }[];
  standIns?: { place: string; refusal: string };
};
