import type { ZodType } from "zod";
import { FAIL_FAST } from "../protocol/parse.ts";
import { ownValidator, standardOf, toJsonSchema, unwrap, type Validate, type Verdict } from "./schema.ts";

export function toValidator(given: unknown, isRemote: boolean): Validate {
  const schema = unwrap(given);
  const standard = standardOf(schema);
  if (standard?.vendor === "zod" && "safeParseAsync" in Object(schema)) {
    const failFast = async (value: unknown): Promise<Verdict> => {
      const parsed = await (schema as ZodType).safeParseAsync(value, FAIL_FAST as object);
      return parsed.success ? { value: parsed.data } : parsed.error;
    };
    return (value, isLarge) => (isLarge ? failFast(value) : standard.validate(value));
  }
  const own = schema === undefined ? (value: unknown) => ({ value }) : ownValidator(schema);
  if (own) return own;
  let compiled: Validate | undefined;
  const load = async (value: unknown): Promise<Verdict> => {
    const { compileValidator } = await import("./json-schema-validator.ts");
    compiled ??= compileValidator(toJsonSchema(schema), isRemote);
    return compiled(value);
  };
  return (value) => (compiled ?? load)(value);
}
