import { stem } from "porter2";
import { isUnspaced, windowsOf } from "./words.ts";

const LETTERS = [..."abcdefghijklmnopqrstuvwxyz"];
/** Shorter pieces turn up inside unrelated words. */
const SHORTEST_PIECE = 4;

/** A stem of the catalog, and how well it stands in for a word of the query, up to 1. */
export type Match = [stem: string, closeness: number];

/** The words of a catalog, to be found by a part or a misspelling. */
export class Vocabulary {
  readonly #stems = new Map<string, string>();
  /** The words that hold each three letters, or each character of an unspaced script. */
  readonly #holding = new Map<string, string[]>();

  /** Gives the word's stem. */
  add(word: string): string {
    const known = this.#stems.get(word);
    if (known !== undefined) return known;
    const stemmed = stem(word);
    this.#stems.set(word, stemmed);
    for (const key of new Set(windowsOf(word, isUnspaced(word) ? 1 : 3))) {
      const holders = this.#holding.get(key);
      if (holders) holders.push(word);
      else this.#holding.set(key, [word]);
    }
    return stemmed;
  }

  /** Words that begin as this one does, that hold it, or that it begins or ends with. */
  overlapping(word: string): Match[] {
    const matches: Match[] = [];
    const shortest = isUnspaced(word) ? 1 : 3;
    if (word.length < shortest) return matches;
    for (const other of this.#holding.get(word.slice(0, 3)) ?? []) {
      let shared = 0;
      while (shared < word.length && word[shared] === other[shared]) shared++;
      const begins = shared >= Math.min(word.length, SHORTEST_PIECE);
      const holds = (word.length >= SHORTEST_PIECE || shortest === 1) && other.includes(word);
      const closeness = Math.max(begins ? (0.5 * shared) / Math.max(word.length, other.length) : 0, holds ? 0.4 : 0);
      if (closeness > 0) matches.push(...this.#match(other, closeness));
    }
    for (let cut = 1; cut <= word.length - SHORTEST_PIECE; cut++) matches.push(...this.#match(word.slice(cut), 0.3));
    return matches;
  }

  /** Words that are one slip away: a letter added, dropped or changed, or two swapped. */
  corrections(word: string): Match[] {
    if (word.length < SHORTEST_PIECE) return [];
    const guesses: string[] = [];
    for (let at = 0; at <= word.length; at++) {
      const [before, rest, after] = [word.slice(0, at), word.slice(at), word.slice(at + 1)];
      guesses.push(before + after, before + after.charAt(0) + rest.charAt(0) + after.slice(1));
      for (const letter of LETTERS) guesses.push(before + letter + rest, before + letter + after);
    }
    return guesses.flatMap((guess) => this.#match(guess, 0.8));
  }

  #match(word: string, closeness: number): Match[] {
    const stemmed = this.#stems.get(word);
    return stemmed === undefined ? [] : [[stemmed, closeness]];
  }
}
