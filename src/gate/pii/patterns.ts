import { compilePattern, namedPatterns } from "../../protocol/pii-options.ts";
import { withTimeLimit } from "../../protocol/time-limit.ts";
import { type Finder, kindOf, type Span } from "./finder.ts";

/** The kind of a text that is hidden whole, because the patterns did not finish on it. */
export const UNCHECKED = "UNCHECKED";

const MAX_MILLISECONDS = 500;
const MIN_MILLISECONDS = 25;
const CHARACTERS_PER_MILLISECOND = 5000;

/** The user's own regular expressions. They run on a guest's text, so they run against the clock. */
export class Patterns {
  readonly kinds: string[];
  readonly #patterns: { kind: string; pattern: RegExp }[];
  /** Slow searches use it up and quick ones earn it back, so that a guest cannot have the whole limit over and over. */
  #allowance = MAX_MILLISECONDS;

  constructor(patterns: Parameters<typeof namedPatterns>[0]) {
    this.#patterns = namedPatterns(patterns).map(([name, text]) => ({
      kind: kindOf(name),
      pattern: compilePattern(text),
    }));
    this.kinds = [UNCHECKED, ...this.#patterns.map(({ kind }) => kind)];
  }

  /** It serves one text or stream. */
  finder(): Finder {
    const overhangs: number[] = [];
    return (text, from, to, spans) => {
      const found = this.#timed(text.length - from, () => this.#search(text, from, to, overhangs));
      for (const span of found ?? [unchecked(from, to)]) spans.push(span);
      return to;
    };
  }

  /** The spans of many texts, under one clock: starting it costs more than searching a short text. */
  findInAll(texts: Set<string>): Map<string, Span[]> {
    const all = [...texts];
    const size = all.reduce((sum, { length }) => sum + length + 16, 0);
    const found = this.#timed(size, () => all.map((text) => this.#search(text, 0, text.length)));
    return new Map(all.map((text, at) => [text, found?.[at] ?? [unchecked(0, text.length)]]));
  }

  #timed<Value>(characters: number, job: () => Value): Value | undefined {
    const [start, forSize] = [performance.now(), characters / CHARACTERS_PER_MILLISECOND];
    try {
      return withTimeLimit(Math.ceil(this.#allowance + forSize), job);
    } catch {
      // Out of time, or out of stack. The caller hides the whole text.
      return undefined;
    } finally {
      const left = this.#allowance + 1 + forSize - (performance.now() - start);
      this.#allowance = Math.min(MAX_MILLISECONDS, Math.max(MIN_MILLISECONDS, left));
    }
  }

  /**
   * Line by line, since a stream passes each line on before it has the next.
   * `overhangs` says how far each pattern's last match reaches past `from`, and afterwards past `to`.
   */
  #search(text: string, from: number, to: number, overhangs: number[] = []): Span[] {
    const spans: Span[] = [];
    for (const [which, { kind, pattern }] of this.#patterns.entries()) {
      let place = from + (overhangs[which] ?? 0);
      for (const { 0: line, index } of text.matchAll(/[^\r\n]+/g)) {
        if (index >= to) break;
        pattern.lastIndex = Math.max(0, place - index);
        for (let match = pattern.exec(line); match && index + match.index < to; match = pattern.exec(line)) {
          place = index + pattern.lastIndex;
          if (match[0]) spans.push({ start: index + match.index, end: place, kind });
          else pattern.lastIndex += (line.codePointAt(match.index) ?? 0) > 0xffff ? 2 : 1;
        }
      }
      overhangs[which] = Math.max(0, place - to);
    }
    return spans;
  }
}

const unchecked = (start: number, end: number): Span => ({ start, end, kind: UNCHECKED });
