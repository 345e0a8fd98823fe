import { StringDecoder } from "node:string_decoder";
import type { TextFilter } from "../../gate/shield/masker.ts";

const isContinuation = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80;

/**
 * One output stream of a run, in bounded memory. The first half of the limit is passed on as it comes; the last half
 * follows at the end, after a note of what was cut. So the pieces given to the listener add up to the final text.
 */
export class Output {
  /** Gets all that has passed the filter, uncut, and then nothing for the end. */
  tap: ((chunk?: Buffer) => void) | undefined;
  readonly #limit: number;
  readonly #listener: ((text: string) => void) | undefined;
  /** It comes before the cut, which could split what it looks for. */
  readonly #filter: { texts: TextFilter; decoder: StringDecoder } | undefined;
  #decoder: StringDecoder | undefined;
  #text = "";
  #headRoom: number;
  /** A ring of the last bytes after the head. */
  #tail: Buffer | undefined;
  #tailBytes = 0;

  constructor(limit: number, listener?: (text: string) => void, filter?: TextFilter) {
    this.#filter = filter && { texts: filter, decoder: new StringDecoder("utf8") };
    this.#limit = limit;
    this.#listener = listener;
    this.#headRoom = Math.floor(limit / 2);
  }

  /** What has been passed on. */
  get soFar(): string {
    return this.#text;
  }

  write(chunk: Buffer): void {
    const filter = this.#filter;
    this.#keep(filter ? Buffer.from(filter.texts.push(filter.decoder.write(chunk))) : chunk);
  }

  #keep(chunk: Buffer): void {
    if (chunk.length > 0) this.tap?.(chunk);
    const head = chunk.subarray(0, this.#headRoom);
    this.#headRoom -= head.length;
    this.#decoder ??= new StringDecoder("utf8");
    if (head.length > 0) this.#emit(this.#decoder.write(head));
    if (head.length === chunk.length) return;

    this.#tail ??= Buffer.allocUnsafe(Math.ceil(this.#limit / 2));
    const kept = chunk.subarray(Math.max(head.length, chunk.length - this.#tail.length));
    this.#tailBytes += chunk.length - head.length;
    const copied = kept.copy(this.#tail, (this.#tailBytes - kept.length) % this.#tail.length);
    kept.copy(this.#tail, 0, copied);
  }

  end(): string {
    const filter = this.#filter;
    if (filter && this.#decoder) this.#keep(Buffer.from(filter.texts.push(filter.decoder.end()) + filter.texts.end()));
    this.tap?.();
    const [decoder, ring] = [this.#decoder, this.#tail];
    if (!decoder) return "";
    if (!ring || this.#tailBytes <= ring.length) {
      this.#emit(ring ? decoder.end(ring.subarray(0, this.#tailBytes)) : decoder.end());
      return this.#text;
    }
    const oldest = this.#tailBytes % ring.length;
    const tail = Buffer.concat([ring.subarray(oldest), ring.subarray(0, oldest)]);
    // The cut may fall inside a character, at either side. The decoder keeps back the head's part.
    let start = 0;
    while (start < 3 && isContinuation(tail[start])) start++;
    const cut =
      Math.floor(this.#limit / 2) -
      Math.min(Math.floor(this.#limit / 2), Buffer.byteLength(this.#text)) +
      this.#tailBytes -
      ring.length +
      start;
    this.#emit(
      `\n[... ${cut} bytes of output were cut here (truncated at limits.outputBytes, ${this.#limit}) ...]\n${tail.toString("utf8", start)}`,
    );
    return this.#text;
  }

  #emit(text: string): void {
    if (text === "") return;
    this.#text += text;
    this.#listener?.(text);
  }
}
