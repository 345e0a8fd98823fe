// Lists, cancellation, crashes and the host's exit, in both eras and over each transport.
import { expect, onTestFinished, test, vi } from "vitest";
import { findBun } from "../src/backends/bubblewrap/programs.ts";
import { Entry } from "../src/tools/entry.ts";
import { hostFetch } from "../src/tools/http/host-fetch.ts";
import { everythingOver, fixture, KINDS, plainServer, serve, source } from "./mcp/support.ts";
import { exec, folder, processesWith, ROOT } from "./support.ts";

const down = (message) => ({ code: "source_unavailable", message: expect.stringMatching(message) });
const named = (name, more) => ({ name, inputSchema: { type: "object" }, ...more });
const soon = (check) => vi.waitFor(check, { timeout: 8000, interval: 10 });

test.each(Object.keys(KINDS))("over %s: one start, many pages, changes and cancellation", async (kind) => {
  const broken = [{ name: "no_schema" }, named("a_list", { inputSchema: { type: "array" } }), { inputSchema: {} }];
  const { options, count } = await fixture(kind, {
    pages: 70,
    extra: [...broken, named("old", { description: null })],
  });
  const server = source(options);
  const [first, same] = await Promise.all([server.load(), server.load()]);
  expect(same).toBe(first);
  expect(await server.call("era")).toBe(kind.startsWith("old") ? "legacy" : "modern");
  expect([...first.tools.keys()].filter((name) => /^page_|^old$/.test(name))).toHaveLength(70);
  expect(first.problems.join()).toMatch(/"no_schema" was left out.*"a_list" was left out.*number \d+ was left out/);

  await server.call("offer", { tools: [named("added"), named("old", { description: "changed" })] });
  if (kind.endsWith("HTTP")) await soon(() => expect(server.listing).not.toBe(first));
  expect(server.listing.tools.has("added")).toBe(true);
  expect(first.tools.has("added")).toBe(false);
  expect(server.listing.problems).toEqual([]);
  expect(server.listing.tools.get("era")).toBe(first.tools.get("era"));
  expect(server.listing.tools.get("old")).not.toBe(first.tools.get("old"));

  await server.call("remember", { value: 7 });
  const controller = new AbortController();
  const waiting = server.call("wait", { ms: 20_000 }, controller.signal);
  await soon(() => expect(count("wait")).toBe(1));
  controller.abort(new Error("enough"));
  await expect(waiting).rejects.toThrow("enough");
  await soon(() => expect(count("cancelled")).toBe(1));
  expect(await server.call("remember")).toBe(7);
  expect(count("start")).toBe(1);
});

test("no timer cuts a call short", async () => {
  const server = source((await fixture("old stdio")).options);
  const { tools } = await server.load();
  vi.useFakeTimers();
  const waiting = tools.get("wait").execute({ ms: 50 }, { abortSignal: new AbortController().signal });
  vi.advanceTimersByTime(24 * 3_600_000).useRealTimers();
  expect(await waiting).toBe("waited");
});

test("a list that never ends is refused", async () => {
  const tools = Array(30_000).fill(named("again"));
  const url = await serve((request) => {
    const { id, method } = JSON.parse(request.body || "{}");
    if (method !== "tools/list") return plainServer(request);
    return [200, { jsonrpc: "2.0", id, result: { tools, nextCursor: `after ${id}` } }];
  });
  await expect(source({ url }).load()).rejects.toMatchObject(down(/more than 100000 tools/));
});

test.each(["old stdio", "current stdio"])("over %s, a crash fails its call, which is not repeated", async (kind) => {
  const { options, count, log } = await fixture(kind);
  const cwd = folder();
  const server = source({ ...options, cwd, env: { API_KEY: "s3cret-key" } });
  const listing = await server.load();
  const env = await server.call("env");
  expect(env).toMatchObject({ cwd, API_KEY: "s3cret-key", PATH: process.env.PATH });
  expect(env).not.toHaveProperty("VITEST");
  await expect(server.call("crash")).rejects.toMatchObject(down(/exited with code 3.*out of cheese, key \*\*\*$/s));
  await Promise.all([1, 2, 3].map(() => server.call("era")));
  expect([count("crash"), count("start"), processesWith(log).length]).toEqual([1, 2, 1]);
  expect(server.listing).toBe(listing);
  const cut = expect(server.call("wait", { ms: 20_000 })).rejects.toMatchObject(down(/was closed/));
  await soon(() => expect(count("wait")).toBe(1));
  await Promise.all([server.close(), cut]);
  expect(processesWith(log)).toEqual([]);
});

test.each(["old HTTP", "current HTTP"])("over %s, a crash fails its call, and a restart is followed", async (kind) => {
  const { options, count, restart } = await fixture(kind);
  const server = source(options);
  const listing = await server.load();
  await expect(server.call("crash")).rejects.toMatchObject(down(/broke off|connection to/));
  await expect(server.call("era")).rejects.toMatchObject(down(/connection to http:\/\/127.0.0.1:\d+ failed/));
  await restart();
  await server.call("era");
  expect([count("crash"), count("era")]).toEqual([1, 1]);
  expect(server.listing).toBe(listing);
  await server.call("offer", { tools: [named("added")] });
  await soon(() => expect(server.listing.tools.has("added")).toBe(true));
});

test("calls on an expired session each run once, on one new session", async () => {
  const { options, count } = await fixture("old HTTP");
  const server = source(options);
  await server.call("expire");
  await Promise.all(Array.from({ length: 12 }, () => server.call("era")));
  expect([count("era"), count("session")]).toEqual([12, 2]);
  const goodbyes = count("goodbye");
  await server.close();
  expect(count("goodbye")).toBeGreaterThan(goodbyes);
});

test.each([
  ["streamableHttp", "mcp", "http"],
  ["sse", "sse", "sse"],
])("the server everything is followed across a restart in mode %s", async (mode, path, transport) => {
  const { origin, kill, restart } = await everythingOver(mode);
  const server = source({ url: `${origin}/${path}`, transport });
  await server.load();
  await kill();
  await restart();
  expect(await server.call("echo", { message: "again" })).toBe("Echo: again");
});

test("headers reach the server, and so do arguments that it wants as headers", async () => {
  const inputSchema = { type: "object", properties: { region: { type: "string", "x-mcp-header": "Region" } } };
  const { options } = await fixture("current HTTP", { extra: [{ name: "headers_too", inputSchema }] });
  const server = source({ ...options, headers: { "X-Key": "abc" } });
  expect(await server.call("headers_too", { region: "eu" })).toMatchObject({
    "x-key": "abc",
    "mcp-param-region": "eu",
  });
});

/** A server of the current revision that announces nothing. `state` is its list, and the headers that it demands. */
async function stateless(state) {
  const url = await serve(({ body, headers }) => {
    const { id, method } = JSON.parse(body);
    state.asked.push(method);
    if (method === "tools/call" && state.demands && !headers[state.demands])
      return [400, { jsonrpc: "2.0", id, error: { code: -32020, message: "Header mismatch" } }];
    const result = {
      "server/discover": { supportedVersions: ["2026-07-28"], capabilities: { tools: {} } },
      "tools/list": { tools: state.tools },
      "tools/call": { content: [{ type: "text", text: "done" }] },
    }[method];
    const hints = { resultType: "complete", ttlMs: state.ttlMs ?? 0, cacheScope: "private" };
    return [200, { jsonrpc: "2.0", id, result: { ...hints, ...result } }];
  });
  return source({ url });
}

const marked = (name, properties) => ({ name, inputSchema: { type: "object", properties } });
const header = (name, type = "string") => ({ type, "x-mcp-header": name });

test.each([
  [0, 60_000],
  [600_000, 600_000],
])("a list with ttlMs %i is asked for again at its first use after %i ms", async (ttlMs, life) => {
  const state = { asked: [], tools: [named("old")], ttlMs };
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(vi.useRealTimers);
  const server = await stateless(state);
  await server.load();
  state.tools = [named("new")];
  vi.advanceTimersByTime(life);
  await server.call("old");
  expect(state.asked).toEqual(["server/discover", "tools/list", "tools/call"]);
  vi.advanceTimersByTime(1);
  await soon(() => expect([...server.listing.tools.keys()]).toEqual(["new"]));
  expect(state.asked.slice(3)).toEqual(["tools/list"]);
});

test("a call that lacks a header is sent once more, by the tool's new definition", async () => {
  const state = { asked: [], tools: [named("go")] };
  const server = await stateless(state);
  await server.load();
  Object.assign(state, { demands: "mcp-param-region", tools: [marked("go", { region: header("Region") })] });
  expect(await server.call("go", { region: "eu" })).toBe("done");
  expect(state.asked.slice(2)).toEqual(["tools/call", "tools/list", "tools/call"]);
  await expect(server.call("go")).rejects.toThrow("Header mismatch");
});

test("a tool whose headers cannot be made is left out", async () => {
  const tools = [
    marked("good", { a: header("A"), b: { properties: { c: header("C", "integer") } }, "x-mcp-header": {} }),
    marked("twice", { a: header("A"), b: header("a") }),
    marked("spaced", { a: header("A B") }),
    marked("fraction", { a: header("A", "number") }),
    marked("listed", { a: { items: header("A") } }),
  ];
  const listing = await (await stateless({ asked: [], tools })).load();
  expect([...listing.tools.keys()]).toEqual(["good"]);
  expect(listing.problems).toEqual(Array(4).fill(expect.stringContaining("x-mcp-header")));
});

test("each request that is refused with 429 is sent again, and runs once", async () => {
  const refused = new Set();
  const url = await serve((request) =>
    refused.has(request.body) ? plainServer(request) : refused.add(request.body) && [429, "", { "retry-after": "0" }],
  );
  expect(await source({ url }).call("echo", { n: 1 })).toMatchObject({ params: { arguments: { n: 1 } } });
});

test("a schema in another dialect is left to the server, and one that refers outside is refused", async () => {
  const tools = [
    marked("python", { a: { pattern: "(?P<x>a)" } }),
    marked("draft4", { a: { minimum: 0, exclusiveMinimum: true } }),
    marked("outside", { a: { $ref: "other.json" } }),
  ];
  const listing = await (await stateless({ asked: [], tools })).load();
  const read = async (name) => new Entry(name, name, listing.tools.get(name), "source").read([[{ a: 1 }]]);
  expect([await read("python"), await read("draft4")]).toEqual([{ a: 1 }, { a: 1 }]);
  await expect(read("outside")).rejects.toThrow("other.json");
});

test("a server that is down says why, hides what it was given, and is tried again", async () => {
  const fails = (options, message) => expect(source(options).load()).rejects.toMatchObject(down(message));
  await fails({ command: "/nowhere/server" }, /ENOENT.*command "\/nowhere\/server"/);
  await fails({ command: "sh", cwd: "/nowhere" }, /cwd "\/nowhere"/);
  await fails({ command: "sh", args: ["-c", "sleep 9 & echo no token >&2; exit 2"] }, /code 2.*no token/s);
  await fails(
    { command: "sh", args: ["-c", "echo Log in >&2; cat >/dev/null"], connectTimeout: 300 },
    /300 ms.*Log in/s,
  );
  await fails({ url: await serve(() => new Promise(() => {})), connectTimeout: 100 }, /not ready in 100 ms/);
  await fails({ url: await serve(() => [404, "No such page"]) }, /HTTP 404.*No such page/);

  let isUp = false;
  const url = await serve((request) =>
    isUp ? plainServer(request) : [500, `Bad ${request.headers.authorization.slice(7)} at ${request.url.search}`],
  );
  const server = source({ url: `${url}?key=query-key`, headers: { Authorization: "Bearer header-key" } });
  await expect(server.load()).rejects.toMatchObject(down(/HTTP 500.*Bad \*\*\* at \?key=\*\*\*$/));
  isUp = true;
  expect((await server.load()).tools.size).toBe(1);
});

test("closing a source that is starting leaves no process", async () => {
  const { options, log } = await fixture("old stdio");
  const server = source(options);
  const loading = expect(server.load()).rejects.toMatchObject(down(/was closed/));
  await Promise.all([server.close(), loading]);
  expect(processesWith(log)).toEqual([]);
});

test.each(["http", "sse"])("closing a source does not wait for a silent server over %s", async (transport) => {
  const silence = vi.fn(() => new Promise(() => {}));
  const server = source({ url: await serve(silence), transport, connectTimeout: 60_000 });
  const loading = expect(server.load()).rejects.toMatchObject(down(/was closed/));
  await soon(() => expect(silence).toHaveBeenCalled());
  await Promise.all([server.close(), loading]);
});

const host = (runtime, program) => {
  const input = `import { mcp } from "${ROOT}build/tools/mcp/mcp.js";
    const call = async (options, name, input) =>
      (await mcp(options).load()).tools.get(name).execute(input, { abortSignal: new AbortController().signal });
    ${program}`;
  const [command, ...args] = runtime === "Bun" ? [findBun(), "-"] : [process.execPath, "--input-type=module"];
  return exec(command, args, { input, timeout: 15_000 });
};

test.each(["Node", "Bun"])("a host on %s lives while a call is in flight, and exits when idle", async (runtime) => {
  const [sse, ...fixtures] = await Promise.all([everythingOver("sse"), ...Object.keys(KINDS).map((k) => fixture(k))]);
  const program = `(async () => {
    console.log(await call({ url: "${sse.origin}/sse" }, "echo", { message: "hi" }));
    const all = ${JSON.stringify(fixtures.map(({ options }) => options))};
    console.log((await Promise.all(all.map((options) => call(options, "wait", { ms: 300 })))).join());
  })();`;
  expect(await host(runtime, program)).toEqual({
    code: 0,
    stdout: "Echo: hi\nwaited,waited,waited,waited\n",
    stderr: "",
  });
  await soon(() => expect(fixtures.slice(0, 2).flatMap(({ log }) => processesWith(log))).toEqual([]));
});

test("a stubborn server behind a launcher ends with a host that is killed", async () => {
  const logs = await Promise.all(
    ["Node", "Bun"].map(async (runtime) => {
      const { options, log } = await fixture("old stdio", { stubborn: true });
      const launched = { command: "sh", args: ["-c", '"$@"; true', "sh", options.command, ...options.args] };
      await host(runtime, `await call(${JSON.stringify(launched)}, "era"); process.kill(process.pid, "SIGKILL");`);
      expect(processesWith(log)).not.toEqual([]);
      return log;
    }),
  );
  await soon(() => expect(logs.flatMap(processesWith)).toEqual([]));
});

test("a stream of events may be of any length, but not a reply that only calls itself one", async () => {
  const body = Buffer.alloc(260 * 2 ** 20, "\n");
  const url = await serve(() => [500, body, { "content-type": "text/event-stream" }]);
  let size = 0;
  for await (const chunk of (await hostFetch(url)).body) size += chunk.length;
  expect(size).toBe(260 * 2 ** 20);
  await expect((await hostFetch(url)).text()).rejects.toThrow("more than 256 MiB");
});

test("an error that is too large to read names the limit", async () => {
  const body = Buffer.alloc(257 * 2 ** 20);
  const url = await serve((request) => (request.body.includes("tools/call") ? [500, body] : plainServer(request)));
  await expect(source({ url }).call("echo")).rejects.toMatchObject(down(/HTTP 500: .* more than 256 MiB/));
});

const reply = (id, result) => ({ jsonrpc: "2.0", id, result });
const events = (text) => [200, text, { "content-type": "text/event-stream" }];
const event = (message) => `data: ${JSON.stringify(message)}\n\n`;
const DONE = { content: [{ type: "text", text: "done" }] };

/** Revision 2025-11-25 with sessions, whose tool `job` is a task. `answers` go by JSON-RPC's method, or else HTTP's. */
async function taskServer(answers, tasks = { requests: { tools: { call: {} } } }) {
  const heard = [];
  const results = {
    initialize: {
      protocolVersion: "2025-11-25",
      capabilities: { tools: {}, tasks },
      serverInfo: { name: "a", version: "1" },
    },
    "tools/list": { tools: [named("job", { execution: { taskSupport: "required" } })] },
    "tools/call": { task: { taskId: "t" } },
    "tasks/result": DONE,
    "tasks/cancel": {},
  };
  const url = await serve(async (request) => {
    const message = { method: request.method, ...JSON.parse(request.body || "{}") };
    heard.push(message);
    const own = await answers[message.method]?.(message, request.headers);
    const result = results[message.method];
    return own ?? (result ? [200, reply(message.id, result), { "mcp-session-id": "s" }] : plainServer(request));
  });
  return { server: source({ url }), sent: (method) => heard.filter((message) => message.method === method) };
}

test("a task whose session expires is not started again", async () => {
  const { server, sent } = await taskServer({ "tasks/result": () => [404, ""] });
  await expect(server.call("job")).rejects.toMatchObject(down("may have run"));
  expect(sent("tools/call")).toHaveLength(1);
});

test("a task that is cancelled while it starts is cancelled by its id", async () => {
  const controller = new AbortController();
  const { server, sent } = await taskServer({ "tools/call": () => controller.abort(new Error("enough")) });
  await expect(server.call("job", {}, controller.signal)).rejects.toThrow("enough");
  await soon(() => expect(sent("tasks/cancel")).toMatchObject([{ params: { taskId: "t" } }]));
  expect(sent("notifications/cancelled")).toEqual([]);
});

test("a server that does not offer tasks is sent none", async () => {
  const { server, sent } = await taskServer({ "tools/call": ({ id }) => [200, reply(id, DONE)] }, {});
  expect(await server.call("job")).toBe("done");
  expect(sent("tools/call")[0].params).not.toHaveProperty("task");
});

test("a call's stream is resumed from its last event however often it ends, and a task's answers name it", async () => {
  const _meta = { "io.modelcontextprotocol/related-task": { taskId: "t" } };
  const params = { mode: "url", message: "Pay", url: "https://pay.example/", elicitationId: "e", _meta };
  const question = event({ jsonrpc: "2.0", id: "q", method: "elicitation/create", params });
  let resumed = 0;
  const { server, sent } = await taskServer({
    "tasks/result": () => events(`retry: 1\nid: 7\n${question}`),
    GET: (_, headers) => {
      if (headers["last-event-id"] !== "7") return [405];
      const isDone = ++resumed > 2 && sent("POST").length > 0;
      return events(isDone ? event(reply(sent("tasks/result")[0].id, DONE)) : "");
    },
  });
  const context = { abortSignal: new AbortController().signal, metadata: {}, ask: async () => ({ approved: true }) };
  expect(await (await server.load()).tools.get("job").execute({}, context)).toBe("done");
  expect(sent("POST")).toMatchObject([{ id: "q", result: { action: "accept", _meta } }]);
});

test("a session that is found expired by a listing is replaced, and the list with it", async () => {
  const changed = event({ jsonrpc: "2.0", method: "notifications/tools/list_changed" });
  const { server, sent } = await taskServer({
    "tasks/result": ({ id }) => events(changed + event(reply(id, DONE))),
    "tools/list": ({ id }) =>
      [undefined, [404, ""], [200, reply(id, { tools: [named("new")] })]][sent("tools/list").length - 1],
  });
  expect(await server.call("job")).toBe("done");
  await soon(() => expect([...server.listing.tools.keys()]).toEqual(["new"]));
  expect(sent("initialize")).toHaveLength(2);
});
