// One search for the numbers of a text that are worth a closer look, which most are not.
import { cardAt, GROUPED_CARD } from "./cards.ts";
import { AFTER_ESCAPE, ESCAPE, type Finder, isDigit, matchesAt, type Span, source } from "./finder.ts";
import { hintsIn } from "./labels.ts";
import { labelledAt, markedAt, SHAPES, shapedAt } from "./phones.ts";

/** After a first digit: the rest of an ISO date, a decimal, an IP address, or a time since 1970 in ms, µs or ns. */
const ORDINARY = source`\d{3}-\d\d-\d\d(?![\d-])|\d{0,20}\.\d{1,20}(?![\d.])
  |\d{0,2}(?:\.\d{1,3}){3}(?![\d.])|(?<=1)\d{12}(?:\d{3}){0,2}(?!\d)`;
const GAP = source` \xa0\u202f./\u2010-\u2013-`;
/** Six digits, which a label may make personal. After another number, or between two cells, there is none. */
const LONG = source`(?<!\d[ :/]\d)(?!(?<=\d,\d)\d{0,20},)${source`[${GAP}]?\d`.repeat(5)}`;
const SHAPED = source`(?<=(?=\d{12}|${GROUPED_CARD}|${SHAPES})\d)`;
/** The first of at least seven digits and gaps. Written out, they are a third quicker to search for than with `{6}`. */
const FIRST_DIGIT = source`\d(?=${source`[\d${GAP}]`.repeat(6)})(?<!\d[.-]\d)(?=${LONG}|${SHAPED})(?!${ORDINARY})`;
const MARK = source`[+(](?=[\d+][\d()${GAP}]{7})`;
const BEFORE_NUMBER = source`[\\%\x1b](?<=(?=${ESCAPE}(?:%2B)?[\d+()${GAP}]{5}).)|%(?=2B\d)`;
/** Matches one character: the start of a number, or of an escape before one, which hides the word's border. */
const CANDIDATE = new RegExp(source`\b${FIRST_DIGIT}|${MARK}|${BEFORE_NUMBER}`, "g");
const AT_FIRST_DIGIT = new RegExp(FIRST_DIGIT, "y");
const AN_ESCAPE = new RegExp(ESCAPE, "y");
const AFTER_DASH = /(?<=\w-)/y;

function numberAt(text: string, start: number): Span | undefined {
  // The rest of an id such as `ORD-415-555-0132`.
  if (text[start - 1] === "-" && matchesAt(AFTER_DASH, text, start)) return undefined;
  let end = start + 1;
  while (end < start + 20 && isDigit(text.charCodeAt(end))) end++;
  return cardAt(text, start, end) ?? (end - start > 5 ? undefined : shapedAt(text, start, end - start));
}

export const findNumbers: Finder = (text, from, to, spans) => {
  const isHinted = hintsIn(text);
  let isAfterEscape = from > 0 && matchesAt(AFTER_ESCAPE, text, from);
  let at = from;
  while (at < to) {
    if (!isAfterEscape || !matchesAt(AT_FIRST_DIGIT, text, at)) {
      if (!matchesAt(CANDIDATE, text, at) || CANDIDATE.lastIndex > to) return to;
      isAfterEscape &&= CANDIDATE.lastIndex === at + 1;
      at = CANDIDATE.lastIndex - 1;
    }
    let span: Span | undefined;
    if (isDigit(text.charCodeAt(at))) span = numberAt(text, at) ?? (isHinted(at) ? labelledAt(text, at) : undefined);
    else if (isAfterEscape || !isDigit(text.charCodeAt(at - 1))) span = markedAt(text, at);
    if (span) spans.push(span);
    isAfterEscape = !span && !isDigit(text.charCodeAt(at)) && matchesAt(AN_ESCAPE, text, at);
    at = span?.end ?? (isAfterEscape ? AN_ESCAPE.lastIndex : at + 1);
  }
  return at;
};
