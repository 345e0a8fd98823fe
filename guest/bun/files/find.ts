import fs from "node:fs";
import { SpaceError } from "../../../src/protocol/errors.ts";

export type Match = { file: string; line: number; text: string };

/** Paths begin with `path` as it was given. A folder's ends in a slash, and links are not followed. */
export async function list(path: string | undefined, recursive: boolean): Promise<string[]> {
  const found: string[] = [];
  const visit = async (prefix: string): Promise<void> => {
    for (const entry of await fs.promises.readdir(prefix || ".", { withFileTypes: true })) {
      const name = `${prefix}${entry.name}${entry.isDirectory() ? "/" : ""}`;
      if (recursive && entry.isDirectory()) await visit(name);
      else found.push(name);
    }
  };
  await visit(path === undefined ? "" : path.replace(/\/?$/, "/"));
  return found.sort();
}

export async function grep(pattern: string, path: string | undefined): Promise<Match[]> {
  if (path !== undefined) fs.statSync(path);
  const options = ["--no-config", "--hidden", "--glob=!.git", "--crlf", "--null", "--line-number", "--with-filename"];
  const search = Bun.spawn(["rg", ...options, "--no-messages", `--regexp=${pattern}`, "--", ...(path ? [path] : [])], {
    stdio: ["ignore", "pipe", "pipe"],
  });
  const [output, complaint] = await Promise.all([search.stdout.text(), search.stderr.text(), search.exited]);
  if (complaint) throw new SpaceError("file_failed", `The search failed. ${complaint.trim()}`);
  const rows = output.matchAll(/([^\0]+)\0(\d+):([^\n]*?)\r?\n/gy);
  const matches = Array.from(rows, ([, file = "", line, text = ""]) => ({ file, line: Number(line), text }));
  return matches.sort((a, b) => (a.file === b.file ? a.line - b.line : a.file < b.file ? -1 : 1));
}
