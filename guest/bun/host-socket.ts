import { encodeFrame, type Frame, FrameReader, MAX_BODY_BYTES } from "../../src/protocol/frames.ts";
import { HOST_SOCKET } from "../../src/protocol/layout.ts";
import type { GuestMessage, HostMessage } from "../../src/protocol/messages.ts";
import { CLOEXEC, cString, libc, POLLIN, POLLOUT, poll, shouldRetry, writeAll } from "./libc.ts";

export type Hello = Omit<Extract<GuestMessage, { type: "hello" }>, "type">;
type Receiver = (message: HostMessage, frame: Frame) => void;

const AF_UNIX = 1;
const SOCK_STREAM = 1;

/** A connection to the host, which can be read by blocking, from the event loop, or both in turn. */
export class HostSocket {
  readonly fd: number;
  readonly #receive: Receiver;
  readonly #reader = new FrameReader();
  readonly #scratch = Buffer.allocUnsafe(256 * 1024);
  #unsent: Buffer[] = [];
  #listener: Promise<Bun.Socket> | undefined;

  constructor(hello: Hello, receive: Receiver) {
    this.#receive = receive;
    this.fd = libc.socket(AF_UNIX, SOCK_STREAM | CLOEXEC, 0);
    const address = cString(`\x01\0${HOST_SOCKET}`); // The family, then the path.
    if (libc.connect(this.fd, address, address.length) !== 0) throw new Error("The space cannot reach its host.");
    this.send({ type: "hello", ...hello });
  }

  /** Throws, with nothing queued, if the value cannot cross. */
  queue(message: GuestMessage, value?: unknown): void {
    this.#unsent.push(encodeFrame(message, value, { strict: message.type === "call", maxBytes: MAX_BODY_BYTES }));
  }

  send(message: GuestMessage, value?: unknown): void {
    this.queue(message, value);
    this.flush();
  }

  flush(): void {
    const unsent = this.#unsent;
    if (unsent.length === 0) return;
    this.#unsent = [];
    // The host stops reading from a guest that leaves its answers unread, so read while waiting to write.
    const wait = (): void => {
      if ((poll([[this.fd, POLLIN | POLLOUT]])[0] ?? 0) & POLLIN) this.read();
    };
    if (!writeAll(this.fd, (unsent.length === 1 && unsent[0]) || Buffer.concat(unsent), wait)) hostHasGone();
  }

  /** Blocks until something arrives, and delivers the frames that it completes. */
  read(): void {
    for (;;) {
      // Once the event loop listens, the descriptor no longer blocks by itself.
      if (this.#listener) poll([[this.fd, POLLIN]]);
      const count = libc.read(this.fd, this.#scratch, this.#scratch.length);
      if (count > 0) {
        this.#deliver(Buffer.from(this.#scratch.subarray(0, count)));
        return;
      }
      if (count === 0 || !shouldRetry()) hostHasGone();
    }
  }

  /** Delivers frames from the event loop too; `keepAlive` says whether the process waits for them. */
  listen(keepAlive: boolean): void {
    const socket = { data: (_: unknown, chunk: Buffer) => this.#deliver(chunk), end: hostHasGone };
    this.#listener ??= Bun.connect({ fd: this.fd, socket } as unknown as Bun.UnixSocketOptions);
    void this.#listener.then((listener) => (keepAlive ? listener.ref() : listener.unref()));
  }

  #deliver(chunk: Buffer): void {
    for (const frame of this.#reader.push(chunk)) this.#receive(JSON.parse(frame.head), frame);
  }
}

function hostHasGone(): never {
  process.exit(70);
}
