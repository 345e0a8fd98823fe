// Phone and social security numbers. Each counts by its shape alone, or with a looser shape beside a label.
import { isDigit, matchesAt, NUMBER_END, type Span, source } from "./finder.ts";
import { isIdOrMeasure, isPhone, isSsn, isThing, mayBePhone } from "./labels.ts";

const SPACE = source`[ \xa0\u202f]`;
const DASH = source`[\u2010-\u2013-]`;
const GAP = source`[ \xa0\u202f.\u2010-\u2013-]`;
/** Not a piece of a row of numbers. A date or a time may stand beside it. */
const NO_ROW_BEFORE = source`(?<!(?<![\w:./-])\d{1,9} )`;
const NO_ROW_AFTER = source`(?! \d{1,9}(?![\d:/-]))`;
const EXTENSION = source`(?: ?(?:x|ext\.? ?)\d{1,6})?`;
const MAX_DIGITS = 15;
const DATE = /(?:(?:19|20)\d\d([-./ ]?)[01]\d\1[0-3]\d|[0-3]?\d([-./])[0-3]?\d\2(?:19|20)\d\d)(?!\d)/y;

/** Up to the `x` of an extension. */
function countDigits(text: string, start: number, end: number): number {
  let count = 0;
  for (let at = start; at < end && text.charCodeAt(at) !== 120; at++) if (isDigit(text.charCodeAt(at))) count++;
  return count;
}

const phone = (start: number, end: number): Span => ({ start, end, kind: "PHONE" });

const SSN = new RegExp(source`(?!000)\d{3}${DASH}(?!00)\d\d${DASH}(?!0000)\d{4}${NUMBER_END}`, "y");
const NORTH_AMERICAN = new RegExp(
  source`(?:(?:(?:00)?1[ .-])?\d{3}(?:(?:[ /]|${DASH})\d{3}${DASH}|\.\d{3}\.)\d{4}
    |${NO_ROW_BEFORE}[2-9]\d\d${SPACE}[2-9]\d\d${SPACE}\d{4}${NO_ROW_AFTER})${EXTENSION}${NUMBER_END}`,
  "y",
);
/** Most countries write a zero before the area code. */
const NATIONAL = new RegExp(
  source`00?[1-9](?<=${NO_ROW_BEFORE}00?.)\d{0,3}
    (?:(?:${SPACE}\d{2,8}){1,5}${NO_ROW_AFTER}|(?:-\d{2,8}){1,4}|(?:\.\d\d){4}|/\d{6,8}| / \d{3,8}(?: \d{2,4}){0,3})
    ${EXTENSION}${NUMBER_END}`,
  "y",
);
const ZIP_CODE = /\d{5}-\d{4}(?!\d)/y;

/** All that can count with no label. */
export const SHAPES = [SSN, NORTH_AMERICAN, NATIONAL].map((shape) => shape.source).join("|");

function shapeAt(text: string, start: number, length: number): Span | undefined {
  if (length === 3 && matchesAt(SSN, text, start)) return { start, end: SSN.lastIndex, kind: "SSN" };
  const first = text[start];
  if ((length === 3 || (length === 1 && first === "1")) && matchesAt(NORTH_AMERICAN, text, start)) {
    return phone(start, NORTH_AMERICAN.lastIndex);
  }
  if (first !== "0" || length < 2 || !matchesAt(NATIONAL, text, start)) return undefined;
  const digits = countDigits(text, start, NATIONAL.lastIndex);
  if (digits < 9 || digits > 13 || matchesAt(DATE, text, start) || matchesAt(ZIP_CODE, text, start)) return undefined;
  return phone(start, NATIONAL.lastIndex);
}

/** A number in groups that says by itself what it is. Its first group has this length. */
export function shapedAt(text: string, start: number, length: number): Span | undefined {
  const span = shapeAt(text, start, length);
  return span && !isThing(text, start) ? span : undefined;
}

const INTERNATIONAL = source`(?:\+|%2B)(?:[1-9]\d{9,14}|1${GAP}\d{3}${GAP}\d{3}${GAP}\d{4}
  |[1-9]\d{0,8}(?:${GAP}?\(\d{1,4}\)${GAP}?\d{1,10}| \d{2,5} ?/ ?\d{3,9})?(?:${GAP}\d{1,12}){0,6})`;
const AREA_CODE = source`\((?!(?:19|20)\d\d\))\+?\d{2,5}\)${GAP}?\d{2,8}(?:${GAP}\d{2,5}){0,3}`;
const MARKED = new RegExp(source`(?:${INTERNATIONAL}|${AREA_CODE})${EXTENSION}(?!\w|:\d)`, "y");
/** A number with a sign, or a row of them. `+1.4155552671` is how domain registries write a phone. */
const SIGNED =
  /\+(?:\d{1,9}(?![\d (.\xa0\u202f\u2010-\u2013-])|\d{7,9}(?!\d)|\d+\.\d{1,8}(?![\d.-])|\d+\.\d{13}|\d{10,15}\.\d)/y;

/** A phone that begins with a country code, or with an area code in brackets. */
export function markedAt(text: string, start: number): Span | undefined {
  if (!matchesAt(MARKED, text, start)) return undefined;
  const first = text[start] === "%" ? start + 3 : start + 1;
  let end = MARKED.lastIndex;
  let digits = countDigits(text, first, end);
  // Another number may follow after a space.
  while (digits > MAX_DIGITS) {
    end = start + text.slice(start, end).lastIndexOf(" ");
    digits = countDigits(text, first, end);
  }
  if (digits < 8 || matchesAt(SIGNED, text, start) || matchesAt(DATE, text, first)) return undefined;
  return phone(start, end);
}

const LOOSE = new RegExp(
  source`(?<!\d[ .:/-])(?=[\d \xa0./-]{7})(?!\d{1,15}\.\d{1,20}(?![\d.]))
    \d{1,14}(?:[ \xa0./-]\d{1,10}){0,5}${EXTENSION}(?!\w|[.:/-]\d)`,
  "y",
);
const EPOCH = /1\d{9}(?:\d{3})?(?!\d)/y;

/** Any digits of the right length, where a label says what they are. */
export function labelledAt(text: string, start: number): Span | undefined {
  if (!matchesAt(LOOSE, text, start)) return undefined;
  const end = LOOSE.lastIndex;
  const digits = countDigits(text, start, end);
  if (digits === 9 && isSsn(text, start)) return { start, end, kind: "SSN" };
  if (digits < 6 || digits >= MAX_DIGITS || matchesAt(DATE, text, start)) return undefined;
  if (!isPhone(text, start) && (matchesAt(EPOCH, text, start) || !mayBePhone(text, start, end))) return undefined;
  return isThing(text, start) || isIdOrMeasure(text, start) ? undefined : phone(start, end);
}
