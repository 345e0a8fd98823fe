import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { availableParallelism, cpus, release, totalmem } from "node:os";
import { delimiter, join } from "node:path";
import { findBun } from "../build/backends/bubblewrap/programs.js";
import type { Contestant } from "./types.ts";

const here = import.meta.dirname;

export const bun = findBun();
/** The distribution's own: a pyenv shim or a local build would start at a different speed. */
export const python = "/usr/bin/python3";

/** Throws with the fix if something that these contestants need is missing. */
export function checkMachine(needed: Set<Contestant>): void {
  if (!existsSync(bun) || !existsSync(join(here, "../dist/index.js"))) {
    throw new Error("Agent Spaces is not built. Run `npm run bench` in the repository's root.");
  }
  const packages = {
    python3: existsSync(python),
    bubblewrap: isOnPath("bwrap"),
    ...(needed.has("sandbox-runtime") && { socat: isOnPath("socat"), ripgrep: isOnPath("rg") }),
  };
  const missing = Object.entries(packages).flatMap(([name, found]) => (found ? [] : [name]));
  if (missing.length > 0) {
    throw new Error(`System packages are missing. On Debian or Ubuntu: sudo apt-get install ${missing.join(" ")}`);
  }
}

export function describeMachine(): string {
  const hardware = `${availableParallelism()} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  const system = `Linux ${release()}, as ${process.getuid?.() === 0 ? "root" : "an ordinary user"}`;
  const programs = [`Node ${process.versions.node}`, `Bun ${version(bun)}`, version(python), version("bwrap")];
  const peers = [
    "@anthropic-ai/sandbox-runtime",
    "@utcp/code-mode",
    "@cloudflare/codemode",
    "miniflare",
    "just-bash",
    "@pydantic/monty",
    "pyodide",
  ].map(
    (name) => `${name} ${JSON.parse(readFileSync(join(here, "node_modules", name, "package.json"), "utf8")).version}`,
  );
  return `${hardware}; ${system}; ${[...programs, ...peers].join(", ")}.`;
}

function version(program: string): string {
  return execFileSync(program, ["--version"], { encoding: "utf8" }).trim();
}

function isOnPath(program: string): boolean {
  return (process.env.PATH ?? "").split(delimiter).some((folder) => existsSync(join(folder, program)));
}
