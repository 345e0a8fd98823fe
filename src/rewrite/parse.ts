import { type ParseError, type ParserPlugin, parse } from "@babel/parser";
import type { Program } from "@babel/types";
import { withTimeLimit } from "../protocol/time-limit.ts";

export class SourceError extends Error {
  readonly line: number | undefined;

  constructor(message: string, line?: number) {
    super(message);
    this.line = line;
  }
}

// The first two are allowed in a run; Bun judges the rest as it would in any file.
const TOLERATED = new Set(["VarRedeclaration", "ImportMetaOutsideModule", "ModuleExportUndefined", "DuplicateExport"]);

/** Telling generics and arrows from comparisons takes backtracking, which crafted nesting makes exponential. */
function withDeadline<Value>(source: string, job: () => Value): Value {
  // A handful of ambiguous tokens cannot take long.
  if ((source.match(/[<?]|\)\s*:/g)?.length ?? 0) <= 6) return job();
  return withTimeLimit(500 + Math.ceil(source.length / 250), job);
}

function sourceError(thrown: unknown): SourceError {
  const { message, loc } = thrown as Partial<ParseError>;
  if (message && loc) return new SourceError(message.replace(/ \(\d+:\d+\)$/, ""), loc.line);
  return new SourceError("The code is nested too deeply to read. Split it into shorter expressions.");
}

/** Takes scripts and modules alike, with `await` and `return` at top level. Throws `SourceError`. */
export function parseSource(source: string, jsx = false): Program {
  const plugins: ParserPlugin[] = ["typescript", "decorators-legacy", "decoratorAutoAccessors"];
  let file: ReturnType<typeof parse>;
  try {
    file = withDeadline(source, () =>
      parse(source, {
        sourceType: "script",
        plugins: jsx ? [...plugins, "jsx"] : plugins,
        allowAwaitOutsideFunction: true,
        allowReturnOutsideFunction: true,
        allowImportExportEverywhere: true,
        createImportExpressions: true,
        attachComment: false,
        errorRecovery: true,
      }),
    );
  } catch (thrown) {
    throw sourceError(thrown);
  }
  const fault = file.errors?.find((error) => !TOLERATED.has(error.reasonCode));
  if (fault) throw sourceError(fault);
  return file.program;
}
