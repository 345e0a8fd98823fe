// Some servers wrap a value in an object only because older revisions allow no other structured content.

import { isRecord } from "../../protocol/record.ts";
import type { JsonSchema } from "../tool.ts";

export const WRAPPER_KEYS = ["result", "content"];

/** The schema of what code receives, and the field of the structured content that holds it, if it is wrapped. */
export type Output = { schema?: JsonSchema; wrapper?: string };

function wrapperOf(schema: JsonSchema): string | undefined {
  const [key, ...others] = isRecord(schema.properties) ? Object.keys(schema.properties) : [];
  if (!key || others.length > 0 || String(schema.required) !== key) return undefined;
  const inner = (schema.properties as JsonSchema)[key];
  if (!isRecord(inner) || schema.additionalProperties || schema.patternProperties) return undefined;
  // A copy of the result's own content, as the filesystem server gives.
  if (key === "content") return inner.type === "string" || inner.type === "array" ? key : undefined;
  const byPython = schema["x-fastmcp-wrap-result"] === true || /Output$/.test(String(schema.title));
  const keywords = Object.keys(schema).filter((keyword) => keyword !== "$schema");
  const byTypeScript = keywords.length === 3 && inner.type !== "object";
  return key === "result" && (byPython || byTypeScript) ? key : undefined;
}

export function outputOf(declared: unknown): Output {
  if (!isRecord(declared)) return {};
  const wrapper = wrapperOf(declared);
  if (!wrapper) return { schema: declared };
  const { $schema, $defs, definitions, properties } = declared;
  const json = JSON.stringify({ $schema, $defs, definitions, ...((properties as JsonSchema)[wrapper] as JsonSchema) });
  if (json.includes('"$ref":"#"')) return { schema: declared }; // It holds itself, so it is more than a wrapper.
  return { schema: JSON.parse(json.replaceAll(`"$ref":"#/properties/${wrapper}`, '"$ref":"#')), wrapper };
}
