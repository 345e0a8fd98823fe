// One schema of a document as JSON Schema 2020-12. What it refers to is only named here; see definitions.ts.
import { isNullAlone } from "../declarations/keywords.ts";
import { fieldOf } from "../json-pointer.ts";
import type { JsonSchema } from "../tool.ts";
import { layersOf } from "./composition.ts";
import { type Document, entriesOf, type Part, partOf } from "./document.ts";
import { allowNull, besideRef, convertKeywords, isPattern, type Side } from "./keywords.ts";
import type { Fields } from "./options.ts";

/** How a schema is reached from the outermost one. */
export type Position = {
  depth: number;
  /** It applies to the same value, and not to a field or an item of it. */
  isInPlace: boolean;
  /** Within `allOf`: the schema that is put together from it. */
  whole?: Fields;
};

export type Converter = {
  document: Document;
  side: Side;
  child(part: Part, position: Position): JsonSchema | boolean;
  /** The `$ref` by which the result names this target. */
  refer(target: Part, position: Position): string;
};

const IN_PLACE = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"];
const LISTS = ["allOf", "anyOf", "oneOf", "prefixItems"];
const MAPS = ["properties", "patternProperties", "dependentSchemas"];
const SINGLES = `items additionalProperties unevaluatedProperties unevaluatedItems contains propertyNames not if then
  else`.split(/\s+/);

function convertChildren(part: Part<Fields>, position: Position, converter: Converter): JsonSchema {
  const schema: JsonSchema = {};
  for (const [keyword, value] of Object.entries(part.value)) {
    const isList = LISTS.includes(keyword) || (keyword === "items" && Array.isArray(value));
    if (value == null || !(isList || MAPS.includes(keyword) || SINGLES.includes(keyword))) continue;
    const holder = partOf(part, keyword);
    const convert = (child: Part): JsonSchema | boolean =>
      keyword.endsWith("Of") && keyword !== "allOf" && isNullAlone(child.value)
        ? { type: "null" }
        : converter.child(child, {
            depth: position.depth + 1,
            isInPlace: position.isInPlace && IN_PLACE.includes(keyword),
            whole: keyword === "allOf" ? (position.whole ?? part.value) : undefined,
          });
    if (isList) {
      const list = entriesOf(holder).map(([, child]) => convert(child));
      if (list.length > 0) schema[keyword === "items" ? "prefixItems" : keyword] = list;
    } else if (MAPS.includes(keyword)) {
      const entries = entriesOf(holder).map(([key, child]) => [key, convert(child)] as const);
      const usable = ([key]: readonly [string, unknown]): boolean => keyword !== "patternProperties" || isPattern(key);
      schema[keyword] = Object.fromEntries(entries.filter(usable));
    } else schema[keyword] = convert(holder);
  }
  // Alternatives often overlap, and the API tells them apart by a discriminator or by their order.
  const { oneOf, ...rest } = schema;
  if (!oneOf) return rest;
  return rest.anyOf ? { ...rest, allOf: [rest.allOf ?? [], { anyOf: oneOf }].flat() } : { ...rest, anyOf: oneOf };
}

/** A read-only field is required only in replies, and a write-only one only in requests. */
function requiredOf(required: unknown[], whole: Fields, { document, side }: Converter): string[] {
  const flag = side === "input" ? "readOnly" : "writeOnly";
  const layers = layersOf(document, whole);
  const isExempt = (name: string): boolean =>
    layers.some(({ properties }) => layersOf(document, fieldOf(properties, name)).some((field) => field[flag]));
  return [...new Set(required.map(String))].filter((name) => !isExempt(name));
}

export function convertSchema(part: Part<Fields>, position: Position, converter: Converter): JsonSchema {
  const { document, side } = converter;
  const isRef = typeof part.value.$ref === "string";
  const raw = isRef && document.version !== "3.1" ? besideRef(part.value) : part.value;
  const schema = { ...convertKeywords(raw, side), ...convertChildren({ ...part, value: raw }, position, converter) };
  const whole = position.whole ?? raw;
  if (isRef) schema.$ref = converter.refer(document.lookUp(part), raw.properties ? { ...position, whole } : position);
  const required = Array.isArray(raw.required) ? requiredOf(raw.required, whole, converter) : [];
  if (required.length > 0) schema.required = required;
  return raw.nullable === true || raw["x-nullable"] === true ? allowNull(schema) : schema;
}
