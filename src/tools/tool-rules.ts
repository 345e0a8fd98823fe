// The globs by which a policy or a secret names tools.
import { SpaceError } from "../protocol/errors.ts";
import { globMatcher } from "../protocol/glob.ts";
import { isMisspelling } from "../protocol/nearest.ts";
import type { ToolRules } from "../protocol/policy.ts";
import type { Entry } from "./entry.ts";

export type ToolTest = (entry: Entry) => boolean;

/** By a tool's own name or its identifier. A namespace's name stands for all of its tools. */
export function toolMatcher(globs: readonly string[] = []): ToolTest {
  const matches = globMatcher(globs.flatMap((glob) => [glob, `${glob}.*`]));
  const known = new WeakMap<Entry, boolean>();
  return (entry) => {
    let isMatch = known.get(entry);
    if (isMatch === undefined) {
      isMatch = matches(entry.name) || matches(entry.identifier);
      known.set(entry, isMatch);
    }
    return isMatch;
  };
}

/** The built-ins do nothing that the code could not do itself, so `allow` need not name them. */
export function permittedBy({ allow, deny }: ToolRules): ToolTest {
  const [isAllowed, isDenied] = [toolMatcher(allow ?? ["*"]), toolMatcher(deny)];
  return (entry) => (entry.isBuiltIn || isAllowed(entry)) && !isDenied(entry);
}

/** A slip in `deny` or `ask` would let a tool through. A name like no tool's is fine: one policy may serve many spaces. */
export function refuseMisspelt(rules: ToolRules, entries: readonly Entry[]): void {
  for (const list of ["deny", "ask"] as const) {
    for (const glob of rules[list] ?? []) {
      if (entries.some(toolMatcher([glob]))) continue;
      const stem = glob.replace(/\.?\*$/, "");
      const near = entries
        .flatMap(({ name }) => [name, name.split(".")[0] ?? ""])
        .find((name) => isMisspelling(stem, name));
      if (near === undefined) continue;
      const meant = near + glob.slice(stem.length);
      throw new SpaceError(
        "invalid_policy",
        `policy.tools.${list} has "${glob}", which names no tool. Did you mean "${meant}"?`,
      );
    }
  }
}
