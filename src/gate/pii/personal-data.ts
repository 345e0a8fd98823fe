import { isUtf8 } from "node:buffer";
import { SpaceError } from "../../protocol/errors.ts";
import { type Leaf, mapLeaves } from "../../protocol/map-leaves.ts";
import type { PiiOptions } from "../../protocol/pii-options.ts";
import type { TextFilter } from "../shield/masker.ts";
import { Batch, BUILT_IN, isPlainNumber, KINDS, mayHoldBuiltIn } from "./built-in.ts";
import { Fields } from "./fields.ts";
import type { Finder, Span } from "./finder.ts";
import { FIELD, Learned } from "./learned.ts";
import { Patterns } from "./patterns.ts";
import { streamThrough } from "./stream.ts";
import { type Tally, Tokenizer } from "./tokenizer.ts";
import { type Memory, Vault } from "./vault.ts";

export type { Tally };

const WORD_WITH_TOKENS = /(?<![\p{L}\p{N}])[\p{L}\p{N}]*(?:\[\w{1,100}\][\p{L}\p{N}]*)+/gu;

const bufferOf = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/** Nothing for bytes that are not text. */
function textOf(leaf: Leaf): string | undefined {
  if (typeof leaf === "string") return leaf;
  if (typeof leaf !== "object") return `${leaf}`;
  if (leaf instanceof Date) return leaf.toJSON() ?? undefined;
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

  /** Keys, numbers and bytes that are text are covered too. */
  hideValue(value: unknown, tally: Tally = {}): unknown {
    const found = this.#findIn(value);
    if (found.length === 0) return value;
    let count = 0;
    return mapLeaves(value, (leaf) => {
      const spans = found[count++];
      return spans && this.#hideLeaf(leaf, spans, tally);
    });
  }

  /** Remembers what the named fields of a tool's result hold, so that it is hidden wherever it is printed later. */
  learn(value: unknown): void {
    const [fields, learned] = [this.#fields, this.#learned];
    if (!fields || !learned) return;
    const kindAt = fields.kindFinder();
    mapLeaves(value, (leaf, path) => {
      const kind = path && kindAt(path);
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
      if (!text?.includes("[")) return undefined;
      const lost = this.#tokenizer.lostTokenIn(text);
      if (lost) {
        const problem = `${lost} cannot be restored: this space has seen more personal data than it can remember.`;
        throw new SpaceError("invalid_value", `${problem} Work on fewer records, in a new space.`);
      }
      if (this.mode === "strict") this.#expectEcho(text);
      if (leaf instanceof Uint8Array) return new TextEncoder().encode(this.reveal(text));
      const original = this.#tokenizer.originalOf(text);
      // A date or bytes cannot be an object's key.
      return original !== undefined && (path || typeof original !== "object") ? original : this.reveal(text);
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

  /** The spans in a value, by the number of their leaf. */
  #findIn(value: unknown): (Span[] | undefined)[] {
    const found: (Span[] | undefined)[] = [];
    const add = (id: number, span: Span): void => {
      if (found[id]) found[id].push(span);
      else found[id] = [span];
    };
    const batch = new Batch(add);
    const kindAt = this.#fields?.kindFinder();
    const isBuiltInOnly = !this.#fields && !this.#patterns && !this.#learned?.size;
    // Records repeat their keys.
    const plainKeys = new Set<Leaf>();
    const matches = this.#matchesIn(value);
    let count = 0;
    mapLeaves(value, (leaf, path) => {
      const id = count++;
      if (!path && plainKeys.has(leaf)) return;
      if (isBuiltInOnly && typeof leaf === "number" && isPlainNumber(leaf)) return;
      const text = textOf(leaf);
      if (text) this.#tokenizer.reserveTokensIn(text);
      const kind = path && kindAt?.(path);
      if (kind && (text || (text === undefined && leaf instanceof Uint8Array)))
        add(id, { start: 0, end: text?.length ?? 0, kind });
      if (kind || !text) return;
      const spans = matches?.get(text)?.slice() ?? [];
      this.#fields?.finder()(text, 0, text.length, spans);
      if (this.#learned?.size) this.#learned.finder()(text, 0, text.length, spans);
      if (spans.length > 0) found[id] = spans;
      if (mayHoldBuiltIn(text)) batch.add(id, text, path);
      else if (!path && spans.length === 0) plainKeys.add(leaf);
    });
    batch.search();
    return found;
  }

  #matchesIn(value: unknown): Map<string, Span[]> | undefined {
    if (!this.#patterns) return undefined;
    const texts = new Set<string>();
    mapLeaves(value, (leaf) => void texts.add(textOf(leaf) ?? ""));
    return this.#patterns.findInAll(texts);
  }

  #hideLeaf(leaf: Leaf, spans: Span[], tally: Tally): unknown {
    const text = textOf(leaf) ?? "";
    const whole = spans.find(({ start, end }) => end - start === text.length);
    if (leaf instanceof Uint8Array) {
      if (text || !whole) return new TextEncoder().encode(this.#tokenizer.replace(text, 0, text.length, spans, tally));
      return this.#tokenizer.replaceValue(whole.kind, bufferOf(leaf).toString("base64"), new Uint8Array(leaf), tally);
    }
    // A token must come back as the type that it replaced, and a string of digits could be taken for a number.
    if (whole && (typeof leaf !== "string" || !Number.isNaN(Number(leaf))))
      return this.#tokenizer.replaceValue(whole.kind, text, leaf, tally);
    return this.#tokenizer.replace(text, 0, text.length, spans, tally);
  }
}
