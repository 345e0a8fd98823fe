// policy.files, and the protection that a writable mount has by default, as rules on the host's paths.
import { posix } from "node:path";
import { SpaceError } from "../../protocol/errors.ts";
import { GUEST_ROOT } from "../../protocol/layout.ts";
import { HOME } from "../../protocol/package-homes.ts";
import type { FileRules } from "../../protocol/policy.ts";
import { identityOf, statsOf } from "../file-stats.ts";
import { foldersAbove, isWithin } from "../paths.ts";
import type { Rule } from "./guards.ts";
import { inSpace, invalid } from "./patterns.ts";
import { protectedPaths } from "./protected-paths.ts";
import type { SpaceTree } from "./space-tree.ts";

type List = keyof FileRules;

/** A path that a list names, with its links followed. */
type Named = { list: List; given: string; path: string; links: string[] };

const unenforceable = ({ list, given }: Named, problem: string, fix: string): SpaceError =>
  new SpaceError("policy_unenforceable", `policy.files.${list} has "${given}", but ${problem}.`, fix);

/** All that is in a folder is the folder, which also covers what it gains later. */
const ALL_INSIDE = /(\/\*\*)+(\/\*)?$/;

function namedBy(list: List, policy: FileRules, tree: SpaceTree): Named[] {
  return (policy[list] ?? []).flatMap((given) => {
    const pattern = inSpace(`policy.files.${list}`, given, tree).replace(ALL_INSIDE, "") || "/";
    return tree.expand(pattern).map((path) => ({ list, given, ...tree.resolve(path) }));
  });
}

/** Whether a path is one of these, or in one. */
export function coveredBy(paths: Iterable<string | undefined>): (path: string) => boolean {
  const set = new Set(paths);
  return (path) => set.has("/") || [path, ...foldersAbove(path)].some((way) => set.has(way));
}

/** A mount needs something to cover. In memory that can be made; a host folder is never written to. */
function ensureExists(named: Named, tree: SpaceTree, isReadOnly: (path: string) => boolean): boolean {
  const { list, given, path, links } = named;
  const view = tree.viewOf(path);
  const kind = tree.kindOf(path);
  if (kind) return kind !== "link";
  if (view?.kind === "memory") {
    if (foldersAbove(path).some((folder) => tree.kindOf(folder) === "file"))
      throw unenforceable(named, "a file stands where it needs a folder", "Check the path.");
    tree.add(path, /[/*]$/.test(given) ? "folder" : "file");
    return true;
  }
  const isMoot = list === "hidden" ? links.length > 0 : !view?.writable || isReadOnly(posix.dirname(path));
  if (view?.kind !== "mount" || isMoot || given.includes("*")) return false;
  throw unenforceable(
    named,
    `${tree.sourceOf(path)} does not exist, and in a mount only what exists can be guarded`,
    `Create it first, name its folder, or write "${given}*" to take whatever is there at the start.`,
  );
}

function checkHidden({ given, path }: Named, tree: SpaceTree, runtimes: string[]): void {
  const source = tree.sourceOf(path);
  const views = tree.views.filter(({ kind }) => kind !== "image");
  const alias = views.find((view) => source !== undefined && isWithin(view.source, source))?.target;
  const needed =
    [...views.map(({ target }) => target), ...runtimes, HOME].find((way) => isWithin(way, path)) ??
    ["/proc", "/dev", GUEST_ROOT].find(
      (folder) => isWithin(folder, path) || (isWithin(path, folder) && tree.viewOf(path)?.kind !== "memory"),
    ) ??
    alias;
  if (needed === undefined) return;
  const fix = tree.viewOf(needed)?.kind === "mount" ? "Leave that mount out, or hide paths in it." : "Hide less.";
  throw invalid("policy.files.hidden", given, `which would hide ${needed}, and the space needs that`, fix);
}

/** A guard covers one name of a file, so its other names in the mounts get the same. */
function hardLinks(rules: Rule[], tree: SpaceTree): Rule[] {
  const folders = tree.views.flatMap(({ listing }) => [...(listing?.folders ?? [])]);
  const filesIn = (chosen: typeof folders): string[] =>
    chosen.flatMap(([folder, entries]) =>
      entries.filter((entry) => entry.isFile()).map(({ name }) => `${folder}/${name}`),
    );
  return (["readOnly", "hidden"] as const).flatMap((access) => {
    const sources = rules.filter((rule) => rule.access === access).map(({ source }) => source);
    if (sources.length === 0) return [];
    const isCovered = coveredBy(sources);
    const outside = folders.filter(([folder]) => !isCovered(folder));
    if (outside.length === 0) return [];
    // Git's objects are many, are shared between local clones, and are never run.
    const inside = folders.filter(
      ([folder]) => isCovered(folder) && (access === "hidden" || !/\.git\/(.+\/)?objects/.test(folder)),
    );
    const shared = [...sources, ...filesIn(inside)].flatMap((path) => statsOf(path) ?? []);
    const identities = new Set(shared.filter((stats) => stats.isFile() && stats.nlink > 1).map(identityOf));
    if (identities.size === 0) return [];
    return filesIn(outside).flatMap((source) => {
      const stats = isCovered(source) ? undefined : statsOf(source);
      return stats && identities.has(identityOf(stats)) ? [{ source, access }] : [];
    });
  });
}

export type Needs = {
  /** Paths in the space that it cannot run without. */
  runtimes: string[];
  /** Paths on the host that it runs itself, which nothing makes writable. */
  runOnHost: string[];
};

export function fileRules(policy: FileRules, tree: SpaceTree, { runtimes, runOnHost }: Needs): Rule[] {
  tree.add(HOME, "folder");
  const [readOnly = [], hidden = [], writable = []] = (["readOnly", "hidden", "writable"] as const).map((list) =>
    namedBy(list, policy, tree),
  );
  for (const named of hidden) checkHidden(named, tree, runtimes);
  const isReadOnly = coveredBy(readOnly.map(({ path }) => path));
  const asked: Rule[] = [];
  // Longest first, so that a path which is to hold another is made as a folder.
  for (const named of [...readOnly, ...hidden].sort((a, b) => b.path.length - a.path.length)) {
    const loose = named.links.find((link) => tree.viewOf(link)?.writable && !isReadOnly(link));
    if (loose && named.list === "readOnly")
      throw unenforceable(
        named,
        `${loose} is a symbolic link, which could be replaced`,
        `Name its folder, or ${named.path}.`,
      );
    if (!ensureExists(named, tree, isReadOnly)) continue;
    const inner = tree.views.filter((view) => view.writable && isWithin(view.target, named.path));
    for (const source of [tree.sourceOf(named.path), ...inner.map((view) => view.source)])
      if (source !== undefined) asked.push({ source, access: named.list === "hidden" ? "hidden" : "readOnly" });
  }

  const isFixed = coveredBy([...asked.map(({ source }) => source), ...runOnHost]);
  const lifted = writable.flatMap(({ given, path, links }) => {
    const source = tree.sourceOf(path);
    const inner = tree.views.filter(({ target }) => isWithin(target, path)).map((view) => view.source);
    const isStuck = source !== undefined && (isFixed(source) || !tree.viewOf(path)?.writable);
    if (isStuck && !given.includes("*")) {
      const fix =
        "It lifts only a default protection, as on .git: not readOnly, hidden, a read-only mount or what runs this library.";
      throw invalid("policy.files.writable", given, "which is read-only for another reason", fix);
    }
    return isStuck ? [] : [source ?? [], inner, links.flatMap((link) => tree.sourceOf(link) ?? [])].flat();
  });
  const isLifted = coveredBy(lifted);
  const byDefault = tree.views.flatMap(({ source, writable, listing }) =>
    writable && listing ? protectedPaths(source, listing, isLifted) : [],
  );
  // What a closed folder holds is unknown, and its owner could open it again.
  const closed = tree.views.flatMap(({ listing }) => listing?.closed ?? []);
  const rules = [...asked, ...byDefault.map((source): Rule => ({ source, access: "readOnly" }))];
  const opened = lifted.filter((source) => !isFixed(source) && statsOf(source)?.isSymbolicLink() === false);
  return [
    ...rules,
    ...hardLinks(rules, tree),
    ...[...runOnHost, ...closed].map((source): Rule => ({ source, access: "readOnly" })),
    ...opened.map((source): Rule => ({ source, access: "writable" })),
  ];
}
