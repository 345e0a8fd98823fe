// Builds dist/, which is shipped: the host and the dashboard with Rolldown, and the guest's programs with Bun.
// build/ has the host's modules one by one, for this script and for tests and benchmarks of one part.
import { chmodSync, cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { bun, run, tsc } from "./build-tools.mjs";
import { bundle } from "./bundle.mjs";
import { bundleDashboard } from "./bundle-dashboard.mjs";
import { writeLicences } from "./licences.mjs";
import { copyTypes } from "./types.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

for (const folder of ["build", "dist"]) rmSync(folder, { recursive: true, force: true });
tsc("-p", "tsconfig.json");
copyTypes();
run(process.execPath, ["build/tools/search/build-lexicon.js"]);

await bundle();
await bundleDashboard();
chmodSync("dist/cli/main.js", 0o755);

const programs = {
  supervisor: "supervisor/main",
  kernel: "kernel/main",
  files: "files/main",
  preload: "preload",
  install: "install",
  steward: "steward/main",
  "move-in": "steward/move-in",
  survey: "steward/survey",
  plant: "steward/plant",
  "tool-command": "tool-command",
};
for (const [name, entry] of Object.entries(programs)) {
  // CommonJS with bytecode is what Bun starts soonest.
  const options = ["--target=bun", "--format=cjs", "--bytecode", "--outdir=dist/guest", `--entry-naming=${name}.cjs`];
  bun("build", `guest/bun/${entry}.ts`, ...options);
}
for (const part of ["init.sh", "supervise.sh", "Dockerfile", "bin", "etc", "python"]) {
  cpSync(`guest/${part}`, `dist/guest/${part}`, { recursive: true, filter: (path) => !path.endsWith("__pycache__") });
}
// The file service has libraries built in, whose paths Bun notes.
const noted = readFileSync("dist/guest/files.cjs", "utf8").matchAll(/^\/\/ (.*node_modules\/(?:@[^/]+\/)?[^/]+)/gm);
writeLicences(
  "dist/guest/LICENSES.txt",
  Array.from(noted, ([, folder]) => folder),
);
cpSync("guest/bin/python3", "dist/guest/bin/python");

const { protocolJsonSchema } = await import("../build/protocol/operations.js");
writeFileSync("docs/protocol.schema.json", `${JSON.stringify(protocolJsonSchema(), null, 2)}\n`);
