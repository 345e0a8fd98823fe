import { stem } from "porter2";
import type { DescribedTool } from "../described-tool.ts";
import { Lexicon } from "./lexicon.ts";
import { type Match, Vocabulary } from "./vocabulary.ts";
import { wordsOf } from "./words.ts";

// BM25's k1 and b.
const SATURATION = 1.6;
const LENGTH_PENALTY = 0.65;
const NAME_WEIGHT = 2;
/** Keywords are often all there in the tool that is meant. */
const EVERY_WORD_BONUS = 2;
/** What related words still add to a tool that has the word itself. */
const ECHO_WEIGHT = 0.25;
/** A weaker relation helps to order the tools that were found, but finds none. */
const FINDING_STRENGTH = 0.4;
// These two bound the cost of a query.
const MOST_QUERY_WORDS = 64;
const MOST_SPELLINGS = 32;

/** The tools that use one stem, and its BM25 score in each. */
type Postings = { positions: number[]; scores: number[] };
type Relative = Postings & { strength: number; ownWeight: number };
const UNUSED: Postings = { positions: [], scores: [] };

function add(scores: Float64Array, position: number, amount: number): void {
  scores[position] = (scores[position] ?? 0) + amount;
}

/** Scores tools by the words of their identifiers and descriptions. */
export class WordIndex {
  readonly #lexicon = Lexicon.load();
  readonly #vocabulary = new Vocabulary();
  readonly #postings = new Map<string, Postings>();
  readonly #relatives = new Map<string, Relative[]>();
  // Making these anew would take longer than a short search.
  readonly #scratch: { totals: Float64Array; best: Float64Array; found: Uint8Array; wordsHeld: Uint8Array };

  constructor(tools: readonly DescribedTool[]) {
    const size = tools.length;
    const [totals, best] = [new Float64Array(size), new Float64Array(size)];
    this.#scratch = { totals, best, found: new Uint8Array(size), wordsHeld: new Uint8Array(size) };
    const lengths = tools.map(({ identifier, description }, position) => {
      // A stop word does count in a name: "get" is all that tells get_issue from create_issue.
      const named = wordsOf(identifier);
      const described = wordsOf(description).filter((word) => !this.#lexicon.isStopWord(word));
      for (const word of named) this.#count(word, position, NAME_WEIGHT);
      for (const word of described) this.#count(word, position, 1);
      return named.length * NAME_WEIGHT + described.length;
    });
    const usualLength = lengths.reduce((sum, length) => sum + length, 0) / tools.length;
    for (const { positions, scores } of this.#postings.values()) {
      const rarity = Math.log(1 + (tools.length - positions.length + 0.5) / (positions.length + 0.5));
      scores.forEach((count, at) => {
        const length = (lengths[positions[at] ?? 0] ?? 0) / usualLength;
        scores[at] = (rarity * count) / (count + SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * length));
      });
    }
  }

  /** A score for each tool, which is 0 if the query does not find it. The next call overwrites them. */
  score(query: string): Float64Array {
    const { totals, best, found, wordsHeld } = this.#scratch;
    for (const array of [totals, found, wordsHeld]) array.fill(0);
    const words = [...new Set(wordsOf(query))].slice(0, MOST_QUERY_WORDS);
    const stems = new Map(words.map((word) => [stem(word), word]));
    for (const [stemmed, word] of stems) {
      const weight = this.#lexicon.weightOf(stemmed, word);
      // A word counts once in a tool, by its best spelling there.
      best.fill(0);
      for (const [spelling, closeness] of this.#spellings(word, stemmed)) {
        const { positions, scores } = this.#postings.get(spelling) ?? UNUSED;
        for (let at = 0; at < positions.length; at++) {
          const position = positions[at] ?? 0;
          const gain = Math.max(0, closeness * (scores[at] ?? 0) - (best[position] ?? 0));
          add(best, position, gain);
          add(totals, position, weight * gain);
          found[position] = 1;
          if (spelling === stemmed) wordsHeld[position] = (wordsHeld[position] ?? 0) + 1;
        }
      }
      if (this.#lexicon.isStopWord(word)) continue;
      for (const { positions, scores, strength, ownWeight } of this.#relativesOf(stemmed)) {
        const share = weight * strength * ownWeight;
        for (let at = 0; at < positions.length; at++) {
          const position = positions[at] ?? 0;
          add(totals, position, share * (scores[at] ?? 0) * (best[position] ? ECHO_WEIGHT : 1));
          if (strength >= FINDING_STRENGTH) found[position] = 1;
        }
      }
    }
    for (let position = 0; position < totals.length; position++) {
      if (!found[position]) totals[position] = 0;
      else if (wordsHeld[position] === stems.size) totals[position] = (totals[position] ?? 0) * EVERY_WORD_BONUS;
    }
    return totals;
  }

  #spellings(word: string, stemmed: string): Match[] {
    const itself: Match = [stemmed, 1];
    if (this.#lexicon.isStopWord(word)) return [itself];
    // "House" is no slip for "mouse".
    const isWord = this.#postings.has(stemmed) || this.#lexicon.has(stemmed);
    const others = [...this.#vocabulary.overlapping(word), ...(isWord ? [] : this.#vocabulary.corrections(word))];
    const closest = others.filter(([other]) => other !== stemmed).sort((a, b) => b[1] - a[1]);
    return [itself, ...closest.slice(0, MOST_SPELLINGS)];
  }

  /** The related stems that this catalog uses. Only the lexicon's stems are remembered, so queries cannot fill memory. */
  #relativesOf(stemmed: string): Relative[] {
    const known = this.#relatives.get(stemmed);
    if (known || !this.#lexicon.has(stemmed)) return known ?? [];
    const relatives = this.#lexicon.relatedTo(stemmed).flatMap(([other, strength]) => {
      const postings = this.#postings.get(other);
      return postings ? [{ ...postings, strength, ownWeight: this.#lexicon.weightOf(other) }] : [];
    });
    this.#relatives.set(stemmed, relatives);
    return relatives;
  }

  #count(word: string, position: number, amount: number): void {
    const stemmed = this.#vocabulary.add(word);
    const postings = this.#postings.get(stemmed);
    if (!postings) this.#postings.set(stemmed, { positions: [position], scores: [amount] });
    else if (postings.positions.at(-1) === position) postings.scores.push((postings.scores.pop() ?? 0) + amount);
    else {
      postings.positions.push(position);
      postings.scores.push(amount);
    }
  }
}
