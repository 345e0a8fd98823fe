import { setTimeout as sleep } from "node:timers/promises";

let rewriter: Promise<typeof import("../../rewrite/program.ts")> | undefined;

/** The parser is the largest thing that the library loads, so it waits until there is TypeScript to read. */
export function loadRewriter(): Promise<typeof import("../../rewrite/program.ts")> {
  rewriter ??= import("../../rewrite/program.ts");
  return rewriter;
}

const SAMPLE = `const rows: Row[] = await Promise.all(["a", "b"].map((name) => list({ name, limit: 10 })));
let total = 0;
for (let at = 0; at < rows.length; at++) if (rows[at].ok) total = total + 1;
console.log(rows.filter((row) => row.size > 1 + 1).length)`;
let sampleRuns = 0;

/** V8 interprets a function until it has run a few times, which would be most of a warm space's first run. */
export async function warmRewriter(): Promise<void> {
  const { rewriteRun } = await loadRewriter();
  while (sampleRuns++ < 30) {
    rewriteRun(SAMPLE, (name) => name === "list");
    await sleep(1, undefined, { ref: false });
  }
}
