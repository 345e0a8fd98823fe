// Reads JSON Schema's keywords, any of which may hold junk. `parts` are schemas that all apply to one value.
import { isRecord } from "../../protocol/record.ts";
import type { JsonSchema } from "../tool.ts";
import { NATIVE, type Shape, unionOf } from "./shape.ts";
import { toJson } from "./text.ts";

export const isSchema: (value: unknown) => value is JsonSchema = isRecord;

export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

export const valuesOf = (parts: JsonSchema[], keyword: string): unknown[] =>
  parts.map((part) => part[keyword]).filter((value) => value !== undefined);

export const hasAny = (parts: JsonSchema[], keywords: string[]): boolean =>
  parts.some((part) => keywords.some((keyword) => part[keyword] !== undefined));

const NULL = { type: "null" };
const OF_OBJECTS = ["properties", "additionalProperties", "patternProperties", "required"];
const OF_ARRAYS = ["items", "prefixItems"];
export const STRUCTURE = [...OF_OBJECTS, ...OF_ARRAYS, "enum", "const"];
export const CHOICES = ["anyOf", "oneOf", "then", "else"];

/** OpenAPI 3.0 has no type for null, so generators write that branch as a lone `nullable`. */
export const isNullAlone = (branch: unknown): boolean =>
  isSchema(branch) && branch.nullable === true && Object.keys(branch).length === 1;

/** Lists of schemas, of which one each must hold. */
export function choicesOf(part: JsonSchema): unknown[][] {
  const outcomes = (part.then ?? part.else) ? [part.then ?? true, part.else ?? true] : [];
  const spell = (branch: unknown): unknown => (isNullAlone(branch) ? NULL : branch);
  const choices = [listOf(part.anyOf), listOf(part.oneOf), outcomes];
  return choices.filter((branches) => branches.length > 0).map((branches) => branches.map(spell));
}

/** The types that every part allows; without any, those that the other keywords imply. */
export function typesOf(parts: JsonSchema[]): unknown[] {
  const [first, ...others] = valuesOf(parts, "type").map((type) => new Set([type].flat()));
  if (first) {
    if (first.has("number") && others.some((types) => !types.has("number"))) first.add("integer");
    const allows = (types: Set<unknown>, type: unknown): boolean =>
      types.has(type) || (type === "integer" && types.has("number"));
    return [...first].filter((type) => others.every((types) => allows(types, type)));
  }
  if (hasAny(parts, OF_OBJECTS)) return ["object"];
  if (hasAny(parts, OF_ARRAYS)) return ["array"];
  return valuesOf(parts, "format").includes("binary") ? ["bytes", "string"] : valuesOf(parts, NATIVE);
}

/** The values that `enum` and `const` leave, if there is either. */
export function literalsOf(parts: JsonSchema[]): Shape | undefined {
  const lists = [...valuesOf(parts, "const").map((value) => [value]), ...valuesOf(parts, "enum").map(listOf)];
  const [first, ...others] = lists.filter((list) => list.length > 0).map((list) => new Set(list.map(toJson)));
  if (!first) return undefined;
  const values = [...first].filter((json) => json !== undefined).filter((json) => others.every((set) => set.has(json)));
  if (values.every((json) => /^(?:"|true|false|null|-?\d+$)/.test(json)))
    return unionOf(values.map((json) => (json === "null" ? { kind: "null" } : { kind: "literal", json })));
  // Python has no literal type for a fraction, a list or an object.
  const kind = values.every((json) => /^[-\d]/.test(json)) ? "number" : "unknown";
  return { kind, notes: [`One of ${values.join(", ")}`] };
}

function boundsOf({ minimum, maximum, exclusiveMinimum, exclusiveMaximum }: JsonSchema): string {
  // Before draft 6, the exclusive keywords are flags. zod gives every integer bounds that say nothing.
  const bounds = [
    [exclusiveMinimum === true ? ">" : ">=", minimum],
    [">", exclusiveMinimum],
    [exclusiveMaximum === true ? "<" : "<=", maximum],
    ["<", exclusiveMaximum],
  ];
  return bounds
    .filter(([, bound]) => typeof bound === "number" && Math.abs(bound) < Number.MAX_SAFE_INTEGER)
    .map((bound) => bound.join(""))
    .join(" ");
}

function notesIn(part: JsonSchema): unknown[] {
  const keys = isSchema(part.propertyNames) && toJson(part.propertyNames.enum);
  return [
    part.description,
    part.deprecated === true && "Deprecated",
    part.type === "string" && part.format,
    boundsOf(part),
    keys && `Keys ${keys}`,
  ];
}

/** Adds to a shape what the parts say of it besides its type. */
export function annotate(shape: Shape, parts: JsonSchema[]): Shape {
  const isNullable = parts.some((part) => part.nullable === true || part["x-nullable"] === true);
  const whole = isNullable && shape.kind !== "unknown" ? unionOf([shape, { kind: "null" }]) : shape;
  const notes = parts.flatMap(notesIn).filter((note): note is string => typeof note === "string" && note !== "");
  const defaults = new Set([...valuesOf(parts, "default").map(toJson), whole.default]);
  const [json, ...others] = [...defaults].filter((each) => each !== undefined);
  const overridden = others.map((other) => `Inherited default ${other}`);
  return { ...whole, notes: [...notes, ...(whole.notes ?? []), ...overridden], default: json };
}
