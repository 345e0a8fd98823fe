import { Ajv, type ErrorObject } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import type { Issue, Validate } from "./schema.ts";
import type { JsonSchema } from "./tool.ts";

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

export function compileValidator(schema: JsonSchema): Validate {
  const { $schema, ...rules } = schema;
  // A list under `items` is how drafts before 2020 write a tuple.
  const isOlder = /draft-0\d/.test(String($schema)) || JSON.stringify(rules).includes('"items":[');
  // One instance a schema: an instance keeps all that it compiles, and refuses an `$id` that it has seen.
  const ajv = new (isOlder ? Ajv : Ajv2020)({
    strict: false,
    meta: false,
    validateSchema: false,
    useDefaults: true,
    logger: false,
  });
  formats.default(ajv);
  const check = ajv.compile(rules);
  return (value) => (check(value) ? { value } : { issues: (check.errors ?? []).map(toIssue) });
}
