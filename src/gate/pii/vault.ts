import { detached } from "./finder.ts";

const MAX_VALUES = 250_000;
const MAX_CHARACTERS = 16_000_000;
const MAX_RESERVED = 50_000;

/** What has to be remembered for tokens to keep their meaning. */
export type Memory =
  | [what: "token", kind: string, number: number, text: string, key?: string]
  | [what: "original", token: string, original: unknown]
  | [what: "learned", kind: string, text: string, original?: unknown];

/** Gives each value its token, and remembers it. When it is full, new values get the number 0 and are forgotten. */
export class Vault {
  readonly #tokens = new Map<string, string>();
  /** A second token for a text that has been both a string and a number, so that each comes back as it was. */
  readonly #otherTokens = new Map<string, string>();
  readonly #texts = new Map<string, string[]>();
  readonly #originals = new Map<string, unknown>();
  readonly #reserved = new Set<string>();
  #count = 0;
  #characters = 0;
  /** Whether a value has been hidden that cannot be restored. */
  hasOverflowed = false;
  readonly #log: Memory[];

  constructor(log: Memory[]) {
    this.#log = log;
  }

  remember(memory: Memory): void {
    this.#log.push(memory);
    if (memory[0] === "original") this.#originals.set(memory[1], memory[2]);
    if (memory[0] === "token") this.#keep(memory[1], memory[2], memory[3], memory[4]);
  }

  tokenFor(kind: string, text: string): string {
    return this.#tokens.get(text) ?? this.#issue(kind, text);
  }

  /** For a whole value, whose type must survive too. */
  tokenForValue(kind: string, text: string, original: unknown): string {
    let token = this.tokenFor(kind, text);
    if (this.#originals.has(token) && typeof this.#originals.get(token) !== typeof original) {
      const key = `${typeof original} ${text}`;
      token = this.#otherTokens.get(key) ?? this.#issue(kind, text, key);
    }
    if (!token.endsWith("_0]") && !this.#originals.has(token)) {
      this.remember(["original", token, typeof original === "string" ? detached(original) : original]);
    }
    return token;
  }

  textOf(token: string): string | undefined {
    const cut = token.lastIndexOf("_");
    return this.#texts.get(token.slice(1, cut))?.[Number(token.slice(cut + 1, -1))] || undefined;
  }

  originalOf(token: string): unknown {
    return this.#originals.get(token);
  }

  /** Keeps a token that stood in a text from ever being given a meaning. */
  reserve(token: string): void {
    if (this.#reserved.size >= MAX_RESERVED || this.#reserved.has(token)) return;
    if (this.textOf(token) === undefined) this.#reserved.add(detached(token));
  }

  #issue(kind: string, text: string, key?: string): string {
    if (this.#count >= MAX_VALUES || this.#characters + text.length > MAX_CHARACTERS) {
      this.hasOverflowed = true;
      return `[${kind}_0]`;
    }
    let number = this.#texts.get(kind)?.length ?? 1;
    while (this.#reserved.size > 0 && this.#reserved.has(`[${kind}_${number}]`)) number++;
    const copy = detached(text);
    const otherKey = key && detached(key);
    this.#log.push(otherKey ? ["token", kind, number, copy, otherKey] : ["token", kind, number, copy]);
    return this.#keep(kind, number, copy, otherKey);
  }

  #keep(kind: string, number: number, text: string, key: string | undefined): string {
    const token = `[${kind}_${number}]`;
    if (!this.#texts.has(kind)) this.#texts.set(kind, [""]);
    (this.#texts.get(kind) as string[])[number] = text;
    (key === undefined ? this.#tokens : this.#otherTokens).set(key ?? text, token);
    this.#count++;
    this.#characters += text.length;
    return token;
  }
}
