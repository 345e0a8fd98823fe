// Questions about a schema that is put together with `$ref` and `allOf`.
import { isRecord } from "../../protocol/record.ts";
import { listOf } from "../declarations/keywords.ts";
import type { Document } from "./document.ts";
import { isJsonType, isTextType } from "./media-types.ts";
import type { Fields } from "./options.ts";

const MAX_LAYERS = 64;

const alternativesOf = (schema: Fields): unknown[] => [...listOf(schema.oneOf), ...listOf(schema.anyOf)];

/** The schema and those that it is made of. A bad `$ref` is passed over: converting it reports it, with its place. */
export function layersOf(document: Document, schema: unknown, withAlternatives = false): Fields[] {
  const layers = new Set<Fields>(isRecord(schema) ? [schema] : []);
  for (const layer of layers) {
    const inner = [...listOf(layer.allOf), ...(withAlternatives ? alternativesOf(layer) : [])];
    try {
      if (typeof layer.$ref === "string") inner.push(document.lookUp({ value: layer, at: "" }).value);
    } catch {}
    for (const next of inner) if (isRecord(next) && layers.size < MAX_LAYERS) layers.add(next);
  }
  return [...layers];
}

/** Its alternatives and what they are made of, some of which may extend it: `Pet` is one of `Cat` and `Dog`. */
export const familyOf = (document: Document, schema: Fields): Set<Fields> =>
  new Set(alternativesOf(schema).flatMap((alternative) => layersOf(document, alternative, true)));

export function isBinary({ type, format, contentMediaType: media, contentEncoding }: Fields): boolean {
  if (type === "file" || (format === "binary" && type !== "array")) return true;
  return typeof media === "string" && !contentEncoding && !isJsonType(media) && !isTextType(media);
}
