import { isDigit, matchesAt, NUMBER_END, type Span, source } from "./finder.ts";
import { isCard, isIdOrMeasure, isThing } from "./labels.ts";

/** Visa; Mastercard, Maestro, Mir, JCB, Discover and UnionPay; American Express and the older JCB; Diners Club. */
const ISSUED = /^(?:4\d{12}(?:\d{3}){0,2}|(?:5[0-8]|2[2-7]|35|6\d)\d{14}|(?:3[47]\d\d|2131|1800)\d{11}|3[0689]\d{12})$/;
const END = new RegExp(NUMBER_END, "y");
/** 4-4-4-4, 4-6-5 or 4-6-4, unless it is part of a longer row. */
export const GROUPED_CARD = source`(?=\d{4}\D)(?<!(?<![\w:./-])\d{4} )\d{4}(?<gap>[ \xa0.-])
  (?:\d{4}\k<gap>\d{4}\k<gap>\d{4}(?!\k<gap>\d{4})|\d{6}\k<gap>\d{4,5})${NUMBER_END}`;
const GROUPED = new RegExp(GROUPED_CARD, "y");
const FIFTH_GROUP = /[ \xa0]\d{3}(?!\d)/y;

function passesLuhn(text: string, start: number, end: number): boolean {
  let sum = 0;
  let doubled = false;
  for (let at = end - 1; at >= start; at--) {
    const code = text.charCodeAt(at);
    if (!isDigit(code)) continue;
    const digit = (code - 48) * (doubled ? 2 : 1);
    sum += digit > 9 ? digit - 9 : digit;
    doubled = !doubled;
  }
  return sum % 10 === 0;
}

function card(text: string, start: number, end: number): Span | undefined {
  if (!passesLuhn(text, start, end)) return undefined;
  const isLikely = ISSUED.test(text.slice(start, end).replace(/\D/g, "")) || isCard(text, start);
  return isLikely && !isThing(text, start) ? { start, end, kind: "CARD" } : undefined;
}

/** The card number that begins with the digits from `start` to `end`, if one does. */
export function cardAt(text: string, start: number, end: number): Span | undefined {
  const length = end - start;
  if (length === 4) {
    if (!isDigit(text.charCodeAt(end + 3)) || !matchesAt(GROUPED, text, start)) return undefined;
    const last = GROUPED.lastIndex;
    return card(text, start, last) ?? (matchesAt(FIFTH_GROUP, text, last) ? card(text, start, last + 4) : undefined);
  }
  // Milliseconds, microseconds and nanoseconds since 1970 begin with a 1, and one in ten passes the check.
  if (length < 12 || length > 19 || (text[start] === "1" && length % 3 === 1)) return undefined;
  const span = card(text, start, end);
  return span && matchesAt(END, text, end) && !isIdOrMeasure(text, start) ? span : undefined;
}
