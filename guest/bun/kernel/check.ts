// `check: true`: Bun's type checker on a run's code, against the declarations of the tools that it names.
import { WORKSPACE } from "../../../src/protocol/layout.ts";
import type { Check, RunError } from "../../../src/protocol/messages.ts";
import { type Finding, faultsAmong } from "./check-findings.ts";

const MAX_REPORTED = 10;

function project(folder: string): object {
  const compilerOptions = {
    strict: false,
    noEmit: true,
    skipLibCheck: true,
    target: "esnext",
    lib: ["esnext"],
    types: [],
    module: "preserve",
    moduleDetection: "force",
    allowImportingTsExtensions: true,
    rootDirs: [folder, process.cwd()],
    paths: { "*": [`${WORKSPACE}/node_modules/*`] },
  };
  return { compilerOptions, files: ["tools.d.ts", "code.ts", "untyped.ts"] };
}

/** The code is checked twice, once with tools that take and give anything, to learn which findings concern them. */
async function findingsOf({ source, declarations, roots }: Check): Promise<Finding[]> {
  const fs: typeof import("node:fs") = require("node:fs");
  const folder = fs.mkdtempSync("/tmp/.check-");
  try {
    const untyped = `${source.replace(/(from\s*["'])tools/g, "$1none_")}\n;${roots.map((root) => `declare var ${root}: any;`).join("")}`;
    const files = {
      "tsconfig.json": JSON.stringify(project(folder)),
      "tools.d.ts": declarations,
      "code.ts": source,
      "untyped.ts": untyped,
    };
    for (const [name, content] of Object.entries(files)) fs.writeFileSync(`${folder}/${name}`, content);
    const command = [process.execPath, "check", "--no-script", "--no-pretty", "--all", "--threads=1"];
    const checker = Bun.spawn(command, { cwd: folder, env: { ...process.env, BUN_OPTIONS: "" }, stderr: "pipe" });
    const [output, complaint, exitCode] = await Promise.all([
      checker.stdout.text(),
      checker.stderr.text(),
      checker.exited,
    ]);
    if (exitCode !== 0 && !output.includes("error TS"))
      throw new Error(`The type checker failed, so nothing was run. ${complaint}`);

    const anyway = new Set(output.match(/(?<=^untyped\.ts)\(\d+,\d+\)/gm));
    const lines = source.split("\n");
    return Array.from(
      output.matchAll(/^code\.ts(\((\d+),(\d+)\)): error TS(\d+): (.*(?:\n .*)*)/gm),
      ([, place = "", line, column, code, message = ""]) => ({
        line: Number(line),
        code: Number(code),
        message,
        text: lines[Number(line) - 1]?.slice(Number(column) - 1) ?? "",
        concernsTools: !anyway.has(place),
      }),
    );
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

/** Nothing if the code passes. */
export async function typeCheck(check: Check): Promise<RunError | undefined> {
  const faults = faultsAmong(await findingsOf(check), check);
  const [first] = faults;
  if (!first) return undefined;
  const lines = faults.slice(0, MAX_REPORTED).map(({ line, message }) => `Line ${line}: ${message.slice(0, 1000)}`);
  const more = faults.length > MAX_REPORTED ? [`And ${faults.length - MAX_REPORTED} more.`] : [];
  return { name: "TypeCheckError", message: [...lines, ...more, "Nothing was run."].join("\n"), line: first.line };
}
