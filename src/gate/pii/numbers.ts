// One walk over the numbers of a text. A regular expression for each kind would start afresh at every digit.
import { cardAt } from "./cards.ts";
import { AFTER_ESCAPE, ESCAPE, type Finder, matchesAt, type Span } from "./finder.ts";
import { hintsIn } from "./labels.ts";
import { labelledAt, markedAt, shapedAt } from "./phones.ts";

const AN_ESCAPE = new RegExp(ESCAPE, "y");

const OTHER = 0;
const LETTER = 1;
const GAP = 2;
const DIGIT = 3;
const MARK = 4;
const ESCAPER = 5;
const CLASSES = new Uint8Array(0x10000);
for (const [type, characters] of [
  [LETTER, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz"],
  [GAP, " \xa0\u202f./-\u2010\u2011\u2012\u2013"],
  [DIGIT, "0123456789"],
  [MARK, "+("],
  [ESCAPER, "\\%\x1b"],
] as const) {
  for (const character of characters) CLASSES[character.charCodeAt(0)] = type;
}

const classAt = (text: string, at: number): number =>
  at >= 0 && at < text.length ? (CLASSES[text.charCodeAt(at)] as number) : OTHER;
const isWord = (type: number): boolean => type === LETTER || type === DIGIT;

function nextOfInterest(text: string, from: number, to: number): number {
  const classes = CLASSES;
  let at = from;
  while (at < to && (classes[text.charCodeAt(at)] as number) < DIGIT) at++;
  return at;
}

/** The rest of a decimal, or of an id with dashes. */
function isJoined(text: string, start: number): boolean {
  const before = text[start - 1];
  return before === "." ? classAt(text, start - 2) === DIGIT : before === "-" && isWord(classAt(text, start - 2));
}

export const findNumbers: Finder = (text, from, to, spans) => {
  const isHinted = hintsIn(text);
  let escapeEnd = from > 0 && matchesAt(AFTER_ESCAPE, text, from) ? from : 0;
  let at = nextOfInterest(text, from, to);
  while (at < to) {
    const type = classAt(text, at);
    const before = at === escapeEnd ? OTHER : classAt(text, at - 1);
    let end = at + 1;
    let span: Span | undefined;
    if (type === DIGIT) {
      while (classAt(text, end) === DIGIT) end++;
      // A short run of digits matters only as the first of several groups.
      const isGroup = classAt(text, end) === GAP && classAt(text, end + 1) === DIGIT;
      if (!isWord(before) && (isGroup || end - at > 5)) {
        const isFree = before !== GAP || !isJoined(text, at);
        if (isFree) span = cardAt(text, at, end) ?? (end - at > 5 ? undefined : shapedAt(text, at, end - at));
        if (!span && (isFree || classAt(text, at - 2) !== DIGIT) && isHinted(at)) span = labelledAt(text, at);
      }
    } else if (type === MARK) {
      if (before !== DIGIT) span = markedAt(text, at);
    } else if (matchesAt(AN_ESCAPE, text, at)) {
      end = escapeEnd = AN_ESCAPE.lastIndex;
      if (text.startsWith("%2B", at)) span = markedAt(text, at);
    }
    if (span) spans.push(span);
    at = nextOfInterest(text, span ? span.end : end, to);
  }
  return at;
};
