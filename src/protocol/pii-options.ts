import { z } from "zod";
import { messageOf } from "./errors.ts";
import { explainIssue } from "./parse.ts";
import { isRecord } from "./record.ts";

type Mode = "output" | "strict";
type Pattern = RegExp | string;
type Patterns = Readonly<Record<string, Pattern>> | readonly (Pattern | { name: string; pattern: Pattern })[];

export type PiiOptions = Mode | { mode: Mode; patterns?: Patterns | undefined; fields?: readonly string[] | undefined };

/** A string is a regular expression's source, a whole literal such as `/emp-\d+/i`, or `(?i)emp-\d+`. */
export function compilePattern(pattern: Pattern): RegExp {
  if (typeof pattern !== "string") return new RegExp(pattern, `${pattern.flags.replace(/[gy]/g, "")}g`);
  const written =
    /^\/(?<source>.+)\/(?<flags>[gimsuv]*)$/s.exec(pattern) ?? /^\(\?(?<flags>[ims]+)\)(?<source>.+)/s.exec(pattern);
  const { source = pattern, flags = "" } = written?.groups ?? {};
  const needsUnicode = /\\[pP]\{/.test(source) && !/[uv]/.test(flags);
  return compilePattern(new RegExp(source, needsUnicode ? `${flags}u` : flags));
}

/** Each pattern with the name that its tokens bear. */
export function namedPatterns(patterns: Patterns): [name: string, pattern: Pattern][] {
  if (isRecord(patterns)) return Object.entries(patterns);
  return patterns.map((item) =>
    typeof item === "string" || item instanceof RegExp ? ["custom", item] : [item.name, item.pattern],
  );
}

/** Checks a value by the schema for its shape. A union would only say that none of its members fits. */
function byShape<Value>(choose: (value: unknown) => z.ZodType) {
  return z.custom<Value>().superRefine((value, context) => {
    const issues = choose(value).safeParse(value, { error: explainIssue }).error?.issues ?? [];
    for (const { message, path } of issues) context.addIssue({ code: "custom", message, path });
  });
}

function faultOf(pattern: unknown): string | undefined {
  if (typeof pattern !== "string" && !(pattern instanceof RegExp)) return "Give a regular expression or its text.";
  try {
    return compilePattern(pattern).test("") ? "It matches the empty text. Make it need a character." : undefined;
  } catch (error) {
    return messageOf(error);
  }
}

const mode = z.enum(["output", "strict"]);
const name = z.string().regex(/[\p{L}\p{N}]/u, "A name needs a letter or a digit.");
const pattern = z.unknown().superRefine((value, context) => {
  const fault = faultOf(value);
  if (fault) context.addIssue(fault);
});
const listed = byShape((item) =>
  isRecord(item) && !(item instanceof RegExp) ? z.strictObject({ name, pattern }) : pattern,
);
const patterns = byShape((value) =>
  Array.isArray(value)
    ? z.array(listed)
    : z.record(name, pattern, "Give a list of patterns, or an object with a name for each."),
);
const detailed = z.strictObject({ mode, patterns: patterns.optional(), fields: z.array(name).optional() });

export const piiSchema = byShape<PiiOptions>((value) => (isRecord(value) ? detailed : mode));
