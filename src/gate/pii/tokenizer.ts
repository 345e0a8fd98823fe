import { type Span, spanOf } from "./finder.ts";
import type { Vault } from "./vault.ts";

/** Replacements by kind, added to in place. */
export type Tally = Record<string, number>;

/** The name holds no second beginning, so that no text is read twice. */
const PLACEHOLDER = /placeholder_(?:(?!placeholder_)\w){1,100}?_[\da-f]{16}/;

/** Puts tokens such as `[EMAIL_1]` in the place of spans, and back. */
export class Tokenizer {
  readonly #vault: Vault;
  readonly #token: RegExp;
  /** What is already a stand-in, and stays whole: tokens, and the placeholders of secrets. */
  readonly #standIn: RegExp;

  constructor(kinds: string[], vault: Vault) {
    this.#vault = vault;
    this.#token = new RegExp(`\\[(?:${kinds.join("|")})_(?:0|[1-9]\\d{0,5})\\]`, "g");
    this.#standIn = new RegExp(`${this.#token.source}|${PLACEHOLDER.source}`, "g");
  }

  /** Where spans overlap, the one that starts first and is longest wins. What sticks out gets a token of its own. */
  replace(text: string, from: number, to: number, spans: Span[], tally: Tally): string {
    this.reserveTokensIn(text);
    const standIns = spans.length > 0 ? this.#standInsIn(text) : [];
    spans.sort((a, b) => a.start - b.start || b.end - a.end);
    let result = "";
    let copied = from;
    let covered = from;
    let next = 0;
    for (const { start, end, kind, original } of spans) {
      covered = Math.max(covered, start);
      while (covered < end) {
        while (next < standIns.length && (standIns[next] as Span).end <= covered) next++;
        const standIn = next < standIns.length ? standIns[next] : undefined;
        const stop = Math.min(end, standIn?.start ?? end);
        if (stop > covered) {
          const value = text.slice(covered, stop);
          const isTyped = original !== undefined && value.length === end - start;
          const token = isTyped ? this.#vault.tokenForValue(kind, value, original) : this.#vault.tokenFor(kind, value);
          result += text.slice(copied, covered) + token;
          tally[kind] = (tally[kind] ?? 0) + 1;
          copied = stop;
        }
        covered = standIn && stop < end ? standIn.end : end;
      }
    }
    return result + text.slice(copied, to);
  }

  replaceValue(kind: string, text: string, original: unknown, tally: Tally): string {
    tally[kind] = (tally[kind] ?? 0) + 1;
    return this.#vault.tokenForValue(kind, text, original);
  }

  /** Makes sure that no value is later given a token that this text holds. */
  reserveTokensIn(text: string): void {
    if (text.includes("[")) for (const token of text.match(this.#token) ?? []) this.#vault.reserve(token);
  }

  #standInsIn(text: string): Span[] {
    const spans: Span[] = [];
    if (!text.includes("_")) return spans;
    for (let match = this.#standIn.exec(text); match; match = this.#standIn.exec(text)) spans.push(spanOf(match, ""));
    return spans;
  }

  restore(text: string, accept?: (value: string) => boolean): string {
    return text.replace(this.#token, (token) => {
      const value = this.#vault.textOf(token);
      return value !== undefined && (accept?.(value) ?? true) ? value : token;
    });
  }

  /** The value that a token replaced whole, if its type was kept. */
  originalOf(token: string): unknown {
    return this.#vault.originalOf(token);
  }

  lostTokenIn(text: string): string | undefined {
    return this.#vault.hasOverflowed ? text.match(this.#token)?.find((token) => token.endsWith("_0]")) : undefined;
  }
}
