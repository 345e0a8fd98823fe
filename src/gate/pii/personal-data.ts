import { isUtf8 } from "node:buffer";
import { SpaceError } from "../../protocol/errors.ts";
import { type Leaf, mapLeaves } from "../../protocol/map-leaves.ts";
import type { PiiOptions } from "../../protocol/pii-options.ts";
import type { TextFilter } from "../masker.ts";
import { findEmails, findIpv4, findIpv6 } from "./addresses.ts";
import { Fields } from "./fields.ts";
import type { Finder, Span } from "./finder.ts";
import { findIbans } from "./ibans.ts";
import { findLabelledKeys, findPrefixedKeys, findPrivateKeys } from "./keys.ts";
import { FIELD, Learned } from "./learned.ts";
import { findNumbers } from "./numbers.ts";
import { Patterns } from "./patterns.ts";
import { streamThrough } from "./stream.ts";
import { type Tally, Tokenizer } from "./tokenizer.ts";
import { type Memory, Vault } from "./vault.ts";

export type { Tally };

const KINDS = ["EMAIL", "PHONE", "CARD", "IBAN", "SSN", "IP", "API_KEY", "PRIVATE_KEY"];
/** Of two that find the same text, the earlier names it. */
const BUILT_IN = [
  findEmails,
  findIbans,
  findIpv4,
  findIpv6,
  findNumbers,
  findPrefixedKeys,
  findLabelledKeys,
  findPrivateKeys,
];
/** Each built-in kind has one of these: an `@`, an escape, a colon, four digits close together or a long word. */
const MAY_BE_BUILT_IN = /[@%:]|\d(?:\D{0,4}\d){3}|(?:^|\s)\S{15}/;
/** The commonest values that pass that test and yet hold nothing: a decimal, and a date with or without a time. */
const PLAIN = /^(?:-?\d+\.\d+|\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]{0,13}(?:Z|[+-]\d\d:\d\d)?)?)$/;

const WORD_WITH_TOKENS = /(?<![\p{L}\p{N}])[\p{L}\p{N}]*(?:\[\w{1,100}\][\p{L}\p{N}]*)+/gu;

const bufferOf = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/** Nothing for bytes that are not text. */
function textOf(leaf: Leaf): string | undefined {
  if (leaf instanceof Date) return leaf.toJSON() ?? undefined;
  if (!(leaf instanceof Uint8Array)) return String(leaf);
  return isUtf8(leaf) ? bufferOf(leaf).toString() : undefined;
}

/** The personal data of one space: finds it, puts tokens in its place, and puts it back. */
export class PersonalData {
  readonly mode: "output" | "strict";
  /** All that it has learned, in order, for `recall`. */
  readonly log: Memory[] = [];
  readonly #vault = new Vault(this.log);
  readonly #patterns: Patterns | undefined;
  readonly #fields: Fields | undefined;
  readonly #learned: Learned | undefined;
  readonly #tokenizer: Tokenizer;

  constructor(options: PiiOptions) {
    const { mode, patterns = [], fields = [] } = typeof options === "string" ? { mode: options } : options;
    this.mode = mode;
    if (Object.keys(patterns).length > 0) this.#patterns = new Patterns(patterns);
    if (fields.length > 0) this.#fields = new Fields(fields);
    if (fields.length > 0 || mode === "strict") this.#learned = new Learned(this.log);
    this.#tokenizer = new Tokenizer(
      [...KINDS, FIELD, ...(this.#patterns?.kinds ?? []), ...(this.#fields?.kinds ?? [])],
      this.#vault,
    );
  }

  /** Takes up another's `log`, so that tokens mean the same here. */
  recall(log: unknown[]): void {
    for (const memory of log as Memory[]) {
      if (memory[0] === "learned") this.#learned?.remember(memory[2], { kind: memory[1], original: memory[3] });
      else this.#vault.remember(memory);
    }
  }

  get hasFields(): boolean {
    return this.#fields !== undefined;
  }

  hide(text: string, tally: Tally = {}): string {
    const spans: Span[] = [];
    for (const find of this.#finders()) find(text, 0, text.length, spans);
    return this.#tokenizer.replace(text, 0, text.length, spans, tally);
  }

  stream(tally: Tally = {}): TextFilter {
    return streamThrough(this.#finders(), (...part) => this.#tokenizer.replace(...part, tally));
  }

  /** A copy, with keys, numbers and bytes that are text covered too. */
  hideValue(value: unknown, tally: Tally = {}): unknown {
    const texts = new Set<string>();
    mapLeaves(value, (leaf) => {
      const text = typeof leaf === "string" || this.#patterns ? textOf(leaf) : undefined;
      if (text) this.#tokenizer.reserveTokensIn(text);
      if (text && this.#patterns) texts.add(text);
    });
    const matches = this.#patterns?.findInAll(texts);
    // Records repeat their keys.
    const plainKeys = new Set<Leaf>();
    return mapLeaves(value, (leaf, path) => {
      if (!path && plainKeys.has(leaf)) return leaf;
      const text = textOf(leaf);
      const kind = path && this.#fields?.kindAt(path);
      if (text === undefined) {
        if (!kind || !(leaf instanceof Uint8Array)) return leaf;
        return this.#tokenizer.replaceValue(kind, bufferOf(leaf).toString("base64"), new Uint8Array(leaf), tally);
      }
      if (text === "") return leaf;
      const spans = kind ? [{ start: 0, end: text.length, kind }] : this.#spansOf(text, path, matches?.get(text));
      if (spans.length === 0) {
        if (!path) plainKeys.add(leaf);
        return leaf;
      }
      const whole = spans.find(({ start, end }) => end - start === text.length);
      // A token must come back as the type that it replaced, and a string of digits could be taken for a number.
      if (whole && !(leaf instanceof Uint8Array) && (typeof leaf !== "string" || !Number.isNaN(Number(leaf)))) {
        return this.#tokenizer.replaceValue(whole.kind, text, leaf, tally);
      }
      const hidden = this.#tokenizer.replace(text, 0, text.length, spans, tally);
      return leaf instanceof Uint8Array ? new TextEncoder().encode(hidden) : hidden;
    });
  }

  /** Remembers what the named fields of a tool's result hold, so that it is hidden wherever it is printed later. */
  learn(value: unknown): void {
    const [fields, learned] = [this.#fields, this.#learned];
    if (!fields || !learned) return;
    mapLeaves(value, (leaf, path) => {
      const kind = path && fields.kindAt(path);
      const text = kind || typeof leaf !== "number" ? textOf(leaf) : undefined;
      if (!text) return;
      const original = typeof leaf === "number" || typeof leaf === "bigint" ? leaf : undefined;
      if (kind) return learned.add(kind, text, original);
      // Many tools answer with JSON as text.
      const spans: Span[] = [];
      if (/[:=]/.test(text)) fields.finder()(text, 0, text.length, spans);
      for (const span of spans) learned.add(span.kind, text.slice(span.start, span.end));
    });
  }

  /** A token whose value `accept` refuses stays. */
  reveal(text: string, accept?: (value: string) => boolean): string {
    return this.#tokenizer.restore(text, accept);
  }

  /** Throws rather than hand a tool a token whose value was not kept. */
  revealValue(value: unknown): unknown {
    return mapLeaves(value, (leaf, path) => {
      const text = typeof leaf === "string" || leaf instanceof Uint8Array ? textOf(leaf) : undefined;
      if (!text?.includes("[")) return leaf;
      const lost = this.#tokenizer.lostTokenIn(text);
      if (lost) {
        const problem = `${lost} cannot be restored: this space has seen more personal data than it can remember.`;
        throw new SpaceError("invalid_value", `${problem} Work on fewer records, in a new space.`);
      }
      if (this.mode === "strict") this.#expectEcho(text);
      if (leaf instanceof Uint8Array) return new TextEncoder().encode(this.reveal(text));
      return (path && this.#tokenizer.originalOf(text)) ?? this.reveal(text);
    });
  }

  /** A tool may give a value back where no rule would find it: without its label, or glued to what the code chose. */
  #expectEcho(text: string): void {
    for (const [word] of text.matchAll(WORD_WITH_TOKENS)) {
      const real = this.reveal(word);
      if (real !== word) this.#learned?.add(FIELD, real);
    }
  }

  #finders(): Finder[] {
    const sources = [this.#patterns, this.#fields, this.#learned];
    return [...sources.flatMap((source) => source?.finder() ?? []), ...BUILT_IN];
  }

  #spansOf(text: string, path: readonly string[] = [], matches: Span[] = []): Span[] {
    const spans = [...matches];
    this.#fields?.finder()(text, 0, text.length, spans);
    this.#learned?.finder()(text, 0, text.length, spans);
    if (text.length < 6 || !MAY_BE_BUILT_IN.test(text) || PLAIN.test(text)) return spans;
    // The keys are the value's label, as they would be in its JSON.
    const label = `${path.slice(-2).join(" ").slice(-64)}: `;
    const [labelled, found]: [string, Span[]] = [label + text, []];
    for (const find of BUILT_IN) find(labelled, label.length - 2, labelled.length, found);
    for (const { start, end, kind } of found) {
      spans.push({ start: Math.max(0, start - label.length), end: end - label.length, kind });
    }
    return spans;
  }
}
