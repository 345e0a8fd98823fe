// What one tenant's history teaches. Nothing is stored: it is folded from the events, as far as they are kept.
import { setImmediate as nextTurn } from "node:timers/promises";
import type { TenantEvent } from "../protocol/history.ts";
import { InOrder } from "../protocol/in-order.ts";
import type { Insights } from "../protocol/insights.ts";
import type { TenantQuery } from "../protocol/queries.ts";
import { Company } from "./company.ts";
import { Episodes } from "./episodes.ts";
import { Failures } from "./failures.ts";
import { Habits } from "./habits.ts";
import { Lessons } from "./lessons.ts";

const TYPES = ["search", "run", "call", "skill"] as const;
const PAGE = 500;
/** Of each type, so that a flood of calls does not hide the runs. */
const MOST_READ = 5000;
/** How often it looks for what history has dropped. */
const FORGETTING_INTERVAL = 1000;
/** How long it may go without hearing of other replicas. */
const FRESH_FOR = 1000;

export class Learner {
  readonly lessons = new Lessons();
  readonly company = new Company();
  readonly habits = new Habits();
  readonly failures = new Failures();
  readonly #episodes = new Episodes();
  readonly #read: (query: TenantQuery) => Promise<TenantEvent[]>;
  #cursor = 0;
  #forgotAt = 0;
  readonly #readings = new InOrder();
  #queued: Promise<void> | undefined;
  #last: { revision: number; time: number; reading: Promise<void> } | undefined;

  constructor(read: (query: TenantQuery) => Promise<TenantEvent[]>) {
    this.#read = read;
  }

  /** Takes in all that has happened so far. Those who ask while it reads share the next reading. */
  catchUp(): Promise<void> {
    this.#queued ??= this.#readings.add(async () => {
      this.#queued = undefined;
      await this.#readOn();
      if (Math.abs(Date.now() - this.#forgotAt) >= FORGETTING_INTERVAL) await this.#forget();
    });
    return this.#queued;
  }

  /** The same, but while `revision` stays as it was, a recent reading will do. */
  catchUpTo(revision: number): Promise<void> {
    if (this.#last?.revision !== revision || Math.abs(Date.now() - this.#last.time) >= FRESH_FOR)
      this.#last = { revision, time: Date.now(), reading: this.catchUp() };
    return this.#last.reading;
  }

  insights(): Insights {
    return { skillOffers: this.habits.offers(), failingTools: this.failures.failing() };
  }

  async #readOn(): Promise<void> {
    const page = await this.#read({ types: TYPES, after: this.#cursor, limit: PAGE });
    const events = page.length < PAGE ? page : await this.#latest();
    for (const [at, event] of events.entries()) {
      if (at % PAGE === PAGE - 1) await nextTurn();
      this.#cursor = event.id;
      this.#add(event);
    }
  }

  /** When far behind. The types are read one by one, so what happens meanwhile is left for the next time. */
  async #latest(): Promise<TenantEvent[]> {
    const [newest] = await this.#read({ types: TYPES, limit: 1 });
    const parts: TenantEvent[][] = [];
    for (const type of TYPES) {
      await nextTurn();
      const query = { types: [type], limit: MOST_READ };
      const next = this.#cursor > 0 && (await this.#read({ ...query, after: this.#cursor }));
      parts.push(next && next.length < MOST_READ ? next : await this.#read(query));
    }
    const unread = parts.flat().filter(({ id }) => id > this.#cursor && id <= (newest?.id ?? 0));
    return unread.sort((a, b) => a.id - b.id);
  }

  #add(event: TenantEvent): void {
    if (event.type === "call") this.failures.add(event);
    if (event.type === "skill" && event.action === "save") this.habits.noteSave(event);
    if (event.type === "search") this.#episodes.search(event);
    const episode = event.type === "run" && this.#episodes.end(event);
    if (!episode) return;
    for (const lesson of episode.lessons) this.lessons.add(lesson);
    this.company.add(episode);
    this.habits.add(episode);
  }

  async #forget(): Promise<void> {
    const oldest = async (type: TenantEvent["type"]): Promise<number> =>
      (await this.#read({ types: [type], after: 0, limit: 1 }))[0]?.id ?? Infinity;
    const [search, run, call] = [await oldest("search"), await oldest("run"), await oldest("call")];
    const skill = await oldest("skill");
    this.lessons.forget(search);
    this.company.forget(run);
    this.habits.forget(run, skill);
    this.failures.forget(call);
    this.#forgotAt = Date.now();
  }
}
