// The sequences of calls that keep succeeding.
import type { SkillEvent } from "../protocol/history.ts";
import type { Insights, SkillOffer } from "../protocol/insights.ts";
import { refuseTokens } from "../protocol/skills.ts";
import type { Episode, Stamped } from "./episodes.ts";
import { keepLatest } from "./keep-latest.ts";

type Example = { id: number; language: string; code: string; isFirst: boolean };
type Habit = { tools: string[]; runs: { id: number; isClean: boolean; usesSkill: boolean }[]; example?: Example };

const MOST_HABITS = 500;
/** Of a sequence's latest runs, at least so many, and such a share, must have succeeded. */
const [REMEMBERED_RUNS, LEAST_RUNS, LEAST_SHARE] = [100, 3, 0.8];
const MOST_OFFERS = 20;
const USES_SKILL = /["'/]skills\/[\w-]|\b(?:from|import) skills\b|\bload_skill\b/;
const PLACEHOLDER = /placeholder_\w+_[0-9a-f]{16}/;

/** Concurrent calls end in any order. */
const keyOf = (tools: string[]): string => JSON.stringify([...tools].sort());

/** History cuts long code, and hides secrets and personal data behind names that mean nothing in another space. */
function isRunnable(code: string): boolean {
  try {
    refuseTokens({ code });
  } catch {
    return false;
  }
  return !code.endsWith("…") && !PLACEHOLDER.test(code);
}

function nameFor(tools: string[]): string {
  const ends = [tools[0], tools.at(-1)].map((tool = "") => tool.slice(tool.lastIndexOf(".") + 1));
  const spaced = ends.join(" then ").replace(/(?<=[a-z])(?=[A-Z])/g, " ");
  const words = spaced.toLowerCase().match(/[a-z0-9]+/g) as string[];
  return words.join("_").replace(/^\d/, "call_$&").slice(0, 56).replace(/_$/, "");
}

function offerOf({ tools, runs }: Habit): SkillOffer | undefined {
  const clean = runs.filter(({ isClean }) => isClean).length;
  const keepsSucceeding = clean >= LEAST_RUNS && clean >= LEAST_SHARE * runs.length;
  return keepsSucceeding && !runs.some(({ usesSkill }) => usesSkill) ? { tools: [...tools], runs: clean } : undefined;
}

export class Habits {
  readonly #habits = new Map<string, Habit>();
  /** What each skill called when it was last saved. */
  readonly #saved = new Map<string, { id: number; tools: Set<string> }>();

  add({ run: { id, language, code }, tools, isClean, isFirst }: Episode): void {
    if (tools.length < 2) return;
    const key = keyOf(tools);
    const habit = keepLatest(this.#habits, key, this.#habits.get(key) ?? { tools, runs: [] }, MOST_HABITS);
    if (habit.runs.push({ id, isClean, usesSkill: USES_SKILL.test(code) }) > REMEMBERED_RUNS) habit.runs.shift();
    if (isClean && (isFirst || !habit.example?.isFirst) && isRunnable(code))
      habit.example = { id, language, code, isFirst };
  }

  noteSave({ id, name, tools }: Stamped<SkillEvent>): void {
    keepLatest(this.#saved, name, { id, tools: new Set(tools) }, MOST_HABITS);
  }

  /** Each id is that of the oldest event of its type that history still has. */
  forget(before: number, savesBefore: number): void {
    for (const [name, { id }] of this.#saved) if (id < savesBefore) this.#saved.delete(name);
    for (const [key, habit] of this.#habits) {
      habit.runs = habit.runs.filter(({ id }) => id >= before);
      if (habit.example && habit.example.id < before) habit.example = undefined;
      if (habit.runs.length === 0) this.#habits.delete(key);
    }
  }

  /** It holds no code, so any space may be told. */
  offerFor(tools: string[]): SkillOffer | undefined {
    const habit = this.#habits.get(keyOf(tools));
    return habit && offerOf(habit);
  }

  /** Those with a program that no skill was saved for, the most often run first. */
  offers(): Insights["skillOffers"] {
    const names = new Set(this.#saved.keys());
    const saved = [...this.#saved.values()];
    const isSaved = ({ tools }: Habit): boolean => saved.some((skill) => tools.every((tool) => skill.tools.has(tool)));
    return [...this.#habits.values()]
      .flatMap((habit) => {
        const offer = offerOf(habit);
        return offer && habit.example && !isSaved(habit) ? [{ ...habit.example, ...offer }] : [];
      })
      .sort((a, b) => b.runs - a.runs)
      .slice(0, MOST_OFFERS)
      .map(({ tools, runs, language, code }, at) => {
        // Saving one must not replace another.
        const name = names.has(nameFor(tools)) ? `${nameFor(tools)}_${at + 1}` : nameFor(tools);
        names.add(name);
        const description = `Calls ${tools.join(", then ")}.`.slice(0, 1024);
        return { tools, runs, skill: { name, description, language, code } };
      });
  }
}
