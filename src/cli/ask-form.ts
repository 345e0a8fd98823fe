// A tool's form, a field at a time.
import { isRecord } from "../protocol/record.ts";
import { compileValidator } from "../tools/json-schema-validator.ts";
import type { JsonSchema } from "../tools/tool.ts";
import { quote } from "./quote.ts";
import { readLine } from "./read-line.ts";

type Choice = { value: unknown; title?: unknown };

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** An optional field is often written as "this or null". */
function withoutNull(field: JsonSchema): JsonSchema {
  const others = listOf(field.anyOf).filter((option) => Object(option).type !== "null");
  return others.length === 1 ? { ...Object(others[0]), ...field } : field;
}

function choicesOf(field: JsonSchema): Choice[] {
  if (Array.isArray(field.enum)) return field.enum.map((value, at) => ({ value, title: listOf(field.enumNames)[at] }));
  return listOf(field.oneOf ?? field.anyOf)
    .filter(isRecord)
    .flatMap((option) => ("const" in option ? [{ value: option.const, title: option.title }] : []));
}

/** What cannot be read stays text, which the schema then refuses. */
function readValue(text: string, field: JsonSchema): unknown {
  const word = text.trim();
  if (field.type === "array") return word.split(",").map((item) => readValue(item.trim(), Object(field.items)));
  const choices = choicesOf(field);
  const choice = choices.find(({ value }) => String(value) === word) ?? choices[Number(word) - 1];
  if (choice) return choice.value;
  if (field.type === "boolean" && /^(?:y|yes|true|n|no|false)$/i.test(word)) return /^[yt]/i.test(word);
  const isNumber = field.type === "number" || field.type === "integer";
  return isNumber && word && Number.isFinite(Number(word)) ? Number(word) : text;
}

function describe(name: string, field: JsonSchema, isRequired: boolean): string {
  const choices = choicesOf(field.type === "array" ? Object(field.items) : field);
  const kind = { boolean: "y or n", array: "several, with commas" }[String(field.type)] ?? field.format ?? field.type;
  const unanswered = isRequired ? "required" : "optional";
  const hints = [kind, (field.default ?? null) === null ? unanswered : `default: ${JSON.stringify(field.default)}`];
  return [
    `${field.title ?? name} (${hints.filter(Boolean).join("; ")})`,
    ...(field.description ? [field.description] : []),
    ...choices.map(({ value, title }, at) => `${at + 1}. ${value}${title ? ` (${title})` : ""}`),
  ].join("\n");
}

async function askField(name: string, schema: JsonSchema, isRequired: boolean, signal: AbortSignal): Promise<unknown> {
  const field = withoutNull(schema);
  const validate = compileValidator(schema, true);
  let text = describe(name, field, isRequired);
  for (;;) {
    const typed = await readLine(quote(text).shown, "> ", signal);
    const value = typed === "" ? (field.default ?? undefined) : readValue(typed, field);
    if (value === undefined && !isRequired) return undefined;
    const problem = value === undefined ? "is required" : (await validate(value)).issues?.[0]?.message;
    if (!problem) return value;
    text = `${name} ${problem}.`;
  }
}

export async function askForm(schema: JsonSchema, signal: AbortSignal): Promise<Record<string, unknown>> {
  const answers: [string, unknown][] = [];
  for (const [name, field] of Object.entries(Object(schema.properties)))
    answers.push([name, await askField(name, Object(field), listOf(schema.required).includes(name), signal)]);
  return Object.fromEntries(answers.filter(([, value]) => value !== undefined));
}
