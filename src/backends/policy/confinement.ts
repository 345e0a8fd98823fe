// All that policy.commands and policy.files ask of a backend, in terms of mounts.
import { createHash } from "node:crypto";
import { posix } from "node:path";
import { WORKSPACE } from "../../protocol/layout.ts";
import type { SandboxSpec } from "../backend.ts";
import { identityOf } from "../file-stats.ts";
import { isWithin } from "../paths.ts";
import { commandRules } from "./command-rules.ts";
import { coveredBy, fileRules, type Needs } from "./file-rules.ts";
import { type Guard, guardsFor } from "./guards.ts";
import type { SpaceTree } from "./space-tree.ts";

export type Confinement = {
  /** Equal for confinements that are interchangeable. */
  key: string;
  guards: Guard[];
  /** Files that must be in memory before the guards go up, by their paths in the space. */
  contents: Map<string, Uint8Array>;
  /** The names, as given, of the initial files that `contents` stands for. */
  placed: string[];
  /** With a list of allowed programs, nothing that the space can write or that a mount holds may be executed. */
  noExec: boolean;
  /** The script that stands in for a refused program. */
  refusal: string;
};

export const UNCONFINED: Confinement = {
  key: "",
  guards: [],
  contents: new Map(),
  placed: [],
  noExec: false,
  refusal: "",
};

/** What must be in a folder before the sandbox starts, by paths in the space: a file's content, or nothing for a folder. */
export type Seed = Map<string, Uint8Array | string | undefined>;

/** For the space's own folder at `target`. */
export function seedOf({ guards, contents }: Confinement, target: string): Seed {
  const own = guards.filter(({ view }) => view.kind === "memory" && view.target === target);
  const seed: Seed = new Map(own.map((guard) => [guard.target, guard.isFolder ? undefined : ""]));
  const hidden = own.filter(({ access }) => access === "hidden");
  const isIn =
    (path: string): ((guard: Guard) => boolean) =>
    (guard) =>
      isWithin(path, guard.target);
  for (const [path, content] of contents) if (own.some(isIn(path)) && !hidden.some(isIn(path))) seed.set(path, content);
  return seed;
}

const LISTED_PROGRAMS = 30;

function refusalScript(allow: string[] | undefined): string {
  const listed = ["bash", "bun", "python3", ...(allow ?? []).slice(0, LISTED_PROGRAMS)];
  const advice = allow ? `It allows ${[...new Set(listed)].join(", ")}.` : "Do the work another way.";
  const quoted = `'${advice.replaceAll("'", "'\\''")}'`;
  return `#!/bin/bash\nprintf '%s is not allowed by policy.commands. %s\\n' "\${0##*/}" ${quoted} >&2\nexit 126\n`;
}

/** A writable mount has protections by default. */
export const isConfined = ({ commands, files, mounts }: SandboxSpec): boolean =>
  Boolean(commands || files || mounts.some(({ writable }) => writable));

/** `onDisk` are the guarded initial files of a space that wakes, whose content is there already. */
export async function confine(
  spec: SandboxSpec,
  onDisk: string[] | undefined,
  tree: SpaceTree,
  needs: Needs,
): Promise<Confinement> {
  const { commands = {}, files = {} } = spec;
  const initialFiles = onDisk ? Object.fromEntries(onDisk.map((path) => [path, ""])) : (spec.initialFiles ?? {});
  const initial = Object.entries(spec.files ? initialFiles : {}).map(([name, content]) => ({
    name,
    content,
    path: tree.resolve(posix.resolve(WORKSPACE, name)).path,
  }));
  for (const { path } of initial) if (!tree.kindOf(path) && tree.viewOf(path)?.writable) tree.add(path, "file");
  const runtimes = needs.runtimes.map((path) => tree.resolve(path).path);
  const rules = [...fileRules(files, tree, { ...needs, runtimes }), ...(await commandRules(commands, tree, runtimes))];
  const guards = guardsFor(rules, tree);
  const noExec = commands.allow !== undefined;
  const isGuarded = coveredBy(guards.filter(({ access }) => access !== "writable").map(({ target }) => target));
  const placed = initial.filter(
    ({ path }) => tree.viewOf(path)?.kind === "memory" && tree.kindOf(path) === "file" && isGuarded(path),
  );
  const contents = new Map(placed.map(({ path, content }) => [path, Buffer.from(content)]));
  const refusal = refusalScript(commands.allow);

  const mounts = guards.map(({ target, access, isFolder, stats }) => [
    target,
    access,
    isFolder,
    stats && identityOf(stats),
  ]);
  const sizes = [...contents].map(([path, { length }]) => [path, length]);
  const hash = createHash("sha256").update(JSON.stringify([mounts, sizes, noExec, refusal]));
  for (const content of contents.values()) hash.update(content);
  return { key: hash.digest("hex"), guards, contents, placed: placed.map(({ name }) => name), noExec, refusal };
}
