// Reads operations as a model writes them: a list, or text with the list in it.
import { type ParseError, parse as parseJsonc, printParseErrorCode } from "jsonc-parser";
import { z } from "zod";
import { SpaceError } from "../../protocol/errors.ts";
import { describeJsonFault, placeIn } from "../../protocol/json-text.ts";
import { suggest } from "../../protocol/nearest.ts";
import { type Operation, operationSchema } from "../../protocol/operations.ts";
import { parse } from "../../protocol/parse.ts";

const MAX_TEXT_LENGTH = 64 * 1024 * 1024;
const TYPES = operationSchema.options.map(({ shape }) => shape.type.value);
const listSchema = z.array(operationSchema);

const refusal = (problem: string): SpaceError => new SpaceError("invalid_operations", `${problem} Nothing was run.`);

/** Where a list of objects, or an empty one, may begin. Prose around it can have brackets of its own. */
const LIST_START = /\[\s*(?:(?:\/\/[^\n]*\n|\/\*[^*]{0,500}\*\/)\s*){0,20}\{|^[ \t\uFEFF]*\[\s*\]/gm;

function parseAt(text: string, start: number): { value: unknown; end: number } {
  const errors: ParseError[] = [];
  let value: unknown;
  try {
    value = parseJsonc(text.slice(start), errors, { allowTrailingComma: true });
  } catch {
    throw refusal("The operations are nested too deeply.");
  }
  // The parser's first complaint about what follows the list is that the text goes on.
  const [first] = errors;
  const ended =
    first &&
    /^(?:EndOfFileExpected|InvalidSymbol|UnexpectedEndOf\w+)$/.test(printParseErrorCode(first.error)) &&
    isComplete(text.slice(start, start + first.offset));
  if (!first || ended) return { value, end: first ? start + first.offset : text.length };
  const place = placeIn(text, start + first.offset);
  const problem = describeJsonFault(printParseErrorCode(first.error));
  throw refusal(
    `The operations are not valid JSON: ${problem} at ${place}. Inside a string, write a line break as \\n and a quote as \\".`,
  );
}

function isComplete(json: string): boolean {
  const errors: ParseError[] = [];
  parseJsonc(json, errors, { allowTrailingComma: true });
  return errors.length === 0;
}

function extract(text: string): unknown {
  if (text.length > MAX_TEXT_LENGTH) throw refusal("The text is longer than 64 MiB.");
  const find = (from: number): number => {
    LIST_START.lastIndex = from;
    const match = LIST_START.exec(text);
    return match ? text.indexOf("[", match.index) : -1;
  };
  const isBare = /^[\s\uFEFF]*[[{]\s*[{"\]]/.test(text);
  // In prose, a fence marks the list more surely than a bracket does.
  const fence = isBare ? -1 : text.search(/^ *```[a-z]*\s+\[/im);
  const start = isBare ? text.search(/[[{]/) : find(Math.max(fence, 0));
  if (start < 0)
    throw refusal('The text holds no list of operations. Write one like [{ "type": "shell", "command": "ls" }].');
  const { value, end } = parseAt(text, start);
  if (/\[\s*\{\s*"type"\s*:/.test(text.slice(end)))
    throw refusal("The text holds more than one list of operations. Write them as one list.");
  return value;
}

/** All are checked before any is run. */
export function readOperations(input: unknown): Operation[] {
  const found = typeof input === "string" ? extract(input) : input;
  // Structured output must be an object.
  const list = Object.keys(found ?? {}).join() === "operations" ? Reflect.get(Object(found), "operations") : found;
  if (!Array.isArray(list)) throw refusal("The operations must be a list: put [ and ] around them.");
  list.forEach((operation, index) => {
    const type = operation?.type;
    if (!TYPES.includes(type))
      throw refusal(
        `Operation [${index}] has the unknown type ${JSON.stringify(type)?.slice(0, 50)}. ${suggest(typeof type === "string" ? type : "", TYPES)}`,
      );
  });
  return parse(listSchema, list, "operations (nothing was run)", "invalid_operations");
}
