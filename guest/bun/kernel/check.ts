// `check: true`: Bun's type checker on a run's code, against the declarations of the tools that it names.
import { WORKSPACE } from "../../../src/protocol/layout.ts";
import type { Check, RunError } from "../../../src/protocol/messages.ts";

const CANNOT_FIND_NAME = new Set([2304, 2552, 2580, 2581, 2582, 2583, 2584, 2591, 2592, 2593, 2867, 2868, 18004]);
// What a run may do and a module may not (`return`, `with`, declaring again), and what needs types that are not here.
const TOLERATED = new Set([1100, 1101, 1102, 1108, 2300, 2307, 2393, 2410, 2451, 2503, 2688, 2833, 2882, 7016]);
const MAX_REPORTED = 10;

type Finding = { line: number; code: number; message: string };

function isTolerated({ code, message }: Finding): boolean {
  // A result is typed as a value and a promise at once, which `let n = count(); n += 1` cannot keep up.
  if (code === 2322 && /to type '[^\n]*& Promise</.test(message)) return true;
  // In `ids.map(tool)` the index is dropped, and not taken for a second value.
  if (code === 2345 && /parameters 'value\d+' and '(?:index|array)'/.test(message)) return true;
  // A learned type is only a sample, so only a near miss of one of its fields is a sure fault.
  return TOLERATED.has(code) || (message.includes("$Observed") && code !== 2551);
}

function project(folder: string): object {
  const compilerOptions = {
    // Models write JavaScript as often as TypeScript, so what has no type may be anything.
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
  return { compilerOptions, files: ["tools.d.ts", "code.ts"] };
}

async function findingsOf({ source, declarations }: Check): Promise<Finding[]> {
  const fs: typeof import("node:fs") = require("node:fs");
  const folder = fs.mkdtempSync("/tmp/.check-");
  try {
    const files = { "tsconfig.json": JSON.stringify(project(folder)), "tools.d.ts": declarations, "code.ts": source };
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
    const rows = output.matchAll(/^code\.ts\((\d+),\d+\): error TS(\d+): (.*(?:\n .*)*)/gm);
    return Array.from(rows, ([, line, code, message = ""]) => ({ line: Number(line), code: Number(code), message }));
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

/** Nothing if the code passes. */
export async function typeCheck(check: Check): Promise<RunError | undefined> {
  // Only the kernel knows Bun's globals and the variables of earlier runs.
  const undefinedNames = new Set(check.free.filter((name) => !(name in globalThis)));
  const findings = (await findingsOf(check)).flatMap((finding) => {
    if (!CANNOT_FIND_NAME.has(finding.code)) return isTolerated(finding) ? [] : [finding];
    const name = /'([^']+)'/.exec(finding.message)?.[1] ?? "";
    return undefinedNames.has(name) ? [{ ...finding, message: `${name} is not defined.` }] : [];
  });
  const [first] = findings;
  if (!first) return undefined;
  const lines = findings.slice(0, MAX_REPORTED).map(({ line, message }) => `Line ${line}: ${message.slice(0, 1000)}`);
  const more = findings.length > MAX_REPORTED ? [`And ${findings.length - MAX_REPORTED} more.`] : [];
  return { name: "TypeCheckError", message: [...lines, ...more, "Nothing was run."].join("\n"), line: first.line };
}
