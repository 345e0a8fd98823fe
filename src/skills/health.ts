// Whether a skill still fits the tools of a space.
import type { Skill } from "../protocol/skills.ts";
import type { Catalog } from "../tools/catalog.ts";
import { breakingChanges } from "../tools/changes.ts";
import type { Contract } from "../tools/contract.ts";
import { isMigrated } from "../tools/migration.ts";
import type { StoredSkill } from "./read-skill.ts";

type Problem = { text: string; breaks: boolean };
export type FindSkill = (name: string) => Promise<StoredSkill | undefined>;

const MOST_PROBLEMS = 50;
const MOST_LOOKUPS = 500;

function problemsWith(contract: Contract, catalog: Catalog): Problem[] {
  const { name } = contract;
  const [entry, namespace] = [catalog.peek(name), catalog.namespaceOf(name)];
  if (!entry && namespace?.isLoaded === false)
    return [{ text: `${name} could not be checked. ${namespace.problems[0]}`, breaks: false }];
  if (!entry) return [{ text: `${name} was removed, or is not among this space's tools.`, breaks: true }];
  if (!catalog.permits(entry)) return [{ text: `${name} is denied by policy.tools.`, breaks: true }];
  const { input, output } = breakingChanges(contract, entry);
  const { version } = entry.tool;
  const hasVersions = contract.version !== undefined && version !== undefined && contract.version !== version;
  const subject = hasVersions ? `${name} (version ${contract.version}, now ${version})` : name;
  const changes = [...(isMigrated(contract, entry) ? [] : input), ...output];
  return [
    ...changes.map((change) => ({ text: `${subject}: ${change}.`, breaks: true })),
    ...(entry.deprecation === undefined
      ? []
      : [{ text: `${name} is deprecated. ${entry.deprecation}`.trim(), breaks: false }]),
  ];
}

/** A skill is as well as those that it uses, which may have been saved again since. */
export async function healthOf(
  skill: StoredSkill,
  catalog: Catalog,
  find: FindSkill,
): Promise<Pick<Skill, "tools" | "status" | "problems">> {
  const [tools, problems] = [new Set<string>(), [] as Problem[]];
  const reached = new Map([[skill.folder, skill]]);
  let lookups = 0;
  for (const each of reached.values()) {
    const add = ({ text, breaks }: Problem): unknown =>
      problems.push({ text: each === skill ? text : `In the skill ${each.name}, which it uses: ${text}`, breaks });
    for (const contract of each.contracts) {
      tools.add(contract.name);
      problemsWith(contract, catalog).forEach(add);
    }
    for (const name of each.uses) {
      if (++lookups > MOST_LOOKUPS) break;
      const used = await find(name);
      if (!used) add({ text: `It uses the skill ${name}, which is missing or broken.`, breaks: true });
      else if (!reached.has(used.folder)) reached.set(used.folder, used);
    }
  }
  problems.sort((a, b) => Number(b.breaks) - Number(a.breaks));
  return {
    tools: [...tools].sort(),
    status: problems[0]?.breaks ? "outdated" : "ok",
    problems: problems.slice(0, MOST_PROBLEMS).map(({ text }) => text),
  };
}
