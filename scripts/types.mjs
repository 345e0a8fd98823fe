// Ships the declarations that the package's entry points lead to, and no others.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { relative } from "node:path";
import { tsc } from "./build-tools.mjs";
import { manifestIn } from "./licences.mjs";

export function copyTypes() {
  const { exports } = manifestIn(".");
  const entries = Object.values(exports).flatMap((entry) => entry.types ?? []);
  const built = entries.map((path) => path.replace("dist", "build"));
  const reached = tsc("--ignoreConfig", "--listFilesOnly", "--module", "nodenext", ...built)
    .trim()
    .split(/\r?\n/);
  for (const path of reached.map((file) => relative("build", file)).filter((path) => !path.startsWith(".."))) {
    cpSync(`build/${path}`, `dist/${path}`);
  }
  // TypeScript no longer loads Node's types unasked.
  for (const entry of entries) writeFileSync(entry, `/// <reference types="node" />\n${readFileSync(entry, "utf8")}`);
}
