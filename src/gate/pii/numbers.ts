// Card, social security and phone numbers. Each counts by its shape alone, or with a looser shape beside a label.
import { begins, ESCAPE, finder, matchesAt, source, spanOf } from "./finder.ts";

/** Not the rest of a word, a decimal or an id with dashes, nor the start of one. */
const GLUED = source`(?:\w|\d[.]|\w-)`;
const END = source`(?!\w|[.]\d|-\d)`;
const SPACE = source`[ \xa0\u202f]`;
const GAP = source`[ \xa0\u202f.\u2010-\u2013-]`;
/** Not a piece of a row of numbers. A time may stand before it. */
const NO_ROW_BEFORE = source`(?<!(?<![\w:./-])\d{1,9} \d)`;
const NO_ROW_AFTER = source`(?! \d+(?![\d:/-]))`;
const EXTENSION = source`(?: ?(?:x|ext\.? ?)\d{1,6})?`;

/** A label counts up to the next digit, so that no label reaches past a token. */
const after = (words: string, gap: string): RegExp =>
  new RegExp(source`(?<=(?:${words})(?:_?\d(?=["':=\\]))?${gap})`, "iy");
const word = (words: string): string => `(?<![a-z](?<!${ESCAPE}))(?:${words})(?![a-z])`;

/** Up to a few words on, but not in the next field or sentence. */
const NEAR = source`(?:[^\d,;\n]{0,32}\n?[ \t]{0,8})`;
const NEXT = source`(?:[ _-]?(?:number|num|no|nr))?[\s"'\\:=#.]{0,6}`;

const AFTER_THING = after(
  word("order|invoice|sku|part|serial|tracking|ticket|ref|isbn|ean|gtin|upc|barcode|imei|version|build"),
  NEXT,
);
const AFTER_MEASURE = after(
  `(?:${word("ids?|ts|ms|ns|seed|hash")}|[a-z]id|_at|time|timestamp|date|created|updated|count|total|amount|price|size|bytes)`,
  NEXT,
);
const AFTER_CARD = after(
  `${word("cc|pan|visa|amex|maestro|credit|debit")}|(?<!dis|wild)card|karte|carte|tarjeta`,
  NEAR,
);
const AFTER_SSN = after(`${word("ssn|itin")}|social[ _-]?security`, NEAR);
const AFTER_PHONE = after(`phone|t[eé]l[eé]fon|whatsapp|msisdn|${word("tel|mobile|mob|fax|m[oó]vil")}`, NEAR);
const AFTER_PLACE = after(word("cell|home|work|office|desk|landline|contact|call|dial"), NEXT);
const AFTER_VERB = after(
  word("(?:call|text|ring|reach|dial|contact|answer|message)(?:s|e?d|ing)?|sms|number"),
  "(?: [a-z]{1,12}){0,3} (?:at|on|to|me|us|is):? ",
);
const BEFORE_PLACE = /[ -]\(?(?:phone|mobile|cell|fax|home|work|office)\b(?! ?[:=])/iy;

function passesLuhn(digits: string): boolean {
  let sum = 0;
  for (let at = digits.length - 1, doubled = false; at >= 0; at--, doubled = !doubled) {
    const digit = (digits.charCodeAt(at) - 48) * (doubled ? 2 : 1);
    sum += digit > 9 ? digit - 9 : digit;
  }
  return sum % 10 === 0;
}

const ISSUED = new RegExp(
  source`^(?:4\d{12}(?:\d{3}){0,2}|(?:5[0-8]|2[2-7]|35|6\d)\d{14}|(?:3[47]\d\d|2131|1800)\d{11}|3[0689]\d{12})$`,
);
/** Seconds, milliseconds, microseconds or nanoseconds since 1970, from 2001 to 2033. */
const EPOCH = /^1\d{9}(?:\d{3}){0,3}$/;
const DATE = /^(?:(?:19|20)\d\d([-./ ]?)[01]\d\1[0-3]\d|[0-3]?\d([-./])[0-3]?\d\2(?:19|20)\d\d)(?!\d)/;
const digitsOf = (text: string): string => text.replace(/\D/g, "");

const CARD = source`\d{11,18}|${NO_ROW_BEFORE.replace("\\d{1,9}", "\\d{4}")}\d{3}(?<gap>[ \xa0.-])
  (?:\d{4}\k<gap>\d{4}\k<gap>\d{4}(?!\k<gap>\d{4})|\d{6}\k<gap>\d{4,5})`;

export const findCards = finder(
  new RegExp(`\\d(?=\\d{3}[\\d \\xa0.-]\\d{4})${begins("\\d", GLUED)}(?:${CARD})${END}`, "g"),
  (match, text) => {
    const span = spanOf(match, "CARD");
    const isGrouped = match[1] !== undefined;
    let digits = isGrouped ? digitsOf(match[0]) : match[0];
    const rest = text.slice(span.end, span.end + 5);
    if (isGrouped && !passesLuhn(digits) && /^[ \xa0]\d{3}(?!\d)/.test(rest)) {
      digits += rest.slice(1, 4);
      span.end += 4;
    }
    if (EPOCH.test(digits) || !passesLuhn(digits)) return undefined;
    if (!ISSUED.test(digits) && !matchesAt(AFTER_CARD, text, span.start)) return undefined;
    if (matchesAt(AFTER_THING, text, span.start)) return undefined;
    return !isGrouped && matchesAt(AFTER_MEASURE, text, span.start) ? undefined : span;
  },
);

const SSN = source`\d\d-(?!00)\d\d-(?!0000)\d{4}(?<!000-..-....)`;
const NORTH_AMERICAN = source`(?:(?<=1)[ .-]\d|(?<=0)01[ .-]\d)?\d\d
  (?:[ \u2010-\u2013-]\d{3}[\u2010-\u2013-]\d{4}|\.\d{3}\.\d{4})
  |(?<=[2-9])${NO_ROW_BEFORE}\d\d${SPACE}[2-9]\d\d${SPACE}\d{4}${NO_ROW_AFTER}`;
/** Most countries write a zero before the area code. */
const NATIONAL = source`(?<=0)${NO_ROW_BEFORE}(?=[\d \xa0./-]{10})0?[1-9]\d{0,3}
  (?:(?:${SPACE}\d{2,8}){1,5}${NO_ROW_AFTER}|(?:-\d{2,8}){1,4}|(?:\.\d\d){4}|/\d{6,8})`;
const AREA_CODE = source`\((?!(?:19|20)\d\d\))\d{2,5}\)${GAP}?\d{2,8}(?:${GAP}\d{2,5}){0,3}`;
const INTERNATIONAL = source`(?:\+|%2B)[1-9]\d{0,14}(?:${GAP}?\(\d{1,4}\)${GAP}?\d{1,10})?(?:${GAP}\d{1,10}){0,6}`;
const MAX_PHONE_DIGITS = 15;

const SHAPED = new RegExp(
  source`\d(?=\d{0,4}[ \xa0\u202f./\u2010-\u2013-]\d\d)(?=[\d \xa0\u202f./\u2010-\u2013-]{10})${begins("\\d", GLUED)}
    (?:(${SSN})|(?:${NORTH_AMERICAN}|${NATIONAL})(${EXTENSION}))${END}`,
  "g",
);

export const findShapedNumbers = finder(SHAPED, (match, text) => {
  const { 0: number, 1: ssn, 2: extension = "", index } = match;
  if (!ssn && number.startsWith("0")) {
    const { length } = digitsOf(number.slice(0, number.length - extension.length));
    if (length < (/^\d+\D\d+$/.test(number) ? 10 : 9) || length > 13 || DATE.test(number)) return undefined;
  }
  return matchesAt(AFTER_THING, text, index) ? undefined : spanOf(match, ssn ? "SSN" : "PHONE");
});

const MARKED = new RegExp(
  source`(?=[+(%])(?<!\d(?<!${ESCAPE}))(${INTERNATIONAL}|${AREA_CODE})${EXTENSION}(?![\w:]\d|\w)`,
  "g",
);
const SIGNED_NUMBER = /^\+\d+(?:\.\d+)?$|^\+\d+\.\d+ \d+\.\d+|^\+\d{1,3}(?:\.\d{3})+$/;

/** Those that begin with a country code, or an area code in brackets. */
export const findMarkedPhones = finder(MARKED, (match) => {
  const span = spanOf(match, "PHONE");
  let number = match[1] as string;
  // Another number may follow after a space.
  while (digitsOf(number).length > MAX_PHONE_DIGITS + 1 && number.includes(" ")) {
    number = number.slice(0, number.lastIndexOf(" "));
    span.end = span.start + number.length;
  }
  const { length } = digitsOf(number.replace("%2B", ""));
  if (length < 8 || length > MAX_PHONE_DIGITS + 1 || DATE.test(number.slice(1))) return undefined;
  return SIGNED_NUMBER.test(number) && !/^\+(?:\d{10,15}|\d{1,3}\.\d{9,12})$/.test(number) ? undefined : span;
});

const LOOSE = new RegExp(
  source`\d(?=[\d \xa0./-]{6})${begins("\\d", "(?:\\w|\\d[ .:/-])")}(?!\d{0,9}\.\d+(?![\d.])|\d{3}-\d\d-\d\d(?!\d))
    (\d{0,14}(?:[ \xa0./-]\d{1,10}){0,5})${EXTENSION}(?!\w|[.:/-]\d)`,
  "g",
);

/** Any run of digits of the right length, where a label says what it is. */
export const findLabelledNumbers = finder(LOOSE, (match, text) => {
  const { 0: number, index } = match;
  const span = spanOf(match, "PHONE");
  const isNamed = matchesAt(AFTER_PHONE, text, index);
  const isSsn = /^\d{3}\D?\d\d\D?\d{4}$/.test(number) && matchesAt(AFTER_SSN, text, index);
  if (isSsn) return { ...span, kind: "SSN" };
  const isHinted = () =>
    matchesAt(AFTER_PLACE, text, index) ||
    matchesAt(AFTER_VERB, text, index) ||
    matchesAt(BEFORE_PLACE, text, span.end);
  if (!isNamed && (EPOCH.test(number) || !isHinted())) return undefined;
  const { length } = digitsOf(match[1] as string);
  if (length < 6 || length >= MAX_PHONE_DIGITS || DATE.test(number)) return undefined;
  return matchesAt(AFTER_THING, text, index) || matchesAt(AFTER_MEASURE, text, index) ? undefined : span;
});
