// Plain JSON for servers and APIs, with every digit of an integer kept. Node 20 can neither read nor write a long
// one, so it travels as text, marked in a way that no data can foresee.
import { randomUUID } from "node:crypto";
import { SpaceError } from "../protocol/errors.ts";

const MARK = `integer-${randomUUID()}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
/** Reading digits takes more than linear time, so a longer integer stays text. */
const MAX_DIGITS = 1000;

export const mayHoldLongInteger = (json: string): boolean => /(?<![\d."])\d{16}/.test(json);

/** As `JSON.parse`, but an integer beyond ±(2⁵³−1) is a bigint. */
export function parseExactly(json: string): unknown {
  const rounded: unknown = JSON.parse(json);
  if (!mayHoldLongInteger(json)) return rounded;
  let inString = false;
  const marked = json.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    if (inString || !/^-?\d{16,}$/.test(token) || Number.isSafeInteger(Number(token))) return token;
    return `"${token.length > MAX_DIGITS ? "" : MARK}${token}"`;
  });
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/** What JSON, a form or a URL can say of a value, one level deep. Bytes become base64. */
export function toPlain(value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new SpaceError("invalid_arguments", `${value} cannot be sent as JSON. Pass a finite number.`);
  }
  if (typeof value !== "object") return value;
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (value instanceof Date) return value.toJSON();
  if (value instanceof Set) return [...value];
  return value instanceof Map ? Object.fromEntries(value) : value;
}

/** The same at every level, with `integer` for each bigint. */
export function toPlainDeep(given: unknown, integer: (value: bigint) => unknown): unknown {
  const value = toPlain(given);
  if (typeof value === "bigint") return integer(value);
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => toPlainDeep(item, integer));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, toPlainDeep(item, integer)]));
}

/** A value that `JSON.stringify` does not damage. The text must then go through `unmark`. */
export const mark = (value: unknown): unknown =>
  toPlainDeep(value, (integer) => (Number.isSafeInteger(Number(integer)) ? Number(integer) : `${MARK}${integer}`));

export const unmark = (json: string): string => (json.includes(MARK) ? json.replace(MARKED, "$1") : json);

export const stringifyExactly = (value: unknown): string => unmark(JSON.stringify(mark(value)));
