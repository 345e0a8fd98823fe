import { readFileSync } from "node:fs";
import { LEXICON_PATH } from "../../package-files.ts";

export type LexiconFile = {
  licences: string[];
  stopWords: string[];
  vagueWords: string[];
  /**
   * Sorted entries between bars, such as "|sink 62 fall5drop4|": a stem, its weight in hundredths, and its related stems, each followed
   * by its strength in tenths. It is one text, because making objects of them all would be most of a first search.
   */
  stems: string;
};

/** What search knows of English. build-lexicon.ts makes it from public word lists. */
export class Lexicon {
  static #shared: Lexicon | undefined;
  readonly #stopWords: Set<string>;
  readonly #vagueWords: Set<string>;
  readonly #stems: string;

  static load(): Lexicon {
    Lexicon.#shared ??= new Lexicon(JSON.parse(readFileSync(LEXICON_PATH, "latin1")));
    return Lexicon.#shared;
  }

  private constructor(file: LexiconFile) {
    this.#stopWords = new Set(file.stopWords);
    this.#vagueWords = new Set(file.vagueWords);
    this.#stems = file.stems;
  }

  has(stem: string): boolean {
    return this.#find(stem) !== undefined;
  }

  isStopWord(word: string): boolean {
    return this.#stopWords.has(word);
  }

  /** How much a word says, up to 1. A catalog is too small to show that "help" says less than "invoice". */
  weightOf(stem: string, word = ""): number {
    if (this.isStopWord(word)) return 0.2;
    return (Number(this.#find(stem)?.[1] ?? 100) / 100) * (this.#vagueWords.has(word) ? 0.6 : 1);
  }

  /** Stems of related meaning, each with a strength below 1. */
  relatedTo(stem: string): [string, number][] {
    const related = this.#find(stem)?.[2]?.match(/\D+\d/g) ?? [];
    return related.map((entry) => [entry.slice(0, -1), Number(entry.at(-1)) / 10]);
  }

  #find(stem: string): string[] | undefined {
    const text = this.#stems;
    let [low, high] = [0, text.length - 1];
    while (low < high) {
      const start = text.lastIndexOf("|", (low + high) >> 1);
      const found = text.slice(start + 1, text.indexOf(" ", start));
      const end = text.indexOf("|", start + 1);
      if (found === stem) return text.slice(start + 1, end).split(" ");
      if (found < stem) low = end;
      else high = start;
    }
    return undefined;
  }
}
