// The keywords of one schema that hold no other schema, from any of OpenAPI's dialects to JSON Schema 2020-12.
// A request that the API would take must not be refused here, so a rule that cannot be checked is left to the API.
import { isRecord } from "../../protocol/record.ts";
import type { JsonSchema } from "../tool.ts";
import { isBinary } from "./composition.ts";
import type { Fields } from "./options.ts";

export type Side = "input" | "output";

const TYPES = ["string", "number", "integer", "boolean", "array", "object", "null"];

const KEPT = new Map(
  Object.entries({
    string: "title description format contentMediaType contentEncoding",
    boolean: "deprecated readOnly writeOnly uniqueItems",
    number: `minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems minContains
      maxContains minProperties maxProperties`,
  }).flatMap(([type, keywords]) => keywords.split(/\s+/).map((keyword) => [keyword, type])),
);

const ANNOTATIONS = ["title", "description", "default", "deprecated", "readOnly", "writeOnly"];

/** Before 3.1, only what describes a `$ref` may stand beside it. */
export const besideRef = (raw: Fields): Fields =>
  Object.fromEntries(["nullable", "x-nullable", ...ANNOTATIONS].map((keyword) => [keyword, raw[keyword]]));

export const joinNotes = (...notes: unknown[]): string => [...new Set(notes)].filter(Boolean).join("\n");

export function isPattern(source: string): boolean {
  try {
    return Boolean(new RegExp(source, "u"));
  } catch {
    return false;
  }
}

export function convertKeywords(raw: Fields, side: Side): JsonSchema {
  const schema: JsonSchema = {};
  const notes: string[] = [];
  const types = [raw.type].flat().map((type) => String(type).toLowerCase());
  if (raw.type && types.every((type) => TYPES.includes(type))) schema.type = types.length > 1 ? types : types[0];
  for (const [keyword, value] of Object.entries(raw)) {
    const isUsable = typeof value !== "number" || Number.isFinite(value);
    if (typeof value === KEPT.get(keyword) && isUsable) schema[keyword] = value;
  }
  for (const [flag, bound] of Object.entries({ exclusiveMinimum: "minimum", exclusiveMaximum: "maximum" })) {
    if (raw[flag] !== true || !(bound in schema)) continue;
    schema[flag] = schema[bound];
    delete schema[bound];
  }
  if (raw.const !== undefined) schema.const = raw.const;
  if (Array.isArray(raw.enum) && raw.enum.length > 0) {
    // YAML reads an unquoted 1 or true as what it looks like, whatever the type says.
    const quote = (value: unknown): unknown => (typeof value === "object" ? value : String(value));
    schema.enum = schema.type === "string" ? raw.enum.map(quote) : [...raw.enum];
  }
  if (isRecord(raw.dependentRequired)) schema.dependentRequired = raw.dependentRequired;
  // In floating point, 19.99 is no multiple of 0.01.
  if (Number.isInteger(raw.multipleOf)) schema.multipleOf = raw.multipleOf;
  else if (typeof raw.multipleOf === "number") notes.push(`A multiple of ${raw.multipleOf}.`);
  if (typeof raw.pattern === "string" && isPattern(raw.pattern)) schema.pattern = raw.pattern;
  else if (typeof raw.pattern === "string") notes.push(`Pattern: ${raw.pattern}`);
  if (side === "input" && raw.default != null) schema.default = raw.default;
  if (notes.length > 0) schema.description = joinNotes(schema.description, ...notes);
  if (!isBinary(raw)) return schema;
  const { type, format, ...rest } = schema;
  // Within JSON, a reply's binary field can only be text.
  return side === "input" ? { ...rest, format: "binary" } : { ...rest, type: "string" };
}

export function allowNull(schema: JsonSchema): JsonSchema {
  const orNull = (list: unknown, value: unknown): unknown[] => [...new Set([...[list].flat(), value])];
  if (!["$ref", "allOf", "anyOf", "not", "const"].some((keyword) => keyword in schema)) {
    if (schema.type) schema.type = orNull(schema.type, "null");
    if (schema.enum) schema.enum = orNull(schema.enum, null);
    return schema;
  }
  const pick = (isAnnotation: boolean): JsonSchema =>
    Object.fromEntries(Object.entries(schema).filter(([keyword]) => ANNOTATIONS.includes(keyword) === isAnnotation));
  return { ...pick(true), anyOf: [pick(false), { type: "null" }] };
}
