import { readFileSync } from "node:fs";
import MiniSearch from "minisearch";
import { SearchIndex } from "../../build/tools/search/search-index.js";
import { type Comparison, type Line, median } from "../comparison.ts";

type Listed = { server?: string; name: string; description: string };
type Tool = { identifier: string; description: string; input: Record<string, never> };
type Search = (query: string) => Promise<number[]>;

const ours = (tools: Tool[]): Search => {
  const index = new SearchIndex(tools);
  return (query) => index.search(query, 10);
};

const minisearch = (tools: Tool[]): Search => {
  const index = new MiniSearch({ fields: ["identifier", "description"] });
  index.addAll(tools.map((tool, id) => ({ ...tool, id })));
  return async (query) =>
    index
      .search(query)
      .slice(0, 10)
      .map((result) => result.id);
};

function toTool({ server, name, description }: Listed): Tool {
  return { identifier: (server ? `${server}.${name}` : name).replace(/[^\w.]/g, "_"), description, input: {} };
}

/** The listed tools over and over, each round under namespaces of its own. */
function repeated(listed: Listed[], count: number): Tool[] {
  const rounds = Array.from({ length: Math.ceil(count / listed.length) }, (_, round) =>
    listed.map((tool) => toTool({ ...tool, server: `${tool.server ?? "plugins"}${round}` })),
  );
  return rounds.flat().slice(0, count);
}

async function recall(listed: Listed[], labelled: { query: string; tool: string }[]): Promise<Line> {
  const [found = 0, reference = 0] = await Promise.all(
    [ours, minisearch].map(async (build) => {
      const search = build(listed.map(toTool));
      let hits = 0;
      for (const { query, tool } of labelled) {
        if ((await search(query)).slice(0, 5).some((position) => listed[position]?.name === tool)) hits++;
      }
      return hits / labelled.length;
    }),
  );
  return {
    work: `Search: recall@5 on ${labelled.length} queries that were not tuned on`,
    ours: found.toFixed(3),
    reference: `${reference.toFixed(3)} (minisearch)`,
    target: "at least 0.68",
    met: found >= 0.68,
  };
}

/** The mean time of a search, in the middle one of five rounds, which the two take in turns. */
async function speed(kind: string, queries: string[], tools: Tool[]): Promise<Line> {
  const contestants = [ours, minisearch].map((build) => ({ search: build(tools), times: [] as number[] }));
  for (let round = 0; round < 5; round++) {
    for (const { search, times } of contestants) {
      const start = performance.now();
      for (const query of queries) await search(query);
      times.push((performance.now() - start) / queries.length);
    }
  }
  const [time = 0, reference = 0] = contestants.map(({ times }) => median(times));
  return {
    work: `Search: ${kind} among 5,000 tools`,
    ours: `${time.toFixed(3)} ms`,
    reference: `${reference.toFixed(3)} ms (minisearch)`,
    target: "at most 1/2",
    met: time <= reference / 2,
  };
}

function building(tools: Tool[]): Line {
  const [time, reference] = [ours, minisearch].map((build) => {
    const times = Array.from({ length: 3 }, () => {
      const start = performance.now();
      build(tools);
      return performance.now() - start;
    });
    return `${median(times).toFixed(0)} ms`;
  });
  const work = `Search: indexing ${tools.length.toLocaleString("en")} tools`;
  return { work, ours: `${time}`, reference: `${reference} (minisearch)`, target: "none", met: true };
}

export const comparison: Comparison = {
  name: "search",
  needsCorpora: true,
  async measure(corpora) {
    const read = (file: string) => readFileSync(`${corpora}/${file}`, "utf8");
    const plugins: Listed[] = JSON.parse(read("retrieval-tools.json"));
    const served: Listed[] = JSON.parse(read("mcp-tools.json"));
    // The first, third, fifth… lines are for tuning. The others are only ever reported.
    const heldOut: { query: string; tool: string }[] = read("retrieval-queries.jsonl")
      .trim()
      .split("\n")
      .filter((_, line) => line % 2 === 1)
      .map((line) => JSON.parse(line));
    const sentences = heldOut.slice(0, 200).map(({ query }) => query);
    const keywords = served.map(({ name }) => name.split(/[-_]/).slice(-2).join(" "));
    const listed = [...served, ...plugins];
    const tools = repeated(listed, 5000);
    return [
      await recall(plugins, heldOut),
      await speed("one or two keywords", keywords, tools),
      await speed("a sentence", sentences, tools),
      building(tools),
      building(repeated(listed, 50_000)),
    ];
  },
};
