// Statistics, from rollups.
import { type Histogram, percentile } from "../../protocol/histogram.ts";
import type { TenantEvent } from "../../protocol/history.ts";
import type { TenantQuery } from "../../protocol/queries.ts";
import { type Counts, emptyRollup, type Rollup, sumRollups, tokensOf } from "../../protocol/rollup.ts";
import type { HistoryStats } from "../../protocol/stats.ts";
import { ALL_TIME, DAY, MINUTE, type Steps, spanFor, startOf } from "../../protocol/steps.ts";

export type Readable = {
  read(tenant: string, query: TenantQuery): Promise<TenantEvent[]>;
  steps(tenant: string, span: number, from: number): Promise<Steps>;
};

/** So that a first chart has more than one point. */
const SHORTEST_DEFAULT = 60 * MINUTE;
const LONGEST_PERIOD = 3660 * DAY;
/** A query may hold personal data, so none is in a rollup. The latest searches are read instead. */
const SEARCHES_READ = 1000;
const QUERIES_SHOWN = 20;

const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);
const share = (part: number, whole: number): number | null => (whole > 0 ? Math.min(1, part / whole) : null);
const commonestFirst = (counts: Counts): Counts =>
  Object.fromEntries(Object.entries(counts).sort(([a, ofA], [b, ofB]) => ofB - ofA || a.localeCompare(b)));

const latencyOf = (durations: Histogram) => ({
  p50: percentile(durations, 0.5),
  p90: percentile(durations, 0.9),
  p99: percentile(durations, 0.99),
});

function pointOf(rollup: Rollup) {
  const { runs, events } = rollup;
  return {
    runs: runs.latency.count,
    failed: runs.latency.count - (runs.byStatus.completed ?? 0),
    calls: events.call ?? 0,
    ...tokensOf(rollup),
  };
}

async function emptyQueries(history: Readable, tenant: string, from: number) {
  const counts = new Map<string, number>();
  for (const event of (await history.read(tenant, { types: ["search"], limit: SEARCHES_READ })).reverse()) {
    if (event.type !== "search" || event.found.length > 0 || event.time < from) continue;
    counts.set(event.query, (counts.get(event.query) ?? 0) + 1);
  }
  const all = Array.from(counts, ([query, count]) => ({ query, count }));
  return all.sort((a, b) => b.count - a.count).slice(0, QUERIES_SHOWN);
}

/** All that has ever been recorded, whatever has been pruned since. */
export const totalsOf = async (history: Readable, tenant: string): Promise<Rollup> =>
  sumRollups((await history.steps(tenant, ALL_TIME, 0)).values());

/** A period begins at the start of a step, so it may be up to a step longer than was asked for. */
export async function summarize(
  history: Readable,
  tenant: string,
  { period, maxAge }: { period?: number; maxAge: number },
): Promise<HistoryStats> {
  const now = Date.now();
  const asked = period ?? Math.max(SHORTEST_DEFAULT, now - ((await totalsOf(history, tenant)).since ?? now));
  const length = Math.min(asked, maxAge, LONGEST_PERIOD);
  const step = spanFor(length);
  const from = startOf(now - length, step);
  const steps = await history.steps(tenant, step, from);
  const all = sumRollups(steps.values());
  const { runs, events, sums } = all;
  const { returned, shown } = tokensOf(all);
  const [searches, keptOut] = [events.search ?? 0, Math.max(0, returned - shown)];
  // The call may fall in the period and its search before it.
  const hits = Math.min(sums.searchHits, searches - sums.emptySearches);
  const times = Array.from({ length: (startOf(now, step) - from) / step + 1 }, (_, at) => from + at * step);
  return {
    from,
    step,
    runs: {
      total: runs.latency.count,
      byStatus: commonestFirst(runs.byStatus),
      byLanguage: commonestFirst(runs.byLanguage),
      byCause: commonestFirst(runs.byCause),
      latency: latencyOf(runs.latency),
    },
    tools: Object.entries(all.tools)
      .map(([name, { failures, latency }]) => ({ name, calls: latency.count, failures, latency: latencyOf(latency) }))
      .sort((a, b) => b.calls - a.calls || a.name.localeCompare(b.name)),
    searches: {
      total: searches,
      hits,
      hitRate: share(hits, searches),
      empty: sums.emptySearches,
      emptyQueries: sums.emptySearches > 0 ? await emptyQueries(history, tenant, from) : [],
    },
    skills: { saved: sums.skillsSaved, uses: sum(Object.values(all.skillUses)), byName: commonestFirst(all.skillUses) },
    tokens: { returned, shown, keptOut, keptOutRate: share(keptOut, returned) },
    series: times.map((time) => ({ time, ...pointOf(steps.get(time) ?? emptyRollup()) })),
  };
}
