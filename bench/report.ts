import type { Line } from "./comparison.ts";
import { languagesOf, onlyLanguage } from "./lanes.ts";
import { type Bound, type Contestant, contestants, type Figure, type Language, type Row } from "./types.ts";

export type Result = { row: Row; figures: Figure[] };

const notes: Record<Contestant, string> = {
  "agent-spaces":
    "all isolation is on, and zod validates each tool's input. Closing a space is timed only in the whole task.",
  "sandbox-runtime": "bubblewrap, with no tools and no state. A program is timed to its answer, a command to its exit.",
  utcp: "a new V8 isolate for each run, JavaScript only. Its tools run in the host process, one call at a time, with its logging silenced.",
  codemode:
    "a new V8 isolate for each run, JavaScript only. Its tools run inside workerd and it is timed there, in whole milliseconds, so no figure includes a trip to Node.",
  "just-bash":
    "a bash written in TypeScript, in the host process, with files in memory. Programs run in its `js-exec`, a new QuickJS on WebAssembly for each, whose tool calls go one at a time.",
  monty:
    "an interpreter for a subset of Python, in the host process, with no files, shell or packages. It is made anew for each run, and from JavaScript its tool calls go one at a time.",
  pyodide:
    "CPython on WebAssembly, in the host process, which its code can reach: it is no sandbox. A new space is a new instance, and a fresh run has new globals.",
  floor:
    "bare `bun`, `python3` and `sh`, with no isolation or validation. Tool calls are JSON lines on a pipe to the host process.",
};

export function table(header: string[], rows: string[][]): string[] {
  if (rows.length === 0) return [];
  return [...[header, header.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`), ""];
}

export function report(results: Result[], lines: Line[], doors: string[], machine: string): string {
  const besidePeers = results.flatMap((result) => languagesOf(result.row).map((language) => cells(result, language)));
  const features = lines.map(({ work, ours, reference, target, met }) => [
    work,
    ours,
    reference,
    target,
    met ? "met" : "MISSED",
  ]);
  const present = contestants.filter((name) => results.some(({ row }) => row.contestants.includes(name)));
  return [
    ...table(["Work", "Language", ...contestants, "Target", "Verdict", "Goal"], besidePeers),
    ...table(["Work", "agent-spaces", "Reference", "Target", "Verdict"], features),
    ...doors,
    machine,
    "",
    ...present.map((name) => `- ${name}: ${notes[name]}`),
  ].join("\n");
}

function cells({ row, figures }: Result, language: Language): string[] {
  const target = row.targets[language] as Bound;
  // The isolates have no Python. Where they set its target, their JavaScript figure stands in.
  const standsIn = (name: Contestant): boolean =>
    language === "python" && onlyLanguage[name] === "typescript" && "of" in target && target.of.includes(name);
  const figureOf = (name: Contestant): number | undefined =>
    figures.find((f) => f.contestant === name && f.language === (standsIn(name) ? "typescript" : language))?.value;

  const limit = (bound: Bound): number =>
    "amount" in bound ? bound.amount : bound.factor * Math.min(...bound.of.map((name) => figureOf(name) ?? Number.NaN));
  const isMet = (bound: Bound): boolean => (figureOf("agent-spaces") ?? Number.NaN) <= limit(bound);
  const describe = (bound: Bound): string => format(limit(bound), row) + ("rule" in bound ? ` (${bound.rule})` : "");

  return [
    row.work,
    row.setting === "shell" ? "shell" : { typescript: "TypeScript", python: "Python" }[language],
    ...contestants.map((name) => {
      const figure = figureOf(name);
      return figure === undefined ? "" : format(figure, row) + (standsIn(name) ? " (JS)" : "");
    }),
    describe(target),
    isMet(target) ? "met" : "MISSED",
    row.goal ? `${describe(row.goal)}: ${isMet(row.goal) ? "met" : "not met"}` : "",
  ];
}

function format(value: number, { unit }: Row): string {
  return `${value.toFixed(value < 0.1 ? 3 : value < 10 ? 2 : value < 100 ? 1 : 0)} ${unit}`;
}
