// How values cross between the host and a space: as JSON, with `{ $type, value }` for what JSON lacks.
// guest/python/agent_spaces/values.py is the other end, and docs/values.md states the rule.
import { fromBase64, toBase64 } from "./base64.ts";
import { SpaceError } from "./errors.ts";

export const MAX_DEPTH = 200;

type Tagged = { $type: string; value?: unknown };

export type Encoded = { json: string; tagged: boolean };

function describe(value: object | symbol): string {
  if (typeof value === "symbol") return value.toString();
  if (typeof value === "function") return `[Function: ${value.name || "anonymous"}]`;
  if (value instanceof Promise) return "[Promise: await it to get its value]";
  return `[${value.constructor?.name || Object.prototype.toString.call(value).slice(8, -1)}]`;
}

/** One walk over a value. It copies only what it changes, so plain data goes to `JSON.stringify` as it is. */
class Encoder {
  tagged = false;
  readonly #strict: boolean;
  readonly #maxDepth: number;
  readonly #ancestors: object[] = [];

  constructor(strict: boolean, maxDepth = MAX_DEPTH) {
    this.#maxDepth = maxDepth;
    this.#strict = strict;
  }

  encode(value: unknown): unknown {
    switch (typeof value) {
      case "string":
      case "boolean":
        return value;
      case "number":
        // JSON writes a large float without a point, and Python would read it as an integer with other digits.
        return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : this.#tag("number", String(value));
      case "bigint":
        return this.#tag("bigint", value.toString());
      case "undefined":
        return this.#tag("undefined");
      case "object":
        return value === null ? null : this.#enter(value);
      default:
        return this.#noCounterpart(describe(value as object));
    }
  }

  #tag($type: string, value?: unknown): Tagged {
    this.tagged = true;
    return { $type, value };
  }

  #noCounterpart(text: string): string {
    if (!this.#strict) return text;
    throw new SpaceError(
      "invalid_value",
      `${text} cannot be sent to a tool. Pass plain data, such as a string, in its place.`,
    );
  }

  #enter(value: object): unknown {
    const ancestors = this.#ancestors;
    if (ancestors.includes(value)) return this.#noCounterpart("[Circular]");
    if (ancestors.length >= this.#maxDepth) {
      throw new SpaceError("invalid_value", `The value is nested more than ${MAX_DEPTH} levels deep. Flatten it.`);
    }
    ancestors.push(value);
    const prototype = Object.getPrototypeOf(value);
    let encoded: unknown;
    if (prototype === Object.prototype || prototype === null) encoded = this.#record(value as Record<string, unknown>);
    else if (Array.isArray(value)) encoded = this.#list(value);
    else encoded = this.#instance(value);
    ancestors.pop();
    return encoded;
  }

  #list(items: unknown[]): unknown[] {
    let copy: unknown[] | undefined;
    for (let index = 0; index < items.length; index++) {
      const encoded = this.encode(items[index]);
      if (encoded === items[index]) continue;
      copy ??= Array.from(items);
      copy[index] = encoded;
    }
    return copy ?? items;
  }

  #record(record: Record<string, unknown>): unknown {
    if (typeof record.toJSON === "function") return this.encode(record.toJSON());
    let copy: Record<string, unknown> | undefined;
    for (const key in record) {
      const item = record[key];
      if (typeof item === "string" || item === undefined) continue;
      const encoded = this.encode(item);
      if (encoded === item) continue;
      copy ??= { ...record };
      copy[key] = encoded;
    }
    if (record.$type === undefined) return copy ?? record;
    const entries = Object.entries(copy ?? record).filter(([, item]) => item !== undefined);
    return this.#tag("object", entries);
  }

  #instance(value: object): unknown {
    if (value instanceof Date) {
      return Number.isNaN(value.getTime()) ? this.#noCounterpart("[Invalid Date]") : this.#tag("date", value.toJSON());
    }
    if (value instanceof ArrayBuffer) return this.#instance(new Uint8Array(value));
    if (value instanceof Uint8Array || value instanceof DataView) {
      return this.#tag("bytes", toBase64(value));
    }
    if (ArrayBuffer.isView(value)) return this.#list(Array.from(value as Float64Array));
    if (value instanceof Set) return this.#tag("set", this.#list([...value]));
    if (value instanceof Map) return this.#tag("map", this.#list([...value]));
    if (value instanceof RegExp) return this.#noCounterpart(String(value));
    if (value instanceof URLSearchParams) return String(value);
    if (value instanceof Number || value instanceof String || value instanceof Boolean)
      return this.encode(value.valueOf());
    if ("toJSON" in value && typeof value.toJSON === "function") return this.encode(value.toJSON());
    if (value instanceof Error) return this.#record({ ...value, name: value.name, message: value.message });
    if (value instanceof Promise || Object.keys(value).length === 0) return this.#noCounterpart(describe(value));
    return this.#record({ ...value });
  }
}

/** A value that has been encoded already, and is sent as it is. */
export class Sealed {
  readonly encoded: Encoded;

  constructor(encoded: Encoded) {
    this.encoded = encoded;
  }

  static open(value: unknown): unknown {
    return value instanceof Sealed ? decodeValue(value.encoded) : value;
  }
}

/** With `strict`, what has no counterpart is an error; without it, a text that describes it. */
export function encodeValue(value: unknown, strict = false): Encoded {
  if (value instanceof Sealed) return value.encoded;
  const encoder = new Encoder(strict);
  return { json: JSON.stringify(encoder.encode(value)), tagged: encoder.tagged };
}

function untag({ $type, value }: Tagged): unknown {
  if ($type === "undefined") return undefined;
  if (typeof value === "string") {
    if ($type === "number") return Number(value);
    // Parsing digits takes more than linear time.
    if ($type === "bigint" && /^-?\d{1,100000}$/.test(value)) return BigInt(value);
    if ($type === "date") return new Date(value);
    if ($type === "bytes") return fromBase64(value);
  } else if (Array.isArray(value)) {
    const items = revive(value) as [string, unknown][];
    if ($type === "set") return new Set(items);
    if ($type === "map" && items.every(Array.isArray)) return new Map(items);
    if ($type === "object" && items.every((pair) => Array.isArray(pair) && typeof pair[0] === "string"))
      return Object.fromEntries(items);
  }
  throw new SpaceError(
    "invalid_value",
    `A value tagged ${JSON.stringify($type).slice(0, 40)} is malformed or too large.`,
  );
}

function revive(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(revive);
  if (Object.hasOwn(value, "$type")) return untag(value as Tagged);
  const record = value as Record<string, unknown>;
  for (const key of Object.keys(record)) record[key] = revive(record[key]);
  return record;
}

export function decodeValue({ json, tagged }: Encoded): unknown {
  const parsed: unknown = JSON.parse(json);
  return tagged ? revive(parsed) : parsed;
}

/** The value as it would be after crossing. */
export const copyValue = (value: unknown, strict = false): unknown => decodeValue(encodeValue(value, strict));

/** A message between a server and its client. It has room for its own levels around a value of the greatest depth. */
export const toWire = (message: unknown): string => JSON.stringify(new Encoder(false, MAX_DEPTH + 8).encode(message));

export const fromWire = (json: string): unknown => decodeValue({ json, tagged: json.includes('"$type"') });
