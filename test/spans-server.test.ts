// Spans across processes: the command sends its own to a collector, and this process has the SDK.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { connect, mcp, tool } from "../src/index.ts";
import { CLI, spaceOn, startServer } from "./server/support.ts";
import { exec, folder, open, ROOT, resultOf } from "./support.ts";
import { inSpan, pathsOf, plainSpans, tracer } from "./telemetry/sdk.ts";

const TRACE = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT = "00f067aa0ba902b7";
const traceparent = `00-${TRACE}-${PARENT}-01`;

let posts = [];
const collector = createServer(async (request, response) => {
  posts.push({ path: request.url, type: request.headers["content-type"], body: await buffer(request) });
  response.writeHead(request.url === "/v1/traces" ? 200 : 404).end();
});
const resources = () => posts.flatMap(({ body }) => JSON.parse(body).resourceSpans);
const received = () => resources().flatMap(({ scopeSpans }) => scopeSpans.flatMap(({ spans }) => spans));
const paths = () =>
  pathsOf([...plainSpans(), ...received().map((span) => ({ ...span, id: span.spanId, parent: span.parentSpanId }))]);
const eventually = (read) => expect.poll(read, { timeout: 20_000 });

let env;
let server;
beforeAll(async () => {
  await once(collector.listen(0, "127.0.0.1"), "listening");
  env = {
    PATH: process.env.PATH,
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_BSP_SCHEDULE_DELAY: "20",
  };
  server = await startServer({ env, args: ["--pool", "0"] });
});
afterAll(() => server.close().finally(() => collector.close()));
beforeEach(() => {
  posts = [];
});

test("the server joins a request's traceparent, and ignores one that is malformed", async () => {
  await (await spaceOn(server, {}, { headers: { traceparent } })).run("1");
  await (await spaceOn(server, {}, { headers: { traceparent: "00-nonsense" } })).shell("true");
  await eventually(paths).toEqual(["? > run typescript", "run bash"]);
  expect(received()[0]).toMatchObject({ traceId: TRACE, parentSpanId: PARENT });
  expect(resources()[0].resource.attributes).toContainEqual({
    key: "service.name",
    value: { stringValue: "agent-spaces" },
  });
});

test("a trace goes through connect() to the server, and back to the caller's tool", async () => {
  const spaces = connect(server.url, { apiKey: server.key });
  onTestFinished(() => spaces.close());
  const look = tool({ needsApproval: ({ asks }) => asks, execute: () => tracer.startSpan("query").end() });
  const space = await inSpan("make", () => spaces.create({ tools: { look } }));
  const run = await inSpan("first", () => space.run("look({ asks: false }); look({ asks: true })"));
  await inSpan("second", () => space.resume(run.id, { [run.approvals[0].id]: true }));
  await eventually(() => paths().filter((path) => path.endsWith("query"))).toEqual([
    "first > run typescript > execute_tool look > query",
    "second > run typescript > execute_tool look > query",
  ]);
});

test.each(["HTTP", "stdio"])("an MCP call over %s joins the traceparent in its _meta", async (kind) => {
  const client = new Client({ name: "test", version: "1" });
  const requestInit = { headers: { authorization: `Bearer ${server.key}` } };
  await client.connect(
    kind === "HTTP"
      ? new StreamableHTTPClientTransport(new URL(`${server.url}/mcp`), { requestInit })
      : new StdioClientTransport({ command: process.execPath, args: [CLI, "mcp"], env }),
  );
  onTestFinished(() => client.close());
  await client.callTool({ name: "execute_code", arguments: { code: "1" }, _meta: { traceparent } });
  await eventually(received).toMatchObject([{ name: "run typescript", traceId: TRACE, parentSpanId: PARENT }]);
});

test("an MCP server that a space calls gets the call's traceparent", async () => {
  const other = mcp({ url: `${server.url}/mcp`, headers: { authorization: `Bearer ${server.key}` } });
  onTestFinished(() => other.close());
  await resultOf(await open({ tools: { other } }), "other.execute_code({ code: 'true', language: 'bash' })");
  await eventually(paths).toContain("run typescript > execute_tool other.execute_code > run bash");
});

const runWith = (more, flags = []) =>
  exec(process.execPath, [...flags, CLI, "run", "-e", "6 * 7"], { env: { ...env, ...more } });

test("a command sends its last spans before it exits, as protobuf by default", async () => {
  const ended = await runWith({ OTEL_EXPORTER_OTLP_PROTOCOL: "", OTEL_BSP_SCHEDULE_DELAY: "600000" });
  expect(ended).toEqual({ code: 0, stdout: "42\n", stderr: "" });
  expect(posts).toMatchObject([{ path: "/v1/traces", type: "application/x-protobuf" }]);
  expect(posts[0].body.includes("run typescript")).toBe(true);
});

test("a collector that refuses, or a protocol that is not built in, is reported and stops nothing", async () => {
  const wrongPath = await runWith({ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${env.OTEL_EXPORTER_OTLP_ENDPOINT}/wrong` });
  expect(wrongPath).toEqual({ code: 0, stdout: "42\n", stderr: expect.stringContaining("spans_not_exported") });
  const grpc = await runWith({ OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" });
  expect(grpc).toEqual({ code: 0, stdout: "42\n", stderr: expect.stringContaining("http/protobuf") });
});

test("an SDK that is loaded with --import is used in place of the built-in one", async () => {
  const file = `${folder()}/sdk.mjs`;
  writeFileSync(
    file,
    `import { createRequire } from "node:module";
     const sdk = createRequire(${JSON.stringify(ROOT)})("@opentelemetry/sdk-trace-node");
     new sdk.NodeTracerProvider({ spanProcessors: [new sdk.SimpleSpanProcessor(new sdk.ConsoleSpanExporter())] }).register();`,
  );
  expect((await runWith({}, ["--import", file])).stderr).toContain("name: 'run typescript'");
  expect(posts).toEqual([]);
});
