// The words beside a number that say what it is.
import { COLOUR, ESCAPE, matchesAt, source } from "./finder.ts";

const NUMBER = "number|num|no|nr";
/** A word may go on as a key such as `faxNumber` does. */
const WORD_END = `(?=(?:${NUMBER})?(?![a-z]))`;
const word = (words: string): string => `(?<![a-z](?<!${ESCAPE}))(?:${words})${WORD_END}`;

/** A label counts up to the next digit, so that none reaches past a token. It may end in one, as `phone2` does. */
function after(words: string, gap: string): (text: string, at: number) => boolean {
  const pattern = new RegExp(source`(?<=(?:${words})(?:_?\d(?=["':=\\]))?${gap}(?:${COLOUR}["']?)?)`, "iy");
  return (text, at) => matchesAt(pattern, text, at);
}

/** Up to a few words on, but not in the next field. */
const NEAR = source`[^\d,;\r\n]{0,32}(?:\r?\n[ \t]{0,8})?`;
const NEXT = source`(?:[ _-]?(?:${NUMBER}))?(?: is)?[\s"'\\:=#.]{0,6}`;

const PHONE = source`(?<!\bi|micro|head|ear|smart)phone|(?<!auto)mobile${WORD_END}|t[eé]l[eé]fon|whatsapp|msisdn`;
const SHORT_PHONE = "tel|mob|fax|m[oó]vil";
const PLACE = "cell|home|work|office|desk|landline|contact|call|dial";
const VERB = "call|text|ring|reach|dial|contact|answer|messag|sms";
const OWN_NUMBER = "(?:my|our|his|her|their) number";
const SSN = "ssn|itin";

/** A label that says a number is not personal counts only right before it, on its line. */
const DIRECTLY = source`(?:[ _-]?(?:${NUMBER})\.?)?(?: is)?[ "'\\:=#]{0,6}`;
const MEASURE = source`ids?|uid|ts|ms|ns|seed|hash|time|timestamp|date|created|updated
  |count|total|amount|price|size|bytes|users|views|sales`;
const AFTER_CAMEL_CASE = new RegExp(`(?<=[a-z](?:Id|ID|At|_at|Time|Count|Size)s?${DIRECTLY})`, "y");
const isAfterMeasure = after(word(MEASURE), DIRECTLY);

export const isThing = after(
  word("order|invoice|sku|part|serial|tracking|ticket|ref|isbn|ean|gtin|upc|barcode|imei|version|build"),
  DIRECTLY,
);
export const isIdOrMeasure = (text: string, at: number): boolean =>
  isAfterMeasure(text, at) || matchesAt(AFTER_CAMEL_CASE, text, at);
export const isCard = after(
  `${word("cc|pan|visa|amex|maestro|credit|debit")}|(?<!dis|wild)card|karte|carte|tarjeta`,
  NEAR,
);
export const isSsn = after(`${word(SSN)}|ssn(?![a-z])|social[ _-]?security`, NEAR);
export const isPhone = after(`${PHONE}|${word(SHORT_PHONE)}`, NEAR);

const isAfterPlace = after(word(`${PLACE}|${OWN_NUMBER}`), NEXT);
const isAfterVerb = after(word(`(?:${VERB})(?:e?[sd]?|ing)`), "(?: [a-z]{1,12}){0,3} (?:at|on|to|me|us):? ");
const BEFORE_PLACE = /[ -]\(?(?:phone|mobile|cell|fax|home|work|office)\b(?![ _-]?\w{0,8} ?[:=])/iy;

/** `Office: …`, `call me at …` or `… (home)`. */
export const mayBePhone = (text: string, start: number, end: number): boolean =>
  isAfterPlace(text, start) || isAfterVerb(text, start) || matchesAt(BEFORE_PLACE, text, end);

const HINT = new RegExp(`${PHONE}|${SHORT_PHONE}|${PLACE}|${VERB}|[rys] number|${SSN}|social`, "gi");
/** A number between other numbers has no label. */
const BESIDE_WORD = /(?<=[a-z](?:_?\d)?[^a-z\d,]{0,44})|[\d .x-]{7,32}[ -]\(?[a-z]/iy;
const MAX_BEFORE = 80;
const MAX_AFTER = 48;
const STRETCH = 256;

/** Says whether a phone's or an SSN's label may be near a place. Asked in order, it reads little twice. */
export function hintsIn(text: string): (at: number) => boolean {
  // The end of the next hint, or else a place before which there is none.
  let [next, isHint] = [0, false];
  return (at) => {
    if ((!isHint && next > at + MAX_AFTER) || !matchesAt(BESIDE_WORD, text, at)) return false;
    if (!isHint || next < at - MAX_BEFORE) {
      const start = Math.max(0, at - MAX_BEFORE);
      isHint = matchesAt(HINT, text.slice(start, at + STRETCH), 0);
      next = isHint ? start + HINT.lastIndex : at + STRETCH;
    }
    return isHint && next <= at + MAX_AFTER;
  };
}
