// npm run bench [-- ROW...]. The report goes to stdout and progress to stderr.
// A wrong answer is a failure. A missed target is only reported, since a busy machine can cause one.
import { lanesOf } from "./lanes.ts";
import { checkMachine, describeMachine } from "./machine.ts";
import { type Result, report } from "./report.ts";
import { rows } from "./rows.ts";
import type { Row } from "./types.ts";

function select(words: string[]): Row[] {
  const names = rows.map((row) => row.name);
  const unknown = words.find((word) => !names.includes(word));
  if (unknown !== undefined) throw new Error(`No row is named "${unknown}". Choose from: ${names.join(", ")}.`);
  return rows.filter((row) => words.length === 0 || words.includes(row.name));
}

try {
  const selected = select(process.argv.slice(2));
  checkMachine(new Set(selected.flatMap((row) => row.contestants)));
  const results: Result[] = [];
  for (const row of selected) {
    console.error(`[${results.length + 1}/${selected.length}] ${row.name}: ${row.work}`);
    results.push({ row, figures: await row.measure(row, lanesOf(row)) });
  }
  console.log(report(results, describeMachine()));
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
