// Carries connections from the host to servers in a space.
import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import { MAX_RELAYED } from "../../protocol/layout.ts";
import type { Lifetime } from "../fleet/lifetime.ts";
import type { Processes } from "./processes.ts";

const MAX_PORTS = 32;
const RETRY_DELAY = 25;
/** How long a client that is turned away has to show that it speaks HTTP, and then to read the answer. */
const REFUSAL_TIME = 500;

function refuse(client: Socket, reason: string): void {
  const body = `${reason}\n`;
  const head = `HTTP/1.1 502 Bad Gateway\r\nContent-Type: text/plain\r\nContent-Length: ${Buffer.byteLength(body)}`;
  setTimeout(() => client.destroy(), REFUSAL_TIME).unref();
  client.once("data", (first: Buffer) => {
    if (/^[A-Z]+ \//.test(first.toString("latin1", 0, 16))) client.end(`${head}\r\nConnection: close\r\n\r\n${body}`);
    else client.resetAndDestroy();
  });
}

/** An end is passed on after the data before it, and a break at once. */
function join(from: Duplex, to: Duplex): void {
  from.pipe(to);
  from.once("close", () => (from.readableEnded && from.writableFinished) || to.destroy());
}

export class Ports {
  readonly #lifetime: Lifetime;
  readonly #processes: Processes;
  readonly #exposed = new Map<number, { server: Server; url: Promise<string> }>();
  readonly #clients = new Set<Socket>();
  #open = 0;

  constructor(lifetime: Lifetime, processes: Processes) {
    this.#lifetime = lifetime;
    this.#processes = processes;
  }

  get isBusy(): boolean {
    return this.#open > 0;
  }

  expose(port: number): Promise<string> {
    const known = this.#exposed.get(port);
    if (known) return known.url;
    if (this.#exposed.size >= MAX_PORTS)
      throw new SpaceError("call_refused", `A space exposes at most ${MAX_PORTS} ports. Use one of those again.`);
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => this.#serve(client, port));
    const url = once(server, "listening").then(() => `http://127.0.0.1:${(server.address() as AddressInfo).port}`);
    url.catch(() => this.#exposed.delete(port));
    this.#exposed.set(port, { server, url });
    server.maxConnections = 2 * MAX_RELAYED;
    server.on("error", () => {}); // One client could not be accepted.
    server.listen(0, "127.0.0.1").unref();
    return url;
  }

  async connect(port: number): Promise<Duplex> {
    if (this.#open >= MAX_RELAYED)
      throw new SpaceError("call_refused", `A space takes at most ${MAX_RELAYED} connections at once. Close some.`);
    const release = (): void => {
      this.#open--;
      this.#lifetime.touch();
    };
    this.#open++;
    try {
      const stream = await this.#dial(port);
      if (stream.closed) release();
      else stream.once("close", release);
      return stream;
    } catch (error) {
      this.#open--;
      throw error;
    }
  }

  close(): void {
    for (const { server, url } of this.#exposed.values()) url.then(() => server.close()).catch(() => {}); // It never listened.
    for (const client of this.#clients) client.destroy();
  }

  /** A space that sleeps has no server, so it is not woken. */
  async #dial(port: number): Promise<Duplex> {
    for (;;) {
      if (this.#lifetime.failure) throw this.#lifetime.failure;
      const stream = await this.#lifetime.machine?.guest.dial(port);
      if (stream) return stream;
      if (!this.#processes.isStarting) break;
      await sleep(RETRY_DELAY);
    }
    throw new SpaceError(
      "source_unavailable",
      `Nothing listens on port ${port} in the space.`,
      "Start it with spawn().",
    );
  }

  #serve(client: Socket, port: number): void {
    this.#clients.add(client.unref());
    client.on("error", () => {}); // "close" follows.
    client.once("close", () => this.#clients.delete(client));
    this.connect(port).then(
      (stream) => {
        if (client.destroyed) return void stream.destroy();
        join(client, stream);
        join(stream, client);
      },
      (error) => refuse(client, messageOf(error)),
    );
  }
}
