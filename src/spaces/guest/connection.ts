// One stream from a guest. Nothing on it is trusted: length is checked first, then nesting, then the schema.
import type { Duplex } from "node:stream";
import { type ErrorCode, messageOf, SpaceError } from "../../protocol/errors.ts";
import { type Frame, FrameReader, FrameWriter, MAX_BODY_BYTES } from "../../protocol/frames.ts";
import type { GuestMessage, HostMessage, Request } from "../../protocol/messages.ts";
import type { Budget } from "./budget.ts";
import { HeadReader } from "./head-reader.ts";
import { checkJsonSize } from "./json-size.ts";
import { noteCall } from "./stay-awake.ts";

const NO_BYTES = Buffer.alloc(0);
const MAX_HEAD_BYTES = 16 * 1024;
/** Once this much is queued it is written, so that the guest works on it while the host makes more. */
const BATCH_BYTES = 4096;
/** The codes that a guest may refuse a request with. */
const FILE_ERRORS: ErrorCode[] = [
  "file_not_found",
  "file_exists",
  "not_a_folder",
  "is_a_folder",
  "file_forbidden",
  "file_too_large",
  "disk_full",
  "edit_failed",
  "invalid_value",
];

/** The other end has gone before answering. */
export class Disconnected extends Error {}

function refusal(error: string, reason: unknown): SpaceError {
  const code = FILE_ERRORS.find((known) => known === error) ?? "file_failed";
  return new SpaceError(code, typeof reason === "string" ? reason.slice(0, 10_000) : "The space gave no reason.");
}

export function readValue(frame: Frame): unknown {
  checkJsonSize(frame.json ?? "");
  try {
    return frame.value();
  } catch (error) {
    throw new SpaceError(
      "invalid_value",
      `The space sent a value that cannot be read: ${messageOf(error).slice(0, 200)}`,
    );
  }
}

export class Connection {
  /** May throw, which counts as a violation of the protocol. */
  onMessage: (message: GuestMessage, frame: Frame) => void = () => {};
  readonly closed: Promise<void>;
  readonly #stream: Duplex;
  readonly #budget: Budget;
  readonly #onViolation: (problem: string) => void;
  #reader: FrameReader | undefined = new FrameReader((headBytes, bodyBytes) => this.#admit(headBytes, bodyBytes));
  readonly #requests = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  #inbox: Frame[] = [];
  #next = 0;
  readonly #heads = new HeadReader();
  readonly #unsent = new FrameWriter();
  #nextId = 0;
  #holds = 0;
  /** What its frames have taken of the budget. */
  #incoming = 0;
  #unread = 0;
  #isDelivering = false;

  constructor(stream: Duplex, budget: Budget, onViolation: (problem: string) => void) {
    this.#stream = stream;
    this.#budget = budget;
    this.#onViolation = onViolation;
    stream.on("data", this.#onData);
    stream.on("error", () => {}); // "close" follows.
    stream.on("end", this.#onEnd);
    this.closed = new Promise((resolve) => {
      stream.once("close", () => {
        this.#countUnread();
        budget.incoming += this.#incoming;
        this.#reader = undefined;
        this.#guarded(() => this.#settleWaiting());
        this.#inbox = [];
        for (const { reject } of this.#requests.values()) reject(new Disconnected());
        this.#requests.clear();
        resolve();
      });
    });
  }

  get isOpen(): boolean {
    return !this.#stream.destroyed;
  }

  /** Frames sent in one turn leave in one write. Gives the value's size, or throws, with nothing sent, if it cannot cross. */
  send(message: HostMessage, value?: unknown): number {
    if (!this.isOpen) return 0;
    const wasEmpty = this.#unsent.size === 0;
    const bytes = this.#unsent.add(message, value);
    // With no frame left to answer, the guest works on the reply while the host records its call.
    const isLast = this.#isDelivering && message.type === "reply" && this.#next === this.#inbox.length;
    if (isLast || this.#unsent.size >= BATCH_BYTES) this.flush();
    else if (wasEmpty && !this.#isDelivering) process.nextTick(() => this.flush());
    return bytes;
  }

  /** Writes what is queued now, and not at the end of the turn. */
  flush(): void {
    if (!this.isOpen || this.#unsent.size === 0) return;
    this.#stream.write(this.#unsent.take());
    if (this.#stream.writableLength === 0) return;
    // Only a write that has to wait is followed up, since a callback is a good part of a quick call's cost.
    this.#stream.write(NO_BYTES, this.#countUnread);
    this.#countUnread();
  }

  /** Rejects with `Disconnected`, or with the guest's refusal. */
  request(request: Request, value?: unknown): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (!this.isOpen) throw new Disconnected();
      const id = this.#nextId++;
      this.send({ ...request, id }, value);
      this.#requests.set(id, { resolve, reject });
    });
  }

  /** Delivers nothing more until the returned function is called. */
  hold(): () => void {
    if (this.#holds++ === 0) this.#stream.pause();
    return () => {
      if (--this.#holds > 0) return;
      this.#stream.resume();
      this.#guarded(() => this.#deliver());
    };
  }

  destroy(): void {
    this.#stream.destroy();
  }

  /** Stops reading frames, and gives the stream, paused, to carry something else. */
  release(): Duplex {
    this.#reader = undefined;
    this.#inbox = [];
    this.#next = 0;
    return this.#stream.pause().off("data", this.#onData).off("end", this.#onEnd);
  }

  readonly #onData = (chunk: Buffer): void => this.#guarded(() => this.#receive(chunk));

  readonly #onEnd = (): void => this.destroy();

  readonly #countUnread = (): void => {
    const unread = this.isOpen ? this.#stream.writableLength : 0;
    if (unread !== this.#unread) this.#budget.addUnread(unread - this.#unread);
    this.#unread = unread;
  };

  #guarded(action: () => void): void {
    try {
      action();
    } catch (error) {
      this.destroy();
      this.#onViolation(messageOf(error));
    }
  }

  #admit(headBytes: number, bodyBytes: number): void {
    if (headBytes > MAX_HEAD_BYTES || bodyBytes > MAX_BODY_BYTES) throw new Error("a frame is too large");
    if (bodyBytes > this.#budget.incoming) throw new Error("too many frames are unfinished");
    this.#charge(bodyBytes);
  }

  #charge(bytes: number): void {
    this.#incoming += bytes;
    this.#budget.incoming -= bytes;
  }

  #receive(chunk: Buffer): void {
    const frames = this.#reader?.push(chunk) ?? [];
    this.#inbox = this.#next < this.#inbox.length ? [...this.#inbox.slice(this.#next), ...frames] : frames;
    this.#next = 0;
    this.#deliver();
  }

  #deliver(): void {
    this.#isDelivering = true;
    let now = performance.now();
    while (this.#holds === 0 && this.isOpen && this.#next < this.#inbox.length) {
      const frame = this.#inbox[this.#next] as Frame;
      const wait = this.#budget.forFrame() ?? this.#handle(frame, now);
      const before = now;
      now = performance.now();
      this.#budget.spend(now - before);
      if (wait) void wait.then(this.hold());
    }
    if (this.#next === this.#inbox.length) this.#inbox.length = this.#next = 0;
    this.#isDelivering = false;
    this.flush();
  }

  /** Gives what to wait for, if the frame cannot be handled yet. */
  #handle(frame: Frame, now: number): Promise<void> | undefined {
    const message = this.#heads.read(frame.head);
    const wait = message.type !== "reply" && "id" in message ? this.#budget.forRequest() : undefined;
    if (wait) return wait;
    this.#next++;
    if (message.type === "call") noteCall(this.closed, now);
    this.#charge(-frame.size);
    if (message.type === "reply") this.#settle(message.id, message.error, frame);
    else this.onMessage(message, frame);
    return undefined;
  }

  /** A fresh kernel answers and ends at once, and its answer may be waiting for the sandbox's next turn. */
  #settleWaiting(): void {
    if (this.#requests.size === 0) return;
    for (const frame of this.#inbox.slice(this.#next)) {
      const message = this.#heads.read(frame.head);
      if (message.type === "reply") this.#settle(message.id, message.error, frame);
    }
  }

  /** Ids belong to this connection, so an unknown or repeated one settles nothing. */
  #settle(id: number, error: string | undefined, frame: Frame): void {
    const request = this.#requests.get(id);
    if (!request) return;
    this.#requests.delete(id);
    try {
      const value = readValue(frame);
      if (error === undefined) request.resolve(value);
      else request.reject(refusal(error, value));
    } catch (unreadable) {
      request.reject(unreadable as Error);
    }
  }
}
