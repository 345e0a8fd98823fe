// What history adds up to.
import { z } from "zod";

/** `period` is how far back to look, in milliseconds. By default it is all that history keeps. */
export const statsQuery = z.strictObject({ period: z.int().min(1).optional() });

/** Tokens are estimated from sizes. */
export const BYTES_PER_TOKEN = 4;

const count = z.int();
const counts = z.record(z.string(), count);
/** Milliseconds, or null with nothing to measure. */
const latency = z.object({ p50: z.number().nullable(), p90: z.number().nullable(), p99: z.number().nullable() });
/** A share from 0 to 1, or null with nothing to divide by. */
const rate = z.number().nullable();

export const statsSchema = z.object({
  spaces: count,
  awake: count,
  warm: count,
  /** When the period begins, and the length of each step of `series`. */
  from: count,
  step: count,
  runs: z.object({ total: count, byStatus: counts, byLanguage: counts, byCause: counts, latency }),
  tools: z.array(z.object({ name: z.string(), calls: count, failures: count, latency })),
  searches: z.object({
    total: count,
    hits: count,
    hitRate: rate,
    empty: count,
    emptyQueries: z.array(z.object({ query: z.string(), count })),
  }),
  skills: z.object({ saved: count, uses: count, byName: counts }),
  tokens: z.object({ returned: count, shown: count, keptOut: count, keptOutRate: rate }),
  /** Equal steps of time, oldest first, each named by its start. */
  series: z.array(z.object({ time: count, runs: count, failed: count, calls: count, returned: count, shown: count })),
});

export type StatsQuery = z.input<typeof statsQuery>;
export type HistoryStats = Omit<Stats, "spaces" | "awake" | "warm">;
export type Stats = z.infer<typeof statsSchema>;
