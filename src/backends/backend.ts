// What every backend provides. A backend only starts a guest and yields its connections:
// runs, files and tool calls all ride on those, and are written once, above this contract.
import type { Duplex } from "node:stream";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import type { Limits, Mount } from "../protocol/options.ts";
import type { CommandRules, FileRules } from "../protocol/policy.ts";

export type Check = { name: string; ok: boolean; detail: string; fix?: string };

export function failedCheck(name: string, error: unknown): Check {
  const fix = error instanceof SpaceError ? error.fix : undefined;
  return {
    name,
    ok: false,
    detail: messageOf(error)
      .replace(fix ?? "", "")
      .trim(),
    ...(fix && { fix }),
  };
}

/** What cannot change once a sandbox has started. `limits` holds only those that were asked for. */
export type SandboxSpec = {
  mounts: Mount[];
  /** Keeps its files in `folder`: on the disk of that `name`, or on a new one. No mount may show the folder above. */
  disk?: { folder: string; name?: string };
  commands?: CommandRules;
  files?: FileRules;
  /** What the space starts with. A backend places those that `files` guards, as they cannot be written later. */
  initialFiles?: Record<string, string | Uint8Array>;
  limits: Pick<Limits, "memoryMb" | "processes" | "cpus" | "diskMb">;
};

/** `crowded`: the process limit was touched, which a program may cope with. `processes`: it stays there. `files`: too many, or on a disk too large. */
export type Breach = "memory" | "crowded" | "processes" | "files";

export type Usage = { bytes: number; files: number };

export type SandboxEvents = {
  /** The guest has connected to `HOST_SOCKET`. The stream must not keep the host process alive. */
  onConnection(stream: Duplex): void;
  /** A limit was passed. For memory, a process is being killed; the others are left to the listener. */
  onBreach(breach: Breach): void;
  /** The sandbox has ended without being told to. */
  onEnd(error: Error): void;
};

/** What a backend may start ahead, if it can. */
export type Hints = { typescript: boolean };

export interface Sandbox {
  /** Guest code or the file service is about to run; watch the limits closely until the returned function is called. */
  watch(purpose?: "files"): () => void;
  /** Whether the disk limit leaves room for the host to add this at an absolute path. It is counted if need be, and then a breach is reported. */
  reserve(path: string, wanted: Usage): boolean | Promise<boolean>;
  /** Checks the limits now, reporting to `onBreach`, and gives the number of processes and threads. */
  inspect(): number | Promise<number>;
  /** Ends every process and starts a new supervisor. Files are kept. */
  restart(): void;
  /** The name of its disk, which from now on outlives it. */
  claimDisk(): string | Promise<string>;
  /** Ends every process and removes all that the sandbox used. Never rejects. */
  destroy(): Promise<void>;
}

/** A spec that has been checked against this machine. Sandboxes of plans with one `key` are interchangeable. */
export type Plan = {
  key: string;
  /** Variables that the guest's runtimes need, PATH among them. */
  env: Record<string, string>;
  /** The interpreter's path in the guest, or why there is none. */
  python: string | Error;
  /** The initial files that a sandbox has from its start. */
  placed: string[];
  /** Where the mounts are in the guest. */
  mounts: { target: string; writable: boolean }[];
  /** How long `start` may take, if that is longer than usual. */
  startTime?: number;
  start(events: SandboxEvents, hints: Hints): Promise<Sandbox>;
};

export interface Backend {
  readonly name: string;
  /** Rejects with the cause and the fix if the spec cannot be honoured in full. */
  plan(spec: SandboxSpec): Promise<Plan>;
  /** No sandbox may be using them. */
  removeDisks(folder: string, which: { only: string } | { except: string[] }): Promise<void>;
  /** What the backend found on this machine, and how it enforces each limit. Never rejects. */
  checks(): Promise<Check[]>;
}
