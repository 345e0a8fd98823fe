import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { onTestFinished } from "vitest";
import { findBun } from "../../src/backends/bubblewrap/programs.ts";
import { mcp } from "../../src/tools/mcp/mcp.ts";
import { folder, ROOT } from "../support.ts";

export const HERE = `${ROOT}test/mcp`;
export const installed = (name) => `${ROOT}node_modules/@modelcontextprotocol/${name}/dist/index.js`;

/** A source that is closed when the test ends, with a way to call its tools. */
export function source(options) {
  const made = mcp(options);
  onTestFinished(() => made.close());
  const call = async (name, input = {}, abortSignal = new AbortController().signal) =>
    (await made.load()).tools.get(name).execute(input, { abortSignal });
  return Object.assign(made, { call });
}

/** Starts an HTTP server as a process, which ends with the test. */
export async function listening(args, port = 0, program = process.execPath) {
  const child = spawn(program, args, { env: { PORT: String(port) }, stdio: ["ignore", "pipe", "ignore"] });
  const exited = once(child, "exit");
  const kill = () => {
    child.kill("SIGKILL");
    return exited;
  };
  onTestFinished(kill);
  const got = await new Promise((resolve) =>
    child.stdout.on("data", (chunk) => /^port (\d+)/m.test(chunk) && resolve(/^port (\d+)/m.exec(chunk)[1])),
  );
  return { origin: `http://127.0.0.1:${got}`, kill, restart: () => listening(args, got, program) };
}

export const everythingOver = (mode) =>
  listening(["--import", `${HERE}/loopback.mjs`, installed("server-everything"), mode]);

export const KINDS = {
  "old stdio": {},
  "current stdio": { legacy: "reject" },
  "old HTTP": { http: "sessions" },
  "current HTTP": { http: "modern" },
};

/** The options that reach server.mjs, and a count of each line in its log. Bun starts it in half the time. */
export async function fixture(kind, settings = {}) {
  const log = `${folder()}/log`;
  const args = [`${HERE}/server.mjs`, JSON.stringify({ log, ...KINDS[kind], ...settings })];
  const lines = () => (existsSync(log) ? readFileSync(log, "utf8").split("\n") : []);
  const count = (wanted) => lines().filter((line) => line === wanted).length;
  if (!KINDS[kind].http) return { options: { command: findBun(), args }, count, log };
  const server = await listening(args, 0, findBun());
  return { options: { url: `${server.origin}/mcp` }, count, log, ...server };
}

/** The origin of a server in this process. `answer` gets the request with its body, and gives the reply's parts. */
export async function serve(answer) {
  const server = createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray()).toString();
    const url = new URL(request.url, `http://${request.headers.host}`);
    const [status, json, headers] = await answer({ url, body, method: request.method, headers: request.headers });
    response.writeHead(status, { "content-type": "application/json", ...headers });
    response.end(typeof json === "string" || Buffer.isBuffer(json) ? json : JSON.stringify(json));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** The least that an old server can be, for `serve`. Its one tool, `echo`, gives the request as it was sent. */
export function plainServer({ method, body }, protocolVersion = "2025-06-18") {
  if (method !== "POST") return [405];
  const { id, method: asked } = JSON.parse(body);
  const result = {
    initialize: { protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "plain", version: "1" } },
    "tools/list": { tools: [{ name: "echo", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: body }] },
  }[asked];
  if (id === undefined) return [202];
  return result ? [200, { jsonrpc: "2.0", id, result }] : [500, "It fell over."];
}
