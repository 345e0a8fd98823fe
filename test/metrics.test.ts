import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { connect, tool } from "../src/index.ts";
import { keysOf, spaceOn, startServer } from "./server/support.ts";
import { exec, folder, ROOT } from "./support.ts";

const METRICS_KEY = "metrics-key-0123456789";
const ODD_NAME = 'say "hi" \\ bye';
const TOOLS = `export default {
  rows: tool({ description: "Lists invoices", execute: () => "x".repeat(3998) }),
  slow: tool({ execute: () => new Promise((resolve) => setTimeout(resolve, 15)) }),
  pay: tool({ needsApproval: true, execute: () => "paid" }),
};`;
/** Where `npm run setup -- test` unpacks Prometheus. */
const env = { PATH: `${process.env.PATH}:${ROOT}node_modules/.cache/prometheus/usr/bin` };
const docs = readFileSync(`${ROOT}/docs/telemetry.md`, "utf8");

const scrape = async (key) => (await server.fetch("/metrics", { key })).text();
/** By the series' name and labels, without what all have. */
const seriesIn = (text, tenant = "default") =>
  Object.fromEntries(
    [...text.matchAll(new RegExp(`^agent_spaces_(\\w+)\\{tenant="${tenant}",?(.*)\\} (\\S+)$`, "gm"))].map(
      ([, name, labels, value]) => [labels ? `${name}{${labels}}` : name, Number(value)],
    ),
  );
const tenantsIn = (text) => [...new Set([...text.matchAll(/tenant="(.*?)"/g)].map(([, tenant]) => tenant))];

let server;
let other;
beforeAll(async () => {
  server = await startServer({ tools: TOOLS, args: ["--pool", "0"], env: { AGENT_SPACES_METRICS_KEY: METRICS_KEY } });
  const space = await spaceOn(server);
  await space.run("search_tools('invoices'); search_tools('zzzz')");
  await space.run("rows(); slow(); null.x");
  await space.run("pay()");

  other = await keysOf(server, "create", "other");
  const spaces = connect(server.url, { apiKey: other.key });
  const theirs = await spaces.create({ tools: { odd: { [ODD_NAME]: tool({ execute: () => 1 }) } } });
  await theirs.run(`${await theirs.tools.identifier(`odd.${ODD_NAME}`)}()`);
  await theirs.shell("for n in 1 2 3; do tool made_up_$n {}; done");
  const names = Array.from({ length: 130 }, (_, n) => `E${String.fromCharCode(97 + (n % 26), 97 + n / 26)}Error`);
  await Promise.all(names.map((name) => theirs.run(`throw Object.assign(new Error(), { name: "${name}" })`)));
  await spaces.close();
}, 120_000);
afterAll(() => server.close());

test("a key's metrics count what its runs did", async () => {
  const series = seriesIn(await scrape());
  expect(series).toMatchObject({
    'runs_total{status="completed"}': 1,
    'runs_total{status="failed"}': 1,
    'runs_total{status="timeout"}': 0,
    'run_failures_total{cause="TypeError"}': 1,
    'run_duration_seconds_bucket{le="+Inf"}': 2,
    'tool_calls_total{tool="rows",status="ok"}': 1,
    'tool_call_duration_seconds_bucket{tool="slow",le="0.01"}': 0,
    'tool_call_duration_seconds_bucket{tool="slow",le="30"}': 1,
    searches_total: 2,
    search_hits_total: 1,
    empty_searches_total: 1,
    approvals_pending: 1,
    spaces: 1,
    process_awake_spaces: 1,
  });
  expect(series.returned_tokens_total).toBeGreaterThanOrEqual(1000);
  expect(series['tool_call_duration_seconds_sum{tool="slow"}']).toSatisfy((seconds) => seconds > 0.01 && seconds < 10);
});

test("a key sees only its own tenant, and the metrics key sees all and opens nothing else", async () => {
  expect(tenantsIn(await scrape())).toEqual(["default"]);
  expect(tenantsIn(await scrape(other.key))).toEqual([other.id]);
  expect(tenantsIn(await scrape(METRICS_KEY))).toEqual(["default", other.id]);
  for (const [path, key] of [
    ["/metrics", null],
    ["/metrics", "wrong"],
    ["/v1/spaces", METRICS_KEY],
  ])
    expect((await server.fetch(path, { key })).status).toBe(401);
});

test("names that a guest makes up add a bounded number of series", async () => {
  const series = seriesIn(await scrape(other.key), other.id);
  expect(series['tool_calls_total{tool="(unknown)",status="failed"}']).toBe(3);
  expect(Object.keys(series).filter((name) => name.startsWith("run_failures_total"))).toHaveLength(101);
  expect(series['run_failures_total{cause="(other)"}']).toBe(31);
});

test("promtool accepts them, and the docs list them all", async () => {
  const input = await scrape(METRICS_KEY);
  expect(await exec("promtool", ["check", "metrics"], { input, env })).toEqual({ code: 0, stdout: "", stderr: "" });
  const names = [...input.matchAll(/^# TYPE agent_spaces_(\w+)/gm)].map(([, name]) => name);
  expect([...docs.split("## Metrics")[1].matchAll(/^\| `(\w+)`/gm)].map(([, name]) => name)).toEqual(names);
});

test("Prometheus scrapes by the docs' configuration, reads an odd name as it is, and takes the docs' queries", async () => {
  const home = folder();
  const config = /```yaml\n(.*?)```/s.exec(docs)[1].replace("7878", server.port);
  writeFileSync(`${home}/prometheus.yml`, `global: { scrape_interval: 1s }\n${config}`);
  writeFileSync(`${home}/metrics.key`, `${METRICS_KEY}\n`);
  const flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"];
  const prometheus = spawn("prometheus", flags, { cwd: home, env, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(prometheus, "exit");
  onTestFinished(() => prometheus.kill("SIGKILL") && exited);
  let log = "";
  prometheus.stderr.on("data", (text) => (log += text));
  const address = () => /msg="Listening on" address=(\S+)/.exec(log)?.[1];
  const ask = async (query) =>
    (await (await fetch(`http://${address()}/api/v1/query?${new URLSearchParams({ query })}`)).json()).data.result;
  const eventually = (read) => expect.poll(read, { timeout: 25_000, interval: 250 });
  await eventually(address).toBeDefined();
  await eventually(() => ask('agent_spaces_tool_calls_total{tool=~"odd.*",status="ok"}')).toMatchObject([
    { metric: { tenant: other.id, tool: `odd.${ODD_NAME}` }, value: [expect.anything(), "1"] },
  ]);
  for (const [, query] of docs.matchAll(/```promql\n(.*?)```/gs)) await eventually(() => ask(query)).not.toEqual([]);
});

test("counts and pending approvals outlast a crash, and a scrape wakes nothing", async () => {
  const before = seriesIn(await scrape());
  await server.restart({ env: {} });
  const { 'tool_call_duration_seconds_sum{tool="slow"}': _, ...after } = seriesIn(await scrape());
  expect({ ...before, process_awake_spaces: 0 }).toMatchObject(after);
  expect(after.approvals_pending).toBe(1);
  expect((await server.fetch("/metrics", { key: METRICS_KEY })).status).toBe(401);
});
