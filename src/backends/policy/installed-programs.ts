// Finds every program in the system's folders, not only those on PATH: /usr/lib holds hundreds.
import { execFile } from "node:child_process";
import { closeSync, openSync, readdirSync, readFileSync, readSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { SpaceError } from "../../protocol/errors.ts";
import { identityOf, statsOf, tryOn } from "./space-tree.ts";

/** One program: the `files` that hold it, by hard link or copy, and all `names`, which are paths and include links. */
export type Program = { files: string[]; names: string[] };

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

/** `find` is several times as fast as a walk from here. No space can enter a folder that is root's alone. */
function executablesIn(roots: string[]): Promise<string[]> {
  const closed = ["-type", "d", "-user", "0", "!", "-perm", "-001", "-prune"];
  const command = [...roots, "-mindepth", "1", ...closed, "-o", "-type", "f", "-perm", "/111", "-print0"];
  return new Promise((resolve, reject) =>
    execFile("find", command, { env: { PATH: "/usr/bin:/bin" }, maxBuffer: 2 ** 28 }, (error, output, complaints) => {
      const isComplete = !error || (error.code === 1 && /^(.*(Permission denied|No such file.*)\n)+$/.test(complaints));
      if (isComplete) return resolve(output.split("\0").slice(0, -1));
      const problem = `policy.commands needs a list of this machine's programs. ${complaints || error.message}`;
      reject(new SpaceError("policy_unenforceable", problem, "Check that findutils is installed."));
    }),
  );
}

async function scan(roots: string[]): Promise<Program[]> {
  const files = [...new Set(await executablesIn(roots))].filter((path) => !LIBRARY.test(path)).sort();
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

const scans = new Map<string, { stamp: string; programs: Promise<Program[]> }>();

/** A scan takes a second or so, and is kept until the folders change that installing a program touches. */
export function installedPrograms(roots: string[]): Promise<Program[]> {
  const signs = roots.flatMap((root) =>
    ["", "/bin", "/sbin", "/lib", "/libexec", "/local/bin", "/local/sbin"].map((part) => root + part),
  );
  const stamp = [...signs, "/var/lib/dpkg/status"].map((path) => statsOf(path)?.mtimeMs).join();
  const key = roots.join("\0");
  const known = scans.get(key);
  if (known?.stamp === stamp) return known.programs;
  const programs = scan(roots);
  scans.set(key, { stamp, programs });
  programs.catch(() => scans.delete(key));
  return programs;
}
