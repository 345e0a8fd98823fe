// Learning from use, through real spaces: each query is replayed as a search, and then a call to its tool.
import assert from "node:assert";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import MiniSearch from "minisearch";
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

/** The mean time of a search, in the middle one of seven rounds, which the searchers take in turns. */
async function searchTimes(queries: string[], ...searchers: ((query: string) => unknown)[]): Promise<number[]> {
  const times = searchers.map((): number[] => []);
  for (let round = 0; round < 7; round++) {
    for (const [at, search] of searchers.entries()) {
      const start = performance.now();
      for (const query of queries) await search(query);
      times[at]?.push((performance.now() - start) / queries.length);
    }
  }
  return times.map(median);
}

/** `kinds` has the queries of each kind. */
async function speed(
  listed: Listed[],
  used: Labelled[],
  kinds: Record<string, string[]>,
  data?: string,
): Promise<Line[]> {
  const copies = Array.from({ length: 5000 }, (_, id) => {
    const { server = "", name, description } = listed[id % listed.length] as Listed;
    return { id, name, description, server: `${server}${Math.floor(id / listed.length)}`.replace(/^\d/, "copy$&") };
  });
  const history = Array.from({ length: FULL_HISTORY }, (_, at) => {
    const { query, tools } = used[at % used.length] as Labelled;
    return { query, tools: [`copy${at % 7}.${tools[0]}`] };
  });
  const index = new MiniSearch({ fields: ["server", "name", "description"] });
  index.addAll(copies);
  await using spaces = createSpaces({ python, pool: 0, data });
  const space = await spaces.create({ tools: toolsOf(copies) });
  await replay(space, history);
  const lines: Line[] = [];
  for (const [kind, queries] of Object.entries(kinds)) {
    const [ours = 0, theirs = 0] = await searchTimes(
      queries,
      (query) => space.tools.search(query, { detail: "name-only" }),
      (query) => index.search(query).slice(0, 10),
    );
    lines.push({
      work: `Learning: a space's search for ${kind} among 5,000 tools after 5,000 uses, ${data ? "with a data folder" : "in memory"}`,
      ours: `${ours.toFixed(3)} ms`,
      reference: `${theirs.toFixed(3)} ms (minisearch)`,
      target: "at most 1/2",
      met: ours <= theirs / 2,
    });
  }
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
    // The tools and queries of the comparison `search`.
    const kinds = {
      "a sentence": heldOut.slice(0, 100).map(({ query }) => query),
      "one or two keywords": served.map(({ name }) => name.split(/[-_]/).slice(-2).join(" ")),
    };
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
        ...(await speed([...served, ...plugins], tuning, kinds)),
        ...(await speed([...served, ...plugins], tuning, kinds, data)),
      ];
    } finally {
      rmSync(data, { recursive: true, force: true });
    }
  },
};
