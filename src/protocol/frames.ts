// A frame is: head length (u32), body length (u32), body kind (u8), a JSON head, and a body.
// Keeping the two apart lets a reader route a frame, or refuse its body, without parsing that body.
import { SpaceError } from "./errors.ts";
import { decodeValue, encodeValue } from "./values.ts";

const PREFIX_BYTES = 9;
const NOTHING = 0;
const BYTES = 1;
const JSON_BODY = 2;
const TAGGED_BODY = 3;

/** The largest body that a guest may send. */
export const MAX_BODY_BYTES = 64 * 1024 * 1024;

/** Files cross in pieces of this size. A shorter piece is the last. */
export const FILE_PIECE_BYTES = 1024 * 1024;

const SLAB_BYTES = 16 * 1024;

/** Writes frames one after another into shared memory, so that a small one needs no buffer of its own. */
export class FrameWriter {
  #slab = Buffer.alloc(0);
  #start = 0;
  #end = 0;

  /** The bytes that `take` would give. */
  get size(): number {
    return this.#end - this.#start;
  }

  /** Gives the size of its body. Throws, with nothing added, if the value cannot cross. */
  add(head: object, value?: unknown, strict = false, maxBytes = 2 ** 30): number {
    // Encoding comes first, since a getter that it runs may itself add and take frames.
    const encoded = value === undefined || value instanceof Uint8Array ? undefined : encodeValue(value, strict);
    const body = encoded?.json ?? (value as Uint8Array | undefined) ?? "";
    const headText = JSON.stringify(head);
    // A character takes at most three bytes, and only a long text is worth measuring.
    const room = body.length < 1024 ? 3 * body.length : Buffer.byteLength(body);
    if (room > maxBytes) {
      const sizes = `${Math.ceil(room / 2 ** 20)} MiB, and at most ${maxBytes / 2 ** 20} MiB can cross at once`;
      throw new SpaceError("invalid_value", `The value takes ${sizes}. Send less, or write it to a file.`);
    }
    this.#reserve(PREFIX_BYTES + 3 * headText.length + room);

    const slab = this.#slab;
    const at = this.#end;
    const headBytes = slab.write(headText, at + PREFIX_BYTES);
    const bodyAt = at + PREFIX_BYTES + headBytes;
    if (typeof body !== "string") slab.set(body, bodyAt);
    const bodyBytes = typeof body === "string" ? slab.write(body, bodyAt) : body.length;
    slab.writeUInt32LE(headBytes, at);
    slab.writeUInt32LE(bodyBytes, at + 4);
    slab[at + 8] = encoded ? (encoded.tagged ? TAGGED_BODY : JSON_BODY) : value === undefined ? NOTHING : BYTES;
    this.#end = bodyAt + bodyBytes;
    return bodyBytes;
  }

  /** All that has been added since the last time. Its memory is not used again. */
  take(): Buffer {
    const frames = this.#slab.subarray(this.#start, this.#end);
    this.#start = this.#end;
    if (this.#slab.length > SLAB_BYTES) [this.#slab, this.#start, this.#end] = [Buffer.alloc(0), 0, 0];
    return frames;
  }

  #reserve(bytes: number): void {
    if (this.#end + bytes <= this.#slab.length) return;
    const slab = Buffer.allocUnsafe(Math.max(SLAB_BYTES, 2 * this.size + bytes));
    this.#end = this.#slab.copy(slab, 0, this.#start, this.#end);
    this.#start = 0;
    this.#slab = slab;
  }
}

/** A frame where it lies in a buffer. Its body is read only when asked for. */
export class Frame {
  readonly head: string;
  readonly size: number;
  readonly #kind: number | undefined;
  readonly #bytes: Buffer;
  readonly #start: number;
  #json: string | undefined;

  constructor(bytes: Buffer, at: number) {
    this.#bytes = bytes;
    this.#start = at + PREFIX_BYTES + bytes.readUInt32LE(at);
    this.#kind = bytes[at + 8];
    this.size = bytes.readUInt32LE(at + 4);
    this.head = bytes.toString("utf8", at + PREFIX_BYTES, this.#start);
  }

  get body(): Buffer {
    return this.#bytes.subarray(this.#start, this.#start + this.size);
  }

  /** The body's text, if it is JSON. */
  get json(): string | undefined {
    if (this.#kind !== JSON_BODY && this.#kind !== TAGGED_BODY) return undefined;
    this.#json ??= this.#bytes.toString("utf8", this.#start, this.#start + this.size);
    return this.#json;
  }

  value(): unknown {
    const { json } = this;
    if (json !== undefined) return decodeValue({ json, tagged: this.#kind === TAGGED_BODY });
    return this.#kind === BYTES ? new Uint8Array(this.body) : undefined;
  }
}

/** Cuts a stream into frames. They may share memory with the chunks that it is given. */
export class FrameReader {
  readonly #admit: (headBytes: number, bodyBytes: number) => void;
  #partial: Buffer | undefined;
  #filled = 0;

  /** `admit` sees each frame's lengths before memory is set aside for it, and throws to refuse it. */
  constructor(admit: (headBytes: number, bodyBytes: number) => void = () => {}) {
    this.#admit = admit;
  }

  push(chunk: Buffer): Frame[] {
    const frames: Frame[] = [];
    let rest = chunk;
    if (this.#partial && this.#filled < PREFIX_BYTES) {
      rest = Buffer.concat([this.#partial, chunk]);
    } else if (this.#partial) {
      const copied = chunk.copy(this.#partial, this.#filled);
      this.#filled += copied;
      if (this.#filled < this.#partial.length) return frames;
      frames.push(new Frame(this.#partial, 0));
      rest = chunk.subarray(copied);
    }
    this.#partial = undefined;

    for (let start = 0; start < rest.length; ) {
      const available = rest.length - start;
      const size = available < PREFIX_BYTES ? PREFIX_BYTES : this.#sizeAt(rest, start);
      if (size > available) {
        this.#partial = Buffer.allocUnsafe(available < PREFIX_BYTES ? available : size);
        this.#filled = rest.copy(this.#partial, 0, start);
        break;
      }
      frames.push(new Frame(rest, start));
      start += size;
    }
    return frames;
  }

  #sizeAt(bytes: Buffer, start: number): number {
    const headBytes = bytes.readUInt32LE(start);
    const bodyBytes = bytes.readUInt32LE(start + 4);
    this.#admit(headBytes, bodyBytes);
    return PREFIX_BYTES + headBytes + bodyBytes;
  }
}
