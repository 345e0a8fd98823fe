// Learning from use, through real spaces: each query is replayed as a search, and then a call to its tool.
import assert from "node:assert";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { createSpaces, type Space, type Tools, tool } from "../../dist/index.js";
import { type Comparison, type Line, median } from "../comparison.ts";
import { python } from "../machine.ts";

type Listed = { server?: string; name: string; description: string };
type Labelled = { query: string; tools: string[] };

const TARGET = 0.83;
const FULL_HISTORY = 5000;

function toolsOf(listed: Listed[]): Tools {
  const named = listed.map(({ server, name, description }) => [
    server ? `${server}.${name}` : name,
    tool({ description, execute: () => 1 }),
  ]);
  return Object.fromEntries(named);
}

async function replay(space: Space, used: Labelled[]): Promise<void> {
  for (const { query, tools } of used) {
    await space.tools.search(query, { detail: "name-only" });
    const run = await space.run(`await ${await space.tools.identifier(tools[0] as string)}()`);
    assert(run.calls[0]?.ok, run.error?.message);
  }
}

/** The share of the queries for which one of their tools is among the first five. No call follows, so they teach nothing. */
async function recall(space: Space, asked: Labelled[]): Promise<number> {
  let hits = 0;
  for (const { query, tools } of asked) {
    const found = await space.tools.search(query, { detail: "name-only", limit: 5, record: false });
    const wanted = await Promise.all(tools.map((name) => space.tools.identifier(name)));
    if (wanted.some((name) => found.includes(name))) hits++;
  }
  return hits / asked.length;
}

/** With a history of its own, which is empty at first. */
async function beforeAndAfter(listed: Listed[], used: Labelled[], asked: Labelled[]): Promise<[number, number]> {
  await using spaces = createSpaces({ python, pool: 0 });
  const space = await spaces.create({ tools: toolsOf(listed) });
  const before = await recall(space, asked);
  await replay(space, used);
  return [before, await recall(space, asked)];
}

function recallLine(work: string, [before, after]: [number, number], target?: number): Line {
  return {
    work: `Learning: recall@5 ${work}`,
    ours: after.toFixed(3),
    reference: `${before.toFixed(3)} (before any use)`,
    target: target ? `at least ${target}` : "no worse",
    met: after >= (target ?? before),
  };
}

/** The mean time of a search, in the middle one of five rounds. */
async function searchTime(space: Space, queries: string[]): Promise<number> {
  const times: number[] = [];
  for (let round = 0; round < 5; round++) {
    const start = performance.now();
    for (const query of queries) await space.tools.search(query, { detail: "name-only" });
    times.push((performance.now() - start) / queries.length);
  }
  return median(times);
}

async function speed(listed: Listed[], used: Labelled[], queries: string[], data?: string): Promise<Line[]> {
  const copies = Array.from({ length: 5000 }, (_, at) => ({
    ...(listed[at % listed.length] as Listed),
    server: `copy${Math.floor(at / listed.length)}`,
  }));
  const history = Array.from({ length: FULL_HISTORY }, (_, at) => {
    const { query, tools } = used[at % used.length] as Labelled;
    return { query, tools: [`copy${at % 7}.${tools[0]}`] };
  });
  const tools = toolsOf(copies);
  await using spaces = createSpaces({ python, pool: 0, data });
  const space = await spaces.create({ tools });
  const before = await searchTime(space, queries);
  await replay(space, history);
  const after = await searchTime(space, queries);
  const lines = [
    {
      work: `Learning: a sentence's search among 5,000 tools after 5,000 uses, ${data ? "with a data folder" : "in memory"}`,
      ours: `${after.toFixed(2)} ms`,
      reference: `${before.toFixed(2)} ms (before any use)`,
      target: "none",
      met: true,
    },
  ];
  if (!data) return lines;
  await spaces.close();
  await using restarted = createSpaces({ python, pool: 0, data });
  await restarted.list();
  const start = performance.now();
  await restarted.insights();
  const ours = `${(performance.now() - start).toFixed(0)} ms`;
  return [
    ...lines,
    { work: "Learning: reading those after a restart", ours, reference: "none", target: "none", met: true },
  ];
}

export const comparison: Comparison = {
  name: "learning",
  needsCorpora: true,
  async measure(corpora) {
    const read = (file: string) => readFileSync(`${corpora}/${file}`, "utf8");
    const rowsOf = (file: string) =>
      read(file)
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));
    const plugins: Listed[] = JSON.parse(read("retrieval-tools.json"));
    const served: Listed[] = JSON.parse(read("mcp-tools.json"));
    const labelled = rowsOf("retrieval-queries.jsonl").map(({ query, tool }): Labelled => ({ query, tools: [tool] }));
    // As for search itself, the first, third, fifth… lines are for tuning. The others are only ever reported.
    const half = (parity: number) => labelled.filter((_, line) => line % 2 === parity);
    const [tuning, heldOut] = [half(0), half(1)];
    const unused = new Set(plugins.filter((_, at) => at % 2 === 1).map(({ name }) => name));
    const isUnused = ({ tools }: Labelled) => unused.has(tools[0] as string);
    // A task names bare tools, and does not say which step needs which.
    const tasks = rowsOf("mcp-queries.jsonl").flatMap(({ query, steps, tools: bare }): Labelled[] => {
      const tools = served.filter(({ name }) => bare.includes(name)).map(({ server, name }) => `${server}.${name}`);
      return [query, ...steps].map((text) => ({ query: text, tools }));
    });
    const sentences = heldOut.slice(0, 100).map(({ query }) => query);
    const data = mkdtempSync(`${tmpdir()}/spaces-bench-`);
    try {
      return [
        recallLine(
          "on 1,000 queries, after 1,000 others were used",
          await beforeAndAfter(plugins, tuning, heldOut),
          TARGET,
        ),
        recallLine(
          "with the halves swapped, so on those that were tuned on",
          await beforeAndAfter(plugins, heldOut, tuning),
        ),
        recallLine(
          "for the half of the tools that was never used",
          await beforeAndAfter(
            plugins,
            tuning.filter((row) => !isUnused(row)),
            heldOut.filter(isUnused),
          ),
        ),
        recallLine(
          `on ${tasks.length} tasks and steps for MCP tools that were never used`,
          await beforeAndAfter([...plugins, ...served], tuning, tasks),
        ),
        ...(await speed(plugins, tuning, sentences)),
        ...(await speed(plugins, tuning, sentences, data)),
      ];
    } finally {
      rmSync(data, { recursive: true, force: true });
    }
  },
};
