import { readdirSync, readFileSync } from "node:fs";
import { SpanKind, SpanStatusCode } from "@opentelemetry/api";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { findBun } from "../src/backends/bubblewrap/programs.ts";
import { configureTelemetry, createAgent, createSpaces, tool } from "../src/index.ts";
import { stubModel } from "./models/stub.ts";
import { folder, open, outputOf, PYTHON, python, ROOT, resultOf, runHost } from "./support.ts";
import { inSpan, paths, spans, tracer } from "./telemetry/sdk.ts";

const query = async ({ name = "query" } = {}) => {
  await new Promise(setImmediate);
  tracer.startSpan(name).end();
  return "rows";
};
const tools = {
  look: tool({ execute: query }),
  pay: tool({ needsApproval: true, execute: query }),
  echo: tool({ execute: (input) => input }),
  fail: tool({ execute: ({ why }) => Promise.reject(new Error(`cannot: ${why}`)) }),
};
const approve = ({ approvals }) => Object.fromEntries(approvals.map(({ id }) => [id, true]));
const everything = () => JSON.stringify(spans().map((span) => [span.name, span.attributes, span.status, span.events]));
const statuses = (name) => spans(name).map(({ attributes }) => attributes["agent_spaces.status"]);

function configure(options) {
  configureTelemetry(options);
  onTestFinished(() => configureTelemetry({}));
}

test("a run, its call and the tool's own span join the caller's trace, and not that of the space's maker", async () => {
  const space = await inSpan("make", () => open({ tools }));
  const run = await inSpan("request", () => space.run("look({})"));
  expect(paths()).toEqual([
    "make",
    "request",
    "request > run typescript",
    "request > run typescript > execute_tool look",
    "request > run typescript > execute_tool look > query",
  ]);
  expect(spans("run typescript")[0].attributes).toEqual({
    "agent_spaces.space.id": space.id,
    "agent_spaces.run.id": run.id,
    "agent_spaces.run.language": "typescript",
    "agent_spaces.status": "completed",
    "agent_spaces.run.exit_code": 0,
    "agent_spaces.run.calls": 1,
  });
  expect(spans("execute_tool look")[0].attributes).toEqual({
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "look",
    "gen_ai.tool.type": "function",
    "gen_ai.tool.call.id": `${run.id}_1`,
  });
});

test("concurrent runs, nested runs and background processes each keep their own parent", async () => {
  const space = await inSpan("make", () => open({ tools }));
  await Promise.all([
    inSpan("a", () => resultOf(space, "look({ name: 'a' })")),
    inSpan("b", () => resultOf(space, "execute_code(code='look(name=\"b\")')", python)),
    inSpan("c", () => outputOf(space, `(until [ -e go ]; do sleep 0.02; done; tool look '{"name":"c"}') >/dev/null &`)),
  ]);
  await space.files.write("go", "");
  await expect.poll(() => spans("execute_tool look"), { timeout: 20_000 }).toHaveLength(3);
  expect(paths().filter((path) => /> [abc]$/.test(path))).toEqual([
    "a > run typescript > execute_tool look > a",
    "b > run python > execute_tool execute_code > run python > execute_tool look > b",
    "c > run bash > execute_tool look > c",
  ]);
});

describe("a run that needs approval", () => {
  test("ends its spans when it waits, and goes on in the trace of whoever resumes it", async () => {
    const space = await open({ tools });
    const run = await inSpan("first", () => space.run("execute_code('pay({})')"));
    const inner = "run typescript > execute_tool execute_code > run typescript > execute_tool pay";
    expect(paths()).toContain(`first > ${inner}`);
    expect(statuses()).toEqual(["waiting", "waiting", "waiting", "waiting", undefined]);
    await inSpan("second", () => space.resume(run.id, approve(run)));
    expect(paths()).toContain(`second > ${inner} > query`);
    const [before, after] = spans("execute_tool pay");
    expect(after.links.map(({ context }) => context)).toEqual([before.spanContext()]);
    expect(after.events.map(({ name }) => name)).toEqual(["agent_spaces.approval.granted"]);
  });

  test("is one span with onApproval, which runs within the call", async () => {
    const onApproval = async ([{ id }]) => query({ name: "ask" }).then(() => ({ [id]: false }));
    const space = await inSpan("make", () => open({ tools, onApproval }));
    await space.run("pay({})");
    expect(paths()).toContain("run typescript > execute_tool pay > ask");
    expect(statuses("run typescript")).toEqual(["failed"]);
    expect(spans("execute_tool pay")[0].attributes["error.type"]).toBe("call_denied");
  });

  test("says that it was cancelled while it waited", async () => {
    const space = await open({ tools });
    await space.cancel((await space.run("pay({})")).id);
    expect(statuses("run typescript")).toEqual(["waiting", "cancelled"]);
  });

  test("shows no call twice when it is replayed after a restart", async () => {
    const settings = { data: folder({ owner: process.getuid() }), python: PYTHON, pool: 0 };
    const first = createSpaces(settings);
    const space = await first.create({ tools });
    const run = await space.run("look({}); pay({})");
    await first.close();
    expect([statuses("run typescript"), statuses("execute_tool pay")]).toEqual([["waiting"], ["waiting"]]);
    const second = createSpaces(settings);
    await (await second.get(space.id, { tools })).resume(run.id, approve(run)).finally(() => second.close());
    expect(spans("execute_tool look")).toHaveLength(1);
    expect(spans("run typescript")[1].attributes).toMatchObject({
      "agent_spaces.run.id": run.id,
      "agent_spaces.run.replayed": true,
      "agent_spaces.status": "completed",
    });
  });
});

test("past 1,000 calls only failures get spans, and a tool's own spans belong to the run", async () => {
  const space = await open({ tools });
  await resultOf(space, "for (let n = 0; n < 5000; n++) echo(n); look({}); try { fail({}) } catch {}");
  expect([spans("execute_tool echo").length, spans("execute_tool fail").length]).toEqual([1000, 1]);
  expect(paths()).toContain("run typescript > query");
  expect(spans("run typescript")[0].attributes).toMatchObject({
    "agent_spaces.run.calls": 5002,
    "agent_spaces.run.untraced_calls": 4001,
  });
});

describe("content", () => {
  const PROGRAM = `echo({ word: "zebra" }); try { fail({ why: "zebra" }) } catch {} throw new RangeError("zebra")`;

  test("is left out, also where a guest names a tool or an error", async () => {
    const space = await open({ tools });
    await space.run(PROGRAM);
    await space.run(`throw Object.assign(new Error(), { name: "a zebra" })`);
    await space.shell("tool zebra {}");
    await space.run("for (;;);", { timeout: 50 });
    expect(everything()).not.toContain("zebra");
    const failed = spans().filter(({ status }) => status.code === SpanStatusCode.ERROR);
    expect(failed.map(({ name, attributes }) => `${name}: ${attributes["error.type"]}`)).toEqual([
      "execute_tool fail: tool_failed",
      "run typescript: RangeError",
      "run typescript: _OTHER",
      "execute_tool: unknown_tool",
      "run bash: ExitError",
      "run typescript: timeout",
    ]);
  });

  test.each(["option", "variable"])("comes with the %s", async (way) => {
    if (way === "option") configure({ content: true });
    else vi.stubEnv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY");
    onTestFinished(() => void vi.unstubAllEnvs());
    await (await open({ tools })).run(PROGRAM);
    const [echo, fail, run] = spans();
    expect(echo.attributes).toMatchObject({
      "gen_ai.tool.call.arguments": '{"word":"zebra"}',
      "gen_ai.tool.call.result": '{"word":"zebra"}',
    });
    expect([fail.status.message, run.status.message]).toEqual(["cannot: zebra", "zebra"]);
    expect(run.attributes["agent_spaces.run.code"]).toBe(PROGRAM);
  });

  test.each([true, false])("holds no secret or personal value (guarded: %s)", async (isGuarded) => {
    configure({ content: true });
    const [secret, email] = ["sk-live-8c1f0a77d2", "ada@example.com"];
    const guards = { secrets: { KEY: { value: secret, tools: ["echo"] } }, pii: "output" };
    const both = JSON.stringify(`${secret} ${email}`);
    const leak = tool({ execute: () => ({ secret, email, rest: "x".repeat(5000) }) });
    const space = await open({ tools: { ...tools, leak }, ...(isGuarded && guards) });
    const nested = JSON.stringify(`throw new Error(${both})`);
    await resultOf(
      space,
      `echo(${both}); leak(); try { fail({ why: ${both} }) } catch {}
       execute_code(${nested}); execute_code(${JSON.stringify(both)}); ${both}`,
    );
    expect([everything().includes(secret), everything().includes(email)]).toEqual([!isGuarded, !isGuarded]);
    expect(spans("execute_tool leak")[0].attributes["gen_ai.tool.call.result"]).toHaveLength(2049);
  });
});

test("spans can be turned off, and a misspelt option is refused", async () => {
  configure({ enabled: false });
  await resultOf(await open({ tools }), "echo(1)");
  expect(spans()).toEqual([]);
  expect(() => configureTelemetry({ contents: true })).toThrow(/"content"/);
});

describe("an agent", () => {
  const CODE = "look(name='query')";
  const CASES = [
    ["tools", "execute_code", "python", { calls: [{ name: "execute_code", input: { code: CODE, ...python } }] }],
    ["code_exec", "code_exec", "python", { calls: [{ name: "code_exec", input: { code: CODE } }] }],
    ["protocol", "apply", "bash", JSON.stringify([{ type: "shell", command: "tool look {}" }])],
  ];

  describe.each(["respondFull", "stream"])("in %s", (method) => {
    test.each(CASES)("has a span for its turn, steps and calls in the mode %s", async (mode, name, language, reply) => {
      configure({ content: true });
      const { models } = await stubModel([reply, "A zebra."]);
      const agent = createAgent({ model: models.chat, space: await open({ tools }), mode });
      await inSpan("request", () => {
        const turn = agent[method]("Which zebra?");
        return turn.response ?? turn;
      });
      const chat = `chat ${models.chat.modelId}`;
      expect(paths().filter((path) => /(query|chat \S+)$/.test(path))).toEqual([
        `request > invoke_agent > ${chat}`,
        `request > invoke_agent > ${chat}`,
        `request > invoke_agent > execute_tool ${name} > run ${language} > execute_tool look > query`,
      ]);
      expect(spans(chat)[1]).toMatchObject({
        kind: SpanKind.CLIENT,
        attributes: {
          "gen_ai.operation.name": "chat",
          "gen_ai.provider.name": "openai",
          "gen_ai.request.model": models.chat.modelId,
          "gen_ai.response.finish_reasons": ["stop"],
          "gen_ai.usage.input_tokens": 10,
          "gen_ai.usage.output_tokens": 5,
        },
      });
      expect(spans("invoke_agent")[0].attributes).toMatchObject({
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.usage.input_tokens": 20,
        "agent_spaces.status": "completed",
      });
      expect(everything()).not.toContain("zebra");
    });
  });

  test("names a provider's failure by its status, and no tool that the model made up", async () => {
    const { models } = await stubModel([{ calls: [{ name: "zebra", input: {} }] }, { status: 429, message: "zebra" }]);
    const agent = createAgent({ model: models.anthropic, space: await open(), maxRetries: 0 });
    await expect(agent.respond("Go.")).rejects.toThrow("zebra");
    expect(spans().map(({ attributes }) => attributes["error.type"])).toEqual([undefined, "tool_failed", "429", "429"]);
    expect(everything()).not.toContain("zebra");
  });
});

test.each(["Node", "Bun"])("the built library on %s finds an SDK that is registered after it", async (name) => {
  const { stdout, stderr } = await runHost(
    `const sdk = await import("@opentelemetry/sdk-trace-node");
     const tracer = (await import("@opentelemetry/api")).trace.getTracer("test");
     const look = tool({ execute: async () => tracer.startSpan(await "query").end() });
     const space = await createSpace({ tools: { look } });
     await space.run("look()");
     const exporter = new sdk.InMemorySpanExporter();
     new sdk.NodeTracerProvider({ spanProcessors: [new sdk.SimpleSpanProcessor(exporter)] }).register();
     await tracer.startActiveSpan("request", (span) => space.run("look()").then(() => span.end()));
     const all = exporter.getFinishedSpans();
     console.log(all.map((span, at) => span.name + ":" + (span.parentSpanContext?.spanId === all[at + 1]?.spanContext().spanId)).join());
     await space.close();`,
    name === "Bun" ? { runtime: [findBun()] } : {},
  );
  expect(stdout, stderr).toBe("query:true,execute_tool look:true,run typescript:true,request:true\n");
});

test("no file of the build imports an OpenTelemetry package, and the library loads none of its code", () => {
  const read = (name) => readFileSync(`${ROOT}/dist/${name}`, "utf8");
  const chunks = readdirSync(`${ROOT}/dist`).filter((name) => name.endsWith(".js"));
  expect(chunks.filter((name) => /^import .*"@opentelemetry/m.test(read(name)))).toEqual([]);
  const loaded = new Set(["index.js"]);
  for (const name of loaded) for (const [, next] of read(name).matchAll(/^import .*"\.\/(.*)";$/gm)) loaded.add(next);
  const withCode = chunks.filter((name) => read(name).includes("node_modules/@opentelemetry/"));
  expect([loaded.size > 1, withCode.length > 0]).toEqual([true, true]);
  expect(withCode.filter((name) => loaded.has(name))).toEqual([]);
});
