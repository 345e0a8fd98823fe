// Reads a tenant's events as episodes: what a run called, and which searches led to it.
import type { RunEvent, SearchEvent, TenantEvent } from "../protocol/history.ts";
import { BUILT_INS } from "../tools/built-ins.ts";
import { keepLatest } from "./keep-latest.ts";

export type Stamped<Event> = Event & Pick<TenantEvent, "id" | "time" | "spaceId">;

/** A search that was followed by a successful call. `id` is that of the search's event. */
export type Lesson = { id: number; query: string; tool: string };

export type Episode = {
  run: Stamped<RunEvent>;
  /** Those that it called with success, each once, in order, and without the built-ins. */
  tools: string[];
  /** It completed, and none of its calls failed. */
  isClean: boolean;
  /** It is a space's first, as far as is known, so it cannot have leant on an earlier one's variables or files. */
  isFirst: boolean;
  lessons: Lesson[];
};

/** `isStale` once a run has called tools without it. */
type OpenSearch = Stamped<SearchEvent> & { isStale?: true };
type Trail = { searches: OpenSearch[]; hasRun: boolean };

const MOST_SPACES = 2000;
const MOST_OPEN_SEARCHES = 5;
/** A run that starts later than this is not about a search. */
const SEARCH_LIFE = 10 * 60_000;

/** The tools that answered each search. */
function answers(searches: OpenSearch[], tools: string[]): string[][] {
  const answered = searches.map(({ found }) => tools.filter((tool) => found.includes(tool)));
  // A tool that no search found may be what the last one missed.
  const unexplained = tools.find((tool) => !answered.flat().includes(tool));
  const last = answered.at(-1);
  if (unexplained && last?.length === 0 && !searches.at(-1)?.isStale) last.push(unexplained);
  // One that found nothing was asked again in other words.
  for (let at = searches.length - 2; at >= 0; at--)
    if (searches[at]?.found.length === 0 && !searches[at]?.isStale) answered[at] = answered[at + 1] ?? [];
  return answered;
}

export class Episodes {
  readonly #trails = new Map<string, Trail>();

  search(search: Stamped<SearchEvent>): void {
    const trail = this.#trailOf(search.spaceId);
    trail.searches = [...trail.searches, search].slice(-MOST_OPEN_SEARCHES);
  }

  /** Nothing for a run that called no tool. */
  end(run: Stamped<RunEvent>): Episode | undefined {
    const trail = this.#trailOf(run.spaceId);
    const isFirst = !trail.hasRun;
    trail.hasRun = true;
    const tools = run.tools?.filter((tool) => !BUILT_INS.has(tool)) ?? [];
    if (tools.length === 0) return undefined;

    const searches = trail.searches.filter(({ time }) => time >= run.time - run.duration - SEARCH_LIFE);
    const answered = answers(searches, tools);
    const lessons = searches.flatMap(({ id, query }, at) => (answered[at] ?? []).map((tool) => ({ id, query, tool })));
    trail.searches = searches.filter((_, at) => !answered[at]?.length).map((open) => ({ ...open, isStale: true }));
    return { run, tools, isClean: run.status === "completed" && !run.failedCalls, isFirst, lessons };
  }

  #trailOf(spaceId: string): Trail {
    return keepLatest(this.#trails, spaceId, this.#trails.get(spaceId) ?? { searches: [], hasRun: false }, MOST_SPACES);
  }
}
