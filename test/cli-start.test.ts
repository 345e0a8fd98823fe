// What makes the command start quickly, and that none of it changes an answer.
import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  chownSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { expect, test } from "vitest";
import { lazySchemas } from "../scripts/bundle-plugins.mjs";
import { exec, folder, isRoot, OWNER, PYTHON, ROOT } from "./support.ts";

const cli = (args, { root = ROOT, env, cwd = folder() } = {}) =>
  exec(process.execPath, [`${root}/dist/cli/main.js`, ...args], { cwd, env: { PATH: "/usr/bin:/bin", ...env } });

/** Notes each chunk that is read and each program that is started, and at the end the modules that Node loaded. */
const SPY = `
const [fs, { ChildProcess }, steps] = [require("fs"), require("child_process"), []];
const [read, spawn] = [fs.readFileSync, ChildProcess.prototype.spawn];
fs.readFileSync = (path, ...rest) => (/\\.cjs$/.test(path) && steps.push(path), read(path, ...rest));
ChildProcess.prototype.spawn = function (options) { return steps.push(options.args.join(" ")), spawn.call(this, options) };
process.on("exit", () => console.error(JSON.stringify({ steps, modules: Object.keys(require.cache) })));`;

test("a plain run starts one sandbox before it loads zod, and loads little else", async () => {
  const cwd = folder();
  writeFileSync(`${cwd}/spy.cjs`, SPY);
  const { stdout, stderr } = await cli(["run", "-e", "1"], { cwd, env: { NODE_OPTIONS: "--require ./spy.cjs" } });
  const { steps, modules } = JSON.parse(stderr);
  const chunks = steps.filter((step) => step.endsWith(".cjs"));
  const sources = chunks.map((path) => readFileSync(path, "utf8"));
  const sandboxes = steps.filter((step) => step.includes("init.sh"));
  const withZod = chunks[sources.findIndex((source) => source.includes("$ZodObject"))];

  expect([stdout, sandboxes.length]).toEqual(["1\n", 1]);
  // Root first binds what lies in closed folders, so that is the start then.
  expect(steps.findIndex((step) => /init\.sh|unshare/.test(step))).toBeLessThan(steps.indexOf(withZod));
  expect(modules.filter((path) => path.includes("/node_modules/"))).toEqual([]);
  expect(chunks.length).toBeLessThan(20);
  expect(sources.join("").length).toBeLessThan(1_300_000);
  expect(sources.join("")).not.toMatch(/^\/\/ .*(?:@modelcontextprotocol\/|src\/(?:agent|client|server|store)\/)/m);
});

test.each([
  ["limits", { limits: { diskMb: 3 } }, "require('fs').statfsSync('.').blocks * 4096 / 2 ** 20", "3\n"],
  ["variables that a runtime reads at its start", { env: { TZ: "Asia/Tokyo" } }, "new Date(0).getHours()", "9\n"],
])("the sandbox that was started ahead is not used with other %s", async (_, config, code, printed) => {
  const cwd = folder();
  writeFileSync(`${cwd}/agent-spaces.json`, JSON.stringify(config));
  expect(await cli(["run", "-e", code], { cwd })).toEqual({ code: 0, stdout: printed, stderr: "" });
});

test("nor if the system's Python turns out to have a user's packages", async () => {
  const env = { HOME: folder() };
  const packages = (await exec(PYTHON, ["-m", "site", "--user-site"], { env })).stdout.trim();
  mkdirSync(packages, { recursive: true });
  writeFileSync(`${packages}/mine.py`, "n = 7");
  expect((await cli(["run", "-l", "python", "-e", "import mine; mine.n"], { env })).stdout).toBe("7\n");
});

test("where Docker could stand in, the command waits for a slow sandbox that was started ahead", async () => {
  const bin = folder();
  writeFileSync(`${bin}/bwrap`, '#!/bin/bash\n/bin/sleep 1\nexec /usr/bin/bwrap "$@"', { mode: 0o755 });
  const env = { PATH: `${bin}:/usr/bin:/bin`, DOCKER_HOST: `unix://${bin}/none.sock` };
  expect(await cli(["run", "-e", "1"], { env })).toEqual({ code: 0, stdout: "1\n", stderr: "" });
});

test.each(["SIGINT", "SIGTERM"])("%s before there is a space leaves nothing behind", async (signal) => {
  const TMPDIR = folder();
  chmodSync(TMPDIR, 0o755);
  const options = { cwd: folder(), env: { PATH: "/usr/bin:/bin", TMPDIR } };
  const child = spawn(process.execPath, [`${ROOT}dist/cli/main.js`, "run", "-"], options);
  const exited = once(child, "exit");
  const hasSandbox = () => readdirSync(TMPDIR).some((name) => existsSync(`${TMPDIR}/${name}/1/host.sock`));
  await expect
    .poll(hasSandbox, { timeout: 20_000 })
    .toBe(true)
    .finally(() => child.kill(signal));
  expect([await exited, readdirSync(TMPDIR)]).toEqual([[null, signal], []]);
});

function copyOfCommand() {
  const root = folder({ owner: 0 });
  const chunks = readdirSync(`${ROOT}dist`).filter((name) => /^(?:program|flags|rolldown).*\.cjs$/.test(name));
  for (const path of ["package.json", ...[...chunks, "cli/main.js", "cli/package.json"].map((name) => `dist/${name}`)])
    cpSync(`${ROOT}${path}`, `${root}/${path}`);
  return { root, program: `${root}/dist/program.cjs`, cache: `${root}/dist/cli/cache`, chunks };
}

test("compiled code is kept in the package, and dropped when it is damaged or its source changes", async () => {
  const { root, cache, chunks } = copyOfCommand();
  const chunk = chunks.find((name) => readFileSync(`${root}/dist/${name}`, "utf8").includes("Usage:"));
  const source = `${root}/dist/${chunk}`;
  const help = async () => (await cli(["--help"], { root })).stdout;
  const first = await help();
  const kept = `${cache}/${readdirSync(cache)[0]}/${chunk}.code`;
  const { ino, mode, size } = statSync(kept);
  expect([await help(), statSync(kept).ino, mode & 0o022]).toEqual([first, ino, 0]);

  writeFileSync(kept, readFileSync(kept).subarray(0, size / 2));
  expect(await help()).toBe(first);
  expect(statSync(kept).size).toBeGreaterThan(size / 2);

  writeFileSync(source, readFileSync(source, "utf8").replaceAll("Usage:", "Using:"));
  expect(await help()).toContain("Using:");
});

test("an upgrade that is unpacked over the package takes effect, though npm gives all files one old date", async () => {
  const { root, program } = copyOfCommand();
  for (const word of ["Isolated", "Secluded"]) {
    writeFileSync(program, readFileSync(program, "utf8").replace("Isolated spaces", `${word} spaces`));
    utimesSync(program, 499162500, 499162500);
    expect((await cli(["--help"], { root })).stdout).toContain(`${word} spaces`);
  }
});

test.runIf(isRoot)("root keeps none in another user's package", async () => {
  const { root, cache, chunks } = copyOfCommand();
  for (const name of chunks) chownSync(`${root}/dist/${name}`, OWNER, OWNER);
  expect([(await cli(["--version"], { root })).code, existsSync(cache)]).toEqual([0, false]);
});

test("the build makes a schema's fields getters, and leaves a computed key alone", () => {
  const source = (fields) => `import { z } from "zod"; z.object({ ${fields}, [name]: z.number() });`;
  const built = lazySchemas.transform(source("a: z.string()"), `${ROOT}src/example.ts`);
  expect(built).toBe(source("get a() { return z.string(); }"));
});
