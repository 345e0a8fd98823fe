// What the host would later execute unasked, were a space to change it: hooks, tasks, start-up files and settings.
import { readFileSync, realpathSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { statsOf, tryOn } from "../file-stats.ts";
import type { Listing } from "../listing.ts";
import { foldersAbove, isWithin } from "../paths.ts";

// biome-ignore format: a table
const PROTECTED_NAMES = new Set([
  ".git", ".hg", ".gitconfig", ".gitmodules", ".githooks", ".husky", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml",
  ".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json", ".vimrc", ".exrc", ".nvim.lua", ".dir-locals.el",
  ".claude", ".claude.json", ".codex", ".cursor", ".gemini", ".windsurf", ".continue", ".mcp.json", "agent-spaces.json",
  ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile",
  ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", "config.fish", ".envrc", ".direnv", ".ripgreprc",
]);

const MAX_SETTINGS_BYTES = 2 ** 20;

const realPath = (path: string): string[] => tryOn(path, (given) => [realpathSync(given)]) ?? [];

/** The paths that a file of git's gives, from `base`. The worst that a forged one does is to protect more. */
function pathsIn(file: string, pattern: RegExp, base: string): string[] {
  const stats = statsOf(file);
  if (!stats?.isFile() || stats.size > MAX_SETTINGS_BYTES) return [];
  const text = tryOn(file, (path) => readFileSync(path, "utf8")) ?? "";
  return [...text.matchAll(pattern)].flatMap(([, path = ""]) => realPath(resolve(base, path.trim())));
}

/** A repository's folder may lie elsewhere, and may take its hooks and settings from the working tree. */
function partsOfRepository(dotGit: string): string[] {
  const tree = dirname(dotGit);
  const own = [...realPath(dotGit), ...pathsIn(dotGit, /^gitdir: (.+)/g, tree)];
  const folders = [...own, ...own.flatMap((folder) => pathsIn(`${folder}/commondir`, /^(.+)/g, folder))];
  const named = folders.flatMap((folder) => [
    ...pathsIn(`${folder}/config`, /^[ \t]*(?:hookspath|fsmonitor)[ \t]*=[ \t]*"?([^"#;\n]+)/gim, tree),
    ...pathsIn(`${folder}/config`, /^[ \t]*path[ \t]*=[ \t]*"?([^"#;\n]+)/gim, folder),
  ]);
  return [...folders, ...named];
}

/** Paths on the host. One that `isLifted` is left out, with those that only it leads to. */
export function protectedPaths(source: string, { folders }: Listing, isLifted: (path: string) => boolean): string[] {
  const found = new Set<string>();
  const links: string[] = [];
  for (const [folder, entries] of folders) {
    // Packages often carry their authors' settings, which no editor opens.
    if (`${folder.slice(source.length)}/`.includes("/node_modules/")) continue;
    for (const entry of entries) {
      const { name } = entry;
      const path = `${folder}/${name}`;
      if (entry.isSymbolicLink()) links.push(path);
      if (!PROTECTED_NAMES.has(name.toLowerCase()) || isLifted(path)) continue;
      for (const part of [path, ...(name === ".git" ? partsOfRepository(path) : [])]) found.add(part);
    }
  }
  // A hook is often a link to a script in the project.
  const linked = links.filter((link) => [link, ...foldersAbove(link)].some((path) => found.has(path)));
  return [...found, ...linked.flatMap(realPath)].filter(
    (path) => !isWithin(source, path) && !isLifted(path) && statsOf(path)?.isSymbolicLink() === false,
  );
}
