import fs from "node:fs";
import { SpaceError } from "../../../src/protocol/errors.ts";
import { RUN_VARIABLE } from "../../../src/protocol/layout.ts";

export type Match = { file: string; line: number; text: string };

/** `threads` is 0 for as many as ripgrep thinks fit. The search ends if `run` is stopped. */
export type Scope = { path?: string; includeIgnored: boolean; threads: number; run?: string };

const BINARY_NOTICE = /^[^\0\n]*: (?:WARNING: stopped searching binary|binary file matches)[^\n]*\n/gm;

const prefixOf = (path: string | undefined): string => (path === undefined ? "" : path.replace(/\/?$/, "/"));

async function ripgrep({ path, includeIgnored, threads, run }: Scope, ...options: string[]): Promise<string> {
  if (!Bun.which("rg")) {
    const fix = "Use shell commands instead, or add ripgrep to the image.";
    throw new SpaceError("file_failed", "This search needs rg, which the space's image does not have.", fix);
  }
  // What cannot be read below the path is passed over, but the path itself must not look empty.
  fs.accessSync(path ?? ".", fs.constants.R_OK);
  const skips = includeIgnored ? ["--no-ignore"] : ["--glob=!.git", "--no-require-git", "--no-ignore-global"];
  // A lone dash would mean stdin.
  const place = path === undefined ? [] : [path === "-" ? "./-" : path];
  const command = [
    "rg",
    "--no-config",
    "--no-messages",
    "--hidden",
    "--null",
    `--threads=${threads}`,
    ...skips,
    ...options,
    "--",
    ...place,
  ];
  const search = Bun.spawn(command, {
    stdio: ["ignore", "pipe", "pipe"],
    env: { PATH: process.env.PATH, [RUN_VARIABLE]: run },
  });
  const [output, complaint] = await Promise.all([search.stdout.text(), search.stderr.text(), search.exited]);
  // An answer that was cut short would pass for a whole one.
  if (search.signalCode)
    throw new SpaceError("file_failed", `The search was killed by ${search.signalCode}. Search less at a time.`);
  if (complaint && !complaint.includes("No files were searched"))
    throw new SpaceError("file_failed", `The search failed. ${complaint.trim()}`);
  return output;
}

export function passOverClosed(error: NodeJS.ErrnoException): void {
  if (error.code !== "EACCES" && error.code !== "ENOENT") throw error;
}

async function walk(prefix: string, recursive: boolean, found: string[]): Promise<string[]> {
  for (const entry of await fs.promises.readdir(prefix || ".", { withFileTypes: true })) {
    const name = `${prefix}${entry.name}${entry.isDirectory() ? "/" : ""}`;
    if (recursive && entry.isDirectory()) await walk(name, true, found).catch(passOverClosed);
    else found.push(name);
  }
  return found;
}

async function unignoredFiles(scope: Scope, ...options: string[]): Promise<string[]> {
  const output = await ripgrep({ ...scope, path: scope.path && prefixOf(scope.path) }, "--files", ...options);
  return output.split("\0").slice(0, -1);
}

/** Paths begin with `path` as it was given. A folder's ends in a slash, and links are not followed. */
export async function list(scope: Scope, recursive: boolean): Promise<string[]> {
  const prefix = prefixOf(scope.path);
  if (scope.includeIgnored) return (await walk(prefix, recursive, [])).sort();
  if (recursive) return (await unignoredFiles(scope)).sort();
  const [all, files] = await Promise.all([walk(prefix, false, []), unignoredFiles(scope, "--max-depth=1")]);
  const kept = new Set(files);
  return all
    .filter(
      (name) =>
        kept.has(name) || (!/(?:^|\/)\.git\/?$/.test(name) && !fs.lstatSync(name, { throwIfNoEntry: false })?.isFile()),
    )
    .sort();
}

export async function grep(scope: Scope, pattern: string): Promise<Match[]> {
  const output = await ripgrep(scope, "--crlf", "--line-number", "--with-filename", `--regexp=${pattern}`);
  // Each file's rows come together and in order, so only the files need sorting.
  const byFile = new Map<string, Match[]>();
  for (const [, file = "", line, text = ""] of output
    .replace(BINARY_NOTICE, "")
    .matchAll(/([^\0]+)\0(\d+):([^\n]*)\n/gy)) {
    const matches = byFile.get(file) ?? [];
    if (matches.push({ file, line: Number(line), text: text.endsWith("\r") ? text.slice(0, -1) : text }) === 1)
      byFile.set(file, matches);
  }
  return [...byFile.keys()].sort().flatMap((file) => byFile.get(file) ?? []);
}

export async function largest(scope: Scope, limit: number): Promise<{ path: string; size: number }[]> {
  const sizes: { path: string; size: number }[] = [];
  for (const [index, path] of (await list(scope, true)).entries()) {
    // Other requests get a turn.
    if (index % 500 === 499) await new Promise(setImmediate);
    const stats = fs.lstatSync(path, { throwIfNoEntry: false });
    if (stats?.isFile()) sizes.push({ path, size: stats.size });
  }
  return sizes.sort((a, b) => b.size - a.size).slice(0, limit);
}
