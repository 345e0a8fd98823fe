// Statistics as they are fed and read through each door.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { connect, createAgent, createSpaces } from "../src/index.ts";
import { statsSchema } from "../src/protocol/stats.ts";
import { stubModel } from "./models/stub.ts";
import { CLI, keysOf, startServer } from "./server/support.ts";
import { exec, folder, PYTHON } from "./support.ts";

const tools = `export default { rows: tool({ description: "Lists the orders", execute: () => "x".repeat(39_998) }) };`;
const tokensIn = (...texts) => Math.round(Buffer.byteLength(texts.join("")) / 4);
const cli = (args, key) =>
  exec(process.execPath, [CLI, ...args], { env: { PATH: process.env.PATH, AGENT_SPACES_API_KEY: key } });

let server;
beforeAll(async () => {
  server = await startServer({ tools, args: ["--pool", "0"] });
});
afterAll(() => server.close());

async function newKey() {
  const { id, key } = await keysOf(server, "create", "stats");
  const spaces = connect(server.url, { apiKey: key });
  onTestFinished(() => spaces.close());
  return { id, key, spaces };
}

test("a remote toolkit is counted, and the client, the route and the command agree", async () => {
  const [{ id, key, spaces }, other] = [await newKey(), await newKey()];
  const space = await spaces.create();
  const found = await space.toolkit().call("search_tools", { keyword: "orders" });
  const ran = await space.toolkit().call("execute_code", { code: "rows().length" });
  await space.tools.search("zebra\x1b[2J\u009b");
  await space.tools.search("zebra", { record: false });
  expect(await space.history({ runId: ran.run.id })).toMatchObject([{ type: "call" }, { type: "run" }, { bytes: 5 }]);

  const stats = await spaces.stats({ period: 3_600_000 });
  expect(statsSchema.parse(stats)).toEqual(stats);
  expect(stats).toMatchObject({
    searches: { total: 2, hits: 1, empty: 1 },
    tokens: { returned: 10_000, shown: tokensIn(found.text, ran.text) },
  });
  expect((await other.spaces.stats()).runs.total).toBe(0);
  await (await other.spaces.create()).run("1");
  expect((await server.call("GET", "/v1/stats?period=soon")).status).toBe(400);
  const foreign = await server.call("POST", `/v1/spaces/${space.id}/shown`, { bytes: 1 }, { key: other.key });
  expect(foreign.status).toBe(404);

  const { runs, searches, tokens } = stats;
  for (const source of [[server.url], ["--data", server.data, "--key-id", id]]) {
    const { stdout } = await cli(["stats", ...source, "--period", "1h", "--json"], key);
    expect(JSON.parse(stdout)).toMatchObject({ runs, searches, tokens });
  }
  const { stdout } = await cli(["stats", server.url], key);
  expect(stdout).toMatch(/led to a call +1 \(50%\)\n.*from tools +10,000\n.*\nrows +1 +0 /s);
  expect(stdout).toContain('"zebra\\u001b[2J\\u009b" 1');
  expect(await cli(["stats", "--data", server.data])).toMatchObject({ code: 2, stderr: expect.stringContaining(id) });
}, 120_000);

test.each([
  [["stats", "--data", "/no/such/folder"], "has no database"],
  [["stats", "some/folder"], "name a folder with --data"],
  [["stats", "http://127.0.0.1:1"], "AGENT_SPACES_API_KEY"],
  [["serve", "--history-age", "30"], "such as 30m, 12h or 7d"],
])("%s is refused", async (args, advice) => {
  expect(await cli(args)).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(advice) });
});

test("what /mcp answers is counted", async () => {
  const { key, spaces } = await newKey();
  const client = new Client({ name: "test", version: "1" });
  const requestInit = { headers: { authorization: `Bearer ${key}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(`${server.url}/mcp`), { requestInit }));
  onTestFinished(() => client.close());
  await client.callTool({ name: "execute_code", arguments: { code: "rows().slice(0, 400)" } });
  expect((await spaces.stats()).tokens).toEqual({ returned: 10_000, shown: 100, keptOut: 9900, keptOutRate: 0.99 });
});

test.each([
  ["tools", { calls: [{ name: "execute_code", input: { code: "'x'.repeat(400)" } }] }, "Done."],
  ["protocol", '[{"type":"shell","command":"seq 100"}]', '[{"type":"message","content":"Done."}]'],
])("what the agent shows in %s mode is counted once", async (mode, ...replies) => {
  await using spaces = createSpaces({ python: PYTHON, pool: 0 });
  const { models, requests } = await stubModel(replies);
  await createAgent({ model: models.chat, space: await spaces.create(), mode }).respond("Go.");
  const { content } = requests[1].messages.at(-1);
  // The events of protocol mode are sent as a list.
  expect((await spaces.stats()).tokens.shown).toBe(tokensIn(mode === "tools" ? content : content.slice(1, -1)));
});

test("a server prunes by itself to its flags, and its statistics outlive that and a crash", async () => {
  const spaces = connect(server.url, { apiKey: server.key });
  onTestFinished(() => spaces.close());
  const space = await spaces.create();
  for (const code of ["1", "2", "3"]) await space.run(code);
  await server.restart({ args: ["--pool", "0", "--history-events", "1", "--history-age", "2d"] });
  await expect.poll(() => space.history(), { timeout: 30_000 }).toMatchObject([{ code: "3" }]);
  expect((await spaces.stats()).runs.total).toBe(3);
  expect(() => createSpaces({ data: folder(), retention: { maxAge: 30 } })).toThrow("milliseconds");
});
