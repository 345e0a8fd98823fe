// Hosts that are not Linux, as far as Linux can pretend. test/engines/docker-hosts.test.ts runs spaces on one.
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { folderHolds } from "../src/host.ts";
import { ERRNO, SIGNALS } from "../src/protocol/linux.ts";
import { exec, folder, ROOT } from "./support.ts";

const as = (system) => [process.execPath, "--import", `${ROOT}test/hosts/pretend.mjs?${system}`];

/** A command that prints what `code` makes of the exports of one built module, `m`. */
const using = (system, module, code) => [
  ...as(system),
  "--input-type=module",
  "-e",
  `import * as m from "${ROOT}build/${module}.js"; console.log(JSON.stringify(await (async () => { ${code} })()))`,
];

async function answerOf([program, ...args], env = {}) {
  const { code, stdout, stderr } = await exec(program, args, { env: { PATH: "/usr/bin:/bin", ...env } });
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}

function put(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content, { mode: 0o755 });
}

test("the guest's signals and errors have Linux's numbers", () => {
  expect(SIGNALS).toEqual({ ...constants.signals });
  expect({ ...constants.errno }).toMatchObject(ERRNO);
});

test("every package with a native part has one for macOS and Windows", () => {
  const { packages } = JSON.parse(readFileSync(`${ROOT}package-lock.json`, "utf8"));
  const buildsOf = ({ optionalDependencies = {} }) =>
    Object.keys(optionalDependencies)
      .map((name) => packages[`node_modules/${name}`] ?? {})
      .map(({ os, cpu }) => `${os}-${cpu}`);
  // The package's own are the Bun of bubblewrap's guests, which only Linux has.
  const native = Object.entries(packages).filter(([name, entry]) => name && buildsOf(entry).includes("linux-x64"));
  expect(native.map(([name]) => name)).toContain("node_modules/libsql");
  for (const [name, entry] of native)
    expect(buildsOf(entry), name).toEqual(expect.arrayContaining(["darwin-arm64", "darwin-x64", "win32-x64"]));
});

test("on a Mac, set-up builds without asking for bubblewrap, and the tests say that they need Linux", async () => {
  const project = folder();
  cpSync(`${ROOT}scripts/setup.mjs`, `${project}/scripts/setup.mjs`);
  put(`${project}/scripts/build.mjs`, "console.log('built')");
  for (const file of ["package-lock.json", "node_modules/.package-lock.json"]) put(`${project}/${file}`, "{}");
  const setUp = (...args) =>
    exec(process.execPath, [...as("darwin").slice(1), `${project}/scripts/setup.mjs`, ...args], {
      env: { PATH: project },
    });
  expect(await setUp()).toMatchObject({ code: 0, stderr: "Building\nbuilt\n" });
  expect(await setUp("test")).toMatchObject({ code: 1, stderr: expect.stringContaining("need Linux") });
});

test("on a Mac, the server keeps within the limit on open files", async () => {
  const ask = using("darwin", "server/open-files", "return m.defaultMaxSpaces()");
  expect(await answerOf(["prlimit", "--nofile=320:320", ...ask])).toBe(16);
});

test.each(["darwin", "win32"])("on %s, `agent-spaces mcp` knows that another started it", async (system) => {
  const ask = using(system, "config/own-entry", "return m.isNested()");
  const inner = JSON.stringify(["-c", '"$@"; :', "sh", ...ask]);
  const outer = `m.showToNested();
    const { startTree } = await import("${ROOT}build/tools/mcp/process-tree.js");
    const { child } = startTree("/bin/sh", ${inner}, { env: {} });
    child.stdout.ref();
    return JSON.parse(await child.stdout.toArray());`;
  expect(await answerOf(using(system, "config/own-entry", outer))).toBe(true);
  expect(await answerOf(ask)).toBe(false);
});

test("on Windows, an MCP server that outstays its input is ended with taskkill", async () => {
  const SystemRoot = folder();
  put(`${SystemRoot}/System32/taskkill.exe`, `#!/bin/sh\necho "$1 $3 $4" >${SystemRoot}/asked; kill -KILL "$2"`);
  const code = `const { child, stop } = m.startTree("sleep", ["20"], { env: process.env });
    child.ref();
    stop();
    return new Promise((resolve) => child.on("exit", (_, signal) => resolve(signal)));`;
  expect(await answerOf(using("win32", "tools/mcp/process-tree", code), { SystemRoot })).toBe("SIGKILL");
  expect(readFileSync(`${SystemRoot}/asked`, "utf8")).toBe("/pid /t /f\n");
});

test.each([
  ["darwin", "Library/Application Support/pip/pip.conf"],
  ["win32", "Roaming/pip/pip.ini"],
])("on %s, pip's settings are read from %s", async (system, file) => {
  const HOME = folder();
  put(`${HOME}/${file}`, "[global]\r\nindex-url = https://mirror.test/simple\r\n");
  const ask = using(system, "spaces/guest/packages-registries", "return m.pipRegistries((text) => text).hosts");
  expect(await answerOf(ask, { HOME, APPDATA: `${HOME}/Roaming` })).toContain("mirror.test:443");
});

test.each(["darwin", "win32"])("on %s, a link in a skills folder is not followed", async (system) => {
  const [skills, outside] = [folder(), folder()];
  symlinkSync(outside, `${skills}/linked`);
  const code = `const root = m.Folder.open("${skills}");
    await root.create("plain/file", "x");
    return root.create("linked/file", "x").then(() => "written", (error) => error.message);`;
  expect(await answerOf(using(system, "skills/folder", code))).toContain("is a link");
  expect([existsSync(`${skills}/plain/file`), existsSync(`${outside}/file`)]).toEqual([true, false]);
});

test("a folder holds what lies in it, also through a link, and not a neighbour with a longer name", () => {
  const top = folder();
  for (const name of ["a/..b", "ab"]) mkdirSync(`${top}/${name}`, { recursive: true });
  symlinkSync(`${top}/a`, `${top}/link`);
  const held = ["a", "a/..b", "link/..b", "ab", "."].map((path) => folderHolds(`${top}/a`, `${top}/${path}`));
  expect(held).toEqual([true, true, true, false, false]);
});
