// The history of all spaces where there is no database, in bounded memory.

import type { History } from "../../gate/history/history.ts";
import { type Entry, readEntry, Shelves } from "../../gate/history/history-shelves.ts";
import type { TenantEvent } from "../../protocol/history.ts";
import type { TenantQuery } from "../../protocol/queries.ts";
import { emptyRollup, fold } from "../../protocol/rollup.ts";
import { ALL_TIME, addToSteps, MINUTE, oldestStep, SPANS, type Steps, startOf } from "../../protocol/steps.ts";
import type { Pruning } from "../../store/history-pruning.ts";

/** One tenant's events, which it shares with their spaces, and its rollups. */
class Stream {
  readonly shelves = new Shelves();
  /** Those of the open spaces. */
  readonly histories = new Set<History>();
  readonly #spans = new Map([...SPANS, ALL_TIME].map((span) => [span, new Map() as Steps]));
  /** What is not in the steps yet, all of which is from the minute that begins at `#minute`. */
  #fresh = emptyRollup();
  #minute = 0;
  #count = 0;

  readonly add = (entry: Entry): void => {
    const { event, time } = entry;
    entry.order = ++this.#count;
    this.shelves.add(entry);
    if (time >= this.#minute + MINUTE || time < this.#minute) {
      this.#settle();
      this.#minute = startOf(time, MINUTE);
    }
    fold(this.#fresh, event, time);
  };

  steps(span: number): Steps {
    this.#settle();
    return this.#spans.get(span) as Steps;
  }

  #settle(): void {
    if (this.#fresh.since === null) return;
    for (const [span, steps] of this.#spans) addToSteps(steps, span, this.#fresh);
    this.#fresh = emptyRollup();
  }
}

export class MemoryHistory {
  readonly #streams = new Map<string, Stream>();

  /** Gives what to call once the space has ended. */
  follow(tenant: string, history: History): () => void {
    const stream = this.#streams.get(tenant) ?? new Stream();
    this.#streams.set(tenant, stream);
    stream.histories.add(history);
    history.onRecord = stream.add;
    return () => {
      if (!stream.histories.delete(history) || history.source.shield.isIdle) return;
      // Its secrets and personal data must not outlive it here.
      history.onRecord = (entry) => {
        const copy = history.redacted(entry);
        stream.add(copy);
        entry.order = copy.order;
      };
      stream.shelves.replace((entry) => (entry.source === history.source ? history.redacted(entry) : entry));
    };
  }

  async read(tenant: string, query: TenantQuery): Promise<TenantEvent[]> {
    const entries = this.#streams.get(tenant)?.shelves.page(query) ?? [];
    return entries.map((entry) => ({ ...readEntry(entry), spaceId: entry.source.spaceId }));
  }

  async steps(tenant: string, span: number, from: number): Promise<Steps> {
    return new Map([...(this.#streams.get(tenant)?.steps(span) ?? [])].filter(([start]) => start >= from));
  }

  async tenants(): Promise<string[]> {
    return [...this.#streams.keys()];
  }

  async *prune(tenant: string, { maxAge, maxEvents, spared }: Pruning): AsyncGenerator<void> {
    const stream = this.#streams.get(tenant) as Stream;
    const now = Date.now();
    for (const span of SPANS) {
      const steps = stream.steps(span);
      for (const start of steps.keys()) if (start < oldestStep(span, maxAge, now)) steps.delete(start);
    }
    for (const { shelves } of [stream, ...stream.histories]) shelves.prune(now - maxAge, maxEvents, spared);
    yield;
  }
}
