import { Ajv, type ErrorObject, MissingRefError, type ValidateFunction } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { SpaceError } from "../protocol/errors.ts";
import { withTimeLimit } from "../protocol/time-limit.ts";
import { toPlainDeep } from "./exact-json.ts";
import type { Issue, Validate, Verdict } from "./schema.ts";
import type { JsonSchema } from "./tool.ts";

const MAX_CHECK_TIME = 500;

function toIssue({ instancePath, keyword, params, message = "is not valid" }: ErrorObject): Issue {
  const path = instancePath
    .split("/")
    .slice(1)
    .map((key) => (/^\d+$/.test(key) ? Number(key) : key.replaceAll("~1", "/").replaceAll("~0", "~")));
  if (keyword === "required") return { path: [...path, params.missingProperty], message: "is required" };
  if (keyword === "additionalProperties")
    return { path: [...path, params.additionalProperty], message: "is not a known field" };
  if (keyword === "enum")
    return { path, message: `must be one of ${JSON.stringify(params.allowedValues).slice(0, 400)}` };
  if (keyword === "const") return { path, message: `must be ${JSON.stringify(params.allowedValue)}` };
  return { path, message };
}

/** Patterns are written for many engines, and JavaScript's Unicode mode refuses escapes such as `\_` that others allow. */
function lenientRegExp(pattern: string, flags: string): RegExp {
  try {
    return new RegExp(pattern, flags);
  } catch {
    return new RegExp(pattern);
  }
}

/**
 * `isRemote`: the input goes on to a server as JSON. The server applies its own defaults, which sent along would
 * overwrite what an update leaves out.
 */
export function compileValidator(schema: JsonSchema, isRemote = false): Validate {
  const { $schema, ...rules } = schema;
  const text = JSON.stringify(rules);
  // A list under `items` is how drafts before 2020 write a tuple.
  const isOlder = /draft-0\d/.test(String($schema)) || text.includes('"items":[');
  // One instance a schema: an instance keeps all that it compiles, and refuses an `$id` that it has seen.
  const ajv = new (isOlder ? Ajv : Ajv2020)({
    strict: false,
    meta: false,
    validateSchema: false,
    useDefaults: !isRemote,
    // Optimizing is a quarter of the wait for a large schema's first call.
    code: { optimize: false, regExp: Object.assign(lenientRegExp, { code: "RegExp" }) },
    logger: false,
    ownProperties: true,
  });
  formats.default(ajv);
  let check: ValidateFunction;
  try {
    check = ajv.compile(rules);
  } catch (error) {
    // A server checks its input itself, so Python's patterns or the keywords of draft 4 need not cost the tool.
    if (isRemote && !(error instanceof MissingRefError)) return (value) => ({ value });
    throw error;
  }
  const validate = (value: unknown): Verdict => {
    // A long id is an integer too, and for a server a date or a set is what it becomes in JSON.
    const isValid = check(value) || (isRemote && check(toPlainDeep(value, Number)));
    return isValid ? { value } : { issues: (check.errors ?? []).map(toIssue) };
  };
  // Crafted input can make these take any time, and references can double the work at each level.
  if (!/"(?:pattern|patternProperties|uniqueItems|\$ref|\$dynamicRef|\$recursiveRef)":/.test(text)) return validate;
  return (value) => {
    try {
      return withTimeLimit(MAX_CHECK_TIME, () => validate(value));
    } catch (error) {
      if (error instanceof SpaceError) throw error;
      return { issues: [{ message: "took too long to check against the schema; send shorter texts or lists" }] };
    }
  };
}
