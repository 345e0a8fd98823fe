// Finds the programs that a sandbox is made of.
import { execFile } from "node:child_process";
import { accessSync, constants, existsSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { isAbsolute } from "node:path";
import { promisify } from "node:util";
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

/** The first of these files that an installed package has, as `from` would find it. */
function findInstalled(what: string, files: string[], from: string = import.meta.url): string {
  for (const file of files) {
    try {
      return createRequire(from).resolve(file);
    } catch {
      // Only the packages for this machine are installed.
    }
  }
  const problem = `The npm package with ${what} for spaces (${files[0]}) is missing.`;
  throw new SpaceError("runtime_unavailable", problem, "Install again without --omit=optional.");
}

/** From its makers' package for this machine, under a name of ours: the user's own `bun` would move the binary away. */
export function findBun(): string {
  const name = `guest-bun-${process.arch === "arm64" ? "aarch64" : "x64"}`;
  return findInstalled("Bun", [`${name}/bin/bun`, `${name}-musl/bin/bun`]);
}

/** Importing the package would throw wherever its binary is missing, even for a backend that needs none. */
export const findRipgrep = (): string =>
  findInstalled(
    "ripgrep",
    [`@vscode/ripgrep-linux-${process.arch}/bin/rg`],
    findInstalled("ripgrep", ["@vscode/ripgrep"]),
  );
