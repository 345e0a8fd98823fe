// The MCP door over loopback HTTP, where each request of the current revision has a server of its own.
import { once } from "node:events";
import { createServer } from "node:http";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  createMcpHandler,
  isLegacyRequest,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { findBun } from "../src/backends/bubblewrap/programs.ts";
import { createSpaces, tool } from "../src/index.ts";
import { describe as describeOptions } from "../src/server/mcp/describe.ts";
import { McpDoor } from "../src/server/mcp/door.ts";
import { keptSpace } from "../src/server/mcp/kept-space.ts";
import { fixture, installed, source } from "./mcp/support.ts";
import { exec, folder, marker, PYTHON, processesWith } from "./support.ts";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const ACCEPT = { action: "accept" };
const until = (check) => vi.waitFor(check, { timeout: 15_000 });

async function listen(door) {
  const modern = createMcpHandler(door.server, { legacy: "reject" });
  const sessions = new Map();
  async function handle(request) {
    if (!(await isLegacyRequest(request))) return modern.fetch(request);
    const known = sessions.get(request.headers.get("mcp-session-id"));
    if (known) return known.handleRequest(request);
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: () => crypto.randomUUID(),
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await door.server({ era: "legacy" }).connect(transport);
    return transport.handleRequest(request);
  }
  const server = createServer(async (request, response) => {
    const gone = new AbortController();
    response.on("close", () => gone.abort());
    const { method, headers } = request;
    const body = method === "POST" ? Buffer.concat(await request.toArray()) : undefined;
    const reply = await handle(new Request("http://127.0.0.1/mcp", { method, headers, body, signal: gone.signal }));
    response.writeHead(reply.status, Object.fromEntries(reply.headers)).flushHeaders();
    for await (const chunk of reply.body ?? []) response.write(chunk);
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/mcp`;
}

async function openDoor({ tools, answerTime, ...rest } = {}) {
  const done = [];
  const execute = ({ to }) => done.push(to);
  const options = {
    tools: { note: tool({ execute }), pay: tool({ needsApproval: true, execute }), ...tools },
    ...rest,
  };
  const spaces = createSpaces({ python: PYTHON, pool: 0 });
  onTestFinished(() => spaces.close());
  const space = keptSpace(() => spaces, options);
  return {
    done,
    space,
    url: await listen(new McpDoor({ space, describe: () => describeOptions(options), answerTime })),
  };
}

async function connect(url, mode, answer, elicitation = { form: {}, url: {} }) {
  const client = new Client(
    { name: "test", version: "1" },
    { capabilities: { elicitation }, versionNegotiation: { mode } },
  );
  const asked = [];
  client.setRequestHandler("elicitation/create", ({ params }) => asked.push(params) && answer(params));
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  onTestFinished(() => client.close());
  const call = (input, options, more) => client.callTool({ name: "execute_code", arguments: input, ...more }, options);
  const run = async (code) => (await call({ code })).content[0].text;
  return { client, asked, call, run };
}

describe.each(["legacy", "auto"])("a client in the mode %s", (mode) => {
  test("is asked once for a batch, sees its real arguments as text, and no code runs twice", async () => {
    const { url, done } = await openDoor({ pii: "output" });
    const { run, asked } = await connect(url, mode, () => ACCEPT);
    const code = `note({ to: "first" }); await Promise.all(["ann@example.com", "b\\n\\u202e"].map((to) => pay({ to }))); pay({ to: "c" })`;
    expect(await run(code)).toContain("4");
    expect(done).toEqual(["first", "ann@example.com", "b\n\u202e", "c"]);
    expect(asked.map(({ message }) => message)).toEqual([
      'Allow all 2 of these calls?\n\n    pay({"to":"ann@example.com"})\n    pay({"to":"b\\n\\u202e"})',
      'Allow this call?\n\n    pay({"to":"c"})',
    ]);
  });

  test("denies unless the user accepts, whatever the model sends", async () => {
    const { url, done } = await openDoor();
    const answers = [{ action: "decline" }, { action: "cancel" }];
    const { client, run, call } = await connect(url, mode, () => answers.shift() ?? { action: "decline" });
    expect(await run("pay({ to: 1 })")).toContain("The user said no.");
    expect(await run("pay({ to: 1 })")).toContain("The user gave no answer.");
    expect(await run("pay({ to: 'x'.repeat(250000) })")).toContain("too many to show");
    await call({ code: "pay({ to: 1 })", approved: true, inputResponses: { 0: ACCEPT } });
    for (const wrong of [
      { name: "resume", arguments: {} },
      { name: "execute_code", arguments: { code: 7 } },
      { name: "execute_code" },
    ])
      expect(await client.callTool(wrong)).toMatchObject({
        isError: true,
        content: [{ text: expect.stringContaining("code") }],
      });
    expect(done).toEqual([]);
  });

  test("is put an upstream server's questions, in the modes that it has", async () => {
    const { url } = await openDoor({ tools: { up: source((await fixture("current stdio")).options) } });
    const requestedSchema = { type: "object", properties: { name: { type: "string" } } };
    const questions = [
      { message: "Who?", requestedSchema },
      { mode: "url", message: "Sign in", url: "https://example.com/" },
    ];
    const code = `up.ask(${JSON.stringify({ questions })}).map((one) => one.content?.name ?? one.action).join()`;
    const answer = ({ url }) => (url ? ACCEPT : { ...ACCEPT, content: { name: "Ann" } });
    const { run, asked } = await connect(url, mode, answer);
    expect(await run(code)).toContain("Ann,accept");
    expect(asked).toContainEqual(
      expect.objectContaining({ message: "A tool asks:\n\n    up.ask: Who?", requestedSchema }),
    );
    expect(await (await connect(url, mode, answer, {})).run(code)).toContain("Ann,decline");
  });

  test("gets progress, and its cancellation stops the run", async () => {
    const { url } = await openDoor();
    const { call, run } = await connect(url, mode);
    const [seconds, controller, onprogress] = [marker(), new AbortController(), vi.fn()];
    const code = `echo one; echo ${"😀".repeat(150)} two; sleep ${seconds}`;
    const calling = call({ code, language: "bash" }, { signal: controller.signal, onprogress });
    const message = `\ufffd${"😀".repeat(97)} two`;
    await until(() => expect(onprogress).toHaveBeenCalledWith(expect.objectContaining({ message })));
    expect(processesWith(seconds)).not.toEqual([]);
    controller.abort();
    await expect(calling).rejects.toThrow();
    await until(() => expect(processesWith(seconds)).toEqual([]));
    expect(await run("6 * 7")).toContain("42");
  });
});

test("an old client whose question fails gets a denial, and keeps its variables", async () => {
  const { url, done } = await openDoor();
  const { run } = await connect(url, "legacy", () => Promise.reject(new Error("no window")));
  expect(await run("const kept = 42; pay({ to: 1 })")).toMatch(/could not be asked.*no window/);
  expect([await run("kept"), done]).toEqual([expect.stringContaining("42"), []]);
});

test("a state works once, unaltered, and only at its own door", async () => {
  const [{ url, done }, other] = [await openDoor(), await openDoor()];
  const input = { code: "note({ to: 'before' }); pay({ to: 'a' })" };
  const [ours, theirs] = [await connect(url, "auto"), await connect(other.url, "auto")];
  const { requestState } = await ours.call(input, { allowInputRequired: true });
  const repeat = ({ call }, state) => call(input, {}, { requestState: state, inputResponses: { 0: ACCEPT } });
  const refused = { isError: true, content: [{ text: expect.stringContaining("no open question") }] };
  for (const state of [undefined, "", requestState.replace("v1.e", "v1.f")])
    expect(await repeat(ours, state)).toMatchObject(refused);
  expect(await repeat(theirs, requestState)).toMatchObject(refused);
  const both = await Promise.all([repeat(ours, requestState), repeat(ours, requestState)]);
  expect(both.map(({ isError }) => isError).sort()).toEqual([false, true]);
  expect([done, other.done]).toEqual([["before", "a"], []]);
});

test("the run of a client that never comes back is cancelled", async () => {
  const { url, done, space } = await openDoor({ answerTime: 100 });
  const { call } = await connect(url, "auto");
  await call({ code: "try { pay({ to: 1 }) } catch { note({ to: 2 }) }" }, { allowInputRequired: true });
  const cancelled = expect.objectContaining({ type: "run", status: "cancelled" });
  await until(async () => expect(await (await space()).history()).toContainEqual(cancelled));
  expect([await (await space()).approvals(), done]).toEqual([[], []]);
});

test("a program that asks more often than a client allows still gives its answer", async () => {
  const { url, done } = await openDoor();
  const { run } = await connect(url, "auto", () => ACCEPT);
  expect(await run("for (let to = 0; to < 12; to++) pay({ to })")).toContain("Promise.all");
  expect(done).toHaveLength(10);
});

test("an image is an image block, and the model is told when its space was replaced", async () => {
  const { url, space } = await openDoor({ tools: { up: source((await fixture("old stdio")).options) } });
  const { call, run } = await connect(url, "auto");
  const image = { type: "image", mimeType: "image/png", data: PNG };
  const { content } = await call({ code: `var kept = 1; up.reply(${JSON.stringify({ content: [image] })})` });
  expect(content).toEqual([{ type: "text", text: expect.not.stringContaining(PNG) }, image]);
  await (await space()).close();
  expect(await run("typeof kept")).toMatch(/^The space had ended.*undefined/s);
  expect(await run("1")).not.toContain("had ended");
});

// The suite's other scenarios need tools, prompts and resources of its own, or test the HTTP layer.
test.each(["server-initialize", "ping", "tools-list", "tools-call-error", "server-sse-multiple-streams"])(
  "the conformance scenario %s passes",
  async (scenario) => {
    const args = [installed("conformance"), "server", "--url", (await openDoor()).url, "--scenario", scenario];
    const { code, stdout } = await exec(findBun(), args, { cwd: folder() });
    expect(code, stdout).toBe(0);
    expect(stdout).toMatch(/Passed: ([1-9])\/\1, 0 failed/);
  },
);

test("a description that a client cuts at 2,048 characters still has the rules and every tool's name", async () => {
  const names = Array.from({ length: 25 }, (_, n) => `task_${n}`);
  const description = "Does one of many things, each of which takes some words to explain to a model.";
  const { url } = await openDoor({
    tools: Object.fromEntries(names.map((name) => [name, tool({ description, execute() {} })])),
  });
  const [listed] = (await (await connect(url, "legacy")).client.listTools()).tools;
  expect(listed.description.length).toBeGreaterThan(2048);
  for (const needed of [...names, "search_tools", "No network."])
    expect(listed.description.slice(0, 2048)).toContain(needed);
});
