// Tells from its first bytes what a connection carries, and for TLS, which server it asks for.
import type { Duplex } from "node:stream";

export type Opening = { kind: "tls"; serverName: string | undefined } | { kind: "http" | "other" | "unreadable" };

const TLS_HANDSHAKE = 22;
const CLIENT_HELLO = 1;
const SERVER_NAME = 0;
const RECORD_HEAD = 5;
const MAX_RECORD = 16_384;
const REQUEST_START = /^[A-Z-]{3,16} (?:\/|\* |https?:)/;

class Reader {
  #rest: Buffer;

  constructor(bytes: Buffer) {
    this.#rest = bytes;
  }

  get isEmpty(): boolean {
    return this.#rest.length === 0;
  }

  take(count: number): Buffer {
    if (count > this.#rest.length) throw new RangeError("A field is cut short.");
    const taken = this.#rest.subarray(0, count);
    this.#rest = this.#rest.subarray(count);
    return taken;
  }

  number(size: number): number {
    return this.take(size).readUIntBE(0, size);
  }

  /** A field that begins with its length, in `size` bytes. */
  field(size: number): Buffer {
    return this.take(this.number(size));
  }
}

/** The names in a ClientHello (RFC 8446, 4.1.2). Throws if the record does not hold all of one. */
function serverNames(record: Reader): string[] {
  if (record.number(1) !== CLIENT_HELLO) throw new RangeError("It is another message.");
  const hello = new Reader(record.field(3));
  hello.take(2 + 32); // The version and the random bytes.
  for (const size of [1, 2, 1]) hello.field(size); // The session, the ciphers and the compressions.
  const names: string[] = [];
  for (const extensions = hello.isEmpty ? hello : new Reader(hello.field(2)); !extensions.isEmpty; ) {
    const [type, content] = [extensions.number(2), new Reader(extensions.field(2))];
    if (type !== SERVER_NAME) continue;
    for (const list = new Reader(content.field(2)); !list.isEmpty; names.push(list.field(2).toString("latin1")))
      list.take(1);
  }
  return names;
}

/** Nothing if more bytes are needed. */
export function readOpening(bytes: Buffer): Opening | undefined {
  if (bytes[0] !== TLS_HANDSHAKE) {
    const text = bytes.toString("latin1", 0, 32);
    if (REQUEST_START.test(text)) return { kind: "http" };
    return /^(?:[A-Z-]{0,16}|[A-Z-]{3,16} )$/.test(text) ? undefined : { kind: "other" };
  }
  if (bytes.length < RECORD_HEAD) return undefined;
  const size = bytes.readUInt16BE(3);
  if (size <= MAX_RECORD && bytes.length < RECORD_HEAD + size) return undefined;
  try {
    const [serverName, ...more] = serverNames(new Reader(new Reader(bytes.subarray(3)).field(2)));
    return more.length > 0 ? { kind: "unreadable" } : { kind: "tls", serverName };
  } catch {
    return { kind: "unreadable" };
  }
}

/** Leaves the bytes in the stream. Gives nothing if the stream ends, or stays silent for `patience`. */
export function peekOpening(stream: Duplex, patience: number): Promise<Opening | undefined> {
  return new Promise((resolve) => {
    let bytes = Buffer.alloc(0);
    const finish = (opening?: Opening): void => {
      clearTimeout(timer);
      stream.pause().off("data", onData).off("close", onEnd).off("end", onEnd);
      if (bytes.length > 0 && !stream.readableEnded) stream.unshift(bytes);
      resolve(opening);
    };
    const onData = (chunk: Buffer): void => {
      bytes = Buffer.concat([bytes, chunk]);
      const opening = readOpening(bytes);
      if (opening) finish(opening);
    };
    const onEnd = (): void => finish();
    const timer = setTimeout(onEnd, patience).unref();
    stream.on("data", onData).on("close", onEnd).on("end", onEnd).resume();
  });
}
