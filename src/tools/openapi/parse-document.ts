// Text to data. What these functions throw says what is wrong and, where it has one, its line and column.
import { type ParseError, parse, printParseErrorCode } from "jsonc-parser";
import { isRecord } from "../../protocol/record.ts";

/** How many characters aliases may add to a document, and how many keys its merges may copy. */
const MAX_ALIAS_GROWTH = 16 * 1024 * 1024;
const MAX_MERGED_KEYS = 1_000_000;
const MAX_YAML_DEPTH = 500;

function faultAt(text: string, offset: number, problem: string): Error {
  const lines = text.slice(0, offset).split("\n");
  // Text that was pasted from a page has these, and nobody can see them.
  const hint = /(?:^|:)\u00a0/m.test(text) ? ". Replace its no-break spaces with plain ones" : "";
  return new Error(`line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}: ${problem}${hint}`);
}

function parseJsonDocument(text: string): unknown {
  const errors: ParseError[] = [];
  const value: unknown = parse(text, errors, { allowTrailingComma: true });
  if (!errors[0]) return value;
  const problem = printParseErrorCode(errors[0].error).replace(/\B[A-Z]/g, " $&");
  throw faultAt(text, errors[0].offset, problem.toLowerCase());
}

/** An alias costs nothing until its value is walked, and then it counts in full each time. */
function refuseGrowth(document: unknown, length: number): void {
  let budget = 2 * length + MAX_ALIAS_GROWTH;
  const spend = (value: unknown): void => {
    budget -= typeof value === "string" ? value.length + 1 : 1;
    if (budget < 0) throw new Error("its aliases make it too large. Use $ref in their place");
    if (Array.isArray(value)) value.forEach(spend);
    else if (isRecord(value))
      for (const key in value) {
        budget -= key.length;
        spend(value[key]);
      }
  };
  spend(document);
}

async function parseYamlDocument(text: string): Promise<unknown> {
  const { CORE_SCHEMA, defineScalarTag, loadAll, mergeTag, YAMLException } = await import("js-yaml");
  // Generators tag the values of examples, as in `!!binary`.
  const anyTag = defineScalarTag("", { matchByTagPrefix: true, resolve: String, identify: () => false });
  const schema = CORE_SCHEMA.withTags(mergeTag, anyTag);
  try {
    const [document, ...others] = loadAll(text, {
      schema,
      maxDepth: MAX_YAML_DEPTH,
      maxTotalMergeKeys: MAX_MERGED_KEYS,
    });
    if (others.some(Boolean)) throw new Error("it holds several YAML documents. Keep one");
    refuseGrowth(document, text.length);
    return document;
  } catch (error) {
    throw error instanceof YAMLException && error.mark ? faultAt(text, error.mark.position, error.reason) : error;
  }
}

export async function parseText(saved: string, path: string): Promise<unknown> {
  const text = saved.replace(/\r\n?/g, "\n");
  try {
    // YAML would read JSON too, but many times more slowly.
    const isJson = /^\s*[{/]/.test(text) && !/\.ya?ml$/i.test(path);
    return isJson ? parseJsonDocument(text) : await parseYamlDocument(text);
  } catch (error) {
    throw error instanceof RangeError ? new Error("it is nested too deeply, or an alias holds itself") : error;
  }
}
