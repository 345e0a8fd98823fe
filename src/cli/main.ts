#!/usr/bin/env node
// The command is built twice from program.ts (scripts/bundle.mjs). As cached CommonJS, Node starts it sooner. But a
// tools module imports the library, whose classes the command must know, and only ES modules can share those.
import { fileURLToPath } from "node:url";
import { runCached } from "./code-cache.ts";

const inDist = (path: string): URL => new URL(`../${path}`, import.meta.url);

const hasTools = process.argv.some((word) => /^--tools(?:=|$)/.test(word));
// Bun gains nothing from the cache.
if (hasTools || process.versions.bun) void import(inDist("program.js").href);
else runCached(fileURLToPath(inDist("program.cjs")), process.argv[2]);
