import type { z } from "zod";
import { type ErrorCode, SpaceError } from "./errors.ts";
import { suggest } from "./nearest.ts";

/** A path into a value, as code would write it: `items[2].name`. */
export function formatPath(path: readonly PropertyKey[]): string {
  return path
    .map((key, index) => (typeof key === "number" ? `[${key}]` : `${index ? "." : ""}${String(key)}`))
    .join("");
}

/** Stops zod at the first fault. A guest could otherwise have it describe a million of them. */
export const FAIL_FAST = { abortEarly: true };

/** Adds what zod leaves out of its messages: the names that would have been right. */
export function explainIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "unrecognized_keys") {
    const known = Object.keys((issue.inst as z.ZodObject).shape);
    return issue.keys.map((key) => `"${key}" is not known. ${suggest(key, known)}`).join(" ");
  }
  if (issue.code === "invalid_value" && typeof issue.input === "string") {
    return `"${issue.input}" is not known. ${suggest(issue.input, issue.values.map(String))}`;
  }
  return undefined;
}

/** The value as the schema reads it, or a `SpaceError` that says what is wrong with `subject`, and where. */
export function parse<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  subject: string,
  code: ErrorCode = "invalid_options",
  context: object = {},
): z.output<Schema> {
  const parsed = schema.safeParse(value, { error: explainIssue, ...context });
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.slice(0, 5).map((issue) => {
    const message = issue.code === "invalid_key" ? (issue.issues[0]?.message ?? issue.message) : issue.message;
    return issue.path.length > 0 ? `${formatPath(issue.path)}: ${message}` : message;
  });
  throw new SpaceError(code, `Invalid ${subject}: ${problems.join("; ")}`);
}
