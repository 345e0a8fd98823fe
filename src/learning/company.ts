// Which tools are called together, or one after another.
import type { Episode } from "./episodes.ts";
import { keepLatest } from "./keep-latest.ts";

/** A run's tools, and those of its space's next run. */
type Step = { id: number; time: number; spaceId: string; tools: string[]; next?: string[] };

const MOST_STEPS = 5000;
/** A prediction rests on so many of a tool's latest runs, so it follows a change of habit. */
const SAMPLE = 100;
/** A run that comes later than this is another job. */
const LONGEST_PAUSE = 30 * 60_000;
/** A tool that came earlier in a run belongs to the same job, but is less likely to be next. */
const EARLIER_WEIGHT = 0.5;
const LEAST_SHARE = 0.2;

const ranked = (scores: Map<string, number>): string[] => [...scores].sort((a, b) => b[1] - a[1]).map(([tool]) => tool);

export class Company {
  #steps: Step[] = [];
  readonly #latest = new Map<string, Step>();

  add({ run: { id, time, duration, spaceId }, tools }: Episode): void {
    const [step, previous] = [{ id, time, spaceId, tools }, this.#latest.get(spaceId)];
    if (previous && time - duration - previous.time <= LONGEST_PAUSE) previous.next = tools;
    keepLatest(this.#latest, spaceId, step, MOST_STEPS);
    if (this.#steps.push(step) > MOST_STEPS) this.#steps.splice(0, MOST_STEPS / 10);
  }

  forget(before: number): void {
    this.#steps = this.#steps.filter(({ id }) => id >= before);
    for (const [spaceId, { id }] of this.#latest) if (id < before) this.#latest.delete(spaceId);
  }

  /** Likeliest first. A space that has called nothing gets the tools that most runs call. */
  nextIn(spaceId: string): string[] {
    const called = this.#latest.get(spaceId)?.tools;
    if (called) return this.after(called);
    const runs = new Map<string, number>();
    for (const { tools } of this.#steps) for (const tool of tools) runs.set(tool, (runs.get(tool) ?? 0) + 1);
    return ranked(runs);
  }

  /** Likeliest first, except that those which would be called again come last. */
  after(called: string[]): string[] {
    const scores = new Map<string, number>();
    for (const tool of called)
      for (const [other, share] of this.#sharesAfter(tool))
        if (share >= LEAST_SHARE) scores.set(other, (scores.get(other) ?? 0) + share);
    return ranked(scores).sort((a, b) => Number(called.includes(a)) - Number(called.includes(b)));
  }

  /** In what share of a tool's runs each tool came with it, or next. */
  #sharesAfter(tool: string): [string, number][] {
    const weights = new Map<string, number>();
    let runs = 0;
    for (let at = this.#steps.length - 1; at >= 0 && runs < SAMPLE; at--) {
      const { tools, next = [] } = this.#steps[at] as Step;
      const place = tools.indexOf(tool);
      if (place < 0) continue;
      runs++;
      const later = new Set([...tools.slice(place + 1), ...next]);
      for (const other of new Set([...later, ...tools.slice(0, place)]))
        weights.set(other, (weights.get(other) ?? 0) + (later.has(other) ? 1 : EARLIER_WEIGHT));
    }
    return Array.from(weights, ([other, weight]) => [other, weight / runs]);
  }
}
