// What a container backend provides. `ContainerSandbox` makes a `Sandbox` of it, by speaking to the steward
// (guest/bun/steward/) over one stream. There are two shapes:
//
// - The steward is process 1 (`STEWARD_COMMAND`), in an image where `install` has been run. It ends with its stream.
// - Process 1 only waits (`IDLE_COMMAND`), and each `attach` executes `VISIT_COMMAND` beside it. That ends all older
//   processes and installs the guest's files in GUEST_ROOT, which must be an empty, writable and executable folder.
//   So the container outlives its host, and any other host finds the files.
//
// Either needs writable folders at /workspace, /tmp and /dev/shm, no other way to gain privileges, and a memory
// cap of `memoryCap`. The steward holds programs to `memoryMb`, and adds the system call filter.
import type { Duplex } from "node:stream";

export type Stdio = {
  /** The process's stdin and stdout. It closes when the process ends, and must not keep the host process alive. */
  stream: Duplex;
  /** The start of what it wrote to stderr. */
  complaint(): string;
};

export interface Container {
  /** For messages. */
  readonly image: string;
  /** Whether it has the second shape. Guest code can then kill or stop the steward, and `attach` is called again. */
  readonly isVisited: boolean;
  /** Rejects with the cause and the fix. */
  attach(): Promise<Stdio>;
  /** Asked when a stream has closed: why the container is gone, or nothing if it still runs. Never rejects. */
  explainEnd(): Promise<Error | undefined>;
  /** As in `Sandbox`. */
  claimDisk(): string | Promise<string>;
  /** As in `Sandbox`. The stream is closed already. */
  destroy(): Promise<void>;
}
