// Builds the package for `npm pack`, and where it is installed from git.
import { cpSync, existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { run } from "./build-tools.mjs";

// Unlike npm and pnpm, Bun runs this in the user's node_modules, without the development packages.
if (process.env.npm_config_user_agent?.startsWith("bun/") && !existsSync("node_modules/rolldown")) {
  const copy = mkdtempSync(join(tmpdir(), "agent-spaces-build-"));
  try {
    cpSync(".", copy, { recursive: true, filter: (path) => basename(path) !== "node_modules" });
    run(process.env.npm_execpath, ["install", "--ignore-scripts"], { cwd: copy });
    run(process.execPath, ["scripts/build.mjs"], { cwd: copy });
    cpSync(join(copy, "dist"), "dist", { recursive: true });
  } finally {
    rmSync(copy, { recursive: true, force: true });
  }
} else {
  await import("./build.mjs");
}
