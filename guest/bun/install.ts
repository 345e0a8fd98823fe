// Installs the `packages` of one kind, as src/spaces/guest/packages.ts asks. No code of a package runs meanwhile.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { GUEST_ROOT } from "../../src/protocol/layout.ts";
import { HOME, NPM_HOME, PYTHON_HOME } from "../../src/protocol/package-homes.ts";
import type { Installation } from "../../src/protocol/packages.ts";

const mounts = readFileSync("/proc/self/mountinfo", "utf8")
  .split("\n")
  .map((line) => line.split(" "))
  .map(([, , , , point = "", options = ""]) => ({ point, options: options.split(",") }));

function fail(problem: string): never {
  console.error(problem);
  process.exit(1);
}

function run(cmd: string[], cwd: string, advise: (complaint: string) => string): void {
  const { success, signalCode, stderr } = Bun.spawnSync({ cmd, cwd, stdout: "ignore" });
  if (success) return;
  const complaint = stderr.toString().trim();
  if (signalCode) fail(`${complaint}\nThe installer was killed. Raise limits.memoryMb and limits.processes.`);
  fail(
    `${complaint}\n${/No space left|ENOSPC|NoSpaceLeft/.test(complaint) ? "Raise limits.diskMb." : advise(complaint)}`,
  );
}

function requireOwnFolder(folder: string): void {
  const mount = mounts.find(({ point }) => point === HOME || `${point}/`.startsWith(`${folder}/`));
  if (mount) fail(`They go in ${folder}, and a mount or policy.files covers ${mount.point}. Leave that to the space.`);
}

/** Under a list of allowed programs nothing that a space can write may be executed, and that covers libraries. */
function refuseNativeCode(folder: string): void {
  if (!mounts.findLast(({ point }) => point === "/tmp")?.options.includes("noexec")) return;
  for (const path of new Bun.Glob("**/*.{so,node}").scanSync(folder)) {
    const fix = "Install that package on the host, or use policy.commands.deny.";
    fail(
      `${path.replace(/^.*-packages\//, "")} is native code, which policy.commands.allow keeps from loading. ${fix}`,
    );
  }
}

function installPython(names: string[], options: string[]): void {
  requireOwnFolder(PYTHON_HOME);
  const quiet = ["--quiet", "--no-input", "--no-cache-dir", "--disable-pip-version-check", "--retries=2"];
  const pip = [`${GUEST_ROOT}/bin/python3`, "-c", "from agent_spaces.pip_home import main; main()"];
  // Building from source would run a package's code.
  run([...pip, "install", ...quiet, "--only-binary=:all:", ...options, "--", ...names], "/", (complaint) =>
    complaint.includes("No matching distribution")
      ? "Check the name, the version and the host's index. A package with no wheel needs `pip install` in a space that may reach the index."
      : "",
  );
  refuseNativeCode(PYTHON_HOME);
}

function installNpm(names: string[], npmrc: string): void {
  requireOwnFolder(NPM_HOME);
  mkdirSync(NPM_HOME, { recursive: true });
  writeFileSync(`${NPM_HOME}/package.json`, "{}");
  writeFileSync(`${NPM_HOME}/.npmrc`, npmrc);
  const options = ["--ignore-scripts", "--no-progress", "--linker=hoisted", `--cache-dir=${NPM_HOME}/cache`];
  run(
    [process.execPath, "add", ...options, ...names],
    NPM_HOME,
    () => "Check the name, the version and the host's registry.",
  );
  for (const name of [".npmrc", "bun.lock", "cache"]) rmSync(`${NPM_HOME}/${name}`, { recursive: true, force: true });
  refuseNativeCode(NPM_HOME);
}

const installation: Installation = JSON.parse(readFileSync(0, "utf8"));
if (installation.kind === "python") installPython(installation.names, installation.options);
else installNpm(installation.names, installation.npmrc);
