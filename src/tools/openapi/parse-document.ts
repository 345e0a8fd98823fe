// Text to data. What these functions throw says what is wrong and, where it has one, its line and column.
import { type ParseError, parse, printParseErrorCode } from "jsonc-parser";

// How far aliases may multiply a document: this many uses of one anchor, and this many characters added.
const MAX_ALIAS_USES = 100_000;
const MAX_ALIAS_GROWTH = 16 * 1024 * 1024;

function faultAt(text: string, offset: number, problem: string): Error {
  const lines = text.slice(0, offset).split("\n");
  return new Error(`line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}: ${problem}`);
}

function parseJsonDocument(text: string): unknown {
  const errors: ParseError[] = [];
  const value: unknown = parse(text, errors, { allowTrailingComma: true });
  if (!errors[0]) return value;
  const problem = printParseErrorCode(errors[0].error).replace(/\B[A-Z]/g, " $&");
  throw faultAt(text, errors[0].offset, problem.toLowerCase());
}

async function parseYamlDocument(text: string): Promise<unknown> {
  const { parseDocument, visit, isScalar } = await import("yaml");
  // The library's own search for repeated keys takes quadratic time.
  const options = { schema: "core", merge: true, uniqueKeys: false, prettyErrors: false, logLevel: "error" } as const;
  const document = parseDocument(text, options);
  const [error] = document.errors;
  if (error?.code === "MULTIPLE_DOCS") throw faultAt(text, error.pos[0], "a second YAML document starts. Keep one");
  if (error) throw faultAt(text, error.pos[0], error.message);
  const anchors = new Set<string | undefined>();
  visit(document, {
    Alias(_, { source, range }) {
      if (!anchors.has(source)) throw faultAt(text, range?.[0] ?? 0, `no anchor &${source} comes before this alias`);
    },
    Value: (_, { anchor }) => void anchors.add(anchor),
    Map(_, { anchor, items }) {
      anchors.add(anchor);
      const seen = new Set<unknown>();
      for (const key of items.map((item) => item.key).filter(isScalar)) {
        if (seen.has(key.value)) throw faultAt(text, key.range?.[0] ?? 0, `the key "${key.source}" is repeated`);
        seen.add(key.value);
      }
    },
  });
  let budget = 2 * text.length + MAX_ALIAS_GROWTH;
  const spend = (key: unknown, value: unknown): unknown => {
    budget -= String(key).length + (typeof value === "string" ? value.length : 1);
    if (budget < 0) throw new Error("its aliases make it too large. Use $ref in their place");
    return value;
  };
  return document.toJS({ maxAliasCount: MAX_ALIAS_USES, reviver: spend });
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
