// Installs what is missing, saying so, and builds. Usage: setup.mjs [test | engines | bench]
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const purpose = process.argv[2];

/** Debian's packages, each with a program that shows it is there. */
const SYSTEM_PACKAGES = {
  bubblewrap: "bwrap",
  python3: "/usr/bin/python3",
  ...(purpose === "test" && { curl: "/usr/bin/curl", git: "/usr/bin/git", jq: "jq", openssl: "openssl" }),
  ...(purpose === "test" && { chromium: "chromium" }),
  ...((purpose === "test" || purpose === "bench") && { postgresql: "pg_ctlcluster" }),
  ...(purpose === "engines" && { postgresql: "pg_ctlcluster", systemd: "systemd-analyze" }),
  ...(purpose === "bench" && { curl: "/usr/bin/curl", socat: "socat", ripgrep: "rg" }),
};
/** The tests run real libraries in a space. */
const PYTHON_PACKAGES = purpose === "test" ? ["numpy", "pandas", "matplotlib", "requests", "pip"] : [];

const succeeds = (program, ...args) => spawnSync(program, args, { stdio: "ignore" }).status === 0;
const has = (program) => succeeds("sh", "-c", 'command -v "$0"', program);

function fail(message) {
  console.error(message);
  process.exit(1);
}

function run(command, cwd = ".") {
  // On Windows, npm is a batch file.
  const shell = process.platform === "win32" && command[0] === "npm";
  const { status } = spawnSync(command[0], command.slice(1), { cwd, shell, stdio: ["inherit", 2, 2] });
  if (status !== 0) fail(`Set-up stopped, because \`${command.join(" ")}\` failed.`);
}

function installSystemPackages() {
  const finds = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))";
  const missing = [
    ...Object.keys(SYSTEM_PACKAGES).filter((name) => !has(SYSTEM_PACKAGES[name])),
    ...PYTHON_PACKAGES.filter((name) => !succeeds("/usr/bin/python3", "-c", finds, name)).map(
      (name) => `python3-${name}`,
    ),
  ];
  if (missing.length === 0) return;
  const isRoot = process.getuid?.() === 0;
  if (!has("apt-get") || (!isRoot && !has("sudo"))) {
    fail(`Install these with your system's package manager, then run this again: ${missing.join(", ")}.`);
  }
  console.error(`Installing with apt-get: ${missing.join(", ")}`);
  const apt = [...(isRoot ? [] : ["sudo"]), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"];
  run([...apt, "update"]);
  run([...apt, "install", "-y", "--no-install-recommends", ...missing]);
}

function installNodePackages(folder, ...command) {
  const installed = `${folder}/node_modules/.package-lock.json`;
  if (existsSync(installed) && statSync(installed).mtimeMs >= statSync(`${folder}/package-lock.json`).mtimeMs) return;
  console.error(`Installing npm packages in ${folder}`);
  run(["npm", ...command, "--include=dev", "--no-audit", "--no-fund"], folder);
}

/** To install Debian's package would start a service that listens on every address, so it is only unpacked. */
function unpackPrometheus(folder = "node_modules/.cache/prometheus") {
  if ((has("promtool") && has("prometheus")) || existsSync(`${folder}/usr/bin/promtool`)) return;
  if (!has("apt-get")) fail("Install Prometheus, with promtool, then run this again.");
  console.error(`Unpacking Prometheus into ${folder}`);
  mkdirSync(folder, { recursive: true });
  const update = `${process.getuid() === 0 ? "" : "sudo "}apt-get -qq update`;
  const download = "apt-get -qq -o APT::Sandbox::User=root download prometheus";
  run(["sh", "-ec", `${download} || { ${update}; ${download}; }; dpkg-deb -x *.deb .; rm *.deb`], folder);
}

// Elsewhere, spaces run on Docker, whose image has all that they need.
if (process.platform === "linux") installSystemPackages();
else if (purpose) fail("The tests and the benchmark need Linux. Run them in a Linux virtual machine or WSL2.");
// Without scripts, `npm ci` does not build, which is done below in any case.
installNodePackages(".", "ci", "--ignore-scripts");
if (purpose === "test") unpackPrometheus();
// The lockfile lacks some of Monty's packages for other platforms, which `npm ci` would refuse.
if (purpose === "bench") installNodePackages("bench", "install", "--no-save", "--loglevel=error");
console.error("Building");
run([process.execPath, "scripts/build.mjs"]);
