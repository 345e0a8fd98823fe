// Finds the programs that a sandbox is made of.
import { execFile } from "node:child_process";
import { accessSync, constants, existsSync, realpathSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, isAbsolute } from "node:path";
import { promisify } from "node:util";
import { rgPath } from "@vscode/ripgrep";
import { SpaceError } from "../../protocol/errors.ts";

export const run = promisify(execFile);

export const INSTALL_BUBBLEWRAP =
  "Install bubblewrap 0.8 or later: `sudo apt-get install bubblewrap`, `sudo dnf install bubblewrap` or `sudo pacman -S bubblewrap`.";

/** A relative folder on PATH is skipped: it could lie in a mount, where a guest may have put a program. */
export function findOnPath(name: string): string | undefined {
  const folders = (process.env.PATH ?? "").split(":").filter(isAbsolute);
  return folders
    .map((folder) => `${folder}/${name}`)
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return statSync(path).isFile();
      } catch {
        return false;
      }
    });
}

/** One of util-linux's programs, which every distribution has. */
export function systemProgram(name: string): string {
  return ["/usr/bin", "/bin"].map((folder) => `${folder}/${name}`).find(existsSync) ?? findOnPath(name) ?? name;
}

export function findBubblewrap(): string {
  if (process.platform !== "linux") {
    throw new SpaceError(
      "isolation_unavailable",
      "Bubblewrap needs Linux.",
      "Run this in a Linux virtual machine, container or WSL2.",
    );
  }
  const path = findOnPath("bwrap");
  if (!path) throw new SpaceError("isolation_unavailable", "Bubblewrap (bwrap) is not on PATH.", INSTALL_BUBBLEWRAP);
  if (statSync(path).mode & 0o4000) {
    const fix = `Remove the bit with \`sudo chmod u-s ${path}\`, and allow unprivileged user namespaces.`;
    throw new SpaceError("isolation_unavailable", `${path} is setuid, and so cannot stop nested user namespaces.`, fix);
  }
  return path;
}

/** The package's install script moves the binary; where scripts are turned off, it is still in the platform's package. */
export function findBun(): string {
  const manifest = createRequire(import.meta.url).resolve("bun/package.json");
  // The build needs it on every system.
  const [system, file] = process.platform === "win32" ? ["windows", "bun.exe"] : [process.platform, "bun"];
  const platform = `@oven/bun-${system}-${process.arch === "arm64" ? "aarch64" : "x64"}`;
  const beside = (createRequire(manifest).resolve.paths(platform) ?? []).flatMap((folder) =>
    ["", "-musl"].map((variant) => `${folder}/${platform}${variant}/bin/${file}`),
  );
  const isBinary = (path: string): boolean => (statSync(path, { throwIfNoEntry: false })?.size ?? 0) > 1_000_000;
  const found = [`${dirname(manifest)}/bin/bun.exe`, ...beside].find(isBinary);
  if (found) return realpathSync(found);
  throw new SpaceError(
    "runtime_unavailable",
    "The npm package `bun` has no binary.",
    "Install again without --omit=optional.",
  );
}

export const findRipgrep = (): string => realpathSync(rgPath);
