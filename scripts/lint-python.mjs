// Ruff's linter and formatter, through its makers' WebAssembly build, so that the checks need only npm.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { PositionEncoding, Workspace } from "@astral-sh/ruff-wasm-nodejs";

const ruff = new Workspace(
  {
    "line-length": 120,
    "target-version": "py39",
    lint: {
      select: ["E", "F", "W", "B", "I", "UP", "SIM", "RET", "C4", "RUF"],
      // Quoted annotations spare a guest the import of `__future__`.
      ignore: ["UP037"],
    },
  },
  PositionEncoding.Utf16,
);

const files = ["guest", "bench/guests", "test"].flatMap((folder) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => name.endsWith(".py"))
    .map((name) => `${folder}/${name}`),
);

const problems = files.flatMap((file) => {
  if (process.argv.includes("--write")) writeFileSync(file, ruff.format(readFileSync(file, "utf8")));
  const source = readFileSync(file, "utf8");
  const found = ruff
    .check(source)
    .map(({ code, message, start_location }) => `${file}:${start_location.row} ${code} ${message}`);
  return ruff.format(source) === source ? found : [...found, `${file} is not formatted. Run: npm run format`];
});

console.log([...problems, `Checked ${files.length} Python files.`].join("\n"));
if (problems.length > 0) process.exitCode = 1;
