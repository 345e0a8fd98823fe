import { AFTER_ESCAPE, detached, type Finder, matchesAt, type Span } from "./finder.ts";
import type { Memory } from "./vault.ts";

/** The kind of a value that was learned after there was no more room for its text. */
export const FIELD = "FIELD";

const MAX_VALUES = 500_000;
const MAX_CHARACTERS = 16_000_000;
/** A longer value is learned in pieces, which bounds the work at each place in a text. */
const MAX_LENGTH = 128;
const PIECES = /\S(?:.{0,126}\S(?=$|\s.{32})|\S{0,127})/g;
const FILTER_BITS = 24;
const BACKSLASH = 92;
const PERCENT = 37;
const ESC = 27;
const ESCAPE_LENGTH = 36;

/** Letters and digits of the scripts that put spaces between words. A value never starts or ends between two. */
const IN_WORD = Uint8Array.from({ length: 0xe00 }, (_, code) =>
  Number(/[\p{L}\p{N}]/u.test(String.fromCharCode(code))),
);
const inWord = (code: number): boolean => code < IN_WORD.length && IN_WORD[code] === 1;
const mix = (hash: number, code: number): number => Math.imul((hash ^ code) + (hash >>> 15), 0x9e3779b1);

/** A Bloom filter: it may claim to have a hash that it lacks, but never the reverse. */
class Hashes {
  readonly #bits = new Uint8Array(2 ** (FILTER_BITS - 3));

  add(hash: number): void {
    for (let probe = 0, next = hash; probe < 3; probe++, next = mix(next, probe)) {
      const bit = next >>> (32 - FILTER_BITS);
      this.#bits[bit >> 3] = (this.#bits[bit >> 3] as number) | (1 << (bit & 7));
    }
  }

  has(hash: number): boolean {
    for (let probe = 0, next = hash; probe < 3; probe++, next = mix(next, probe)) {
      const bit = next >>> (32 - FILTER_BITS);
      if (!((this.#bits[bit >> 3] as number) & (1 << (bit & 7)))) return false;
    }
    return true;
  }
}

const hex = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** As it is, in JSON, in Python's JSON and between single quotes. */
function formsOf(line: string): string[] {
  if (!/[^ -~]|["'\\]/.test(line)) return [line];
  const json = JSON.stringify(line).slice(1, -1);
  return [line, json, json.replace(/[^ -~]/g, hex), line.replace(/['\\]/g, "\\$&")];
}

/** Values that tools returned in named fields, found again as whole words in a time that their number does not affect. */
export class Learned {
  readonly #values = new Map<string, Pick<Span, "kind" | "original">>();
  /** Every value up to each of its word ends. */
  readonly #beginnings = new Hashes();
  readonly #wholes = new Hashes();
  #characters = 0;
  #isFull = false;
  readonly #log: Memory[];

  constructor(log: Memory[]) {
    this.#log = log;
  }

  get size(): number {
    return this.#values.size;
  }

  add(kind: string, text: string, original?: unknown): void {
    for (const line of text.split(/[\r\n]+/)) {
      // These would turn up everywhere by chance.
      if (/^\s*(?:.|\P{L}.|.\P{L})?\s*$/u.test(line) && !/^\p{Ideographic}$/u.test(line)) continue;
      for (const form of formsOf(line.trim())) {
        if (form.length <= MAX_LENGTH) this.remember(form, { kind, original });
        else for (const piece of form.match(PIECES) ?? []) this.remember(piece, { kind });
      }
    }
  }

  /** It serves one text or stream. */
  finder(): Finder {
    let isAfterWord = false;
    return (text, from, to, spans) => {
      if (this.#values.size === 0) return to;
      let [at, lastEscape] = [from, from];
      while (at < to) {
        const code = text.charCodeAt(at);
        const isInWord = inWord(code);
        if (code === BACKSLASH || code === PERCENT || code === ESC) lastEscape = at;
        const isInside =
          isAfterWord && isInWord && !(at - lastEscape < ESCAPE_LENGTH && matchesAt(AFTER_ESCAPE, text, at));
        const span = isInside || code <= 32 ? undefined : this.#longestAt(text, at);
        if (span) spans.push(span);
        at = span ? span.end : at + 1;
        // A piece may end inside a very long word, where the next one begins.
        isAfterWord = isInWord && !span;
        if (isAfterWord && at - lastEscape > ESCAPE_LENGTH) while (at < to && inWord(text.charCodeAt(at))) at++;
      }
      return at;
    };
  }

  remember(text: string, value: Pick<Span, "kind" | "original">): void {
    if (this.#values.has(text)) return;
    let hash = 1;
    for (let at = 0; at < text.length; at++) {
      hash = mix(hash, text.charCodeAt(at));
      if (endsWord(text, at + 1)) this.#beginnings.add(hash);
    }
    this.#wholes.add(hash);
    this.#isFull ||= this.#values.size >= MAX_VALUES || this.#characters + text.length > MAX_CHARACTERS;
    if (this.#isFull) return;
    this.#characters += text.length;
    const copy = detached(text);
    this.#values.set(copy, value);
    this.#log.push(["learned", value.kind, copy, value.original]);
  }

  #longestAt(text: string, start: number): Span | undefined {
    let longest: Span | undefined;
    const last = Math.min(text.length, start + MAX_LENGTH);
    for (let end = start, hash = 1; end < last; ) {
      const code = text.charCodeAt(end++);
      if (code === 10 || code === 13) break;
      hash = mix(hash, code);
      if (inWord(code)) while (end < last && inWord(text.charCodeAt(end))) hash = mix(hash, text.charCodeAt(end++));
      if (!this.#beginnings.has(hash)) break;
      if (!this.#wholes.has(hash)) continue;
      // Once it is full, the filter's word is taken: that hides too much rather than too little.
      const value = this.#values.get(text.slice(start, end)) ?? (this.#isFull ? { kind: FIELD } : undefined);
      if (value) longest = { start, end, kind: value.kind, original: value.original };
    }
    return longest;
  }
}

const endsWord = (text: string, at: number): boolean =>
  at >= text.length || !inWord(text.charCodeAt(at)) || !inWord(text.charCodeAt(at - 1));
