// What the host asks of a guest's file service.

/** The pieces of one read or write share a `transfer` number. */
export type FileRequest =
  | { type: "read"; path: string; transfer: number; first: boolean }
  | { type: "write"; path: string; transfer: number; first: boolean; last: boolean }
  | { type: "abandon"; path: string; transfer: number }
  // The body is `Edit[]`.
  | { type: "edit"; path: string }
  | { type: "delete"; path: string }
  | { type: "list"; path?: string; recursive: boolean }
  | { type: "grep"; path?: string; pattern: string; threads: number }
  | { type: "stat"; path: string }
  | { type: "entries"; path: string; depth: number }
  | { type: "mkdir"; path: string }
  | { type: "move"; path: string; to: string }
  // The first starts to watch, and each later one is answered when there are events.
  | { type: "watch"; path: string; transfer: number; first: boolean; recursive: boolean }
  // The bodies are `Bounds`, but for the later pieces of an archive.
  | { type: "pack"; path: string; transfer: number; first: boolean }
  | { type: "unpack"; path: string; transfer: number; first: boolean; last: boolean }
  | { type: "changed"; path: string; since: number }
  // The body is the tool's input.
  | { type: "tool"; name: WorkspaceTool; threads: number; run: string };

/** What a walk over all of a space's files must know of it. Paths and patterns are absolute. */
export type Bounds = {
  mounts: { target: string; writable: boolean }[];
  /** The guarded files that a new space has already. */
  placed?: string[];
  /** What policy.files says of the files of an archive. */
  readOnly?: string[];
  hidden?: string[];
};

/** The name that a written file has for a moment, before it takes its target's place. */
export const PART_FILE = /^\.space-[0-9a-f]{8}\.part$/;

export type WorkspaceTool = "list_files" | "read_file" | "write_file" | "edit_file" | "grep_file" | "largest_files";
