// policy.commands, as rules on the files that hold programs.
import { basename } from "node:path";
import { SpaceError } from "../../protocol/errors.ts";
import { globMatcher } from "../../protocol/glob.ts";
import type { CommandRules } from "../../protocol/policy.ts";
import type { Program } from "../../protocol/steward.ts";
import { statsOf } from "../file-stats.ts";
import type { Rule } from "./guards.ts";
import { installedPrograms } from "./installed-programs.ts";
import { checkPattern, inSpace, invalid } from "./patterns.ts";
import type { SpaceTree } from "./space-tree.ts";

/** `sh` is what `system()` and the wrappers of `python3` and `tool` start. */
const RUNTIME_NAMES = ["bash", "sh", "bun", "python", "python3", "rg", "tool"];

/** Each is many programs in one file, and picks one by a name that its caller may choose. */
const MULTI_CALL = ["busybox", "toybox", "coreutils"];

/** The folder of a program's helpers: /usr/lib/git-core, /usr/libexec/gcc. */
const HELPERS = /^(?:image:)?\/usr(?:\/local)?\/lib(?:exec|64)?(?:\/\w+-linux-\w+)?\/([^/]+?)(?:-core|-[\d.]+)?\//;

const isPath = (entry: string): boolean => entry.includes("/");

/** What a list names: `paths` in the space, with their links followed, and programs by a name or by a file. */
function select(list: "allow" | "deny", entries: string[], tree: SpaceTree) {
  const option = `policy.commands.${list}`;
  const pathsOf = (entry: string): string[] =>
    tree.expand(inSpace(option, entry, tree)).map((path) => tree.resolve(path).path);
  for (const entry of entries) {
    checkPattern(option, entry);
    // A path may hold a space. One that leads nowhere is a command line, such as "rm -rf /".
    if (!/\s/.test(entry) || (isPath(entry) && pathsOf(entry).some((path) => tree.kindOf(path)))) continue;
    const [first] = entry.trim().split(/\s/);
    throw invalid(option, entry, "but a rule names a program and cannot limit its arguments", `Write "${first}".`);
  }
  const hasName = globMatcher(entries.filter((entry) => !isPath(entry)));
  const paths = entries.filter(isPath).flatMap((entry) => {
    const found = pathsOf(entry);
    if (entry.includes("*") || !found.some((path) => tree.kindOf(path) === "folder")) return found;
    const fix = `Write "${entry.replace(/\/?$/, "/*")}" for the programs in it.`;
    throw invalid(option, entry, "which is a folder", fix);
  });
  const sources = new Set(paths.map((path) => tree.sourceOf(path)));
  const has = ({ files, names }: Program): boolean =>
    names.some((name) => hasName(basename(name))) ||
    files.some((file) => sources.has(file)) ||
    files.every((file) => HELPERS.test(file) && hasName(HELPERS.exec(file)?.[1] ?? ""));
  return { paths, hasName, has };
}

type Selection = ReturnType<typeof select>;

/** In a mount a denied name is refused wherever it is, but only a path is allowed: a space may have chosen the names. */
function rulesInMounts(allowed: Selection | undefined, denied: Selection, tree: SpaceTree): Rule[] {
  const sourcesOf = (paths: string[]): string[] =>
    paths.flatMap((path) =>
      tree.viewOf(path)?.kind === "mount" && tree.kindOf(path) === "file" ? (tree.sourceOf(path) ?? []) : [],
    );
  const unsteady = [...(allowed?.paths ?? denied.paths)].find((path) => tree.viewOf(path)?.kind === "memory");
  if (unsteady) {
    const problem = `policy.commands names ${unsteady}, where the space itself decides what a file holds.`;
    throw new SpaceError(
      "policy_unenforceable",
      problem,
      "Mount the program's folder, or run a script by its interpreter.",
    );
  }
  const byName = tree.views.flatMap(({ source, target, listing }) =>
    [...(listing?.folders ?? [])].flatMap(([folder, entries]) =>
      entries
        .filter((entry) => !entry.isDirectory() && denied.hasName(entry.name))
        .map(({ name }) => tree.resolve(`${target}${folder.slice(source.length)}/${name}`).path),
    ),
  );
  const isExecutable = (source: string): boolean => ((statsOf(source)?.mode ?? 0) & 0o111) !== 0;
  const permitted = new Set(sourcesOf(allowed?.paths ?? []));
  const refused = [...sourcesOf(denied.paths), ...sourcesOf(byName).filter(isExecutable)];
  return [
    ...[...permitted].map((source): Rule => ({ source, access: "program" })),
    ...refused
      .filter((source) => !allowed || permitted.has(source))
      .map((source): Rule => ({ source, access: "refused" })),
  ];
}

/** `runtimes` are the paths in the space of the interpreters that it cannot run without. */
export async function commandRules(
  { allow, deny = [] }: CommandRules,
  tree: SpaceTree,
  runtimes: string[],
): Promise<Rule[]> {
  if (!allow && deny.length === 0) return [];
  const allowed = allow && select("allow", allow, tree);
  const denied = select("deny", deny, tree);
  const roots = tree.views.filter(({ kind }) => kind === "system").map(({ source }) => source);
  const programs = tree.programs ?? (await installedPrograms([...new Set(roots)]));
  const needed = new Set(runtimes.map((path) => tree.sourceOf(path)));
  const isNeeded = ({ files }: Program): boolean => files.some((file) => needed.has(file));
  const isCalled = ({ names }: Program, wanted: string[]): boolean =>
    names.some((name) => wanted.includes(basename(name)));

  const exact = deny.filter((entry) => !entry.includes("*"));
  const kept = programs.filter(isNeeded);
  const runtime = exact.find(
    (entry) => RUNTIME_NAMES.includes(basename(entry)) || kept.some(select("deny", [entry], tree).has),
  );
  if (runtime) {
    const problem = `policy.commands.deny has "${runtime}", which the space itself runs on.`;
    throw new SpaceError("policy_unenforceable", problem, `Take it out: ${RUNTIME_NAMES.join(", ")} always start.`);
  }

  const mayStart = (program: Program): boolean => {
    const family = MULTI_CALL.find((name) => isCalled(program, [name]));
    const check = (list: string, { hasName }: Selection): void => {
      if (!family || hasName(family)) return;
      const problem = `policy.commands.${list} covers a part of ${family}, which is ${program.names.length} programs in one file.`;
      throw new SpaceError(
        "policy_unenforceable",
        problem,
        `Add "${family}" to ${list} all of them, or install them apart.`,
      );
    };
    if (denied.has(program) && !isNeeded(program)) {
      check("deny", denied);
      return false;
    }
    if (!allowed) return true;
    if (allowed.has(program) || isNeeded(program)) {
      check("allow", allowed);
      return true;
    }
    // `env` only starts other programs, and most scripts begin with it.
    return !family && isCalled(program, [...RUNTIME_NAMES, "env"]);
  };
  const refused = programs.filter((program) => !mayStart(program)).flatMap(({ files }) => files);
  return [...refused.map((source): Rule => ({ source, access: "refused" })), ...rulesInMounts(allowed, denied, tree)];
}
