// A policy is matched against the image's files, not the host's. What it refuses or hides there is replaced in a layer.
import { WORKSPACE } from "../../protocol/layout.ts";
import type { Furnishing, Survey } from "../../protocol/steward.ts";
import type { SandboxSpec } from "../backend.ts";
import type { Listing } from "../listing.ts";
import type { CheckedMount } from "../mounts.ts";
import { inWorkspace, isWithin, WORKSPACE_ALIAS } from "../paths.ts";
import type { Confinement } from "../policy/confinement.ts";
import { IN_IMAGE, memoryView, mountViews, SpaceTree, type View } from "../policy/space-tree.ts";

/** A survey takes a second or so, and all of an image is read-only anyway. */
export const needsSurvey = ({ commands, files }: SandboxSpec): boolean =>
  commands !== undefined || (files?.hidden ?? []).some((path) => !isWithin(inWorkspace(path), WORKSPACE));

export function treeOf(
  survey: Survey | undefined,
  mounts: CheckedMount[],
  listings: Listing[],
  own: string[],
): SpaceTree {
  const views = [...mountViews(mounts, listings), ...own.map(memoryView)];
  if (!survey) return new SpaceTree(views, new Map([[WORKSPACE_ALIAS, WORKSPACE]]));
  const isShown = ([path]: [string, string]): boolean => !views.some(({ target }) => isWithin(path, target));
  const entries = survey.entries.filter(isShown);
  const inImage = entries
    .filter(([path, kind]) => path.lastIndexOf("/") === 0 && kind !== "link")
    .map(([target]): View => ({ kind: "image", source: IN_IMAGE + target, target, writable: false }));
  const programs = survey.programs.map(({ files, names }) => ({ files: files.map((path) => IN_IMAGE + path), names }));
  const tree = new SpaceTree([...views, ...inImage], new Map(survey.links.filter(isShown)), programs);
  for (const [path, kind] of entries) tree.add(path, kind);
  return tree;
}

export function coversIn({ guards, refusal }: Confinement): Furnishing["covers"] {
  const pathsOf = (wanted: string): string[] =>
    guards.filter(({ view, access }) => view.kind === "image" && access === wanted).map(({ target }) => target);
  const [refused, hidden] = [pathsOf("refused"), pathsOf("hidden")];
  return refused.length + hidden.length > 0 ? { refused, hidden, refusal } : undefined;
}
