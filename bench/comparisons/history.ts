// Reading a history of a million events, and what storing one costs a run.
import assert from "node:assert";
import { countTokens } from "gpt-tokenizer/encoding/o200k_base";
import { BYTES_PER_TOKEN } from "../../build/protocol/stats.js";
import { eventRow } from "../../build/spaces/durable/rows.js";
import { openDatabase } from "../../build/store/database.js";
import { Writer } from "../../build/store/writer.js";
import { createSpaces, type HistoryEvent, type Space, tool } from "../../dist/index.js";
import { type Comparison, type Line, median } from "../comparison.ts";
import { python } from "../machine.ts";
import { Served } from "./server/served.ts";
import { sideBySide, time } from "./side-by-side.ts";
import { TOOLS } from "./token-tasks.ts";

const EVENTS = 1_000_000;
const BURST = 500;
const SPACES = 20;
const DAY = 86_400_000;
const MOST_MS = 100;

/** In each ten: a search, eight calls among 200 tools with durations over three decades, and their run. */
function eventAt(n: number, time: number): HistoryEvent {
  const common = { id: 0, time, runId: `run_${Math.floor(n / 10)}` };
  const [tool, duration] = [`service.tool_${(n * 7919) % 199}`, 10 ** (((n * 104_729) % 3001) / 1000)];
  if (n % 10 === 0) return { ...common, type: "search", query: `find ${n % 97}`, found: n % 70 ? [tool] : [] };
  if (n % 10 < 9) return { ...common, type: "call", tool, ok: true, duration, bytes: n % 5000, input: { id: n } };
  return {
    ...common,
    type: "run",
    language: "typescript",
    code: `go(${n})`,
    status: "completed",
    exitCode: 0,
    duration,
  };
}

/** Over 29 days, through the product's own writer. The first space gets half. */
async function fill(data: string, spaceIds: string[]): Promise<void> {
  const db = await openDatabase(data);
  const [writer, now] = [new Writer(db), Date.now()];
  for (let first = 0; first < EVENTS; first += BURST) {
    const burst = first / BURST;
    const owner = { tenant: "default", spaceId: spaceIds[burst % 2 && (burst >> 1) % SPACES] as string };
    const time = Math.round(now - 29 * DAY * (1 - first / EVENTS));
    writer.add(({ events }) => {
      for (let n = first; n < first + BURST; n++) events.push(eventRow(owner, eventAt(n, time)));
    });
    await writer.flush();
  }
  await writer.close();
  await db.destroy();
}

async function reading(): Promise<Line[]> {
  await using server = await new Served(["--pool", "0"]).start();
  const ids: string[] = [];
  while (ids.length < SPACES) {
    const { id } = await server.post<{ id: string }>("/v1/spaces", { policy: { tools: { ask: ["list_files"] } } });
    await server.post(`/v1/spaces/${id}/snapshots`, {});
    for (let n = 0; n < (ids.length === 0 ? 200 : 0); n++) await server.expect(`/v1/spaces/${id}`, `${n}`, n);
    assert.equal((await server.post(`/v1/spaces/${id}/runs`, { code: "list_files()" })).status, "waiting");
    ids.push(id);
  }
  // So that the first request of each kind finds nothing in the server's memory.
  await server.kill("SIGTERM");
  await fill(`${server.folder}/data`, ids);
  await server.start();
  await server.send("GET", "/v1/spaces?limit=1");

  const space = `/v1/spaces/${ids[0]}`;
  const lines: Line[] = [];
  for (const [work, path, least] of [
    ["Statistics of 29 days", "/v1/stats", EVENTS / 10],
    ["Statistics of 3 days, by the hour", `/v1/stats?period=${3 * DAY}`, EVENTS / 100],
    ["Spaces", "/v1/spaces", SPACES],
    ["Approvals", "/v1/approvals", SPACES],
    ["Snapshots", "/v1/snapshots", SPACES],
    ["A space's history", `${space}/history`, 100],
    ["A space's latest events", `${space}/history?last=100`, 100],
    ["A space's runs", `${space}/runs`, 100],
    ["A run's history", `${space}/history?runId=run_${EVENTS / 20}`, 10],
  ] as const) {
    const times: number[] = [];
    const read = async (): Promise<void> => {
      const { items, runs } = JSON.parse(await server.send("GET", path));
      assert.ok((items?.length ?? runs.total) >= least, `${path} gave too little.`);
    };
    while (times.length < 9) times.push(await time(read));
    lines.push({
      work: `${work} over REST, with 1,000,000 events stored`,
      ours: `${median(times).toFixed(1)} ms; ${times[0]?.toFixed(1)} ms the first time after a start`,
      reference: "none",
      target: `under ${MOST_MS} ms`,
      met: median(times) < MOST_MS,
    });
  }
  return lines;
}

const PROGRAMS = [
  ["A run of one addition", (n: number) => `${n} + 1`, "typescript", 100],
  ["A run of 100 instant calls", (n: number) => `for (let i = 0; i < 100; i++) add(i); add(${n})`, "typescript", 10],
  ["A run of one call that takes 5 ms", (n: number) => `slow(${n})`, "typescript", 10],
  ["A shell command", (n: number) => `echo $((${n} + 1))`, "bash", 10],
] as const;

/** Metrics are the rollups, which are always kept. A server cannot do without its database, so REST has no control. */
async function storing(): Promise<Line[]> {
  await using server = await new Served(["--pool", "0"]).start();
  await using stored = createSpaces({ python, pool: 0, data: `${server.folder}/own` });
  await using plain = createSpaces({ python, pool: 0 });
  const add = tool({ execute: (n: number) => n + 1 });
  const slow = tool({ execute: (n: number) => new Promise((resolve) => setTimeout(resolve, 5, n + 1)) });
  const [ours, theirs] = [await stored.create({ tools: { add, slow } }), await plain.create({ tools: { add, slow } })];
  const each = async (count: number, run: (n: number) => Promise<unknown>): Promise<number> =>
    (await time(async () => {
      for (let n = 0; n < count; n++) await run(n);
    })) / count;
  const local = (space: Space, [, codeOf, language, count]: (typeof PROGRAMS)[number]): Promise<number> =>
    each(count, async (n) => {
      const { result, stdout } = await space.run(codeOf(n), { language });
      assert.equal(result ?? Number(stdout), n + 1);
    });

  const lines: Line[] = [];
  const common = { factor: 1.1, rounds: 18 };
  for (const program of PROGRAMS) {
    const sides = { ours: () => local(ours, program), reference: () => local(theirs, program) };
    lines.push(await sideBySide({ work: `${program[0]}, stored`, ...sides, referenceName: "in memory", ...common }));
  }
  const [path, [addition]] = [await server.create(), PROGRAMS];
  const remote = (): Promise<number> => each(100, (n) => server.expect(path, `${n} + 1`, n + 1));
  const line = await sideBySide({
    work: "A run of one addition over REST, stored",
    ours: remote,
    reference: async () => (await remote()) - (await local(ours, addition)) + (await local(theirs, addition)),
    referenceName: "estimated: the same, less what storing adds in the library",
    ...common,
  });
  return [...lines, line];
}

async function estimates(): Promise<Line[]> {
  const results = { listOrders: { month: 1 }, getTicket: { id: 1 }, getCustomer: { id: 1 } };
  const measure = async ([name, input]: [string, object]): Promise<Line> => {
    const text = JSON.stringify(await TOOLS[name as keyof typeof TOOLS].execute(input as never, {} as never));
    return {
      work: `Tokens in a result of ${name}, estimated from its size`,
      ours: String(Math.round(Buffer.byteLength(text) / BYTES_PER_TOKEN)),
      reference: `${countTokens(text)} (o200k_base)`,
      target: "none",
      met: true,
    };
  };
  return Promise.all(Object.entries(results).map(measure));
}

export const history: Comparison = { name: "history", measure: reading };
export const storedRuns: Comparison = {
  name: "stored-runs",
  measure: async () => [...(await storing()), ...(await estimates())],
};
