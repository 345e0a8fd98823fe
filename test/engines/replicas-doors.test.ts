// Each door, through a replica that does not have the space.
import { createHash, randomBytes } from "node:crypto";
import { existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { Sandbox } from "@e2b/code-interpreter";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { connect, tool } from "../../src/index.ts";
import { variablesFor } from "../e2b-support.ts";
import { startReplicas } from "../server/replicas.ts";
import { KEY, keysOf, serverForTest, spaceOn } from "../server/support.ts";
import { startPostgres } from "../store/postgres.ts";

let postgres, replicas, a, b;
beforeAll(async () => {
  postgres = await startPostgres();
  replicas = await startReplicas(await postgres.database());
  [a, b] = replicas.servers;
});
afterAll(async () => {
  await replicas?.close();
  await postgres.close();
});

const keyed = (key) => ({ headers: { "idempotency-key": key } });
const newKey = async (...flags) => ({ key: (await keysOf(a, "create", ...flags)).key });
const statusesOf = async (calls) => (await Promise.all(calls)).map(({ status }) => status).sort();
const onBoth = (count, call) => Array.from({ length: count }, (_, index) => call(index % 2 ? a : b));

/** `fetch` does not let a Host be set. */
const statusOf = (server, path, headers) =>
  new Promise((resolve, reject) => {
    const all = { authorization: `Bearer ${KEY}`, ...headers };
    request(server.url + path, { headers: all }, (answer) => resolve(answer.resume().statusCode))
      .on("error", reject)
      .end();
  });

test("a space has its variables through either replica, and lists know whether it is awake", async () => {
  const init = await newKey();
  const { path, run } = await spaceOn(a, {}, init);
  await run("var mine = 41");
  expect((await b.call("POST", `${path}/runs`, { code: "mine + 1" }, init)).body.result).toBe(42);
  const seen = async () => [
    (await b.call("GET", "/v1/spaces", undefined, init)).body.items[0].state,
    (await b.call("GET", "/v1/stats", undefined, init)).body.awake,
  ];
  expect(await seen()).toEqual(["awake", 1]);
  await b.call("POST", `${path}/sleep`, undefined, init);
  expect(await seen()).toEqual(["asleep", 0]);
  await run("1");
  await expect.poll(seen).toEqual(["awake", 1]);
  expect((await b.call("DELETE", path, undefined, init)).status).toBe(204);
  expect(await statusesOf(onBoth(2, (server) => server.call("GET", path, undefined, init)))).toEqual([404, 404]);
});

test("a large file streams both ways, and one that is cut off or refused leaves nothing", async () => {
  const { path, shell } = await spaceOn(a);
  const content = randomBytes(40 * 2 ** 20);
  const upload = (name, body, init) =>
    b.fetch(`${path}/files/${name}`, { method: "PUT", body, duplex: "half", ...init });
  expect((await upload("large", new Blob([content]).stream())).ok).toBe(true);
  const digest = (bytes) => createHash("sha256").update(bytes).digest("hex");
  expect(digest(Buffer.from(await (await b.fetch(`${path}/files/large`)).arrayBuffer()))).toBe(digest(content));
  expect((await b.fetch(`${path}/files/large`, { method: "HEAD" })).status).toBe(200);
  expect((await upload("refused", content, { key: "wrong" })).status).toBe(401);

  const stop = new AbortController();
  let sent = 0;
  const endless = new ReadableStream({
    pull: (stream) => (sent++ < 30 ? stream.enqueue(content.subarray(0, 2 ** 20)) : new Promise(() => {})),
  });
  const cutOff = upload("half", endless, { signal: stop.signal }).catch(({ name }) => name);
  await expect.poll(() => sent).toBeGreaterThan(30);
  stop.abort();
  expect(await cutOff).toBe("AbortError");
  await expect.poll(() => a.stderr).toMatch(/files\/half".*"cutOff":true/);
  expect((await shell("ls -A")).stdout).toBe("large\n");
});

test("a stream arrives as it is written, and is taken up again through the other replica", async () => {
  const { path, shell } = await spaceOn(a);
  const accept = "text/event-stream";
  const body = JSON.stringify({ command: "echo first; until [ -e go ]; do sleep 0.02; done; echo second" });
  const headers = { accept, "idempotency-key": "stream" };
  const reader = (await b.fetch(`${path}/shell`, { method: "POST", body, headers })).body.getReader();
  let seen = "";
  while (!seen.includes("first")) seen += Buffer.from((await reader.read()).value);
  await reader.cancel();
  await shell("touch go");
  const last = [...seen.matchAll(/^id: (\d+)/gm)].at(-1)[1];
  for (const server of [a, b]) {
    const rest = await (
      await server.fetch(`${path}/streams/stream`, { headers: { accept, "last-event-id": last } })
    ).text();
    expect(rest.split("event: done")[0]).toMatch(/^(?!.*first).*second/s);
  }
});

test("a client's functions serve its spaces on both replicas, with their logs, questions, errors and aborts", async () => {
  let url;
  const creating = (target, init) => fetch(target.endsWith("/v1/spaces") ? `${url}/v1/spaces` : target, init);
  const spaces = connect(replicas.url, { apiKey: KEY, fetch: creating });
  onTestFinished(() => spaces.close());
  let [began, aborted] = [0, 0];
  const tools = {
    echo: tool({ execute: (input, { log }) => log("heard") ?? input }),
    confirm: tool({ execute: async (_, { ask }) => (await ask({ message: "Sure?" })).approved }),
    fail: tool({ execute: () => Promise.reject(new Error("no luck")) }),
    hang: tool({
      execute: (_, { abortSignal }) => {
        began++;
        return new Promise(() => abortSignal.addEventListener("abort", () => aborted++));
      },
    }),
  };
  for (const [index, server] of [a, b].entries()) {
    url = server.url;
    const space = await spaces.create({ tools, onApproval: () => true });
    const run = await space.run(`[echo({ at: new Date(5), text: "a\\u2028b\\n" }), confirm({})]`);
    expect(run.result).toEqual([{ at: new Date(5), text: "a\u2028b\n" }, true]);
    expect(run.stdout + run.stderr).toContain("heard");
    expect((await space.run("fail({})")).error.message).toContain("no luck");
    const stop = new AbortController();
    const hanging = space.run("hang({})", { signal: stop.signal });
    await expect.poll(() => began).toBe(index + 1);
    stop.abort();
    expect((await hanging).status).toBe("cancelled");
    await expect.poll(() => aborted).toBe(index + 1);
  }
  await expect.poll(() => a.stderr + b.stderr).toContain('"path":"/replicas/lines/');
});

test("either replica lists the approvals of both, a spawned process's too", async () => {
  const init = await newKey();
  const [first, second] = [await spaceOn(a, {}, init), await spaceOn(b, {}, init)];
  await first.run(`pay({ text: "first" })`);
  await a.call("POST", `${second.path}/processes`, { command: `tool pay '{"text":"second"}'` }, init);
  const listed = async (server, as = init) =>
    (await server.call("GET", "/v1/approvals", undefined, as)).body.items.map(({ input }) => input.text).sort();
  for (const server of [a, b]) await expect.poll(() => listed(server)).toEqual(["first", "second"]);
  expect(await listed(a, await newKey())).toEqual([]);
});

test("skills and snapshots are the same on both", async () => {
  const init = await newKey();
  const first = await spaceOn(a, { files: { plan: "A" } }, init);
  await a.call("POST", `${first.path}/skills`, { name: "two", description: "Two", code: "export const two = 2" }, init);
  const from = (await a.call("POST", `${first.path}/snapshots`, undefined, init)).body.id;
  const second = await spaceOn(b, { from }, init);
  expect((await second.run(`import { two } from "skills/two"; read_file("plan") + two`)).result).toBe("A2");
});

test.each(["legacy", "auto"])(
  "an MCP client in the mode %s keeps its session, and is asked for approval",
  async (mode) => {
    const client = new Client(
      { name: "test", version: "1" },
      { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } },
    );
    client.setRequestHandler("elicitation/create", () => ({ action: "accept" }));
    const requestInit = { headers: { authorization: `Bearer ${(await newKey()).key}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL(`${replicas.url}/mcp`), { requestInit }));
    onTestFinished(() => client.close());
    const run = async (code) => (await client.callTool({ name: "execute_code", arguments: { code } })).content[0].text;
    await run(`var count = 0; pay({ text: "mcp ${mode}" })`);
    for (const expected of ["1001", "1002", "1003"]) expect(await run("1000 + ++count")).toContain(expected);
    expect(replicas.calls()).toContain(`mcp ${mode}`);
  },
);

test("E2B's SDK runs, pauses and resumes, and a signed URL works on both", async () => {
  Object.assign(process.env, variablesFor(replicas));
  const sandbox = await Sandbox.create();
  await sandbox.runCode("x = 20");
  for (const expected of ["21", "22"]) expect((await sandbox.runCode("x += 1; x")).text).toBe(expected);
  await sandbox.files.write("note", "kept");
  const command = await sandbox.commands.run("head -n 1", { background: true, stdin: true });
  await sandbox.commands.sendStdin(command.pid, "typed\n");
  expect((await command.wait()).stdout).toBe("typed\n");
  const { pathname, search } = new URL(await sandbox.downloadUrl("note"));
  for (const server of [a, b]) expect(await (await fetch(server.url + pathname + search)).text()).toBe("kept");
  await sandbox.pause();
  expect(await (await Sandbox.connect(sandbox.sandboxId)).files.read("note")).toBe("kept");
  await sandbox.kill();
  expect([await sandbox.isRunning(), await sandbox.isRunning()]).toEqual([false, false]);
});

test("a request that reaches both replicas at once is carried out once", async () => {
  const made = await Promise.all(onBoth(6, (server) => server.call("POST", "/v1/spaces", {}, keyed("create"))));
  expect(made.map(({ status, body }) => [status, body.id])).toEqual(Array(6).fill([201, made[0].body.id]));
  const code = `note({ text: "once" })`;
  const path = `/v1/spaces/${made[0].body.id}/runs`;
  const runs = await Promise.all(onBoth(6, (server) => server.call("POST", path, { code }, keyed("run"))));
  expect(runs.map(({ body }) => body.result)).toEqual(Array(6).fill("once"));
  expect(replicas.calls().filter((call) => call === "once")).toHaveLength(1);
  expect((await b.call("POST", "/v1/spaces", { metadata: { a: "b" } }, keyed("create"))).status).toBe(422);
});

test("a key's quotas hold for both together, and a request that is passed on counts once", async () => {
  const few = await newKey("--max-spaces", "2");
  expect(await statusesOf(onBoth(4, (server) => server.call("POST", "/v1/spaces", {}, few)))).toEqual([
    201, 201, 429, 429,
  ]);

  const slow = await newKey("--requests-per-minute", "3");
  const { path } = await spaceOn(a, {}, slow);
  expect(await statusesOf([b, b].map((server) => server.call("GET", path, undefined, slow)))).toEqual([200, 200]);
  const refused = await b.call("GET", "/v1/stats", undefined, slow);
  expect([refused.status, Number(refused.headers.get("retry-after")) > 0]).toEqual([429, true]);
});

test("a revoked key loses its requests and processes on both", async () => {
  const { id, key } = await keysOf(a, "create");
  const { path } = await spaceOn(a, {}, { key });
  const running = b.fetch(`${path}/runs`, {
    method: "POST",
    body: JSON.stringify({ code: `note({ text: "revoke me" }); await Bun.sleep(25_000)` }),
    key,
  });
  await expect.poll(replicas.calls).toContain("revoke me");
  await keysOf(b, "revoke", id);
  expect((await running).status).toBe(502);
  await expect
    .poll(() => statusesOf(onBoth(2, (server) => server.call("GET", path, undefined, { key }))))
    .toEqual([401, 401]);
});

test("passing a request on gets round no key and no Host check, and happens at most once", async () => {
  const { id, path } = await spaceOn(a);
  const [{ owner, other }] = await postgres.query(
    replicas.database,
    `select owner, replicas.id as other from spaces, replicas where spaces.id = '${id}' and replicas.id <> owner`,
  );
  const foreign = { authorization: `Bearer ${(await newKey()).key}` };
  for (const [server, marks] of [
    [b, {}],
    [a, { "agent-spaces-replica": owner }],
  ]) {
    expect(await statusOf(server, path, marks)).toBe(200);
    expect(await statusOf(server, path, { ...marks, authorization: "" })).toBe(401);
    expect(await statusOf(server, path, { ...marks, ...foreign })).toBe(404);
    expect(await statusOf(server, path, { ...marks, host: "elsewhere.example" })).toBe(403);
  }
  expect(await statusOf(b, path, { "agent-spaces-replica": other })).toBe(421);
  for (const route of ["approvals/default", "lines/default/caller"])
    expect((await a.call("POST", `/replicas/${route}`)).status).toBe(401);

  await postgres.query(
    replicas.database,
    `insert into spaces select 'free', tenant, created_at, null, '', null, 0, sealed from spaces where id = '${id}'`,
  );
  for (const free of ["/v1/spaces/free", "/sandboxes/free"])
    expect(await statusOf(b, free, { authorization: "" })).toBe(401);
  expect(await postgres.query(replicas.database, "delete from spaces where id = 'free' returning owner")).toEqual([
    { owner: null },
  ]);
});

test("a replica that gives another's address is named, and nothing goes round in circles", async () => {
  const own = await startReplicas(await postgres.database(), 1);
  onTestFinished(() => own.close());
  const [right] = own.servers;
  const wrong = await own.add({ args: ["--advertise", `127.0.0.1:${right.port}`] });
  const { status, body } = await right.call("GET", (await spaceOn(wrong)).path);
  expect([status, body.detail]).toEqual([503, expect.stringMatching(/another answers there.*--advertise/)]);
});

test("replicas that start together print one key, and one that joins later leaves it", async () => {
  const own = await startReplicas(await postgres.database(), 3, {
    env: { AGENT_SPACES_API_KEY: "" },
    args: ["--pool", "0"],
  });
  onTestFinished(() => own.close());
  const keys = own.servers.flatMap(({ stdout }) => /shown only now: (\S+)/.exec(stdout)?.[1] ?? []);
  expect(keys).toHaveLength(1);
  const withKey = (key) => statusesOf(own.servers.map((server) => server.call("GET", "/v1/stats", undefined, { key })));
  expect(await withKey(keys[0])).toEqual([200, 200, 200]);

  await own.add({ env: { AGENT_SPACES_API_KEY: KEY } });
  await own.add();
  await expect.poll(() => withKey(keys[0])).toEqual(Array(5).fill(401));
  expect(await withKey(KEY)).toEqual(Array(5).fill(200));
});

test("a wrong pair of folder and database, or another key, is refused with nothing removed", async () => {
  const { shell } = await spaceOn(a, { files: { kept: "yes" } });
  const empty = mkdtempSync(`${tmpdir()}/spaces-other-`);
  onTestFinished(() => rmSync(empty, { recursive: true }));
  const { data, database } = replicas;
  const sqlite = await serverForTest();
  await sqlite.kill("SIGTERM");
  const before = readdirSync(data);
  for (const [options, message] of [
    [{ data, database: await postgres.database() }, "belongs to another database"],
    [{ data }, "has its database in PostgreSQL"],
    [{ data: empty, database }, "Replicas must all share it"],
    [{ data: sqlite.data, database: await postgres.database() }, "has its database in SQLite"],
    [{ data, database, env: { AGENT_SPACES_DATA_KEY: "another" } }, "written with another key"],
    [{ data: empty, database: await postgres.database("encoding 'LATIN1' template template0") }, "in UTF8"],
  ])
    await expect(serverForTest(options)).rejects.toThrow(message);
  expect([readdirSync(data), readdirSync(empty), existsSync(`${sqlite.data}/database.id`)]).toEqual([
    before,
    [],
    false,
  ]);
  expect((await shell("cat kept")).stdout).toBe("yes");
});
