// Which tools were called after which words, and what that adds to a search.
import { stem } from "porter2";
import { Lexicon } from "../tools/search/lexicon.ts";
import { highestOf } from "../tools/search/search-index.ts";
import { wordsOf } from "../tools/search/words.ts";
import type { Lesson } from "./episodes.ts";

const MOST_LESSONS = 5000;
const MOST_STEMS = 32;

// These were chosen by cross-validation; see docs/learning.md.
/** Use against a tool's own words. */
const USE_WEIGHT = 2;
const RELATED_WEIGHT = 0.125;
/** Keeps a much used tool from matching every query. */
const POPULARITY_PENALTY = 0.15;
/** An unused tool has had no chance to gain, so it gets this share of the best gain, as far as its own words match. */
const UNUSED_SHARE = 1.15;
/** Use alone finds a tool only if this share of the query led there before. */
const LEAST_COVERAGE = 0.1;
/** Enough to put first what the same query led to. */
const REPEAT_WEIGHT = 2;

type Taught = {
  name: string;
  /** The number of its lessons, and of the stems in them. */
  lessons: number;
  stems: number;
  /** Its place in the catalog that was last searched, or -1. */
  position: number;
  /** 0 but during a search: a score like BM25 over all of its lessons, and the share of the query that they hold. */
  gain: number;
  coverage: number;
};
type Kept = { id: number; tool: string; stems: string[] };

/** Each stem that says something, with how much it says. */
function stemsOf(query: string): Map<string, number> {
  const lexicon = Lexicon.load();
  const words = [...new Set(wordsOf(query))].filter((word) => !lexicon.isStopWord(word)).slice(0, MOST_STEMS);
  return new Map(words.map((word) => [stem(word), lexicon.weightOf(stem(word), word)]));
}

/** Only the lexicon's stems are remembered, so queries cannot fill memory. */
const relatives = new Map<string, [stem: string, weight: number][]>();

function relativesOf(stemmed: string): [stem: string, weight: number][] {
  const lexicon = Lexicon.load();
  const found =
    relatives.get(stemmed) ??
    lexicon.relatedTo(stemmed).map(([other, strength]) => [other, RELATED_WEIGHT * strength * lexicon.weightOf(other)]);
  if (found.length > 0) relatives.set(stemmed, found);
  return found;
}

export class Lessons {
  readonly #kept = new Set<Kept>();
  readonly #tools = new Map<string, Taught>();
  /** For each stem, how often it led to each tool. */
  readonly #ledTo = new Map<string, Map<Taught, number>>();
  #positions: ReadonlyMap<string, number> | undefined;

  add({ id, query, tool }: Lesson): void {
    const lesson = { id, tool, stems: [...stemsOf(query).keys()] };
    if (lesson.stems.length > 0) this.#count(lesson, 1);
    if (this.#kept.size > MOST_LESSONS) this.#count(this.#kept.values().next().value as Kept, -1);
  }

  forget(before: number): void {
    for (const lesson of this.#kept) if (lesson.id < before) this.#count(lesson, -1);
  }

  /** Changes the scores of a catalog's tools, whose places are in `positions`. If no query was like this one, it does not. */
  lift(scores: Float64Array, query: string, positions: ReadonlyMap<string, number>): void {
    if (this.#kept.size === 0) return;
    if (positions !== this.#positions)
      for (const tool of this.#tools.values()) tool.position = positions.get(tool.name) ?? -1;
    this.#positions = positions;
    const stems = stemsOf(query);
    let bestGain = 0;
    for (const tool of this.#match(stems)) {
      if (!scores[tool.position] && tool.coverage <= LEAST_COVERAGE) tool.gain = tool.coverage = 0;
      bestGain = Math.max(bestGain, USE_WEIGHT * tool.gain);
    }
    if (!bestGain) return;

    // A strong match of words needs more use to be overturned, though not in proportion.
    const best = highestOf(scores) || 1;
    const top = Math.sqrt(best / 4);
    // Only the order counts, so the unused tools keep their scores, and the others are brought to their scale.
    const scale = best / (top + UNUSED_SHARE * bestGain);
    for (const tool of this.#tools.values()) {
      const { position, gain, coverage } = tool;
      if (position < 0) continue;
      const sameness = coverage * Math.min(1, (stems.size * tool.lessons) / tool.stems);
      const lift = gain && USE_WEIGHT * gain + REPEAT_WEIGHT * Math.max(1, top) * (sameness * sameness) ** 2;
      scores[position] = (((scores[position] ?? 0) * top) / best + lift) * scale;
      tool.gain = tool.coverage = 0;
    }
  }

  /** The catalog's tools that have gained, each once. */
  #match(stems: Map<string, number>): Taught[] {
    const matches: Taught[] = [];
    const add = (stemmed: string, weight: number, share: number): void => {
      if (!(weight > 0)) return;
      this.#ledTo.get(stemmed)?.forEach((count, tool) => {
        if (tool.position < 0) return;
        if (tool.gain === 0) matches.push(tool);
        tool.gain += (weight * count) / (count + 1 + POPULARITY_PENALTY * tool.lessons);
        tool.coverage += share;
      });
    };
    const length = Math.hypot(...Array.from(stems, ([stemmed, says]) => says * this.#rarity(stemmed)));
    for (const [stemmed, says] of stems) {
      const weight = (says * this.#rarity(stemmed)) / length;
      add(stemmed, weight, weight ** 2);
      for (const [other, strength] of relativesOf(stemmed))
        if (this.#ledTo.has(other)) add(other, weight * strength * this.#rarity(other), 0);
    }
    return matches;
  }

  #rarity(stemmed: string): number {
    return Math.log(1 + (this.#tools.size + 1) / ((this.#ledTo.get(stemmed)?.size ?? 0) + 1));
  }

  #newTool(name: string): Taught {
    return { name, lessons: 0, stems: 0, position: this.#positions?.get(name) ?? -1, gain: 0, coverage: 0 };
  }

  /** Adds a lesson, or takes it back, and keeps nothing that has come to 0. */
  #count(lesson: Kept, change: 1 | -1): void {
    const tool = this.#tools.get(lesson.tool) ?? this.#newTool(lesson.tool);
    tool.lessons += change;
    tool.stems += change * lesson.stems.length;
    if (change > 0) this.#kept.add(lesson);
    else this.#kept.delete(lesson);
    if (tool.lessons > 0) this.#tools.set(tool.name, tool);
    else this.#tools.delete(tool.name);
    for (const stemmed of lesson.stems) {
      const counts = this.#ledTo.get(stemmed) ?? new Map<Taught, number>();
      const count = (counts.get(tool) ?? 0) + change;
      if (count > 0) counts.set(tool, count);
      else counts.delete(tool);
      if (counts.size > 0) this.#ledTo.set(stemmed, counts);
      else this.#ledTo.delete(stemmed);
    }
  }
}
