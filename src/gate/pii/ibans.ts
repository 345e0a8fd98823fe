import { begins, finder, isDigit, source } from "./finder.ts";

/** The countries that issue IBANs, by the length of theirs. */
const COUNTRIES = {
  15: "NO",
  16: "BE",
  18: "DK FI FK FO GL NL SD",
  19: "MK SI",
  20: "AT BA EE KZ LT LU MN XK",
  21: "CH HR LI LV",
  22: "BG BH CR DE GB GE IE ME RS VA",
  23: "AE GI IL IQ OM SO TL",
  24: "AD CZ ES MD PK RO SA SE SK TN VG",
  25: "LY PT ST",
  26: "IS TR",
  27: "BI DJ FR GR IT MC MR SM",
  28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
  29: "BR EG PS QA UA",
  30: "JO KW MU YE",
  31: "MT SC",
  32: "LC",
  33: "RU",
};
const LENGTHS = new Map(
  Object.entries(COUNTRIES).flatMap(([length, codes]) => codes.split(" ").map((code) => [code, Number(length)])),
);

const IBAN = new RegExp(
  source`[A-Za-z]{2}\d\d${begins("....", "[A-Za-z\\d]")}(?=[ \xa0-]?[A-Za-z\d]{4}[ \xa0-]?[A-Za-z\d]{4})`,
  "g",
);
const HASH = /^[a-f]{2}\d+[a-f][\da-f]*$/;
/** A space, a space that does not break, or a dash. */
const isSeparator = (code: number): boolean => code === 32 || code === 160 || code === 45;

/** 0 to 9 for a digit, 10 to 35 for a letter, and otherwise -1. */
function worth(code: number): number {
  if (isDigit(code)) return code - 48;
  return (code | 32) >= 97 && (code | 32) <= 122 ? (code | 32) - 87 : -1;
}

const append = (remainder: number, value: number): number => (remainder * (value > 9 ? 100 : 10) + value) % 97;

export const findIbans = finder(IBAN, ({ 0: head, index: start }, text) => {
  const length = LENGTHS.get(head.slice(0, 2).toUpperCase());
  if (!length) return undefined;
  let end = start + head.length;
  // It is in groups from the start or not at all, which a UUID is not.
  const isGrouped = isSeparator(text.charCodeAt(end));
  let remainder = 0;
  for (let count = head.length; count < length; count++) {
    if (isGrouped && isSeparator(text.charCodeAt(end))) end++;
    const value = worth(text.charCodeAt(end++));
    if (value < 0) return undefined;
    remainder = append(remainder, value);
  }
  for (let at = 0; at < head.length; at++) remainder = append(remainder, worth(head.charCodeAt(at)));
  if (remainder !== 1 || worth(text.charCodeAt(end)) >= 0) return undefined;
  return HASH.test(text.slice(start, end)) ? undefined : { start, end, kind: "IBAN" };
});
