// Adds the likely cause to the errors that models most often meet.
import type { RunError } from "../../protocol/messages.ts";
import type { KernelLanguage } from "../../protocol/options.ts";
import type { Catalog } from "../../tools/catalog.ts";
import { withNote } from "./explain.ts";

const LOOKS_LIKE = {
  python:
    /^\s*(?:def \w+\(|async def |from [\w.]+ import |import [\w.]+(?: as \w+)?(?:, *\w+)*\s*$|(?:for .+ in .+|if .+|while .+|try|class \w+.*|with .+):\s*$|elif |print\(|# )|\bfor \w+ in \w+[\w.()]*\s*(?:if |[\])])|\b(?:True|False|None)\b/m,
  typescript:
    /^\s*(?:(?:const|let|var) [\w{[]|(?:async )?function[ (]|import .+ from ["']|interface \w+|export |\/\/)|=>|===|\bconsole\.\w+\(/m,
};
const OTHER_LANGUAGE_NAMES = {
  typescript: /^(?:print|len|range|True|False|None)$/,
  python: /^(?:console|JSON|Math|Bun|true|false|null|undefined)$/,
};
const LANGUAGE_NAMES = { typescript: "TypeScript", python: "Python" };

export function teach(error: RunError, code: string, language: KernelLanguage, catalog: Catalog): RunError {
  const other = language === "python" ? "typescript" : "python";
  const unknown =
    /^(?:ReferenceError|NameError)$/.test(error.name) &&
    /^(?:name '|Can't find variable: )?([\p{L}\p{N}_$]+)(?:'? is not defined|$)/u.exec(error.message)?.[1];
  const isForeign = unknown
    ? OTHER_LANGUAGE_NAMES[language].test(unknown)
    : /^(?:Syntax|Indentation)Error$/.test(error.name) && LOOKS_LIKE[other].test(code.slice(0, 4000));
  if (isForeign) {
    return withNote(
      error,
      `This ran as ${LANGUAGE_NAMES[language]}. If it is ${LANGUAGE_NAMES[other]}, run it with language: "${other}".`,
    );
  }
  const nearest = unknown ? catalog.nearest(unknown) : [];
  if (nearest.length > 0) return withNote(error, `No tool has that name. Did you mean ${nearest.join(" or ")}?`);
  if (
    (language === "python" &&
      /can't be used in 'await'|object can't be awaited|awaitable is required|a coroutine was expected/.test(
        error.message,
      )) ||
    (/gather\(/.test(error.traceback ?? "") && /unhashable/.test(error.message))
  ) {
    return withNote(
      error,
      "A tool call that is not awaited at once blocks and gives its value. For a coroutine, call it as name.aio(...).",
    );
  }
  // The language's own `sum` or `fetch` was called, where a tool of that name may have been meant.
  const called = /^(?:Type|Attribute)Error$/.test(error.name)
    ? code.split("\n")[(error.line ?? 0) - 1]?.match(/(?<![\w.])\w+(?=[.(])/g)
    : undefined;
  const hidden = called?.find((name) => Object.hasOwn(catalog.names.aliases, name));
  if (hidden) return withNote(error, `If you meant the tool "${hidden}", call it as ${catalog.names.aliases[hidden]}.`);
  if (/asyncio\.run\(\) cannot be called|loop is already running/.test(error.message)) {
    return withNote(error, "Code with a top-level await is in an event loop already: write await main().");
  }
  return error;
}
