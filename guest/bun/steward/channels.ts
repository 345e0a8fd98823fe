// Carries the connections that are made to HOST_SOCKET. It never blocks on one.
import { lstatSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { type ChannelMessage, MAX_CHANNELS, STEWARD_SOCKET, WINDOW } from "../../../src/protocol/steward.ts";
import { AF_UNIX, unixAddress } from "../host-socket.ts";
import { CLOEXEC, cString, libc, NONBLOCK, POLLIN, POLLOUT, SOCK_STREAM, shouldRetry } from "../libc.ts";
import type { Watch } from "../supervisor/relay.ts";

type Send = (message: ChannelMessage | { type: "open"; channel: number }, body?: Uint8Array) => void;

type Channel = {
  id: number;
  fd: number;
  credit: number;
  /** What has been written since the host last got credit. */
  written: number;
  unsent: Uint8Array[];
  /** What the host has asked for, once nothing is unsent. */
  last?: "end" | "close";
  hasEnded?: true;
};

const SHUT_WR = 1;

export class Channels {
  /** How many there have been. */
  count = 0;
  readonly #send: Send;
  readonly #channels = new Map<number, Channel>();
  readonly #scratch = Buffer.allocUnsafe(WINDOW / 2);
  #listener = -1;
  #inode: number | undefined;

  constructor(send: Send) {
    this.#send = send;
  }

  /** Again, if guest code has removed the socket. */
  listen(): void {
    try {
      this.#listen();
    } catch {
      libc.chmod(cString(dirname(STEWARD_SOCKET)), 0o755); // For the next try, if guest code has closed the folder.
    }
  }

  #listen(): void {
    const inode = (): number | undefined => lstatSync(STEWARD_SOCKET, { throwIfNoEntry: false })?.ino;
    if (this.#inode !== undefined && inode() === this.#inode) return;
    rmSync(STEWARD_SOCKET, { recursive: true, force: true });
    libc.close(this.#listener);
    this.#listener = libc.socket(AF_UNIX, SOCK_STREAM | CLOEXEC | NONBLOCK, 0);
    const address = unixAddress(STEWARD_SOCKET);
    if (libc.bind(this.#listener, address, address.length) === 0 && libc.listen(this.#listener, 4096) === 0)
      this.#inode = inode();
    else this.#listener = Math.min(libc.close(this.#listener), -1);
  }

  watches(): Watch[] {
    const watches: Watch[] = [];
    for (const channel of this.#channels.values()) {
      const { fd, unsent, hasEnded, credit, last } = channel;
      if (unsent.length > 0) watches.push([fd, POLLOUT, () => this.#write(channel)]);
      // With no events asked for, it tells when a program that had finished sending has gone.
      if (hasEnded) watches.push([fd, 0, () => this.#close(channel)]);
      else if (credit > 0 && last !== "close") watches.push([fd, POLLIN, () => this.#read(channel)]);
    }
    if (this.#channels.size < MAX_CHANNELS) watches.push([this.#listener, POLLIN, () => this.#accept()]);
    return watches;
  }

  receive(message: ChannelMessage, body: Buffer): void {
    const channel = this.#channels.get(message.channel);
    if (!channel) return;
    if (message.type === "credit") channel.credit += message.bytes;
    else if (message.type === "data") channel.unsent.push(new Uint8Array(body));
    else channel.last = message.type;
    this.#write(channel);
  }

  #accept(): void {
    const fd = libc.accept(this.#listener, null, null, CLOEXEC | NONBLOCK);
    if (fd < 0) return;
    const id = this.count++;
    this.#channels.set(id, { id, fd, credit: WINDOW, written: 0, unsent: [] });
    this.#send({ type: "open", channel: id });
  }

  #read(channel: Channel): void {
    if (!this.#channels.has(channel.id)) return;
    const count = libc.read(channel.fd, this.#scratch, Math.min(channel.credit, this.#scratch.length));
    if (count < 0 && shouldRetry()) return;
    if (count > 0) {
      channel.credit -= count;
      this.#send({ type: "data", channel: channel.id }, this.#scratch.subarray(0, count));
    } else {
      channel.hasEnded = true;
      this.#send({ type: "end", channel: channel.id });
    }
  }

  #write(channel: Channel): void {
    const { id, fd, unsent } = channel;
    if (!this.#channels.has(id)) return;
    for (let [bytes] = unsent; bytes; [bytes] = unsent) {
      const count = libc.write(fd, bytes, bytes.length);
      if (count < 0 && shouldRetry()) break;
      // If the program has gone, what it had sent is still to be read.
      const taken = count < 0 ? bytes.length : count;
      channel.written += taken;
      if (taken < bytes.length) unsent[0] = bytes.subarray(taken);
      else unsent.shift();
    }
    if (channel.written >= WINDOW / 4) {
      this.#send({ type: "credit", channel: id, bytes: channel.written });
      channel.written = 0;
    }
    if (unsent.length > 0) return;
    if (channel.last === "end") libc.shutdown(fd, SHUT_WR);
    if (channel.last === "close") this.#close(channel);
  }

  #close({ id, fd }: Channel): void {
    if (!this.#channels.delete(id)) return;
    libc.close(fd);
    this.#send({ type: "close", channel: id });
  }
}
