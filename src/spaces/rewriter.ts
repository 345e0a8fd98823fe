let rewriter: Promise<typeof import("../rewrite/program.ts")> | undefined;

/** The parser is the largest thing that the library loads, so it waits until there is TypeScript to read. */
export function loadRewriter(): Promise<typeof import("../rewrite/program.ts")> {
  rewriter ??= import("../rewrite/program.ts");
  return rewriter;
}
