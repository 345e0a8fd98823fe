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

  readonly find: Finder = (text, from, to, spans) => {
    const found = this.#timed(text.length - from, () => this.#search(text, from, to)) ?? [unchecked(from, to)];
    for (const span of found) spans.push(span);
    return found.reduce((last, { end }) => Math.max(last, end), to);
  };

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

  /** Line by line, since a stream passes each line on before it has the next. */
  #search(text: string, from: number, to: number): Span[] {
    const spans: Span[] = [];
    for (const { 0: line, index } of text.matchAll(/[^\r\n]+/g)) {
      if (index >= to) break;
      for (const { kind, pattern } of this.#patterns) {
        pattern.lastIndex = Math.max(0, from - index);
        for (let match = pattern.exec(line); match && index + match.index < to; match = pattern.exec(line)) {
          if (match[0]) spans.push({ start: index + match.index, end: index + pattern.lastIndex, kind });
          else pattern.lastIndex += (line.codePointAt(match.index) ?? 0) > 0xffff ? 2 : 1;
        }
      }
    }
    return spans;
  }
}

const unchecked = (start: number, end: number): Span => ({ start, end, kind: UNCHECKED });
