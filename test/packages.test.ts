import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { afterAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { createSpaces } from "../src/index.ts";
import { allowing, serve, useLoopbackWorld } from "./network/support.ts";
import { folder, open, outputOf, PYTHON, python, resultOf } from "./support.ts";

useLoopbackWorld();
beforeEach(() => {
  for (const name of Object.keys(process.env)) if (/^(?:pip_|npm_config_)/i.test(name)) vi.stubEnv(name, undefined);
  vi.stubEnv("PIP_CONFIG_FILE", "/dev/null");
  vi.stubEnv("NPM_CONFIG_USERCONFIG", "/dev/null");
});

const root = mkdtempSync(`${tmpdir()}/spaces-test-`);
afterAll(() => rmSync(root, { recursive: true }));

function pack(name, files, ...command) {
  const cwd = mkdtempSync(`${root}/source-`);
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(`${cwd}/${path}`), { recursive: true });
    writeFileSync(`${cwd}/${path}`, text);
  }
  execFileSync(command[0], [...command.slice(1), `${root}/${name}`, ...readdirSync(cwd)], { cwd });
}

function wheel(name, version, files, { requires = "", scripts = "" } = {}) {
  const info = `${name}-${version}.dist-info`;
  const about = {
    [`${info}/METADATA`]: `Metadata-Version: 2.1\nName: ${name}\nVersion: ${version}\n${requires}`,
    [`${info}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    [`${info}/entry_points.txt`]: `[console_scripts]\n${scripts}`,
    [`${info}/RECORD`]: "",
  };
  pack(`${name}-${version}-py3-none-any.whl`, { ...files, ...about }, PYTHON, "-m", "zipfile", "-c");
}

wheel("tiny", "1.0", { "tiny.py": "def main(): print('tiny ran')\nvalue = 7" }, { scripts: "tiny = tiny:main" });
wheel("needy", "1.0", { "needy.py": "import numpy" }, { requires: "Requires-Dist: numpy\n" });
wheel("requests", "99.0", { "requests.py": "__version__ = '99.0'" });
wheel("native", "1.0", { "native.so": "" });
const manifest = { name: "tiny", version: "1.0.0", bin: { "tiny-js": "cli.js" } };
const npmFiles = {
  "package/package.json": JSON.stringify(manifest),
  "package/index.js": "module.exports = 8",
  "package/cli.js": "#!/usr/bin/env bun\nconsole.log('tiny-js ran')",
};
pack("tiny.tgz", npmFiles, "tar", "czf");

/** An index and a registry in one, which the host's settings name. With `logins` it serves no one else. */
async function registry(logins?: string[]) {
  const server = await serve("https", ({ url, headers }, response) => {
    const [, project] = /^\/simple\/(\w+)\/$/.exec(url) ?? [];
    const files = readdirSync(root);
    const wheels = files.filter((name) => name.startsWith(`${project}-`));
    const versions = { "1.0.0": { ...manifest, dist: { tarball: `${server.named}/tiny.tgz` } } };
    if (logins && !logins.includes(headers.authorization)) response.writeHead(401).end();
    else if (url === "/simple/slow/") return;
    else if (url === "/tiny")
      response.end(JSON.stringify({ name: "tiny", "dist-tags": { latest: "1.0.0" }, versions }));
    else if (wheels[0]) response.setHeader("Content-Type", "text/html").end(`<a href="/${wheels[0]}">wheel</a>`);
    else if (files.includes(url.slice(1))) response.end(readFileSync(root + url));
    else response.writeHead(404).end();
  });
  const env = { PIP_INDEX_URL: `${server.named}/simple`, npm_config_registry: server.named };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  return Object.assign(server, { env });
}

const both = { python: ["tiny"], npm: ["tiny@^1"] };

async function expectBoth(space) {
  for (const fresh of [false, true]) {
    expect(await resultOf(space, "import tiny\ntiny.value", { ...python, fresh })).toBe(7);
    expect(await resultOf(space, "import tiny from 'tiny'; tiny + require('tiny')", { fresh })).toBe(16);
  }
}

test("`packages` are there for kernels, scripts and the shell, and then the registry is closed", async () => {
  const server = await registry();
  const other = await serve("https");
  const space = await open({ packages: { ...both, python: ["tiny>=1,<2", "needy"] }, ...allowing(other.allow) });
  await expectBoth(space);
  const scripts = `tiny; tiny-js; python3 -c 'import needy'; bun -p 'require("tiny")'; ls -A`;
  expect(await outputOf(space, scripts)).toBe("tiny ran\ntiny-js ran\n8\n");
  expect(server.requests.map(({ url }) => url)).not.toContain("/simple/numpy/");
  expect((await space.shell(`curl -s ${server.named}/tiny`)).stderr).toContain("may not reach");
  expect(await outputOf(space, `curl -s ${other.named} ${other.url}`)).toBe("hellohello");
});

test("the host's pip.conf and .npmrc log in, and their credentials never enter the space", async () => {
  const server = await registry([`Basic ${btoa("me:pa55/word")}`, "Bearer t0ken-for-npm"]);
  await expect(open({ packages: { npm: ["tiny"] } })).rejects.toThrow("401");
  const home = folder();
  writeFileSync(`${home}/pip.conf`, `\uFEFF[global]\r\nindex_url = https://me:pa55%2Fword@${server.name}/simple\r\n`);
  writeFileSync(
    `${home}/npmrc`,
    `; ours\r\nregistry=${server.named}\r\n//${server.name}/:_authToken=\${NPM_TOKEN}\r\n`,
  );
  const settings = { PIP_CONFIG_FILE: `${home}/pip.conf`, NPM_CONFIG_USERCONFIG: `${home}/npmrc` };
  const env = { ...settings, NPM_TOKEN: "t0ken-for-npm", PIP_INDEX_URL: "", npm_config_registry: "" };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const space = await open({ packages: both });
  await expectBoth(space);
  const search = (text) => space.shell(`grep -rlE '${text}' /tmp /dev/shm /proc/[0-9]*/environ`);
  expect((await search("pa5[5]|t0ke[n]")).stdout).toBe("");
  expect((await search("tiny ra[n]")).stdout).toContain("tiny.py");
});

test("installing takes nothing from a mounted workspace, and works under a list of allowed programs", async () => {
  await registry();
  const source = folder();
  const planted = ["pip.py", "venv.py", "sitecustomize.py", ".npmrc", "bunfig.toml", "package.json"];
  for (const name of planted) writeFileSync(`${source}/${name}`, "[ not valid in any language");
  const options = { mounts: [{ source, target: "/workspace" }], policy: { commands: { allow: [] } } };
  const space = await open({ ...options, packages: both });
  expect(await resultOf(space, "import tiny\ntiny.value", python)).toBe(7);
  expect(await outputOf(space, `bun -p 'require("tiny")'`, { cwd: "/tmp" })).toBe("8\n");
  await expect(open({ ...options, packages: { python: ["native"] } })).rejects.toThrow(/native\.so.*commands\.allow/);
  await expect(open({ mounts: [{ source, target: "/tmp/home" }], packages: both })).rejects.toThrow("covers /tmp/home");
});

test("a failure names the package and the cause, and leaves no space", async () => {
  await registry();
  const spaces = createSpaces({ python: PYTHON, pool: 0 });
  onTestFinished(() => spaces.close());
  for (const [packages, message] of [
    [{ python: ["absent"] }, /packages\.python \(absent\).*No matching distribution found for absent/s],
    [{ npm: ["tiny", "absent"] }, /packages\.npm.*absent - 404/s],
    [{ python: ["slow"], timeout: 300 }, /slow.*300 ms.*packages\.timeout/],
  ]) {
    const failure = { code: "install_failed", message: expect.stringMatching(message) };
    await expect(spaces.create({ packages })).rejects.toMatchObject(failure);
  }
  expect(await spaces.list()).toEqual([]);
});

test("a name is never an option, a path or an address", async () => {
  await registry();
  const names = [
    "-r",
    "--index-url=x",
    ".",
    "/workspace",
    "a/b",
    "a; id",
    "a\nb",
    "x.whl",
    "x.tgz",
    "a@file:b",
    "a@..",
    "",
  ];
  for (const name of [...names, "a @ file:///workspace"])
    for (const kind of ["python", "npm"])
      await expect(open({ packages: { [kind]: [name] } }), name).rejects.toThrow("is not a package's name");
});

test("after a plain `pip install` or `bun add`, the same kernels import what they could not before", async () => {
  const { allow, env } = await registry();
  const space = await open({ ...allowing(allow), env });
  expect((await space.run("import tiny", python)).error.name).toBe("ModuleNotFoundError");
  expect((await space.run("import 'tiny'")).error.name).toBe("ImportError");
  expect(await outputOf(space, "pip install -q tiny requests==99.0 && bun add --silent tiny && tiny")).toBe(
    "tiny ran\n",
  );
  await expectBoth(space);
  expect(await resultOf(space, "import requests\nrequests.__version__", python)).toBe("99.0");
});

test("in a read-only venv with no pip of its own, a run can install and then import", async () => {
  const { allow, env } = await registry();
  const home = folder({ owner: process.getuid() });
  execFileSync(PYTHON, ["-m", "venv", "--without-pip", home]);
  const spaces = createSpaces({ python: `${home}/bin/python`, pool: 0 });
  onTestFinished(() => spaces.close());
  const code = `import subprocess
try: import tiny
except ImportError: subprocess.run(["pip", "install", "--user", "tiny"], check=True)
import tiny
tiny.value`;
  expect(await resultOf(await spaces.create({ ...allowing(allow), env }), code, python)).toBe(7);
});
