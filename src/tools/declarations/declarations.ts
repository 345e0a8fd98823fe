import type { DescribedTool } from "../described-tool.ts";
import { CheckerPrinter, PRELUDE } from "./checker.ts";
import { printPython } from "./python.ts";
import { TypeScriptPrinter } from "./typescript.ts";

export { signature } from "./signature.ts";

/** The tools' typed API as one self-contained text for a model. */
export function declarations(tools: readonly DescribedTool[], language: "typescript" | "python"): string {
  return language === "python" ? printPython(tools) : new TypeScriptPrinter().print(tools);
}

/** A global script against which the type checker reads a program. */
export function checkerDeclarations(tools: readonly DescribedTool[]): string {
  return PRELUDE + new CheckerPrinter().print(tools);
}
