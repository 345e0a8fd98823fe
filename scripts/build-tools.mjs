// The programs that the build runs.
import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";

/** Says nothing unless the program fails. */
export function run(program, args, options = {}) {
  const { status, stdout, stderr, error } = spawnSync(program, args, { encoding: "utf8", ...options });
  if (status === 0) return stdout;
  throw new Error(`\`${[program, ...args].join(" ")}\` failed.\n${error?.message ?? stdout + stderr}`);
}

export const tsc = (...args) => run(process.execPath, ["node_modules/typescript/bin/tsc", ...args]);

/** The package's install script moves the binary. Where scripts are turned off, it is still in the platform's package. */
export function bun(...args) {
  const [system, file] = process.platform === "win32" ? ["windows", "bun.exe"] : [process.platform, "bun"];
  const platform = `@oven/bun-${system}-${process.arch === "arm64" ? "aarch64" : "x64"}`;
  const program = [`${platform}/bin/${file}`, `${platform}-musl/bin/${file}`, "bun/bin/bun.exe"]
    .map((path) => `node_modules/${path}`)
    .find((path) => statSync(path, { throwIfNoEntry: false }));
  return run(program, args);
}
