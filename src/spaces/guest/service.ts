// A long-lived program in the guest that takes requests: a kernel, or the file service.

import { deferred } from "../../protocol/deadline.ts";
import { GUEST_ROOT } from "../../protocol/layout.ts";
import type { KernelLanguage } from "../../protocol/options.ts";
import { type Connection, Disconnected } from "./connection.ts";
import { GuestProcess, type Supervisor } from "./supervisor.ts";

export type ServiceKind = KernelLanguage | "files";

const PYTHON_KERNEL = "from agent_spaces.kernel import main; main()";

export function serviceCommand(kind: ServiceKind, python: string): string[] {
  if (kind === "python") return [python, "-c", PYTHON_KERNEL];
  return [`${GUEST_ROOT}/bin/bun`, "--no-install", `${GUEST_ROOT}/${kind === "files" ? "files" : "kernel"}.cjs`];
}

export class Service extends GuestProcess {
  readonly supervisor: Supervisor;
  /** Called with each connection that nothing is waiting for yet. */
  onSpare: ((connection: Connection) => void) | undefined;
  #connection = deferred<Connection>();
  #attached: Connection | undefined;
  #isAwaited = false;

  constructor(supervisor: Supervisor) {
    super();
    this.supervisor = supervisor;
    void this.ended.then(() => {
      this.#connection.reject(new Disconnected());
      this.#attached?.destroy();
    });
  }

  /** Its connection, if it is up and nothing has asked for it yet. */
  get spare(): Connection | undefined {
    return this.#isAwaited ? undefined : this.#attached;
  }

  /** Rejects with `Disconnected` if the process ends first. */
  connection(): Promise<Connection> {
    this.#isAwaited = true;
    return this.#connection.promise;
  }

  attach(connection: Connection): void {
    if (this.#attached) return; // Another program of the guest claims to be this one.
    this.#attached = connection;
    this.#connection.resolve(connection);
    if (!this.#isAwaited) this.onSpare?.(connection);
  }

  /** A fresh kernel connects anew for each run. */
  expectAnother(): void {
    this.#connection = deferred();
    this.#isAwaited = false;
    this.#attached = undefined;
    if (this.ending) this.#connection.reject(new Disconnected());
  }
}
