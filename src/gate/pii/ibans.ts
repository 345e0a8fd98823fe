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
const GAP = source`[ \xa0-]?`;
/** It is in groups from the start or not at all, which a UUID is not. */
const account = (length: number): string =>
  source`(?:[A-Z\d]{${String(length)}}|(?=[ \xa0-])${source`${GAP}[A-Z\d]`.repeat(length)})`;
const BY_COUNTRY = Object.entries(COUNTRIES).map(
  ([length, codes]) => source`(?:${codes.replaceAll(" ", "|")})\d\d${account(Number(length) - 4)}`,
);

const IBAN = new RegExp(
  source`[A-Z]{2}\d\d${begins("....", "[A-Z\\d]")}(?=${GAP}[A-Z\d]{4}${GAP}[A-Z\d]{4})
    (?<=(?=((?:${BY_COUNTRY.join("|")})(?![A-Z\d])))....)`,
  "gi",
);
const HASH = /^[a-f]{2}\d+[a-f][\da-f]*$/;

/** 0 to 9 for a digit, 10 to 35 for a letter, and otherwise -1. */
function worth(code: number): number {
  if (isDigit(code)) return code - 48;
  return (code | 32) >= 97 && (code | 32) <= 122 ? (code | 32) - 87 : -1;
}

export const findIbans = finder(IBAN, ({ 1: iban = "", index: start }) => {
  let remainder = 0;
  // The first four characters count last.
  for (let count = 4; count < iban.length + 4; count++) {
    const value = worth(iban.charCodeAt(count < iban.length ? count : count - iban.length));
    if (value >= 0) remainder = (remainder * (value > 9 ? 100 : 10) + value) % 97;
  }
  return remainder !== 1 || HASH.test(iban) ? undefined : { start, end: start + iban.length, kind: "IBAN" };
});
