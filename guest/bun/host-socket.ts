import { type Frame, FrameReader, FrameWriter, MAX_BODY_BYTES } from "../../src/protocol/frames.ts";
import { HOST_SOCKET } from "../../src/protocol/layout.ts";
import type { GuestMessage, Hello, HostMessage } from "../../src/protocol/messages.ts";
import { CLOEXEC, cString, libc, POLLIN, POLLOUT, poll, SOCK_STREAM, shouldRetry, writeAll } from "./libc.ts";

/** A frame's memory is used again, so its body must be read before this returns. */
type Receiver = (message: HostMessage, frame: Frame) => void;

export const AF_UNIX = 1;
const SPIN_NANOSECONDS = 200_000;
const READS_PER_TURN = 32;
const { nanoseconds } = Bun;

/** The family, then the path. */
export const unixAddress = (path: string): Buffer => cString(`\x01\0${path}`);

/** A new connection's descriptor, or -1. */
export function connectToHost(): number {
  const fd = libc.socket(AF_UNIX, SOCK_STREAM | CLOEXEC, 0);
  const address = unixAddress(HOST_SOCKET);
  if (libc.connect(fd, address, address.length) === 0) return fd;
  libc.close(fd);
  return -1;
}

/** A connection to the host, which can be read by blocking, from the event loop, or both in turn. */
export class HostSocket {
  readonly fd: number;
  readonly #receive: Receiver;
  readonly #reader = new FrameReader();
  readonly #scratch = Buffer.allocUnsafe(64 * 1024);
  /** A pollfd. */
  readonly #readable: Int32Array;
  readonly #unsent = new FrameWriter();
  #isFlushing = false;
  #reads = 0;
  #misses = 0;
  #skips = 0;
  #listener: Promise<Bun.Socket> | undefined;

  constructor(receive: Receiver) {
    this.#receive = receive;
    this.fd = connectToHost();
    if (this.fd < 0) throw new Error("The space cannot reach its host.");
    this.#readable = Int32Array.of(this.fd, POLLIN);
  }

  greet(hello: Omit<Hello, "type">): void {
    this.send({ type: "hello", ...hello });
  }

  /** Throws, with nothing queued, if the value cannot cross. */
  queue(message: GuestMessage, value?: unknown): void {
    this.#unsent.add(message, value, message.type === "call", MAX_BODY_BYTES);
  }

  send(message: GuestMessage, value?: unknown): void {
    this.queue(message, value);
    this.flush();
  }

  flush(): void {
    // What is sent while a write waits must not land in the middle of that write's frame.
    if (this.#isFlushing || this.#unsent.size === 0) return;
    // The host stops reading from a guest that leaves its answers unread, so read while waiting to write.
    const wait = (): void => {
      if ((poll([[this.fd, POLLIN | POLLOUT]])[0] ?? 0) & POLLIN) this.read();
    };
    this.#isFlushing = true;
    try {
      while (this.#unsent.size > 0) if (!writeAll(this.fd, this.#unsent.take(), wait)) hostHasGone();
    } finally {
      this.#isFlushing = false;
    }
  }

  /** Blocks until something arrives, and delivers the frames that it completes. */
  read(): void {
    for (;;) {
      const count = libc.read(this.fd, this.#scratch, this.#scratch.length);
      if (count > 0) {
        this.#deliver(this.#scratch.subarray(0, count));
        return;
      }
      if (count === 0 || !shouldRetry()) hostHasGone();
      // Once the event loop listens, the descriptor no longer blocks by itself.
      libc.poll(this.#readable, 1, -1);
    }
  }

  /**
   * Delivers what arrives within moments, without sleeping: waking a core takes longer than a quick tool does.
   * After a miss it skips more and more of its turns, so slow tools and busy machines waste next to nothing.
   */
  readSoon(): void {
    if (this.#skips > 0) {
      this.#skips--;
      return;
    }
    for (const until = nanoseconds() + SPIN_NANOSECONDS; nanoseconds() < until; libc.yield()) {
      if (libc.poll(this.#readable, 1, 0) <= 0) continue;
      this.#misses = 0;
      this.read();
      return;
    }
    this.#skips = 2 ** Math.min(this.#misses++, 6) - 1;
  }

  /** The same from a microtask. What is read there keeps a program in microtasks, so now and then its timers get a turn. */
  readSoonOrYield(): void {
    if (++this.#reads % READS_PER_TURN !== 0) this.readSoon();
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

/** The number by which the host knows this service. Blocks until the host has a use for it. */
export function readProcessNumber(): number {
  const digits = Buffer.alloc(16);
  return Number(digits.toString("latin1", 0, libc.read(0, digits, digits.length)));
}

function hostHasGone(): never {
  process.exit(70);
}
