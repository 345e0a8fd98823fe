import type { Stats } from "../../protocol/stats.ts";
import { get } from "../api.ts";
import { compact, count, duration, LANGUAGE_NAMES, percent, plural } from "../format.ts";
import { useKept, useLoad, usePart } from "../hooks.ts";
import { Bars, Columns } from "../parts/charts.tsx";
import { Suggestions } from "../parts/insights.tsx";
import { Card, Choice, Empty, Loaded, Page, Pager, Table, toneOf } from "../parts/layout.tsx";
import { label } from "../parts/text.tsx";
import { linkTo } from "../route.ts";

const HOUR = 3_600_000;
const PERIODS = { [HOUR]: "Hour", [24 * HOUR]: "Day", [7 * 24 * HOUR]: "Week", [30 * 24 * HOUR]: "30 days" };

function Figures({ stats: { runs, searches, tokens, skills } }: { stats: Stats }) {
  const completed = runs.total > 0 ? (runs.byStatus.completed ?? 0) / runs.total : null;
  const figures = [
    ["Runs", compact(runs.total), `${percent(completed)} completed`],
    ["Median run", duration(runs.latency.p50), `p90 ${duration(runs.latency.p90)} · p99 ${duration(runs.latency.p99)}`],
    [
      "Tokens kept out",
      compact(tokens.keptOut),
      tokens.shown > 0 ? `${percent(tokens.keptOutRate)} of what tools returned` : "No model was shown any",
    ],
    [
      "Search hit rate",
      percent(searches.hitRate),
      `${compact(searches.hits)} of ${compact(searches.total)} led to a call`,
    ],
    ["Skill uses", compact(skills.uses), `${compact(skills.saved)} saved`],
  ];
  return (
    <dl class="figures card">
      {figures.map(([name, value, note]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd class="figure">{value}</dd>
          <dd class="note">{note}</dd>
        </div>
      ))}
    </dl>
  );
}

function Tools({ tools }: Pick<Stats, "tools">) {
  const [part, turns] = usePart(tools, 10);
  return (
    <Card
      title="Tools"
      note={plural(
        tools.reduce((all, { calls }) => all + calls, 0),
        "call",
      )}
    >
      {tools.length === 0 ? (
        <p class="none">No tool was called.</p>
      ) : (
        <Table
          columns={["Tool", ">Calls", ">Failed", "~>p50", "~>p90", "~>p99"]}
          rows={part.map(({ name, calls, failures, latency }) => [
            name,
            <code key="name" class="entry">
              <span class="clip">{label(name)}</span>
            </code>,
            count(calls),
            <span key="failed" class={failures > 0 ? "toned bad" : "note"}>
              {count(failures)}
            </span>,
            ...[latency.p50, latency.p90, latency.p99].map(duration),
          ])}
        />
      )}
      <Pager turns={turns} />
    </Card>
  );
}

function Report({ stats }: { stats: Stats }) {
  const { runs, series, searches, skills } = stats;
  const times = series.map(({ time }) => time);
  const of = (name: string, tone: string, value: (step: Stats["series"][number]) => number) => ({
    name,
    tone,
    values: series.map(value),
  });
  const outcomes = [
    of("Completed", "busy", ({ runs, failed }) => runs - failed),
    of("Not completed", "bad", ({ failed }) => failed),
  ];
  const tokens = [
    of("Shown to the model", "busy", ({ shown }) => shown),
    of("Kept out", "good", ({ returned, shown }) => Math.max(0, returned - shown)),
  ];
  const languages = Object.entries(runs.byLanguage).map(([name, value]): [string, number] => [
    LANGUAGE_NAMES[name] ?? name,
    value,
  ]);
  return (
    <>
      <Figures stats={stats} />
      <div class="halves">
        <Card title="Runs">
          <Columns title="Runs over time" times={times} series={outcomes} />
        </Card>
        <Card title="Tokens" note="Estimated from sizes">
          <Columns title="Tokens over time" times={times} series={tokens} />
        </Card>
      </div>
      <Suggestions />
      <div class="thirds">
        <Card title="Outcomes">
          <Bars counts={Object.entries(runs.byStatus)} tone={toneOf} none="No run has ended." />
        </Card>
        <Card title="Causes of failure">
          <Bars counts={Object.entries(runs.byCause)} tone={() => "bad"} none="No run failed." />
        </Card>
        <Card title="Languages">
          <Bars counts={languages} tone={() => "busy"} none="No run has ended." />
        </Card>
      </div>
      <Tools tools={stats.tools} />
      <div class="halves even">
        <Card title="Searches that found nothing" note={count(searches.empty)}>
          <Bars
            counts={searches.emptyQueries.map(({ query, count }) => [query, count])}
            tone={() => "warn"}
            none="No search came back empty."
          />
        </Card>
        <Card title="Skills in use">
          <Bars counts={Object.entries(skills.byName)} tone={() => "good"} none="No skill was used." />
        </Card>
      </div>
    </>
  );
}

export function Overview() {
  const [period, setPeriod] = useKept("period", String(24 * HOUR));
  const load = useLoad(() => get<Stats>("/stats", { period }), [period], 10_000);
  const { value } = load;
  return (
    <Page
      title="Overview"
      about={
        value &&
        `${plural(value.spaces, "space")}, ${count(value.awake)} awake. Ready in the pool: ${count(value.warm)}.`
      }
      actions={<Choice label="Period" options={PERIODS} value={period} onChange={setPeriod} />}
    >
      <Loaded load={load}>
        {(stats) =>
          stats.runs.total + stats.searches.total + stats.tools.length === 0 ? (
            <Empty icon="overview" title="Nothing ran in this period">
              <p>
                Runs, tool calls and the tokens that they save are charted here. Point an MCP client at{" "}
                <code>{new URL("mcp", location.href).href}</code>, or run something yourself.
              </p>
              <a class="button primary" href={linkTo("playground")}>
                Open the playground
              </a>
            </Empty>
          ) : (
            <Report stats={stats} />
          )
        }
      </Loaded>
    </Page>
  );
}
