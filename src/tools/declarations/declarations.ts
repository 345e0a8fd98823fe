import type { DescribedTool } from "../described-tool.ts";
import { CheckerPrinter, PRELUDE } from "./checker.ts";
import { pythonPrinter } from "./python.ts";
import { readSchema } from "./read-schema.ts";
import { sharedReading } from "./read-tools.ts";
import { TypeScriptPrinter } from "./typescript.ts";

export { signature } from "./signature.ts";

type Language = "typescript" | "python";

const printerFor = (tools: readonly DescribedTool[], language: Language) =>
  language === "python" ? pythonPrinter(tools) : new TypeScriptPrinter();

/** The tools' typed API as one self-contained text for a model. */
export function declarations(tools: readonly DescribedTool[], language: Language): string {
  return printerFor(tools, language).print(tools, sharedReading());
}

/** A text for each tool, to be read in order: a named type stands only in the first that uses it. */
export function declarationsInTurn(tools: readonly DescribedTool[], language: Language): string[] {
  const printer = printerFor(tools, language);
  return tools.map((tool) => printer.print([tool], readSchema));
}

/** A global script against which the type checker reads a program. */
export function checkerDeclarations(tools: readonly DescribedTool[]): string {
  return PRELUDE + new CheckerPrinter().print(tools, readSchema);
}
