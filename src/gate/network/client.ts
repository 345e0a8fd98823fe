// One connection from a guest, and all that the host holds open on its behalf.
import { Agent } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Target } from "../../protocol/host-rule.ts";
import { canPour, pour } from "./server-socket.ts";

/** How long a connection may take to send the head of its next request. */
export const IDLE_TIME = 30_000;
const MAX_PIPELINED = 16;

export class Client {
  /** Where the connection was opened to, once it is no longer the proxy's own. */
  tunnel: (Target & { isSecure: boolean }) | undefined;
  readonly #stream: Duplex;
  readonly #closed = new AbortController();
  readonly #idle: NodeJS.Timeout;
  #last: Promise<unknown> = Promise.resolve();
  #waiting = 0;
  #upstream: { origin: string; agent: Agent } | undefined;

  constructor(stream: Duplex) {
    this.#stream = stream;
    this.#idle = setTimeout(() => this.#waiting === 0 && stream.destroy(), IDLE_TIME).unref();
    stream.on("error", () => {}); // "close" follows.
    stream.once("close", () => {
      clearTimeout(this.#idle);
      this.#closed.abort(new Error("the program closed the connection"));
    });
  }

  get signal(): AbortSignal {
    return this.#closed.signal;
  }

  get hasNoMoreRequests(): boolean {
    return this.#waiting <= 1;
  }

  /** Requests are served one after another, so that a connection costs the host one socket however many it sends. */
  enqueue(serve: () => Promise<unknown>): void {
    if (++this.#waiting > MAX_PIPELINED) this.destroy();
    this.#last = this.#last
      .then(() => this.signal.aborted || serve())
      .catch(() => this.destroy())
      .then(() => {
        this.#waiting--;
        if (!this.signal.aborted) this.#idle.refresh();
      });
  }

  /** Keeps the connection to the last origin for the next request. */
  agentFor(origin: string, dial: () => Promise<Socket>): Agent {
    if (this.#upstream?.origin === origin) return this.#upstream.agent;
    this.#upstream?.agent.destroy();
    const createConnection = (_: unknown, done: (error: Error | null, socket?: Socket) => void): void =>
      void dial().then((socket) => done(null, socket), done);
    // The agent's own hook would clear the socket's timeout.
    const hooks = { createConnection, keepSocketAlive: () => true };
    const agent = Object.assign(new Agent({ keepAlive: true, maxFreeSockets: 1 }), hooks);
    this.#upstream = { origin, agent };
    return agent;
  }

  destroy(): void {
    this.#stream.destroy();
  }
}

/** Carries bytes both ways, until the guest's end has closed. */
export function join(guest: Duplex, server: Socket): Promise<void> {
  guest.pipe(server).pipe(guest);
  if (canPour(server, guest)) {
    while (server.read() !== null); // What has arrived already goes by the pipe, as its end will.
    void pour(server, (bytes, done) => guest.write(bytes, done));
  }
  server.on("error", () => guest.destroy());
  guest.once("finish", () => guest.destroy());
  return new Promise((resolve) => (guest.destroyed ? resolve() : guest.once("close", () => resolve())));
}
