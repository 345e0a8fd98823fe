// Fits the guest's files, which have just been unpacked, to the image, and prints what that has.
// Usage: move-in.cjs [furnish]
import fs from "node:fs";
import { dirname } from "node:path";
import { GUEST_ROOT, HOST_SOCKET } from "../../../src/protocol/layout.ts";
import { HOME } from "../../../src/protocol/package-homes.ts";
import { type Furnishing, STEWARD_SOCKET } from "../../../src/protocol/steward.ts";
import { readLine, stay, writeLine } from "./lines.ts";

// It also compiles the guest's runtime, which would otherwise be compiled at every start.
const PROBE = `
import sys
assert sys.version_info >= (3, 9), "it is older than Python 3.9"
import compileall, py_compile
compileall.compile_dir(sys.argv[1], quiet=2, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
print(sys.executable, sys.version.split()[0], sep="\\0", end="")`;

/** What the engine or the shell has added to the image's variables. */
const NOT_THE_IMAGES = /^(?:HOME|HOSTNAME|OLDPWD|PWD|SHLVL|TERM|_|container|KUBERNETES_.*)$/;

function findPython(): { executable: string; version: string } | { problem: string } {
  const command = Bun.which("python3");
  if (!command) return { problem: "python3 is not on its PATH" };
  const { stdout, stderr } = Bun.spawnSync([command, "-I", "-B", "-c", PROBE, `${GUEST_ROOT}/python`]);
  const [executable, version] = String(stdout).split("\0");
  return executable && version ? { executable, version } : { problem: `${String(stderr).trim().split("\n").at(-1)}` };
}

function addAccount(file: string, id: number, line: string): void {
  const text = fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "";
  const others = text.split("\n").filter((entry) => entry && entry.split(":")[2] !== String(id));
  fs.writeFileSync(file, `${[...others, line].join("\n")}\n`);
}

function furnish({ user: { uid, gid }, folders, links, covers }: Furnishing): void {
  addAccount("/etc/passwd", uid, `space:x:${uid}:${gid}:space:${HOME}:/bin/bash`);
  addAccount("/etc/group", gid, `space:x:${gid}:`);
  for (const folder of folders) {
    fs.mkdirSync(folder, { recursive: true });
    for (const name of fs.readdirSync(folder)) fs.rmSync(`${folder}/${name}`, { recursive: true });
    fs.chownSync(folder, uid, gid);
  }
  for (const [path, target] of Object.entries(links)) {
    fs.mkdirSync(dirname(path), { recursive: true });
    // An image that uses the place keeps it.
    if (!fs.lstatSync(path, { throwIfNoEntry: false })) fs.symlinkSync(target, path);
  }
  for (const path of covers?.refused ?? []) {
    fs.rmSync(path);
    fs.writeFileSync(path, covers?.refusal ?? "", { mode: 0o755 });
  }
  for (const path of covers?.hidden ?? []) {
    const isFolder = fs.statSync(path).isDirectory();
    fs.rmSync(path, { recursive: true });
    if (isFolder) fs.mkdirSync(path, { mode: 0 });
    else fs.writeFileSync(path, "", { mode: 0 });
  }
}

const python = findPython();
fs.symlinkSync(process.execPath, `${GUEST_ROOT}/bin/bun`);
fs.symlinkSync(STEWARD_SOCKET, HOST_SOCKET);
if ("executable" in python) fs.writeFileSync(`${GUEST_ROOT}/python/interpreter`, `${python.executable}\n`);
for (const script of ["tool", "python", "python3"].map((name) => `${GUEST_ROOT}/bin/${name}`)) {
  if ("problem" in python && script.includes("python")) fs.rmSync(script);
  else if (!fs.existsSync("/bin/sh"))
    fs.writeFileSync(script, fs.readFileSync(script, "utf8").replace("/bin/sh", `${Bun.which("bash")}`));
}
const isForImage = process.argv[2] === "furnish";
if (isForImage) furnish(readLine());
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !NOT_THE_IMAGES.test(name)));
writeLine({ bun: Bun.version, python, hasRipgrep: Bun.which("rg") !== null, env });
if (isForImage) stay();
