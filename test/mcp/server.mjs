// A server whose tools misbehave on request. Its one argument is its settings, as JSON.
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { createMcpHandler, Server, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const { log, http, legacy, pages = 1, stubborn, extra = [] } = JSON.parse(process.argv[2]);
const note = (line) => appendFileSync(log, `${line}\n`);
const text = (value) => ({ content: [{ type: "text", text: String(value) }] });
const sessions = new Map();
let handler;
let headers;
let remembered;

const handlers = {
  reply: (result) => result,
  era: (_, { era }) => text(era),
  env: () => text(JSON.stringify({ ...process.env, cwd: process.cwd() })),
  headers: () => text(JSON.stringify(headers)),
  large: ({ size }) => text("☃".repeat(size / 3)),
  remember: ({ value }) => {
    remembered = value ?? remembered;
    return text(remembered);
  },
  wait: ({ ms }, { signal }) =>
    new Promise((resolve) => {
      signal.addEventListener("abort", () => note("cancelled"));
      setTimeout(resolve, ms, text("waited"));
    }),
  crash: async () => {
    console.error(`out of cheese, key ${process.env.API_KEY}`);
    await new Promise((resolve) => setTimeout(resolve, 20));
    process.exit(3);
  },
  refuse: () => {
    throw Object.assign(new Error("no such order"), { code: -32602 });
  },
  offer: async ({ tools }, { server }) => {
    extra.splice(0, extra.length, ...tools);
    if (handler) handler.notify.toolsChanged();
    else await server.sendToolListChanged();
    return text("offered");
  },
  // Puts the questions in the way of its era, and gives the answers.
  ask: async ({ questions, after = 0, timeout = 60_000, again }, { era, mcpReq }) => {
    const requests = questions.map((params) => ({ method: "elicitation/create", params }));
    if (mcpReq.inputResponses && !again) return text(JSON.stringify(Object.values(mcpReq.inputResponses)));
    await new Promise((resolve) => setTimeout(resolve, after));
    if (era === "modern") return { resultType: "input_required", inputRequests: { ...requests } };
    const answers = await Promise.all(requests.map((request) => mcpReq.send(request, { timeout })));
    for (const { action } of answers) note(action);
    return text(JSON.stringify(answers));
  },
  // Asks apart from any call's stream, even if its call has ended.
  stray: ({ question, after = 0, ms = 0 }, { server }) => {
    const ask = () => server.request({ method: "elicitation/create", params: question });
    setTimeout(
      () =>
        ask().then(
          ({ action }) => note(action),
          ({ message }) => note(message.split(":")[0]),
        ),
      after,
    );
    return new Promise((resolve) => setTimeout(resolve, ms, text("left")));
  },
  expire: () => {
    sessions.clear();
    return text("expired");
  },
};

function build({ era }) {
  const server = new Server({ name: "fixture", version: "1" }, { capabilities: { tools: { listChanged: true } } });
  server.setRequestHandler("tools/list", ({ params }) => {
    const page = Number(params?.cursor ?? -1) + 1;
    const own = Object.keys(handlers).map((name) => ({ name, inputSchema: { type: "object" } }));
    const tools = page === 0 ? [...own, ...extra] : [{ name: `page_${page}`, inputSchema: { type: "object" } }];
    // The first cursor is the empty string, which is as good as any.
    return { tools, nextCursor: page + 1 < pages ? String(page || "") : undefined };
  });
  server.setRequestHandler("tools/call", ({ params }, { mcpReq }) => {
    note(params.name);
    const run = handlers[params.name] ?? handlers[params.name.split("_")[0]];
    return run(params.arguments, { era, server, mcpReq, signal: mcpReq.signal });
  });
  return server;
}

async function withSessions(request) {
  const id = request.headers.get("mcp-session-id");
  if (request.method === "DELETE") note("goodbye");
  if (id) return sessions.get(id)?.handleRequest(request) ?? new Response("Unknown.", { status: 404 });
  const transport = new WebStandardStreamableHTTPServerTransport({
    sessionIdGenerator: () => crypto.randomUUID(),
    onsessioninitialized: (made) => {
      note("session");
      sessions.set(made, transport);
    },
  });
  await build({ era: "legacy" }).connect(transport);
  return transport.handleRequest(request);
}

async function answer(request, response) {
  const gone = new AbortController();
  response.on("close", () => response.writableEnded || gone.abort());
  const { method } = request;
  const body = method === "POST" ? Buffer.concat(await request.toArray()) : undefined;
  headers = request.headers;
  const asked = new Request(`http://127.0.0.1${request.url}`, { method, headers, body, signal: gone.signal });
  const reply = await (handler ? handler.fetch(asked) : withSessions(asked));
  response.writeHead(reply.status, Object.fromEntries(reply.headers)).flushHeaders();
  for await (const chunk of reply.body ?? []) response.write(chunk);
  response.end();
}

note("start");
console.error("a line on stderr");
if (stubborn) {
  process.on("SIGTERM", () => {});
  setTimeout(() => {}, 20_000);
}
if (http) {
  if (http === "modern") handler = createMcpHandler(build, { legacy });
  const listener = createServer(answer).listen(Number(process.env.PORT), "127.0.0.1", () =>
    console.log(`port ${listener.address().port}`),
  );
} else {
  console.log("a banner on stdout");
  serveStdio(build, { legacy });
}
