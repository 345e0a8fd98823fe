// A tool's schema, as far as it concerns the caller. The server checks JSON Schema itself; a schema that is code runs here.
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { Checked } from "../protocol/callers.ts";
import { copyValue } from "../protocol/values.ts";
import type { Issue, Validate } from "../tools/schema.ts";
import type { JsonSchema } from "../tools/tool.ts";

type Kinds = {
  "~standard"?: StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props>;
  jsonSchema?: JsonSchema;
  validate?(value: unknown): Promise<{ success: boolean; value?: unknown; error?: Error & { issues?: Issue[] } }>;
};

/** The AI SDK has a wrapper of its own, and also allows a function that makes the schema. */
function kindOf(given: unknown): { schema: Kinds; isWrapped: boolean } {
  const schema = Object(typeof given === "function" && !("~standard" in given) ? given() : given);
  return { schema, isWrapped: Symbol.for("vercel.ai.schema") in schema };
}

export function describeSchema(given: unknown, side: "input" | "output"): JsonSchema | undefined {
  if (given === undefined) return undefined;
  const { schema, isWrapped } = kindOf(given);
  const standard = schema["~standard"];
  if (!standard) return isWrapped ? schema.jsonSchema : schema;
  try {
    return standard.jsonSchema?.[side]({ target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } }) ?? {};
  } catch {
    return {}; // It still validates.
  }
}

export function validatorOf(given: unknown): Validate | undefined {
  const { schema, isWrapped } = kindOf(given);
  const standard = schema["~standard"];
  if (standard) return (value) => standard.validate(value);
  if (!isWrapped || !schema.validate) return undefined;
  return async (input) => {
    const { success, value, error } = (await schema.validate?.(input)) ?? {};
    return success ? { value } : { issues: error?.issues ?? [{ message: String(error?.message) }] };
  };
}

/** Whether it would come back from the server as it is. */
function isData(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return typeof value !== "function" && typeof value !== "symbol";
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === Array.prototype) return Object.values(value).every(isData);
  return prototype === Uint8Array.prototype || (prototype === Date.prototype && !Number.isNaN(Number(value)));
}

export async function check(schema: unknown, input: unknown): Promise<Checked> {
  const verdict = (await validatorOf(schema)?.(input)) ?? { value: input };
  if (verdict.issues) {
    const keyOf = (part: PropertyKey | { key: PropertyKey }): string | number =>
      typeof part === "object" ? keyOf(part.key) : typeof part === "number" ? part : String(part);
    const issues = verdict.issues.slice(0, 1000);
    return { issues: issues.map(({ message, path = [] }) => ({ message: String(message), path: path.map(keyOf) })) };
  }
  try {
    if (isData(verdict.value)) return { value: verdict.value };
  } catch {} // It holds itself.
  try {
    return { value: copyValue(verdict.value, true), isShownOnly: true };
  } catch {
    return { value: input, isShownOnly: true }; // The arguments show more.
  }
}
