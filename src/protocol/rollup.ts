// The one fold of events into counts. A rollup holds numbers and a bounded set of names, and no other text.
import { errorClass } from "./error-class.ts";
import { addDurations, type Histogram, noDurations, observe } from "./histogram.ts";
import type { CallEvent, DroppedEvent, Happening, RunEvent } from "./history.ts";
import { BYTES_PER_TOKEN } from "./stats.ts";

export type Counts = Record<string, number>;
/** `latency.count` is the number of its calls, and `bytes` the size of their results. */
export type ToolRollup = { failures: number; bytes: number; latency: Histogram };

export type Rollup = {
  /** The time of its first event. */
  since: number | null;
  /** By type. */
  events: Counts;
  runs: { byStatus: Counts; byLanguage: Counts; byCause: Counts; latency: Histogram };
  tools: Record<string, ToolRollup>;
  /** By name. */
  skillUses: Counts;
  sums: Record<(typeof SUMS)[number], number>;
};

const SUMS = [
  "searchHits",
  "emptySearches",
  "skillsSaved",
  "shownBytes",
  "approved",
  "denied",
  "allowedRequests",
  "refusedRequests",
] as const;

/** Takes the names that come after a table is full, and the causes that are not named like an error. */
export const OTHER = "(other)";
/** Takes the calls that reached no tool, whose names a program may have made up. */
export const UNKNOWN = "(unknown)";

const MOST_TOOLS = 500;
const MOST_NAMES = 100;

/** With no prototype, "constructor" is a name like any other. */
const table = <Value>(): Record<string, Value> => Object.create(null);

const NO_SUMS = Object.fromEntries(SUMS.map((name) => [name, 0])) as Rollup["sums"];

export const emptyRollup = (): Rollup => ({
  since: null,
  events: table(),
  runs: { byStatus: table(), byLanguage: table(), byCause: table(), latency: noDurations() },
  tools: table(),
  skillUses: table(),
  sums: { ...NO_SUMS },
});

const sizes = new WeakMap<object, number>();

/** For a name that a table does not have yet. */
function admit(names: object, name: string, most: number): string {
  const size = sizes.get(names) ?? 0;
  if (size >= most || name === OTHER) return OTHER;
  sizes.set(names, size + 1);
  return name;
}

function count(counts: Counts, name: string, more = 1): void {
  const key = counts[name] === undefined ? admit(counts, name, MOST_NAMES) : name;
  counts[key] = (counts[key] ?? 0) + more;
}

function toolIn({ tools }: Rollup, name: string): ToolRollup {
  const known = tools[name];
  if (known) return known;
  const key = admit(tools, name, MOST_TOOLS);
  tools[key] ??= { failures: 0, bytes: 0, latency: noDurations() };
  return tools[key];
}

function foldRun({ runs }: Rollup, { status, language, duration, error }: RunEvent): void {
  count(runs.byStatus, status);
  count(runs.byLanguage, language);
  observe(runs.latency, duration);
  if (status !== "completed") count(runs.byCause, errorClass(error?.name) ?? OTHER);
}

function foldCall(rollup: Rollup, call: CallEvent): void {
  const tool = toolIn(rollup, call.unknown ? UNKNOWN : call.tool);
  observe(tool.latency, call.duration);
  if (!call.ok) tool.failures++;
  tool.bytes += call.bytes ?? 0;
  if (call.searchHits) rollup.sums.searchHits += call.searchHits;
}

export function fold(rollup: Rollup, event: Happening | DroppedEvent, time: number): void {
  const { sums } = rollup;
  if (rollup.since === null || time < rollup.since) rollup.since = time;
  count(rollup.events, event.type);
  if (event.type === "call") foldCall(rollup, event);
  else if (event.type === "run") foldRun(rollup, event);
  else if (event.type === "search" && event.found.length === 0) sums.emptySearches++;
  else if (event.type === "shown") sums.shownBytes += event.bytes;
  else if (event.type === "skill" && event.action === "save") sums.skillsSaved++;
  else if (event.type === "skill") count(rollup.skillUses, event.name);
  else if (event.type === "decision") sums[event.approved ? "approved" : "denied"]++;
  else if (event.type === "request") sums[event.allowed ? "allowedRequests" : "refusedRequests"]++;
}

function addCounts(counts: Counts, more: Counts): void {
  for (const name in more) count(counts, name, more[name]);
}

/** `rollup` began as an `emptyRollup()`; `more` may have been through JSON. */
export function addRollup(rollup: Rollup, more: Rollup): Rollup {
  if (more.since !== null) rollup.since = Math.min(rollup.since ?? Infinity, more.since);
  addCounts(rollup.events, more.events);
  addCounts(rollup.skillUses, more.skillUses);
  for (const by of ["byStatus", "byLanguage", "byCause"] as const) addCounts(rollup.runs[by], more.runs[by]);
  addDurations(rollup.runs.latency, more.runs.latency);
  for (const name of SUMS) rollup.sums[name] += more.sums[name];
  for (const [name, { failures, bytes, latency }] of Object.entries(more.tools)) {
    const tool = toolIn(rollup, name);
    tool.failures += failures;
    tool.bytes += bytes;
    addDurations(tool.latency, latency);
  }
  return rollup;
}

export const tokensOf = ({ tools, sums }: Rollup): { returned: number; shown: number } => ({
  returned: Math.round(Object.values(tools).reduce((sum, { bytes }) => sum + bytes, 0) / BYTES_PER_TOKEN),
  shown: Math.round(sums.shownBytes / BYTES_PER_TOKEN),
});

export const sumRollups = (rollups: Iterable<Rollup>): Rollup => [...rollups].reduce(addRollup, emptyRollup());
