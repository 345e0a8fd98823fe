// What the three APIs' checks share.
import assert from "node:assert/strict";
import { z } from "zod";

export const toolName = z.string().regex(/^[\w-]{1,64}$/);
export const text = z.string().refine((value) => value.isWellFormed(), "half a surrogate pair");
export const objectSchema = z.looseObject({ type: z.literal("object") });
export const imageUrl = z.string().regex(/^data:image\/(png|jpeg|gif|webp);base64,[\w+/]+=*$/);

export function conform(schema, body) {
  const { error } = schema.safeParse(body);
  assert(!error, error && z.prettifyError(error));
}

export function checkStrict(schema) {
  for (const keyword of ["oneOf", "allOf", "not", "if", "patternProperties", "propertyNames", "prefixItems"])
    assert(!(keyword in schema), `${keyword} in a strict schema`);
  const types = [schema.type].flat();
  if (types.includes("object")) {
    assert.equal(schema.additionalProperties, false, "a strict object needs additionalProperties: false");
    assert.deepEqual(schema.required?.toSorted(), Object.keys(schema.properties).sort(), "strict needs all required");
  }
  if (types.includes("array")) assert(schema.items, "a strict array needs items");
  for (const part of [...Object.values(schema.properties ?? {}), ...(schema.anyOf ?? []), schema.items])
    if (part) checkStrict(part);
}

export const argumentsOf = (input) => (typeof input === "string" ? input : JSON.stringify(input));

/** A text as a stream would bring it. */
export const pieces = (whole) => whole.match(/.{1,7}/gsu) ?? [];
