// A stranger's machine: the package as a tarball and as a git repository, package managers, and no compiler.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { findBun } from "../../src/backends/bubblewrap/programs.ts";
import { isRoot, OWNER, ROOT } from "../support.ts";

const LEFT_OUT = /(^|-)(cc|gcc|g\+\+|c\+\+|clang|clang\+\+|ld|make|cmake|node|nodejs|npm|npx|pnpm|bun)(-\d+)?$/;

const run = (program, args, cwd = ROOT) => execFileSync(program, args, { cwd, encoding: "utf8", stdio: "pipe" }).trim();

export const USERS = isRoot ? { root: 0, "an ordinary user": OWNER } : { "an ordinary user": OWNER };

/** Everything is copied, since the project and Node may be in a folder that only root can enter. */
function placePrograms(stage) {
  for (const name of ["system", "node", "bun"]) fs.mkdirSync(`${stage}/${name}`);
  for (const name of fs.readdirSync("/usr/bin").filter((name) => !LEFT_OUT.test(name))) {
    fs.symlinkSync(`/usr/bin/${name}`, `${stage}/system/${name}`);
  }
  fs.copyFileSync(process.execPath, `${stage}/node/node`);
  fs.copyFileSync(findBun(), `${stage}/bun/bun`);
  fs.symlinkSync("bun", `${stage}/bun/bunx`);
  fs.writeFileSync(`${stage}/node/package.json`, JSON.stringify({ allowScripts: { pnpm: true } }));
  run("npm", ["install", "npm@11", "pnpm@12"], `${stage}/node`);
}

/** The working tree as it is, committed. */
function makeRepository(folder) {
  const files = run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).split("\0");
  for (const file of files.filter((file) => file && fs.existsSync(`${ROOT}${file}`))) {
    fs.mkdirSync(dirname(`${folder}/${file}`), { recursive: true });
    fs.copyFileSync(`${ROOT}${file}`, `${folder}/${file}`);
  }
  run("sh", ["-ec", "git init; git add .; git -c user.name=test -c user.email=test@localhost commit -m All"], folder);
  return `git+file://${folder}#${run("git", ["rev-parse", "HEAD"], folder)}`;
}

function makeUser(stage, id) {
  const home = `${stage}/home-${id}`;
  const repository = makeRepository(`${home}/source`);
  if (isRoot) run("chown", ["-R", `${id}:${id}`, home]);
  const certificates = Object.entries(process.env).filter(([name]) => /CERT|_proxy$/i.test(name));
  const env = { ...Object.fromEntries(certificates), HOME: home, NO_COLOR: "1" };
  fs.writeFileSync(`${home}/.npmrc`, `registry=${run("npm", ["config", "get", "registry"])}\naudit=false\n`);

  /** The options for a process in an empty folder of this user's. One who has Bun has no Node. */
  function newProject(manager) {
    const cwd = fs.mkdtempSync(`${home}/project-`);
    if (isRoot) fs.chownSync(cwd, id, id);
    const own = manager === "bun" ? `${stage}/bun` : `${stage}/node:${stage}/node/node_modules/.bin`;
    return { cwd, env: { ...env, PATH: `${own}:${stage}/system` }, ...(isRoot && { uid: id, gid: id }) };
  }
  return { repository, newProject };
}

export function makeStage() {
  const stage = fs.mkdtempSync(`${tmpdir()}/spaces-install-`);
  fs.chmodSync(stage, 0o755);
  placePrograms(stage);
  const packed = run("npm", ["pack", "--silent", "--pack-destination", stage]);
  return {
    tarball: `${stage}/${packed}`,
    users: Object.fromEntries(Object.entries(USERS).map(([name, id]) => [name, makeUser(stage, id)])),
    remove: () => fs.rmSync(stage, { recursive: true, force: true }),
  };
}
