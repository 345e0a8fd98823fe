// Tells which executable files are programs, and which of them are the same one.
import { closeSync, openSync, readdirSync, readFileSync, readSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Program } from "../../protocol/steward.ts";
import { identityOf, statsOf, tryOn } from "../file-stats.ts";

const LIBRARY = /\.(so(\.[\d.]+)?|node)$/;

const isCommandFolder = (folder: string): boolean => /\/(s?bin|games)$/.test(folder);

/** A binary's first bytes hold its build id, so they tell most files of one size apart. */
function headOf(path: string): string {
  const fd = openSync(path, "r");
  try {
    const head = Buffer.alloc(1024);
    return head.toString("latin1", 0, readSync(fd, head));
  } finally {
    closeSync(fd);
  }
}

/** Links to them are looked for in their own folders, and in `roots`. */
export async function programsAmong(executables: string[], roots: string[]): Promise<Program[]> {
  const files = [...new Set(executables)].filter((path) => !LIBRARY.test(path)).sort();
  const byFile = new Map<string, Program>();
  const byContent = new Map<string, Program>();
  for (const path of files) {
    await nextTurn();
    const [stats, head] = [statsOf(path), tryOn(path, headOf)];
    const isBinary = head?.startsWith("\x7fELF");
    // Elsewhere a script is often a module, and it runs only as far as its interpreter may.
    if (!stats || (isBinary === false && !isCommandFolder(dirname(path)))) continue;
    const content = head ? `${stats.size}:${head}` : identityOf(stats);
    const twin = byContent.get(content);
    const isSame = (other: string): boolean =>
      statsOf(other)?.ino === stats.ino || readFileSync(other).equals(readFileSync(path));
    const program: Program = twin && tryOn(twin.files[0] ?? "", isSame) ? twin : { files: [], names: [] };
    program.files.push(path);
    program.names.push(path);
    byFile.set(path, program);
    byContent.set(content, program);
  }
  for (const folder of new Set([...roots, ...files.map((path) => dirname(path))].filter(isCommandFolder))) {
    await nextTurn();
    const links = (tryOn(folder, (path) => readdirSync(path, { withFileTypes: true })) ?? []).filter((entry) =>
      entry.isSymbolicLink(),
    );
    for (const link of links.map(({ name }) => `${folder}/${name}`))
      byFile.get(tryOn(link, (path) => realpathSync.native(path)) ?? "")?.names.push(link);
  }
  return [...new Set(byFile.values())];
}
