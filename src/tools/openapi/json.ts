// JSON that keeps every digit of an integer. Node 20 gives a reviver no source text and has no JSON.rawJSON, so a
// large integer passes through as a string, marked in a way that no data can foresee.
import { randomUUID } from "node:crypto";
import { createScanner } from "jsonc-parser";
import { SpaceError } from "../../protocol/errors.ts";

export function parseJson(text: string): unknown {
  if (!/[:,[\s-]\d{16}|^\d{16}/.test(text)) return JSON.parse(text);
  const mark = randomUUID();
  const scanner = createScanner(text, true);
  let marked = "";
  let copied = 0;
  while (scanner.getPosition() < text.length) {
    scanner.scan();
    if (scanner.getTokenLength() < 16) continue;
    const token = text.slice(scanner.getTokenOffset(), scanner.getPosition());
    // Parsing digits takes more than linear time.
    if (!/^-?[1-9]\d{15,4000}$/.test(token) || Number.isSafeInteger(Number(token))) continue;
    marked += `${text.slice(copied, scanner.getTokenOffset())}"${mark}${token}"`;
    copied = scanner.getPosition();
  }
  return JSON.parse(marked + text.slice(copied), (_, value: unknown) =>
    typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  );
}

/** What JSON, a form or a URL can say of a value, one level deep. Bytes become base64. */
export function toPlain(value: unknown): unknown {
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (value instanceof Date) return value.toJSON();
  if (value instanceof Set) return [...value];
  if (value instanceof Map) return Object.fromEntries(value);
  if (typeof value === "number" && !Number.isFinite(value))
    throw new SpaceError("invalid_arguments", `${value} cannot be sent to an API. Pass a finite number.`);
  return value;
}

export function stringifyJson(data: unknown): string {
  const mark = randomUUID();
  const text = JSON.stringify(data, function (this: Record<string, unknown>, key) {
    const value = this[key]; // As it was before any `toJSON`, which a Buffer has.
    return typeof value === "bigint" ? `${mark}${value}` : toPlain(value);
  });
  return text.includes(mark) ? text.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1") : text;
}
