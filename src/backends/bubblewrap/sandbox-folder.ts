// A sandbox's own folder on the host, with the socket that its guest connects to.
import { once } from "node:events";
import { chmodSync, chownSync, closeSync, mkdirSync, openSync } from "node:fs";
import { rm } from "node:fs/promises";
import { createServer, type Server, type Socket } from "node:net";
import type { Identity } from "../identity.ts";

export class SandboxFolder {
  readonly path: string;
  readonly #user: Identity | undefined;
  #fd: number | undefined;
  #server: Server | undefined;

  constructor(path: string, user: Identity | undefined) {
    this.path = path;
    this.#user = user;
  }

  make(): void {
    mkdirSync(this.path, { mode: 0o700 });
    if (!this.#user) return;
    // The user may pass through, but not plant a link where root is about to write.
    chownSync(this.path, 0, this.#user.gid);
    chmodSync(this.path, 0o710);
  }

  /** Gives the socket's path. Only the sandbox's user can open it: whoever connects can call the space's tools. */
  async listen(accept: (stream: Socket) => void): Promise<string> {
    const socket = `${this.path}/host.sock`;
    this.#fd = openSync(this.path, "r");
    this.#server = createServer(accept).unref();
    // A socket's path may have only 107 bytes. `exclusive` keeps it ours in a cluster worker.
    this.#server.listen({ path: `/proc/self/fd/${this.#fd}/host.sock`, exclusive: true, backlog: 4096 });
    await once(this.#server, "listening");
    this.#server.on("error", () => {}); // An accept that failed; the guest sees its connection close.
    chmodSync(socket, 0o600);
    if (this.#user) chownSync(socket, this.#user.uid, this.#user.gid);
    return socket;
  }

  async remove(): Promise<void> {
    this.#server?.close();
    if (this.#fd !== undefined) closeSync(this.#fd);
    await rm(this.path, { recursive: true, force: true }).catch(() => {}); // It goes with the runtime folder, then.
  }
}
