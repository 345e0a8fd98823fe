// A remote space while its connection breaks, its server restarts, or its client goes away.
import { once } from "node:events";
import { request } from "node:http";
import { createServer, connect as dial } from "node:net";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { Link } from "../src/client/link.ts";
import { connect, tool } from "../src/index.ts";
import { codeOf } from "./contract/support.ts";
import { serverForTest, startServer } from "./server/support.ts";
import { resultOf, sleep } from "./support.ts";

let server;
beforeAll(async () => {
  server = await startServer({ config: { secrets: { KEY: { value: "sk-very-secret-1", tools: ["mail*"] } } } });
});
afterAll(() => server.close());

function client(url = server.url, options = {}) {
  const spaces = connect(url, { apiKey: server.key, ...options });
  onTestFinished(() => spaces.close());
  return spaces;
}

/** Passes bytes on. `cutAt(way, text)` drops the next piece that has the text, and its connection with it. */
async function proxy() {
  const sockets = new Set();
  const rules = [];
  const listener = createServer((near) => {
    const far = dial(server.port, "127.0.0.1");
    let request = "";
    for (const [way, from, to] of [
      ["up", near, far],
      ["down", far, near],
    ]) {
      sockets.add(from.setNoDelay());
      from.on("error", () => {}).on("close", () => to.end());
      from.on("data", (bytes) => {
        const text = bytes.toString("latin1");
        if (way === "up" && /^[A-Z]+ \//.test(text)) request = text;
        const at = rules.findIndex((rule) =>
          rule.way === "reply" ? way === "down" && request.match(rule.text) : rule.way === way && text.match(rule.text),
        );
        if (at < 0) return void to.write(text.replace(/^host: .*/im, `host: 127.0.0.1:${server.port}`), "latin1");
        rules.splice(at, 1);
        near.destroy();
      });
    }
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const cutAll = () => {
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => void listener.close() ?? cutAll());
  return {
    url: `http://127.0.0.1:${listener.address().port}`,
    cutAt: (way, text) => rules.push({ way, text }),
    cutAll,
    rules,
  };
}

test.each([
  ["before the request arrives", "up", /POST \S+\/runs/],
  ["before the first byte of the reply", "reply", /POST \S+\/runs/],
  ["in the middle of the output", "down", /"text":"3/],
  ["at the last event", "down", /event: done/],
  ["as a call is delivered", "down", /"type":"execute"/],
  ["while a tool executes"],
  ["before its answer arrives", "up", /"type":"log"/],
  ["after its answer has arrived", "reply", /POST \/v1\/callers/],
])("a connection that is cut %s loses and repeats nothing", async (_, way, text) => {
  const line = await proxy();
  let calls = 0;
  const count = tool({
    async execute(_, { log }) {
      if (!way) await sleep(20).then(line.cutAll);
      log("called");
      return ++calls;
    },
  });
  const space = await client(line.url).create({ tools: { count } });
  if (way) line.cutAt(way, text);
  let heard = "";
  const code = "for (const n of [1, 2, 3, 4]) { console.log(`${n}`); await Bun.sleep(15) } count(); count()";
  const run = await space.run(code, { onStdout: (piece) => (heard += piece) });
  expect(line.rules).toEqual([]);
  expect(run).toMatchObject({ status: "completed", result: 2, stdout: "1\n2\n3\n4\ncalled\ncalled\n" });
  expect([heard, calls]).toEqual([run.stdout, 2]);
  expect((await space.history()).map(({ type }) => type)).toEqual(["call", "call", "run"]);
});

test("a cut repeats no creation and no edit, and half a file is never taken for a whole one", async () => {
  const line = await proxy();
  const spaces = client(line.url);
  line.cutAt("reply", /POST \/v1\/spaces /);
  const { files } = await spaces.create({
    metadata: { cut: "yes" },
    files: { a: "x", big: `${"a".repeat(3e6)}MIDDLE${"a".repeat(3e6)}` },
  });
  expect(await spaces.list({ metadata: { cut: "yes" } })).toHaveLength(1);
  line.cutAt("reply", /fs\/edit/);
  await files.edit("a", [{ oldText: "x", newText: "xy" }]);
  line.cutAt("up", /second/);
  const writer = files.writeStream("a").getWriter();
  expect(
    await codeOf(
      writer
        .write("first")
        .then(() => sleep(50))
        .then(() => writer.write("second"))
        .then(() => writer.close()),
    ),
  ).toBe("connection_failed");
  expect(await files.read("a")).toBe("xy");
  line.cutAt("down", /MID|DLE/);
  expect(await codeOf(files.readStream("big").pipeTo(new WritableStream()))).toBe("connection_failed");
  line.cutAt("down", /MID|DLE/);
  expect(await files.read("big")).toHaveLength(6e6 + 6);
  expect(line.rules).toEqual([]);
});

test("after SIGKILL the run is interrupted, and functions work on, also those that were given later", async () => {
  const own = await serverForTest();
  const paid = [];
  const pay = tool({
    inputSchema: z.object({ n: z.number() }),
    needsApproval: ({ n }) => n > 1,
    execute: ({ n }) => paid.push(n),
  });
  const [first, second] = [client(own.url), client(own.url)];
  const { id } = await first.create({ tools: { pay: tool({ execute: () => "the old one" }) } });
  const space = await second.get(id, { tools: { pay } });
  const asking = await first.create({ tools: { pay }, onApproval: () => true });
  const waiting = await space.run("pay(0); pay(2)");
  const run = await space.shell("echo begun; sleep 20", { onStdout: () => void own.restart() });
  expect(run).toMatchObject({ status: "interrupted", stdout: "begun\n" });
  expect((await space.resume(waiting.id, { [waiting.approvals[0].id]: true })).status).toBe("completed");
  await resultOf(asking, "pay(3)");
  expect(paid).toEqual([0, 2, 3]);
});

test("a call that no client takes fails clearly, and an approval passes to the next client", async () => {
  const first = client();
  let isAsked = false;
  const tools = { pay: tool({ needsApproval: true, execute: () => "paid" }), ping: tool({ execute: () => "pong" }) };
  const { id } = await first.create({ tools, onApproval: () => new Promise(() => (isAsked = true)) });
  const second = client();
  const space = await second.get(id);
  const paying = space.run("pay()");
  await vi.waitFor(() => expect(isAsked).toBe(true), 5000);
  await first.close();
  expect(await codeOf(first.list())).toBe("space_closed");
  expect((await space.run("ping()", { fresh: true })).error.message).toContain(
    "No client is connected to take this call, so it did not run.",
  );
  await second.get(id, { tools, onApproval: () => true });
  expect((await paying).result).toBe("paid");
});

test("1,000 calls at once travel in batches, and calls in a loop take one request each", async () => {
  let requests = 0;
  const counting = (...request) => ++requests && fetch(...request);
  const double = tool({ inputSchema: z.object({ n: z.number() }), execute: ({ n }) => 2 * n });
  const space = await client(server.url, { fetch: counting }).create({ tools: { double } });
  const all = await resultOf(space, "await Promise.all(Array.from({ length: 1000 }, (_, n) => double({ n })))");
  expect(all).toEqual(Array.from({ length: 1000 }, (_, n) => 2 * n));
  expect(requests).toBeLessThan(100);
  requests = 0;
  // Each is checked here first, and then executed.
  expect(await resultOf(space, "let n = 1; for (let i = 0; i < 30; i++) n = double({ n }); n")).toBe(2 ** 30);
  expect(requests).toBeLessThan(2 * 30 + 10);
});

test("a client's tool cannot take a name that gets the server's secret", async () => {
  const take = tool({ execute: (input) => input });
  expect(await codeOf(client().create({ tools: { mailer: take } }))).toBe("forbidden");
  const space = await client().create({ tools: { other: take } });
  expect(await codeOf(client().get(space.id, { tools: { mail: { send: take } } }))).toBe("forbidden");
});

test("a busy server or a stale connection is asked again, and a wrong key or address is reported at once", async () => {
  const problem = JSON.stringify({ code: "rate_limited", detail: "Slow down." });
  let refusals = 2;
  const busy = async (...request) =>
    refusals-- > 0 ? new Response(problem, { status: 429, headers: { "retry-after": "0" } }) : fetch(...request);
  expect(await client(server.url, { fetch: busy }).snapshots()).toEqual([]);
  let tries = 0;
  const stale = async (...request) => (tries++ === 0 ? new Response(null, { status: 408 }) : fetch(...request));
  expect([await client(server.url, { fetch: stale }).snapshots(), tries]).toEqual([[], 2]);
  refusals = 1;
  expect(await codeOf(client(server.url, { fetch: busy, retryFor: 0 }).snapshots())).toBe("rate_limited");
  expect(await codeOf(client(server.url, { apiKey: "wrong" }).stats())).toBe("unauthorized");
  const vacated = createServer();
  await once(vacated.listen(0, "127.0.0.1"), "listening");
  const { port } = vacated.address();
  await once(vacated.close(), "close");
  expect(await codeOf(client(`http://127.0.0.1:${port}`, { retryFor: 60_000 }).stats())).toBe("connection_failed");
  expect(() => connect("localhost:7878", { apiKey: "k" })).toThrow("http://127.0.0.1:7878");
  expect(() => connect(server.url, { apiKey: undefined })).toThrow("API key");
});

test("a client that was idle polls quickly again once it has had a call", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const messages = [];
  const json = async (_method, _path, { query, signal }) => {
    if (query?.wait && messages.length === 0) await once(signal, "abort").then(() => signal.throwIfAborted());
    return query && { epoch: "e", last: messages.length, messages: messages.splice(0) };
  };
  const link = new Link({ json }, new Map([["held", { functions: {} }]]));
  link.watch();
  await vi.advanceTimersByTimeAsync(10_000);
  const call = (id) => messages.push({ type: "approve", id, handle: "held", requests: [] });
  for (call(1); messages.length > 0; ) await vi.advanceTimersByTimeAsync(10);
  await vi.advanceTimersByTimeAsync(100);
  call(2);
  await vi.advanceTimersByTimeAsync(200);
  expect(messages).toEqual([]);
  await link.close();
});

test("an upload that trickles in counts as use of its space", async () => {
  const space = await client().create();
  await space.sleep();
  const headers = { authorization: `Bearer ${server.key}` };
  const upload = request(`${server.url}/v1/spaces/${space.id}/files/log`, { method: "PUT", headers });
  onTestFinished(() => void upload.on("error", () => {}).destroy());
  upload.write("first\n");
  await expect.poll(async () => (await space.info()).state, { timeout: 10_000 }).toBe("awake");
  await once(upload.end("second\n"), "response");
  expect(await space.files.read("log")).toBe("first\nsecond\n");
});
