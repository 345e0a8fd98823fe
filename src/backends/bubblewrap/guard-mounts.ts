// A confinement's guards, as bubblewrap's mounts, and the files that those show in place of the real ones.
import { chmodSync, linkSync, readdirSync, readlinkSync, symlinkSync } from "node:fs";
import { basename, dirname } from "node:path";
import type { Confinement } from "../policy/confinement.ts";
import type { Guard } from "../policy/guards.ts";
import type { View } from "../policy/space-tree.ts";
import { makeFile, makeFolder } from "./runtime-folder.ts";

/** A place in the space, and the options that mount something there. */
export type Step = [target: string, options: string[]];

/** Where bubblewrap finds a view: as the space is to have it, or with its programs able to start. */
export type Locate = (view: View, executable?: boolean) => string;

/** An allow list refuses a thousand programs in /usr/bin. A folder of stand-ins takes one mount, and one for each that stays. */
function replaceFolder(refused: Guard[], copy: string, refusal: string, locate: Locate): Step[] | undefined {
  const [{ view, source, target }] = refused as [Guard];
  if (view.kind !== "system" || target === view.target) return undefined;
  const [folder, place] = [dirname(source), dirname(target)];
  const names = new Set(refused.map((guard) => basename(guard.target)));
  const others = readdirSync(folder, { withFileTypes: true }).filter(({ name }) => !names.has(name));
  const kept = others.filter((entry) => !entry.isSymbolicLink());
  if (kept.length + 1 >= names.size) return undefined;
  makeFolder(copy);
  for (const name of names) linkSync(refusal, `${copy}/${name}`);
  for (const entry of others) {
    const path = `${copy}/${entry.name}`;
    if (entry.isSymbolicLink()) symlinkSync(readlinkSync(`${folder}/${entry.name}`), path);
    else if (entry.isDirectory()) makeFolder(path);
    else linkSync(refusal, path);
  }
  const origin = locate(view) + folder.slice(view.source.length);
  return [
    [place, ["--ro-bind", copy, place]],
    ...kept.map(({ name }): Step => [`${place}/${name}`, ["--ro-bind", `${origin}/${name}`, `${place}/${name}`]]),
  ];
}

/** `folder` is the sandbox's own. `last` are the options that must follow every mount. */
export function guardMounts(
  { guards, refusal }: Confinement,
  folder: string,
  locate: Locate,
): { steps: Step[]; last: string[] } {
  const [closedFile, refusalFile] = [`${folder}/closed`, `${folder}/refusal`];
  if (guards.some(({ access }) => access === "hidden" || access === "refused")) {
    makeFile(refusalFile, refusal);
    makeFile(closedFile, "");
    chmodSync(closedFile, 0);
  }
  const byFolder = new Map<string, Guard[]>();
  for (const guard of guards.filter(({ access }) => access === "refused")) {
    const siblings = byFolder.get(dirname(guard.target)) ?? [];
    if (siblings.push(guard) === 1) byFolder.set(dirname(guard.target), siblings);
  }
  const replaced = [...byFolder.values()].map(
    (refused, index) =>
      replaceFolder(refused, `${folder}/programs-${index}`, refusalFile, locate) ??
      refused.map(({ target }): Step => [target, ["--ro-bind", refusalFile, target]]),
  );
  const steps = replaced.flat();
  const last: string[] = [];
  for (const { access, view, source, target, isFolder } of guards.filter(({ access }) => access !== "refused")) {
    const origin = locate(view, access === "program") + source.slice(view.source.length);
    // Bubblewrap has yet to make the mount points in a folder in memory.
    const isLate = isFolder && (access === "hidden" || (access === "readOnly" && view.kind === "memory"));
    if (isLate) last.push("--remount-ro", target);
    if (access !== "hidden")
      steps.push([target, [access === "writable" || isLate ? "--bind" : "--ro-bind", origin, target]]);
    else steps.push([target, isFolder ? ["--perms", "0000", "--tmpfs", target] : ["--ro-bind", closedFile, target]]);
  }
  return { steps, last };
}
