// Statistics, for a terminal. Programs choose names and queries, so those are cut, and their control codes shown.
import { BYTES_PER_TOKEN, type HistoryStats } from "../protocol/stats.ts";
import { visible } from "../protocol/visible.ts";
import { columns } from "./table.ts";

const TOOLS_SHOWN = 20;
const NAMES_SHOWN = 5;
const NAME_LENGTH = 48;

const number = (value: number): string => value.toLocaleString("en");
const percent = (share: number | null): string => (share === null ? "" : ` (${Math.floor(share * 1000) / 10}%)`);
const time = (ms: number | null): string =>
  ms === null ? "-" : ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`;
const name = (text: string): string => visible(text.length > NAME_LENGTH ? `${text.slice(0, NAME_LENGTH)}…` : text);

function listed(counts: [string, number][]): string {
  const shown = counts.slice(0, NAMES_SHOWN).map(([text, count]) => `${name(text)} ${number(count)}`);
  return [...shown, ...(counts.length > NAMES_SHOWN ? ["…"] : [])].join(", ");
}

function toolTable({ tools }: HistoryStats): string {
  const rows = tools
    .slice(0, TOOLS_SHOWN)
    .map(({ name: tool, calls, failures, latency: { p50, p90, p99 } }) => [
      name(tool),
      ...[calls, failures].map(number),
      ...[p50, p90, p99].map(time),
    ]);
  const rest = tools.length > TOOLS_SHOWN ? `\n… and ${tools.length - TOOLS_SHOWN} more, which --json gives` : "";
  return rows.length > 0 ? columns([["TOOL", "CALLS", "FAILED", "P50", "P90", "P99"], ...rows]) + rest : "";
}

export function describeStats(stats: HistoryStats): string {
  const { from, runs, searches, skills, tokens } = stats;
  const { p50, p90, p99 } = runs.latency;
  const lines = [
    ["Since", `${new Date(from).toISOString().slice(0, 16).replace("T", " ")} UTC`],
    ["Runs", number(runs.total)],
    ["  by outcome", listed(Object.entries(runs.byStatus))],
    ["  by language", listed(Object.entries(runs.byLanguage))],
    ["  failed with", listed(Object.entries(runs.byCause))],
    ["  latency", runs.total > 0 ? `p50 ${time(p50)}, p90 ${time(p90)}, p99 ${time(p99)}` : ""],
    ["Searches", number(searches.total)],
    ["  led to a call", searches.total > 0 ? number(searches.hits) + percent(searches.hitRate) : ""],
    ["  found nothing", searches.total > 0 ? number(searches.empty) : ""],
    ["  such as", listed(searches.emptyQueries.map(({ query, count }) => [JSON.stringify(query), count]))],
    ["Skills", `${number(skills.saved)} saved, ${number(skills.uses)} used`],
    ["  most used", listed(Object.entries(skills.byName))],
    ["Tokens", `estimated, at ${BYTES_PER_TOKEN} bytes each`],
    ["  from tools", number(tokens.returned)],
    ["  shown to models", number(tokens.shown)],
    ["  kept out", number(tokens.keptOut) + percent(tokens.keptOutRate)],
  ];
  return [columns(lines.filter(([, text]) => text)), toolTable(stats)].filter(Boolean).join("\n\n");
}
