import { escapeRegExp } from "../../protocol/glob.ts";

/** Changes a text that comes in pieces. What could be the start of a match is kept back until the next piece. */
export type TextFilter = { push(text: string): string; end(): string };

export type ByteFilter = { push(bytes: Buffer): Buffer; end(): Buffer };

/** The pattern holds only this much of each text, since a regular expression has a limit on its size. */
const START_LENGTH = 64;

const WORD = 4;
const slotOf = (word: number): number => Math.imul(word, 0x9e3779b1) >>> 16;

/**
 * A quick test that is true of all bytes that hold one of the texts, and of few others. It reads only one word in each
 * stretch as long as the shortest text, since every occurrence has one of those words near its start.
 */
function sieveFor(texts: string[]): (bytes: Buffer) => boolean {
  const stride = Math.min(START_LENGTH, ...texts.map(({ length }) => length)) - WORD + 1;
  if (stride < 1) return () => true;
  const words = new Set<number>();
  for (const text of texts) {
    const start = Buffer.from(text.slice(0, START_LENGTH), "latin1");
    for (let at = 0; at < stride; at++) words.add(start.readInt32LE(at));
  }
  const slots = new Uint8Array(2 ** 16);
  for (const word of words) slots[slotOf(word)] = 1;
  return ({ buffer, byteOffset, length }) => {
    const view = new DataView(buffer, byteOffset, length);
    for (let at = 0; at <= length - WORD; at += stride) {
      const word = view.getInt32(at, true);
      if (slots[slotOf(word)] && words.has(word)) return true;
    }
    return false;
  };
}

/** Replaces known texts, the longest first. */
export class Masker {
  readonly #replacements: ReadonlyMap<string, string>;
  readonly #texts: string[];
  readonly #starts: RegExp;
  #sieve: ((bytes: Buffer) => boolean) | undefined;

  constructor(replacements: ReadonlyMap<string, string>) {
    this.#replacements = replacements;
    this.#texts = [...replacements.keys()].sort((a, b) => b.length - a.length);
    const starts = new Set(this.#texts.map((text) => escapeRegExp(text.slice(0, START_LENGTH))));
    this.#starts = new RegExp([...starts].join("|") || "(?!)", "g");
  }

  finds(text: string): boolean {
    return this.#next(text, 0) !== undefined;
  }

  mask(text: string): string {
    return this.#maskUpTo(text, () => text.length)[0];
  }

  stream(): TextFilter {
    let kept = "";
    const push = (piece: string): string => {
      const text = kept + piece;
      const [done, end] = this.#maskUpTo(text, (start) => this.#openFrom(text, start));
      kept = text.slice(end);
      return done;
    };
    return { push, end: () => this.mask(kept) };
  }

  /** The same for bytes, if the known texts are Latin-1. Of those that hold none, only the end is read as text. */
  byteStream(): ByteFilter {
    this.#sieve ??= sieveFor(this.#texts);
    const [mayHold, longest] = [this.#sieve, this.#texts[0]?.length ?? 0];
    let kept = Buffer.alloc(0);
    const push = (piece: Buffer): Buffer => {
      const bytes = kept.length > 0 ? Buffer.concat([kept, piece]) : piece;
      const isClean = !mayHold(bytes);
      const skipped = isClean ? Math.max(0, bytes.length - longest) : 0;
      const text = bytes.toString("latin1", skipped);
      const [done, end] = this.#maskUpTo(text, (start) => this.#openFrom(text, start));
      kept = Buffer.from(bytes.subarray(skipped + end));
      return isClean ? bytes.subarray(0, skipped + end) : Buffer.from(done, "latin1");
    };
    return { push, end: () => Buffer.from(this.mask(kept.toString("latin1")), "latin1") };
  }

  /** The masked text and where it ends: at `limit`, which is asked again when a match reaches past it. */
  #maskUpTo(text: string, limit: (start: number) => number): [string, number] {
    let [done, at, end] = ["", 0, limit(0)];
    for (let match = this.#next(text, 0); match && match.index < end; match = this.#next(text, at)) {
      done += text.slice(at, match.index) + this.#replacements.get(match.known);
      at = match.index + match.known.length;
      if (at > end) end = limit(at);
    }
    return [done + text.slice(at, end), end];
  }

  #next(text: string, from: number): { index: number; known: string } | undefined {
    for (let start = from; ; ) {
      this.#starts.lastIndex = start;
      const index = this.#starts.exec(text)?.index;
      if (index === undefined) return undefined;
      const known = this.#texts.find((candidate) => text.startsWith(candidate, index));
      if (known !== undefined) return { index, known };
      start = index + 1;
    }
  }

  /** The first place, from `start` on, at which the rest of the text is the beginning of a longer known one. */
  #openFrom(text: string, start: number): number {
    let open = text.length;
    for (const known of this.#texts) {
      let at = text.indexOf(known.charAt(0), Math.max(start, text.length - known.length + 1));
      while (at >= 0 && at < open && !known.startsWith(text.slice(at))) at = text.indexOf(known.charAt(0), at + 1);
      if (at >= 0) open = Math.min(open, at);
    }
    return open;
  }
}
