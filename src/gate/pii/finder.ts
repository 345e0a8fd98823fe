export type Span = {
  start: number;
  end: number;
  kind: string;
  /** The number that was written here, if it is known to have been one. */
  original?: unknown;
};

/**
 * Adds the spans that start from `from` and before `to`, and returns the place from which to go on.
 * It reads at most `BEHIND` and `AHEAD` characters around a start, and only a private key goes past a line's end.
 * That is what lets a stream be cut anywhere.
 */
export type Finder = (text: string, from: number, to: number, spans: Span[]) => number;

export const BEHIND = 256;
export const AHEAD = 8192;

/** Writes a regular expression from parts. Line breaks and the indentation after them are left out. */
export const source = (parts: TemplateStringsArray, ...values: string[]): string =>
  String.raw(parts, ...values).replace(/\n */g, "");

/** A terminal's colour code, as it is or escaped. */
export const COLOUR = source`(?:\x1b|\\u001[bB]|\\x1[bB]|\\033|\\e)\[[\d;]{0,24}[mK]`;

/** What ends in a letter or a digit and yet is no part of the word after it. */
export const ESCAPE = source`(?:${COLOUR}|\\[nrt]|\\u[\da-fA-F]{4}|\\x[\da-fA-F]{2}|%[0-7][\dA-Fa-f])`;

export const AFTER_ESCAPE = new RegExp(`(?<=${ESCAPE})`, "y");

/** What follows is not the rest of a word, a decimal or an id with dashes. */
export const NUMBER_END = source`(?!\w|[.-]\d)`;

export const isDigit = (code: number): boolean => code >= 48 && code <= 57;

/** Asserts that `first`, which was just read, does not continue `word`. A search is much quicker in this order. */
export const begins = (first: string, word = "\\w"): string => `(?<!${word}(?<!${ESCAPE})${first})`;

/** `read` may refuse a match, and may move its start: a search is quickest from a rare character. */
export function finder(pattern: RegExp, read: (match: RegExpExecArray, text: string) => Span | undefined): Finder {
  return (text, from, to, spans) => {
    let at = from;
    pattern.lastIndex = from;
    for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
      const span = read(match, text);
      if (!span) {
        pattern.lastIndex = match.index + 1;
        continue;
      }
      span.start = Math.max(span.start, at);
      if (Math.min(span.start, match.index) >= to) break;
      spans.push(span);
      at = pattern.lastIndex = span.end;
    }
    return Math.max(at, to);
  };
}

export const spanOf = (match: RegExpExecArray, kind: string): Span => ({
  start: match.index,
  end: match.index + match[0].length,
  kind,
});

/** Whether a sticky pattern matches at this place, or a global one from here on. */
export function matchesAt(pattern: RegExp, text: string, at: number): boolean {
  pattern.lastIndex = at;
  return pattern.test(text);
}

/** `firstName` and `first name` both give `FIRST_NAME`. It is ASCII, as the searches for tokens expect. */
export function kindOf(name: string): string {
  const plain = name.normalize("NFKD").replace(/\p{M}/gu, "");
  const words = plain.replace(/([a-z])([A-Z])/g, "$1 $2").match(/[A-Za-z\d]+/g) ?? ["CUSTOM"];
  return words.join("_").toUpperCase().slice(0, 64);
}

/** A copy that shares no memory with the text that it was cut from, which would otherwise be kept alive whole. */
export const detached = (text: string): string => ` ${text}`.slice(1);
