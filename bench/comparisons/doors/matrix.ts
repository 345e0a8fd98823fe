// Every piece of work through every door, at the usual size and at ten times that.
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { choose } from "../../choose.ts";
import { bun } from "../../machine.ts";
import { table } from "../../report.ts";
import { doors } from "./doors.ts";
import { type Work, works } from "./works.ts";

const limits = { timeout: 120_000, outputBytes: 16 * 2 ** 20 };

function folderFor({ prepare }: Work, size: number, root: string): string {
  const folder = `${root}/${prepare ? `${prepare.name}-${size}` : "plain"}`;
  if (existsSync(folder)) return folder;
  mkdirSync(folder);
  const { options, tools = 0 } = prepare?.(folder, size) ?? {};
  writeFileSync(`${folder}/agent-spaces.json`, JSON.stringify({ limits, ...options }));
  const module = JSON.stringify(import.meta.resolve("./tools.ts"));
  writeFileSync(`${folder}/tools.mjs`, `import { toolsWith } from ${module};\nexport default toolsWith(${tools});\n`);
  return folder;
}

const show = (ms: number): string => (ms < 1000 ? `${Number(ms.toPrecision(3))} ms` : `${(ms / 1000).toFixed(1)} s`);

/** Sizes that share a folder share the door too. */
function cell(door: string, work: string, sizesByFolder: Map<string, number[]>): string {
  const host = doors[door]?.onBun ? bun : process.execPath;
  const times = [...sizesByFolder].flatMap(([folder, sizes]): number[] => {
    const args = [`${import.meta.dirname}/cell.ts`, door, work, folder, ...sizes.map(String)];
    return JSON.parse(execFileSync(host, args, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] }));
  });
  const [usual = 0, large] = times;
  return times.map(show).join(" → ") + (large ? ` (${(large / usual).toFixed(1)}×)` : "");
}

/** With no names, all of them. */
export function matrix(doorNames: string[], workNames: string[]): string[] {
  const [columns, rows] = [choose(Object.entries(doors), doorNames), choose(Object.entries(works), workNames)];
  const root = mkdtempSync(`${tmpdir()}/agent-spaces-bench-`);
  try {
    // A space reads a mount as another user.
    chmodSync(root, 0o755);
    const body = rows.map(([name, work]) => {
      const sizes = work.sizes ?? [1];
      const sizesByFolder = Map.groupBy(sizes, (size) => folderFor(work, size, root));
      const cells = columns.map(([door]) => {
        const text = cell(door, name, sizesByFolder);
        console.error(`doors: ${name} through ${door}: ${text || "no such feature"}`);
        return text;
      });
      return [
        work.sizes ? `${sizes.map((size) => size.toLocaleString("en")).join(" → ")} ${work.title}` : work.title,
        ...cells,
      ];
    });
    return table(["Work", ...columns.map(([, { title }]) => title)], body);
  } finally {
    rmSync(root, { recursive: true });
  }
}
