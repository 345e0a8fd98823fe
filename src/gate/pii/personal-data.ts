import { mapLeaves } from "../../protocol/map-leaves.ts";
import type { PiiOptions } from "../../protocol/pii-options.ts";
import type { TextFilter } from "../masker.ts";

/** Replacements by kind, added to in place. */
export type Tally = Record<string, number>;

const KINDS = {
  EMAIL: /[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[a-z]{2,24}/gi,
  SSN: /\b\d{3}-\d\d-\d{4}\b/g,
  CARD: /\b[45]\d{3}(?:[ -]?\d{4}){3}\b/g,
  PHONE: /(?:\+1[ -])?\b\d{3}[ -]\d{3}-\d{4}\b/g,
};

export class PersonalData {
  readonly mode: "output" | "strict";
  readonly #tokens = new Map<string, string>();
  readonly #values = new Map<string, string>();
  readonly #counts: Tally = {};

  constructor(options: PiiOptions) {
    this.mode = typeof options === "string" ? options : options.mode;
  }

  hide(text: string, tally: Tally = {}): string {
    const replace = (kind: string, value: string): string => {
      tally[kind] = (tally[kind] ?? 0) + 1;
      if (!this.#tokens.has(value)) this.#counts[kind] = (this.#counts[kind] ?? 0) + 1;
      const token = this.#tokens.get(value) ?? `[${kind}_${this.#counts[kind]}]`;
      this.#tokens.set(value, token);
      this.#values.set(token, value);
      return token;
    };
    return Object.entries(KINDS).reduce((rest, [kind, form]) => rest.replace(form, (v) => replace(kind, v)), text);
  }

  hideValue(value: unknown, tally?: Tally): unknown {
    return mapLeaves(value, (leaf) => (typeof leaf === "string" ? this.hide(leaf, tally) : leaf));
  }

  learn(_value: unknown): void {}

  stream(tally?: Tally): TextFilter {
    let kept = "";
    const push = (piece: string): string => {
      const text = kept + piece;
      const cut = text.lastIndexOf("\n") + 1;
      kept = text.slice(cut);
      return this.hide(text.slice(0, cut), tally);
    };
    return { push, end: () => this.hide(kept, tally) };
  }

  reveal(text: string, accept: (value: string) => boolean = () => true): string {
    return text.replace(/\[[A-Z_]+_\d+\]/g, (token) => {
      const value = this.#values.get(token);
      return value !== undefined && accept(value) ? value : token;
    });
  }

  revealValue(value: unknown): unknown {
    return mapLeaves(value, (leaf) => (typeof leaf === "string" ? this.reveal(leaf) : leaf));
  }
}
