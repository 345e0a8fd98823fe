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

/** Nothing if the rules ask for no tool. */
export function askedBy({ ask, askDestructive }: ToolRules = {}): ToolTest | undefined {
  if (!ask && !askDestructive) return undefined;
  const isNamed = toolMatcher(ask);
  return (entry) => isNamed(entry) || (askDestructive === true && entry.tool.annotations?.destructiveHint === true);
}

/** Looking for slips is a courtesy, and must not hold up the host. */
const MAX_COMPARISONS = 50_000;

function meantBy(glob: string, entries: readonly Entry[]): string | undefined {
  const stem = glob.trim().replace(/\.?\*$/, "");
  const namespaceOf = ({ name }: Entry): string => name.split(".")[0] ?? "";
  const whole = entries.flatMap((entry) => [entry.name, namespaceOf(entry)]).find((name) => isMisspelling(stem, name));
  const member = entries.find(({ name }) => isMisspelling(stem, name.slice(name.indexOf(".") + 1)))?.name;
  return (whole ?? member)?.concat(glob.trim().slice(stem.length));
}

/** A slip would let a tool through, or keep a secret from it. A name like no tool's is fine: a policy may serve many spaces. */
export function refuseMisspelt(option: string, globs: readonly string[] | undefined, entries: readonly Entry[]): void {
  for (const glob of globs?.slice(0, MAX_COMPARISONS / entries.length) ?? []) {
    if (entries.some(toolMatcher([glob]))) continue;
    const meant = meantBy(glob, entries);
    const advice = /[?[{|,!]/.test(glob) ? "The only wildcard is *." : meant && `Did you mean "${meant}"?`;
    if (advice) throw new SpaceError("invalid_policy", `${option} has "${glob}", which names no tool. ${advice}`);
  }
}

const needApproval = new WeakMap<readonly Entry[], boolean>();

/** Whether any call might wait for approval. */
export function mayAsk(entries: readonly Entry[], asks: ToolTest | undefined): boolean {
  if (!needApproval.has(entries))
    needApproval.set(
      entries,
      entries.some(({ tool }) => tool.needsApproval),
    );
  return asks !== undefined || needApproval.get(entries) === true;
}
