import assert from "node:assert";
import { execFile } from "node:child_process";
import { chmodSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { promisify } from "node:util";
import { rgPath } from "@vscode/ripgrep";
import { z } from "zod";
import { createSpaces, tool } from "../../dist/index.js";
import type { Comparison, Line } from "../comparison.ts";
import { python } from "../machine.ts";
import { sideBySide, type Timed, time } from "./side-by-side.ts";

const FILES = 10_000;
const MATCHES = FILES / 20;
const SMALL = "A small file.\n".repeat(10);

/** A hundred folders of a hundred files, each of forty lines. Both sides read this same folder. */
function makeTree(): string {
  const root = mkdtempSync(`${tmpdir()}/bench-tree-`);
  chmodSync(root, 0o755);
  for (let n = 0; n < FILES; n++) {
    const folder = `${root}/module-${Math.floor(n / 100)}`;
    mkdirSync(folder, { recursive: true });
    const lines = Array.from({ length: 40 }, (_, line) => `export const value${line} = compute(${n}, ${line});\n`);
    writeFileSync(`${folder}/file-${n}.ts`, lines.join("") + (n % 20 === 0 ? `// FIXME ${n}\n` : ""));
  }
  return root;
}

async function measure(): Promise<Line[]> {
  const root = makeTree();
  await using spaces = createSpaces({ python, pool: 0 });
  const constant = tool({ inputSchema: z.object({ path: z.string() }), execute: () => SMALL });
  const space = await spaces.create({
    tools: { constant },
    files: { small: SMALL },
    mounts: [{ source: root, target: "tree" }],
  });
  const ripgrep =
    (args: string[], pattern: RegExp, count: number): Timed =>
    async () => {
      let output = "";
      const took = await time(async () => {
        output = (await promisify(execFile)(rgPath, [...args, root], { maxBuffer: 2 ** 26 })).stdout;
      });
      assert.equal(output.match(pattern)?.length, count);
      return took;
    };

  const lines: Line[] = [];
  for (const language of ["typescript", "python"] as const) {
    const guest =
      (typescript: string, python: string, expected: number): Timed =>
      (round) =>
        time(async () =>
          assert.equal(
            (await space.run(`${{ typescript, python }[language]} + ${round}`, { language })).result,
            expected + round,
          ),
        );
    const thousand = (name: string): Timed =>
      guest(
        `let total = 0; for (let n = 0; n < 1000; n++) total += ${name}("small").length; total`,
        `sum(len(${name}("small")) for _ in range(1000))`,
        1000 * SMALL.length,
      );
    const pairs = [
      {
        work: "`list_files` over 10,000 files",
        ours: guest('list_files("tree", true).length', 'len(list_files("tree", True))', FILES),
        reference: ripgrep(["--files"], /\n/g, FILES),
        referenceName: "`rg --files`",
        factor: 1.5,
      },
      {
        work: "`grep_file` over them, 500 matches",
        ours: guest('grep_file("FIXME", "tree").matches.length', 'len(grep_file("FIXME", "tree")["matches"])', MATCHES),
        reference: ripgrep(["--json", "FIXME"], /"type":"match"/g, MATCHES),
        referenceName: "`rg --json`",
        factor: 1.5,
      },
      {
        work: "One of 1,000 `read_file` calls on a small file",
        ours: thousand("read_file"),
        reference: thousand("constant"),
        referenceName: "a host tool",
        factor: 3,
        unit: "µs" as const,
      },
    ];
    for (const pair of pairs) lines.push(await sideBySide({ ...pair, work: `${pair.work} (${language})`, rounds: 21 }));
  }
  rmSync(root, { recursive: true });
  return lines;
}

export const comparison: Comparison = { name: "workspace", measure };
