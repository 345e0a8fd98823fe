// One view of the kinds of schema that a tool may have: JSON Schema, Standard Schema and the AI SDK's wrapper.
// The remote client shares this, so it uses only web APIs.
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { JsonSchema } from "./tool.ts";

export type Issue = { message: string; path?: readonly (PropertyKey | { key: PropertyKey })[] };
export type Verdict = { value: unknown; issues?: undefined } | { issues: readonly Issue[] };
/** With `isLarge`, one fault is enough to report. */
export type Validate = (value: unknown, isLarge?: boolean) => Verdict | Promise<Verdict>;

type SdkVerdict = { success: true; value: unknown } | { success: false; error: Error };
type SdkSchema = { jsonSchema: JsonSchema; validate?: (value: unknown) => SdkVerdict | PromiseLike<SdkVerdict> };
type Standard = StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props>;

export const standardOf = (schema: unknown): Standard | undefined =>
  (schema as Partial<StandardSchemaV1> | undefined)?.["~standard"];

/** The AI SDK also allows a function that makes the schema. */
export const unwrap = (schema: unknown): unknown =>
  typeof schema === "function" && !standardOf(schema) ? schema() : schema;

const isSdkSchema = (schema: unknown): schema is SdkSchema => Symbol.for("vercel.ai.schema") in Object(schema);

/** Empty where the schema's library cannot describe it. */
export function toJsonSchema(given: unknown, side: "input" | "output" = "input"): JsonSchema {
  const schema = unwrap(given);
  if (isSdkSchema(schema)) return schema.jsonSchema;
  const standard = standardOf(schema);
  if (!standard) return (schema ?? {}) as JsonSchema;
  try {
    return standard.jsonSchema?.[side]({ target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } }) ?? {};
  } catch {
    return {}; // It still validates; only positional arguments need the description.
  }
}

/** Nothing for a schema that is only data. */
export function ownValidator(given: unknown): Validate | undefined {
  const schema = unwrap(given);
  const standard = standardOf(schema);
  if (standard) return (value) => standard.validate(value);
  if (!isSdkSchema(schema) || !schema.validate) return undefined;
  return async (value) => {
    const verdict = await schema.validate?.(value);
    return verdict?.success
      ? verdict
      : { issues: Reflect.get(verdict?.error ?? {}, "issues") ?? [{ message: verdict?.error.message }] };
  };
}
