import type { DescribedTool } from "../described-tool.ts";
import { type Embed, embedOnce, similarities } from "./embeddings.ts";
import { WordIndex } from "./word-index.ts";

export type { Embed };
export type Lift = (scores: Float64Array, query: string) => void;

/** How much of a query is read, and how much of a tool's text an embedding model is given. */
const LONGEST_TEXT = 2000;

const spellingOf = (name: string): string => name.toLowerCase().replace(/[\s._-]/g, "");
const lastPartOf = (identifier: string): string => identifier.slice(identifier.lastIndexOf(".") + 1);

export function highestOf(scores: Float64Array): number {
  let highest = 0;
  for (let at = 0; at < scores.length; at++) if ((scores[at] ?? 0) > highest) highest = scores[at] ?? 0;
  return highest;
}

/** Finds the tools of one catalog. It never reads their schemas, which may be costly to make. */
export class SearchIndex {
  readonly #tools: readonly DescribedTool[];
  readonly #words: WordIndex;
  /** Positions by identifier and by its last part, whatever the letter case and separators. */
  readonly #named = new Map<string, number[]>();
  readonly #vectors = new WeakMap<Embed, Float32Array[]>();

  constructor(tools: readonly DescribedTool[]) {
    this.#tools = tools;
    this.#words = new WordIndex(tools);
    tools.forEach(({ identifier }, position) => {
      for (const name of new Set([spellingOf(identifier), spellingOf(lastPartOf(identifier))])) {
        const positions = this.#named.get(name);
        if (positions) positions.push(position);
        else this.#named.set(name, [position]);
      }
    });
  }

  /** Positions in `tools`, best first, and in catalog order among equals. `lift` may change the scores. */
  async search(query: string, limit: number, embed?: Embed, lift?: Lift): Promise<number[]> {
    const text = query.slice(0, LONGEST_TEXT).trim();
    const count = Math.floor(Math.min(limit, this.#tools.length));
    if (!(count > 0)) return [];
    if (text === "" || text === "*") return Array.from({ length: count }, (_, position) => position);
    const cosines = embed && (await similarities(embed, text, await this.#vectorsFrom(embed)));
    const scores = this.#words.score(text);
    if (cosines) fuse(scores, cosines);
    lift?.(scores, text);
    this.#liftNamed(scores, text);
    return bestOf(scores, count);
  }

  async #vectorsFrom(embed: Embed): Promise<Float32Array[]> {
    const textOf = (tool: DescribedTool) => `${tool.identifier}: ${tool.description}`.slice(0, LONGEST_TEXT);
    const vectors = this.#vectors.get(embed) ?? (await embedOnce(embed, this.#tools.map(textOf)));
    this.#vectors.set(embed, vectors);
    return vectors;
  }

  /** Puts the very identifier first, then those that end in it, then other spellings of either. */
  #liftNamed(scores: Float64Array, name: string): void {
    const positions = this.#named.get(spellingOf(name));
    if (!positions) return;
    const step = highestOf(scores) + 1;
    for (const position of positions) {
      const identifier = this.#tools[position]?.identifier ?? "";
      const steps = identifier === name ? 3 : lastPartOf(identifier) === name ? 2 : 1;
      scores[position] = (scores[position] ?? 0) + steps * step;
    }
  }
}

/** Gives words and meaning an equal say. Models differ in their range of cosines, so only the lead over the mean counts. */
function fuse(scores: Float64Array, cosines: Float64Array): void {
  const [bestScore, bestCosine] = [highestOf(scores), highestOf(cosines)];
  const mean = cosines.reduce((sum, cosine) => sum + cosine, 0) / cosines.length;
  const floor = mean < bestCosine ? Math.max(0, mean) : 0;
  cosines.forEach((cosine, position) => {
    const lead = cosine > floor ? (cosine - floor) / (bestCosine - floor) : 0;
    scores[position] = (scores[position] ?? 0) / (bestScore || 1) + lead;
  });
}

/** The positions of the highest scores above 0. It sorts only the few that could still be among them. */
function bestOf(scores: Float64Array, count: number): number[] {
  const cut = (positions: number[]) => positions.sort((a, b) => (scores[b] ?? 0) - (scores[a] ?? 0)).slice(0, count);
  let best: number[] = [];
  let toBeat = 0;
  for (let position = 0; position < scores.length; position++) {
    if ((scores[position] ?? 0) <= toBeat || best.push(position) < 2 * count) continue;
    best = cut(best);
    toBeat = scores[best.at(-1) ?? 0] ?? 0;
  }
  return cut(best);
}
