// JSON that keeps every digit. Node 20 can neither read nor write a long integer, so one travels as marked text.
import { SpaceError } from "../../protocol/errors.ts";

const MARK = `integer-${crypto.randomUUID()}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
/** Reading digits takes more than linear time, so a longer integer stays text. */
const MAX_DIGITS = 1000;

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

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

/** Arguments in a form that `JSON.stringify` does not damage. The text must then go through `unmark`. */
export function toPlain(value: unknown): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : `${MARK}${value}`;
  if (typeof value === "number" && !Number.isFinite(value))
    throw new SpaceError("invalid_value", `${value} cannot be sent to an MCP server. Pass a finite number.`);
  if (typeof value !== "object" || value === null || value instanceof Date) return value;
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (Array.isArray(value) || value instanceof Set) return Array.from(value, toPlain);
  const entries = value instanceof Map ? [...value] : Object.entries(value);
  return Object.fromEntries(entries.map(([key, item]) => [key, toPlain(item)]));
}

export const unmark = (json: string): string => (json.includes(MARK) ? json.replace(MARKED, "$1") : json);
