// Turns rules on the host's paths into the mounts that enforce them, at every place where the space sees each.
import type { Stats } from "node:fs";
import { SpaceError } from "../../protocol/errors.ts";
import { identityOf, statsOf } from "../file-stats.ts";
import { foldersAbove, isWithin } from "../paths.ts";
import { isOnHost, type SpaceTree, type View } from "./space-tree.ts";

/** `program` is read-only and may start; `refused` is a program that may not. Where two meet, the later wins. */
const STRICTNESS = ["writable", "readOnly", "program", "refused", "hidden"] as const;

export type Access = (typeof STRICTNESS)[number];

/** `source` is a path on the host, or below a view in memory. */
export type Rule = { source: string; access: Access };

/** A mount at `target`, of what is there already or of something in its stead. What is in memory has no `stats`. */
export type Guard = Rule & { target: string; view: View; isFolder: boolean; stats: Stats | undefined };

/** Each costs a mount and a descriptor, and bubblewrap reads the whole table of mounts for every new one. */
const MAX_GUARDS = 1000;

function accessByPlace(rules: Rule[], tree: SpaceTree): Map<string, Access> {
  const places = new Map<string, Access>();
  for (const { source, access } of rules.toSorted(
    (a, b) => STRICTNESS.indexOf(a.access) - STRICTNESS.indexOf(b.access),
  )) {
    const inner = access === "writable" ? [] : tree.views.filter((view) => isWithin(view.source, source));
    for (const place of [...tree.placesOf(source), ...inner.map(({ target }) => target)]) places.set(place, access);
  }
  return places;
}

function isLost({ access, source, stats, view }: Guard): boolean {
  // The system's refused programs are too many to look at before every run.
  const matters = access === "hidden" || access === "readOnly" || (access === "refused" && view.kind === "mount");
  const now = matters && stats && statsOf(source);
  if (!now) return false;
  // A mount of the file itself keeps its inode from being used again, and a birth time may change on overlayfs.
  return access === "readOnly" ? now.ino !== stats.ino : identityOf(now) !== identityOf(stats);
}

/** A guard belongs to a file, not to its name: when the host saves a new file over a guarded one, the kernel drops it. */
export function uncoveredError(guards: Guard[]): SpaceError | undefined {
  const lost = guards.find(isLost);
  if (!lost) return undefined;
  const verb = lost.access === "hidden" ? "hide" : "guard";
  const problem = `The space was ended, since ${lost.target} was replaced on the host and the policy could no longer ${verb} it.`;
  return new SpaceError("space_failed", `${problem} Create a new space.`);
}

/** Outermost first. */
export function guardsFor(rules: Rule[], tree: SpaceTree): Guard[] {
  const guards = new Map<string, Guard>();
  const add = (target: string, access: Access): void => {
    const [view, source] = [tree.viewOf(target), tree.sourceOf(target)];
    if (!view || source === undefined) return;
    const stats = tree.statsOf(target);
    if (!stats && isOnHost(view)) {
      const problem = `${target} cannot be guarded: it is not on the host yet, or its path is not valid UTF-8.`;
      throw new SpaceError("policy_unenforceable", problem, "Create it in the mounted folder first, or rename it.");
    }
    guards.set(target, { source, target, view, access, stats, isFolder: tree.kindOf(target) === "folder" });
  };
  const isWritable = (path: string): boolean => {
    const view = tree.viewOf(path);
    const nearest = [path, ...foldersAbove(path)].map((way) => guards.get(way)).find((guard) => guard?.view === view);
    return view?.writable === true && (nearest?.access ?? "writable") === "writable";
  };
  for (const [target, access] of [...accessByPlace(rules, tree)].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const above = foldersAbove(target).reverse();
    if (above.some((folder) => guards.get(folder)?.access === "hidden")) continue;
    if (access === "readOnly" && !isWritable(target)) continue;
    if (access === "writable" && (isWritable(target) || !tree.viewOf(target)?.writable)) continue;
    // A mount point cannot be renamed away, so each folder on the way becomes one too.
    const top = tree.viewOf(target)?.target ?? target;
    for (const folder of above)
      if (folder.length > top.length && !guards.has(folder) && isWritable(folder)) add(folder, "writable");
    add(target, access);
  }
  const count = [...guards.values()].filter(({ access }) => access !== "refused").length;
  if (count > MAX_GUARDS) {
    throw new SpaceError(
      "policy_unenforceable",
      `${count} paths would have to be guarded, and a space can have ${MAX_GUARDS}.`,
      "Name folders in policy.files in place of their files, mount a narrower folder, or lift protections with policy.files.writable.",
    );
  }
  // A sandbox keeps its guards for life, and a listing may be large.
  return [...guards.values()].map((guard) => ({ ...guard, view: { ...guard.view, listing: undefined } }));
}
