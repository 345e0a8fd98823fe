import { execFile } from "node:child_process";
import { chmodSync, chownSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { fileURLToPath } from "node:url";
import { afterAll, expect, onTestFinished } from "vitest";
import { createSpaces } from "../src/index.ts";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));
export const PYTHON = "/usr/bin/python3";
export const isRoot = process.getuid() === 0;
/** Who owns the folders that tests mount. */
export const OWNER = isRoot ? 54321 : process.getuid();

export const python = { language: "python" };
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const spaces = createSpaces({ python: PYTHON });
afterAll(() => spaces.close());

/** A space that is closed when the test ends. */
export async function open(options) {
  const space = await spaces.create(options);
  onTestFinished(() => space.close());
  return space;
}

/** The result of a run that must complete. */
export async function resultOf(space, code, options) {
  const run = await space.run(code, options);
  expect(run.error, run.stderr).toBeUndefined();
  expect(run).toMatchObject({ status: "completed", exitCode: 0 });
  return run.result;
}

/** The output of a command that must succeed. */
export async function outputOf(space, command, options) {
  const run = await space.shell(command, options);
  expect(run.error, run.stderr).toBeUndefined();
  return run.stdout;
}

/** A host folder that belongs to an ordinary user, removed when the test ends. */
export function folder({ owner = OWNER, mode = 0o755, parent = tmpdir() } = {}) {
  const path = mkdtempSync(`${parent}/spaces-test-`);
  chmodSync(path, mode);
  if (isRoot) chownSync(path, owner, owner);
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

export function exec(program, args, { input = "", ...options } = {}) {
  return new Promise((resolve) => {
    const child = execFile(
      program,
      args,
      { cwd: ROOT, timeout: 60_000, maxBuffer: 2 ** 26, ...options },
      (_, stdout, stderr) => resolve({ code: child.exitCode, stdout, stderr }),
    );
    child.stdin.on("error", () => {}).end(input);
  });
}

/** A number that marks one test's `sleep` among all the host's processes. */
export const marker = () => `${1000 + Math.floor(Math.random() * 1000)}.${Math.floor(Math.random() * 1e6)}`;

export function processesWith(text) {
  return readdirSync("/proc").filter((pid) => {
    try {
      return /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(text);
    } catch {
      return false;
    }
  });
}

/** Runs a program in a host process of its own, against the built library. */
export function runHost(program, { env = {}, runtime = [process.execPath, "--input-type=module"], before = ":" } = {}) {
  const source = `import fs from "node:fs"; import { createSpace, createSpaces, executeCode, status, tool } from "agent-spaces";\n${program}`;
  const options = { env: { PATH: "/usr/bin:/bin", ...env } };
  return exec("/bin/bash", ["--norc", "-c", `${before}; exec "$@"`, "bash", ...runtime, "-e", source], options);
}

/** One of the reference MCP servers from npm. */
export const serverScript = (name) => `${ROOT}node_modules/@modelcontextprotocol/server-${name}/dist/index.js`;
