// What /metrics says of a tenant. Every label's value is fixed here, or is a name from a rollup, which bounds them.
import { type Counts, type Rollup, tokensOf } from "../../protocol/rollup.ts";
import { type Family, histogramSamples, type Sample, writeFamily } from "./exposition.ts";

export type Figures = Rollup & { tenant: string; spaces: number; awake: number; pending: number };

const RUN_BOUNDS = [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000];
/** Fewer, since each tool has them all. */
const CALL_BOUNDS = [1, 10, 50, 100, 250, 500, 1000, 2500, 10_000, 30_000];
/** A series that first appears at 1 shows no increase, and so the first failure would raise no alert. */
const NO_RUNS = { completed: 0, failed: 0, timeout: 0, cancelled: 0, interrupted: 0 };

const one = (value = 0): Sample[] => [{ value }];
const by = (label: string, counts: Counts): Sample[] =>
  Object.entries(counts).map(([name, value]) => ({ labels: { [label]: name }, value }));

const family =
  (type: Family["type"]) =>
  (name: string, help: string, read: (figures: Figures) => Sample[]): Family & { read: typeof read } => ({
    name: `agent_spaces_${name}`,
    type,
    help,
    read,
  });
const [counter, gauge, histogram] = [family("counter"), family("gauge"), family("histogram")];

const FAMILIES = [
  counter("runs_total", "Runs that have ended.", ({ runs }) => by("status", { ...NO_RUNS, ...runs.byStatus })),
  counter("run_failures_total", "Runs that did not complete, by their error's name.", ({ runs }) =>
    by("cause", runs.byCause),
  ),
  histogram("run_duration_seconds", "How long runs took, without waits for approval.", ({ runs }) =>
    histogramSamples(runs.latency, RUN_BOUNDS),
  ),
  counter("tool_calls_total", "Tool calls that have ended.", ({ tools }) =>
    Object.entries(tools).flatMap(([tool, { latency, failures }]) => [
      { labels: { tool, status: "ok" }, value: latency.count - failures },
      { labels: { tool, status: "failed" }, value: failures },
    ]),
  ),
  histogram("tool_call_duration_seconds", "How long tool calls took, without waits for approval.", ({ tools }) =>
    Object.entries(tools).flatMap(([tool, { latency }]) => histogramSamples(latency, CALL_BOUNDS, { tool })),
  ),
  counter("searches_total", "Searches for tools.", ({ events }) => one(events.search)),
  counter("search_hits_total", "Searches that found a tool which was then called.", ({ sums }) => one(sums.searchHits)),
  counter("empty_searches_total", "Searches that found nothing.", ({ sums }) => one(sums.emptySearches)),
  counter("skills_saved_total", "Times that a skill was saved.", ({ sums }) => one(sums.skillsSaved)),
  counter("skill_uses_total", "Times that a skill was imported or loaded.", ({ skillUses }) => by("skill", skillUses)),
  counter("returned_tokens_total", "Estimated tokens that tools returned to code.", (all) =>
    one(tokensOf(all).returned),
  ),
  counter("shown_tokens_total", "Estimated tokens that a model was shown.", (all) => one(tokensOf(all).shown)),
  counter("approvals_total", "Approvals that were decided, or that expired.", ({ sums: { approved, denied } }) =>
    by("decision", { approved, denied }),
  ),
  counter("network_requests_total", "Requests that programs made to other hosts.", ({ sums }) =>
    by("decision", { allowed: sums.allowedRequests, refused: sums.refusedRequests }),
  ),
  gauge("approvals_pending", "Calls that wait for a decision.", ({ pending }) => one(pending)),
  gauge("spaces", "Open spaces, awake or asleep.", ({ spaces }) => one(spaces)),
  gauge("process_awake_spaces", "Spaces that are awake in this process.", ({ awake }) => one(awake)),
];

const WARM: Family = {
  name: "agent_spaces_process_warm_spaces",
  type: "gauge",
  help: "Sandboxes in this process's pool.",
};

export function writeMetrics(tenants: Figures[], warm: number): string {
  const samplesOf = (read: (figures: Figures) => Sample[]): Sample[] =>
    tenants.flatMap((figures) =>
      read(figures).map((sample) => ({ ...sample, labels: { tenant: figures.tenant, ...sample.labels } })),
    );
  return FAMILIES.map((each) => writeFamily(each, samplesOf(each.read))).join("") + writeFamily(WARM, one(warm));
}
