// The host's end of one stream to a steward: its messages, and the connections that it carries.
import { Duplex } from "node:stream";
import { messageOf } from "../../protocol/errors.ts";
import { type Frame, FrameReader, FrameWriter } from "../../protocol/frames.ts";
import { type ChannelMessage, MAX_CHANNELS, type ToSteward, WINDOW } from "../../protocol/steward.ts";
import { type FromSteward, fromSteward } from "./messages.ts";

/** It grows with the number of guarded paths. */
const MAX_HEAD_BYTES = 1024 * 1024;

/** In bytes, and so the most chunks that wait for a reader. */
const READ_AHEAD = 1024;

type Send = (message: ChannelMessage, body?: Uint8Array) => void;

class Channel extends Duplex {
  readonly #channel: number;
  readonly #send: Send;
  #credit = WINDOW;
  /** What has arrived since the steward last got credit. */
  #received = 0;
  #unsent: { bytes: Buffer; done: () => void } | undefined;
  /** What comes while the reader is behind waits in one piece, as a stream takes an object for each chunk however small. */
  #backlog: { bytes: Buffer; size: number } | undefined;
  #isBehind = false;
  #hasEnded = false;
  #isGone = false;

  constructor(channel: number, send: Send) {
    super({ allowHalfOpen: false, readableHighWaterMark: READ_AHEAD });
    this.#channel = channel;
    this.#send = send;
  }

  /** Throws if the steward breaks the rules. */
  receive(message: ChannelMessage, frame: Frame): void {
    if (message.type === "credit") {
      this.#credit += message.bytes;
      if (this.#credit > WINDOW) throw new Error("a connection got too much credit");
    } else if (message.type === "data") {
      this.#received += frame.size;
      if (this.#received > WINDOW || this.#hasEnded) throw new Error("a connection sent too much");
      this.#take(frame.body);
    } else {
      this.#hasEnded = true;
      this.#pushBacklog();
      this.push(null);
    }
    if (message.type === "close") {
      this.#isGone = true;
      if (this.readableEnded) this.destroy();
      else this.once("end", () => this.destroy());
    }
    this.#flush();
  }

  override _read(): void {
    this.#isBehind = false;
    this.#pushBacklog();
    this.#grant();
  }

  override _write(bytes: Buffer, _: unknown, done: () => void): void {
    this.#unsent = { bytes, done };
    this.#flush();
  }

  override _final(done: () => void): void {
    this.#send({ type: "end", channel: this.#channel });
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#send({ type: "close", channel: this.#channel });
    done(error);
  }

  #take(body: Buffer): void {
    if (this.#isBehind) {
      this.#backlog ??= { bytes: Buffer.allocUnsafe(WINDOW), size: 0 };
      this.#backlog.size += body.copy(this.#backlog.bytes, this.#backlog.size);
      return;
    }
    // A view would keep the whole chunk alive for as long as one byte is unread.
    const isTakenAtOnce = this.readableFlowing && this.readableLength === 0;
    this.#offer(isTakenAtOnce ? body : new Uint8Array(body));
    if (!this.#isBehind) this.#grant();
  }

  #offer(bytes: Uint8Array): void {
    this.#isBehind = true; // First, as its reader may ask for more during the push.
    if (this.push(bytes)) this.#isBehind = false;
  }

  #pushBacklog(): void {
    const backlog = this.#backlog;
    this.#backlog = undefined;
    if (backlog) this.#offer(new Uint8Array(backlog.bytes.subarray(0, backlog.size)));
  }

  #grant(): void {
    if (this.#received < WINDOW / 4) return;
    this.#send({ type: "credit", channel: this.#channel, bytes: this.#received });
    this.#received = 0;
  }

  #flush(): void {
    const unsent = this.#unsent;
    if (!unsent) return;
    const piece = unsent.bytes.subarray(0, this.#isGone ? 0 : this.#credit);
    if (piece.length > 0) this.#send({ type: "data", channel: this.#channel }, piece);
    this.#credit -= piece.length;
    unsent.bytes = unsent.bytes.subarray(piece.length);
    if (unsent.bytes.length > 0 && !this.#isGone) return;
    this.#unsent = undefined;
    unsent.done();
  }
}

export type LinkEvents = {
  onConnection(stream: Duplex): void;
  onMessage(message: Exclude<FromSteward, { channel: number }>): void;
  /** Its connections stay open until `destroy`. */
  onClose(violation: string | undefined): void;
};

export class Link {
  readonly #stream: Duplex;
  readonly #events: LinkEvents;
  readonly #channels = new Map<number, Channel>();
  readonly #unsent = new FrameWriter();
  readonly #reader = new FrameReader((headBytes, bodyBytes) => {
    if (headBytes > MAX_HEAD_BYTES || bodyBytes > WINDOW) throw new Error("a frame is too large");
  });
  #violation: string | undefined;

  constructor(stream: Duplex, events: LinkEvents) {
    this.#stream = stream;
    this.#events = events;
    stream.on("data", (chunk: Buffer) => this.#receive(chunk)).resume();
    stream.on("error", () => {}).on("end", () => stream.destroy()); // "close" follows.
    if (stream.closed) process.nextTick(events.onClose);
    else stream.once("close", () => events.onClose(this.#violation));
  }

  /** Messages of one turn leave in one write. */
  send(message: ToSteward, body?: unknown): void {
    if (this.#stream.destroyed) return;
    if (this.#unsent.size === 0) process.nextTick(() => this.#flush());
    this.#unsent.add(message, body);
  }

  destroy(): void {
    this.#stream.destroy();
    for (const channel of this.#channels.values()) channel.destroy();
  }

  #flush(): void {
    if (this.#stream.destroyed) return;
    this.#stream.write(this.#unsent.take());
    if (this.#stream.writableLength > MAX_CHANNELS * WINDOW) this.#refuse("it gave credit for what it had not read");
  }

  #refuse(violation: string): void {
    this.#violation ??= violation;
    this.#stream.destroy();
  }

  #receive(chunk: Buffer): void {
    try {
      for (const frame of this.#reader.push(chunk)) this.#handle(frame);
    } catch (error) {
      this.#refuse(messageOf(error).slice(0, 200));
    }
  }

  #handle(frame: Frame): void {
    const message = fromSteward.safeParse(JSON.parse(frame.head)).data;
    if (!message) throw new Error("a message has the wrong shape");
    if (!("channel" in message)) this.#events.onMessage(message);
    else if (message.type === "open") this.#open(message.channel);
    // The host may have closed it meanwhile.
    else this.#channels.get(message.channel)?.receive(message as ChannelMessage, frame);
  }

  #open(id: number): void {
    if (this.#channels.has(id)) throw new Error("a connection was opened twice");
    // The host may still hold some that the steward has closed.
    if (this.#channels.size >= MAX_CHANNELS) return void this.send({ type: "close", channel: id });
    const channel = new Channel(id, (message, body) => this.send(message, body));
    channel.once("close", () => this.#channels.delete(id));
    this.#channels.set(id, channel);
    this.#events.onConnection(channel);
  }
}
