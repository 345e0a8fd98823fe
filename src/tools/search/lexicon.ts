import { readFileSync } from "node:fs";
import { LEXICON_PATH } from "../../package-files.ts";

export type LexiconFile = {
  licences: string[];
  stopWords: string[];
  vagueWords: string[];
  /** A stem, its weight in hundredths, and its related stems, each followed by its strength in tenths: "fall5drop4". */
  stems: [string, number, string][];
};

/** What search knows of English. build-lexicon.ts makes it from public word lists. */
export class Lexicon {
  static #shared: Lexicon | undefined;
  readonly #stopWords: Set<string>;
  readonly #vagueWords: Set<string>;
  readonly #stems: Map<string, LexiconFile["stems"][number]>;

  static load(): Lexicon {
    Lexicon.#shared ??= new Lexicon(JSON.parse(readFileSync(LEXICON_PATH, "utf8")));
    return Lexicon.#shared;
  }

  private constructor(file: LexiconFile) {
    this.#stopWords = new Set(file.stopWords);
    this.#vagueWords = new Set(file.vagueWords);
    this.#stems = new Map(file.stems.map((entry) => [entry[0], entry]));
  }

  has(stem: string): boolean {
    return this.#stems.has(stem);
  }

  isStopWord(word: string): boolean {
    return this.#stopWords.has(word);
  }

  /** How much a word says, up to 1. A catalog is too small to show that "help" says less than "invoice". */
  weightOf(stem: string, word = ""): number {
    if (this.isStopWord(word)) return 0.2;
    return ((this.#stems.get(stem)?.[1] ?? 100) / 100) * (this.#vagueWords.has(word) ? 0.6 : 1);
  }

  /** Stems of related meaning, each with a strength below 1. */
  relatedTo(stem: string): [string, number][] {
    const related = this.#stems.get(stem)?.[2].match(/\D+\d/g) ?? [];
    return related.map((entry) => [entry.slice(0, -1), Number(entry.at(-1)) / 10]);
  }
}
