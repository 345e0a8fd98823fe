// What the build changes in the host's code, so that it starts sooner.
import { resolve } from "node:path";
import MagicString from "magic-string";
import { parseSync, Visitor } from "rolldown/utils";

/** See src/cli/code-cache.ts. The name is as long as the keyword, so no position moves. */
export const replaceImport = {
  name: "replace-import",
  renderChunk: (code) =>
    parseSync("chunk.js", code).module.dynamicImports.reduce(
      (text, { start }) => `${text.slice(0, start)}$mport${text.slice(start + "import".length)}`,
      code,
    ),
};

/**
 * Makes the fields of a module's object schemas getters, which zod calls when it first needs them. A start would
 * otherwise build some 900 schemas, and use few.
 */
export const lazySchemas = {
  name: "lazy-schemas",
  transform(code, id) {
    if (!id.startsWith(resolve("src")) || !code.includes('from "zod"')) return undefined;
    const text = new MagicString(code);
    let depth = 0;
    const functions = ["FunctionDeclaration", "FunctionExpression", "ArrowFunctionExpression", "ClassBody"];
    new Visitor({
      ...Object.fromEntries(
        functions.flatMap((type) => [
          [type, () => depth++],
          [`${type}:exit`, () => depth--],
        ]),
      ),
      CallExpression({ callee, arguments: [shape] }) {
        if (depth > 0 || !/^z\s*\.(?:object|strictObject|looseObject)$/.test(code.slice(callee.start, callee.end)))
          return;
        for (const { type, computed, start, end, key, value } of shape?.properties ?? []) {
          if (type !== "Property" || computed || value.type !== "CallExpression") continue;
          text
            .overwrite(start, value.start, `get ${code.slice(key.start, key.end)}() { return `)
            .appendLeft(end, "; }");
        }
      },
    }).visit(parseSync(id, code).program);
    return String(text);
  },
};
