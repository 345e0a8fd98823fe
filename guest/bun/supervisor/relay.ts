// Carries connections from the space's loopback to the host, which decides what becomes of them,
// and those that the host asks for to the space's servers.
// It is part of the supervisor's loop, so a space pays for no process, and it never blocks on a connection.
import { FrameWriter } from "../../../src/protocol/frames.ts";
import type { Target } from "../../../src/protocol/host-rule.ts";
import { CA_BUNDLE, MAX_RELAYED, PROXY } from "../../../src/protocol/layout.ts";
import type { GuestMessage, RelaySetup } from "../../../src/protocol/messages.ts";
import { connectToHost } from "../host-socket.ts";
import {
  CLOEXEC,
  F_SETFL,
  lastErrno,
  libc,
  NONBLOCK,
  POLLIN,
  POLLOUT,
  SOCK_STREAM,
  shouldRetry,
  writeAll,
} from "../libc.ts";

export type Watch = [fd: number, events: number, onReady: (events: number) => void];

/** One direction of a connection. Nothing more is read while some is `unsent`. */
type Flow = { from: number; to: number; unsent?: Uint8Array; hasEnded?: true };
type Link = { up: Flow; down: Flow; isAccepted: boolean; isDialed: boolean };

const [AF_INET, AF_INET6] = [2, 10];
const [SOL_SOCKET, SO_REUSEADDR, SO_ERROR] = [1, 2, 4];
const EINPROGRESS = 115;
const [IPPROTO_TCP, TCP_NODELAY] = [6, 1];
const SHUT_WR = 1;
const ON = Int32Array.of(1);

function socketFor({ host, port }: Target): [fd: number, address: Uint8Array] {
  const family = host === "[::1]" ? AF_INET6 : AF_INET;
  const address = new Uint8Array(28); // A sockaddr_in6, or a sockaddr_in and padding.
  address.set([family, 0, port >> 8, port]);
  if (family === AF_INET6) address[23] = 1;
  else address.set((host === "localhost" ? "127.0.0.1" : host).split(".").map(Number), 4);
  const fd = libc.socket(family, SOCK_STREAM | CLOEXEC | NONBLOCK, 0);
  libc.setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, ON, 4);
  return [fd, address];
}

/** A listening descriptor, or -1. */
function listenOn(target: Target): number {
  const [fd, address] = socketFor(target);
  libc.setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, ON, 4);
  if (libc.bind(fd, address, address.length) === 0 && libc.listen(fd, 4096) === 0) return fd;
  libc.close(fd);
  return -1;
}

function writeCertificates(text: string): void {
  const fs: typeof import("node:fs") = require("node:fs");
  fs.rmSync(CA_BUNDLE, { force: true });
  fs.writeFileSync(CA_BUNDLE, text, { flag: "wx" });
}

export class Relay {
  readonly #scratch: Buffer;
  readonly #proxy = listenOn(PROXY);
  #ports: [fd: number, to: Target][] = [];
  readonly #links = new Set<Link>();
  readonly #dialing = new Set<Watch>();

  constructor(scratch: Buffer) {
    this.#scratch = scratch;
  }

  /** Gives what could not be done. */
  setUp({ ports, certificates }: RelaySetup): string | undefined {
    for (const [fd] of this.#ports) libc.close(fd);
    this.#ports = ports.map((to) => [listenOn(to), to]);
    const [, failed] = this.#ports.find(([fd]) => fd < 0) ?? [];
    if (failed) return `listen on ${failed.host}:${failed.port}`;
    try {
      if (certificates) writeCertificates(certificates);
      return undefined;
    } catch {
      return `write ${CA_BUNDLE}`;
    }
  }

  /** Tries each of `hosts` in turn. Its own ports lead back to the host, so they count as closed. */
  dial(port: number, ticket: number, reply: (isMade: boolean) => void, hosts = ["127.0.0.1", "[::1]"]): void {
    const [host, ...others] = hosts;
    if (!host || port === PROXY.port || this.#ports.some(([, to]) => to.port === port)) return void reply(false);
    const [fd, address] = socketFor({ host, port });
    const tryNext = (): void => {
      libc.close(fd);
      this.dial(port, ticket, reply, others);
    };
    if (libc.connect(fd, address, address.length) < 0 && lastErrno() !== EINPROGRESS) return void tryNext();
    const onReady = (): void => {
      this.#dialing.delete(watch);
      const errno = new Int32Array(1);
      libc.getsockopt(fd, SOL_SOCKET, SO_ERROR, errno, Int32Array.of(4));
      if (errno[0]) tryNext();
      else reply(this.#link(fd, { type: "dialed", ticket }));
    };
    const watch: Watch = [fd, POLLOUT, onReady];
    this.#dialing.add(watch);
  }

  watches(): Watch[] {
    const watches = [...this.#dialing];
    let outgoing = 0;
    for (const link of this.#links) {
      if (!link.isDialed) outgoing++;
      // With no events asked for, it tells when a host that had finished sending has gone.
      else if (link.down.hasEnded) watches.push([link.down.from, 0, () => this.#close(link)]);
      for (const flow of link.isAccepted ? [link.up, link.down] : [link.down]) {
        if (flow.hasEnded) continue;
        const step = (): void => this.#step(link, flow);
        watches.push(flow.unsent ? [flow.to, POLLOUT, step] : [flow.from, POLLIN, step]);
      }
    }
    if (outgoing >= MAX_RELAYED) return watches;
    for (const [fd, to] of [[this.#proxy, PROXY] as const, ...this.#ports])
      watches.push([fd, POLLIN, () => this.#accept(fd, to)]);
    return watches;
  }

  #accept(listener: number, to: Target): void {
    const program = libc.accept(listener, null, null, CLOEXEC | NONBLOCK);
    if (program >= 0) this.#link(program, { type: "relay", to });
  }

  #link(program: number, greeting: GuestMessage): boolean {
    const isDialed = greeting.type === "dialed";
    const host = connectToHost();
    const link = { up: { from: program, to: host }, down: { from: host, to: program }, isAccepted: false, isDialed };
    this.#links.add(link);
    const frames = new FrameWriter();
    frames.add(greeting);
    if (writeAll(host, frames.take())) libc.fcntl(host, F_SETFL, NONBLOCK);
    else this.#close(link);
    return this.#links.has(link);
  }

  #step(link: Link, flow: Flow): void {
    if (!this.#links.has(link)) return;
    if (flow.unsent) this.#write(link, flow, flow.unsent);
    else this.#read(link, flow);
  }

  #read(link: Link, flow: Flow): void {
    const count = libc.read(flow.from, this.#scratch, link.isAccepted ? this.#scratch.length : 1);
    if (count < 0 && shouldRetry()) return;
    if (count <= 0) this.#end(link, flow);
    else if (link.isAccepted) this.#write(link, flow, this.#scratch.subarray(0, count));
    else link.isAccepted = true;
  }

  #write(link: Link, flow: Flow, bytes: Uint8Array): void {
    const count = libc.write(flow.to, bytes, bytes.length);
    if (count < 0 && !shouldRetry()) this.#end(link, flow);
    const rest = bytes.subarray(Math.max(count, 0));
    flow.unsent = rest.length === 0 ? undefined : flow.unsent ? rest : new Uint8Array(rest);
  }

  /** A program or a client that has finished sending still gets its answer. */
  #end(link: Link, flow: Flow): void {
    flow.hasEnded = true;
    const isHalfOpen = link.isDialed ? !(link.up.hasEnded && link.down.hasEnded) : flow === link.up;
    if (isHalfOpen && link.isAccepted) libc.shutdown(flow.to, SHUT_WR);
    else this.#close(link);
  }

  #close(link: Link): void {
    if (!this.#links.delete(link)) return;
    libc.close(link.up.from);
    libc.close(link.up.to);
  }
}
