// Tells a model when a program is worth keeping.
import type { Run } from "../protocol/run.ts";
import type { Skill } from "../protocol/skills.ts";
import type { ToolFinder } from "./describe-found.ts";
import type { Answer } from "./describe-run.ts";

type Offering = { tools: Pick<ToolFinder, "skillOffer">; skills: { list(): Promise<Skill[]> } };

const MOST_TOOLS = 20;

/** Gives a function that adds one line to a run's answer, once for each set of tools. */
export function skillOfferer(space: Offering): (answer: Answer) => Promise<Answer> {
  const settled = new Set<string>();

  async function offerFor({ status, calls }: Run): Promise<string | undefined> {
    const called = [...new Set(calls.map(({ tool }) => tool))].sort();
    if (status !== "completed" || called.length < 2 || called.length > MOST_TOOLS) return undefined;
    if (settled.has(called.join()) || calls.some(({ ok }) => !ok)) return undefined;
    const offer = await space.tools.skillOffer(called);
    if (!offer) return undefined;
    settled.add(called.join());
    const skills = await space.skills.list();
    if (skills.some(({ tools }) => offer.tools.every((tool) => tools.includes(tool)))) return undefined;
    return `These tools have succeeded together in ${offer.runs} runs. To reuse this program, save_skill it as a function with its values as parameters.`;
  }

  return async (answer) => {
    // The run has had its effects, so its answer must not be lost to a hint.
    const offer = answer.run && (await offerFor(answer.run).catch(() => undefined));
    return offer ? { ...answer, text: `${answer.text}\n${offer}` } : answer;
  };
}
