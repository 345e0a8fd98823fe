import assert from "node:assert";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import type { Comparison, Line } from "../comparison.ts";
import { python } from "../machine.ts";
import { sideBySide, type Timed, time } from "./side-by-side.ts";

const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const LIBRARY = new URL("../../dist/index.js", import.meta.url);

async function measure(): Promise<Line[]> {
  // An empty folder, so that no configuration file is read.
  const cwd = mkdtempSync(`${tmpdir()}/agent-spaces-bench-`);
  // The same Python as in the other rows.
  const env = { ...process.env, PATH: `${dirname(python)}:${process.env.PATH}` };
  const node =
    (args: string[], printed: string): Timed =>
    () =>
      time(() => assert.equal(execFileSync(process.execPath, args, { cwd, env, encoding: "utf8" }), printed));
  const importing = `import { createSpace } from "${LIBRARY}"; console.log(typeof createSpace)`;
  const cases = {
    "`agent-spaces run -e 1`, from start to exit": node([MAIN, "run", "-e", "1"], "1\n"),
    "A program that imports the library, from start to exit": node(
      ["--input-type=module", "-e", importing],
      "function\n",
    ),
  };
  const against = { reference: node(["-e", "1"], ""), referenceName: "`node -e 1`", factor: 3, rounds: 15 };

  const lines: Line[] = [];
  try {
    for (const [work, ours] of Object.entries(cases)) lines.push(await sideBySide({ work, ours, ...against }));
    return lines;
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

export const comparison: Comparison = { name: "start", measure };
