import { escapeRegExp } from "../protocol/glob.ts";

/** Changes a text that comes in pieces. What could be the start of a match is kept back until the next piece. */
export type TextFilter = { push(text: string): string; end(): string };

/** Replaces known texts, the longest first. */
export class Masker {
  readonly #replacements: ReadonlyMap<string, string>;
  readonly #texts: string[];
  readonly #pattern: RegExp;

  constructor(replacements: ReadonlyMap<string, string>) {
    this.#replacements = replacements;
    this.#texts = [...replacements.keys()].sort((a, b) => b.length - a.length);
    this.#pattern = new RegExp(this.#texts.map(escapeRegExp).join("|") || "(?!)", "g");
  }

  finds(text: string): boolean {
    return text.search(this.#pattern) >= 0;
  }

  mask(text: string): string {
    return text.replace(this.#pattern, this.#replace);
  }

  stream(): TextFilter {
    let kept = "";
    const push = (piece: string): string => {
      const text = kept + piece;
      let open = this.#openFrom(text, 0);
      let [done, at] = ["", 0];
      for (const { 0: found, index } of text.matchAll(this.#pattern)) {
        if (index >= open) break;
        done += text.slice(at, index) + this.#replace(found);
        at = index + found.length;
        if (at > open) open = this.#openFrom(text, at);
      }
      kept = text.slice(open);
      return done + text.slice(at, open);
    };
    return { push, end: () => this.mask(kept) };
  }

  readonly #replace = (found: string): string => this.#replacements.get(found) as string;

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
