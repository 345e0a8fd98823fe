// The server as a whole: its start and stop, what it does with any request, and /mcp.
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { request } from "node:http";
import { connect } from "node:net";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Ajv2020 } from "ajv/dist/2020.js";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { openapi } from "../src/index.ts";
import { openDatabase } from "../src/store/database.ts";
import { CLI, KEY, keysOf, serverForTest, spaceOn, startServer } from "./server/support.ts";
import { exec, folder, open, ROOT, resultOf } from "./support.ts";

const until = (check) => vi.waitFor(check, { timeout: 15_000 });

const TOOLS = `
const note = (text) => fs.appendFileSync("notes", text + "\\n");
export default {
  note: tool({ execute: ({ text }) => note(text) }),
  pay: tool({ needsApproval: true, execute: ({ to }) => note("paid " + to) }),
  stray: tool({ execute: () => void Promise.reject(new Error("nobody waits for this")) }),
};`;
const notesOf = ({ folder }) =>
  (existsSync(`${folder}/notes`) ? readFileSync(`${folder}/notes`, "utf8") : "").split("\n");
const countOf = (server, text) => notesOf(server).filter((line) => line === text).length;
const logOf = ({ stderr }) =>
  stderr
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
const keyed = (key) => ({ headers: { "idempotency-key": key } });

let server;
beforeAll(async () => {
  const args = ["--allow-host", "*.spaces.example", "--allow-origin", "https://app.example"];
  server = await startServer({ tools: TOOLS, args });
});
afterAll(() => server.close());

/** `fetch` would not send another Host. */
async function statusWith(headers, path = "/v1/stats") {
  const sent = request(server.url + path, { headers: { authorization: `Bearer ${KEY}`, ...headers } });
  const [response] = await once(sent.end(), "response");
  return response.resume().statusCode;
}

function rawPost(headers, body = "") {
  const socket = connect(server.port, "127.0.0.1").on("error", () => {});
  onTestFinished(() => socket.destroy());
  socket.write(
    `POST /v1/spaces HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ${KEY}\r\n${headers}\r\n\r\n${body}`,
  );
  return socket;
}

describe("a request", () => {
  test.each([
    ["malformed JSON", '{"metadata":', 400, "invalid_request", "not JSON"],
    ["bytes that are no text", Buffer.of(0x22, 0xff, 0x22), 400, "invalid_request", "UTF-8"],
    ["a wrong type", '{"limits":{"timeout":"1"}}', 400, "invalid_options", "limits.timeout"],
    ["a list", "[]", 400, "invalid_options", "expected object"],
    ["an unknown field", '{"polcy":{}}', 400, "invalid_options", 'Did you mean "policy"?'],
    ["deep nesting", `{"openapi":{"a":{"spec":${"[".repeat(1e6)}`, 400, "invalid_request", "nested"],
    [
      "a pattern that never ends",
      JSON.stringify({ pii: { mode: "output", patterns: [`${"(|)".repeat(60)}(?!)`] } }),
      400,
      "invalid_options",
      "too long",
    ],
    ["an unknown snapshot", '{"from":"snapshot_0"}', 404, "snapshot_not_found", "snapshot_0"],
  ])("with %s gets a problem", async (_, body, status, code, detail) => {
    const answer = await server.call("POST", "/v1/spaces", undefined, { body });
    expect(answer.body).toEqual({
      type: "about:blank",
      title: expect.any(String),
      status,
      code,
      detail: expect.stringContaining(detail),
    });
    expect([answer.status, answer.headers.get("content-type")]).toEqual([status, "application/problem+json"]);
  });

  test("may have a BOM, and brackets in its texts", async () => {
    const metadata = { text: `\\"${"[".repeat(500)}` };
    const { body } = await server.call("POST", "/v1/spaces", undefined, {
      body: `\ufeff${JSON.stringify({ metadata })}`,
    });
    expect(body.metadata).toEqual(metadata);
  });

  test.each([
    ["GET", "/v1/spaces/nothing", 404, "space_not_found"],
    ["DELETE", "/v1/spaces/%00%ff", 404, "space_not_found"],
    ["GET", "/v1/nothing", 404, "not_found"],
    ["PUT", "/v1/spaces", 405, "method_not_allowed"],
    ["GET", "/v1/spaces?limit=0", 400, "invalid_request"],
    ["GET", "/v1/spaces?cursor=x", 400, "invalid_request"],
    ["GET", "/v1/spaces?metadata=user", 400, "invalid_request"],
    ["GET", "/v1/stats?verbose=1", 400, "invalid_request"],
  ])("%s %s gets %d", async (method, path, status, code) => {
    expect((await server.call(method, path)).body).toMatchObject({ status, code });
  });

  test("that is too large is refused by its length, or else as soon as it shows", async () => {
    const [declared] = await once(rawPost("Content-Length: 1000000000"), "data");
    const chunk = `100000\r\n${" ".repeat(2 ** 20)}\r\n`;
    const [endless] = await once(rawPost("Transfer-Encoding: chunked", chunk.repeat(17)), "data");
    for (const answer of [declared, endless]) expect(String(answer)).toMatch(/^HTTP\/1.1 413/);
  });

  test("that stalls or vanishes holds up nobody, and makes no space", async () => {
    const before = (await server.call("GET", "/v1/stats")).body.spaces;
    const sockets = Array.from({ length: 50 }, () => rawPost("Content-Length: 10", "{}"));
    await Promise.all(sockets.map((socket) => new Promise((sent) => socket.write(" ", sent))));
    expect((await server.call("GET", "/v1/stats")).status).toBe(200);
    for (const socket of sockets) socket.destroy();
    await until(() => expect(logOf(server).filter(({ cutOff }) => cutOff).length).toBeGreaterThanOrEqual(50));
    expect((await server.call("GET", "/v1/stats")).body.spaces).toBe(before);
  });

  test("that is queued behind another on its connection ends with that connection", async () => {
    const space = await spaceOn(server);
    const body = JSON.stringify({ code: 'note({ text: "ahead" }); await Bun.sleep(20_000)' });
    const head = `Host: localhost\r\nAuthorization: Bearer ${KEY}\r\n`;
    const socket = connect(server.port, "127.0.0.1");
    socket.write(
      `POST ${space.path}/runs HTTP/1.1\r\n${head}Content-Length: ${body.length}\r\n\r\n${body}GET /queued HTTP/1.1\r\n${head}\r\n`,
    );
    await until(() => expect(countOf(server, "ahead")).toBe(1));
    socket.destroy();
    await until(() => expect(logOf(server)).toContainEqual(expect.objectContaining({ path: "/queued", cutOff: true })));
    await server.call("DELETE", space.path);
  });

  test.each([
    [{ host: "evil.example" }, 403],
    [{ host: "localhost.evil.example:7878" }, 403],
    [{ host: "localhost:7878" }, 200],
    [{ host: "[::1]" }, 200],
    [{ host: "EU.spaces.example" }, 200],
    [{ origin: "https://evil.example" }, 403],
    [{ origin: "null" }, 403],
    [{ host: "localhost:7878", origin: "http://localhost:3000" }, 403],
    [{ host: "localhost:7878", origin: "http://localhost:7878" }, 200],
    [{ origin: "https://app.example" }, 200],
  ])("with %o gets %d", async (headers, status) => {
    expect([await statusWith(headers), await statusWith(headers, "/health")]).toEqual([status, status]);
  });

  test("from a page that was named passes the browser's preflight", async () => {
    const headers = { origin: "https://app.example", "access-control-request-headers": "authorization" };
    const response = await server.fetch("/v1/spaces", { method: "OPTIONS", key: null, headers });
    expect(Object.fromEntries(response.headers)).toMatchObject({
      "access-control-allow-origin": "https://app.example",
      "access-control-allow-headers": "authorization",
    });
  });

  test("needs a key on every route but two", async () => {
    const { paths } = (await server.call("GET", "/openapi.json", undefined, { key: null })).body;
    const open = [];
    for (const [path, operations] of Object.entries({ ...paths, "/mcp": { get: {}, post: {} } })) {
      for (const method of Object.keys(operations)) {
        for (const key of [null, `${KEY}x`])
          if ((await server.fetch(path.replace(/[{}]/g, ""), { method: method.toUpperCase(), key })).status !== 401)
            open.push(path);
      }
    }
    expect(open).toEqual(["/health", "/health"]);
  });

  test("is logged without its key, code, query or secrets", async () => {
    const space = await spaceOn(server, { secrets: { TOKEN: { value: "hunter2-secret" } } });
    await space.run("'private code'");
    await server.call("POST", `${space.path}/runs?signature=private`, { "private field": 1 });
    const line = { event: "request", method: "POST", path: `${space.path}/runs`, key: "default" };
    await until(() =>
      expect(logOf(server).filter(({ path }) => path === line.path)).toMatchObject([
        { ...line, status: 200 },
        { ...line, status: 400 },
      ]),
    );
    expect(server.stderr).not.toMatch(new RegExp(`${KEY}|private|hunter2`));
  });
});

test("a tool's stray rejection is logged, and the server lives on", async () => {
  const space = await spaceOn(server);
  await space.run("stray()");
  await until(() => expect(server.stderr).toContain("nobody waits for this"));
  expect((await space.run("1")).result).toBe(1);
});

test("the OpenAPI document's schemas are valid, and a space drives the server by it", async () => {
  const { paths } = (await server.call("GET", "/openapi.json")).body;
  const operations = Object.values(paths).flatMap(Object.values);
  const ajv = new Ajv2020();
  for (const { requestBody, responses, parameters = [], operationId } of operations) {
    const parts = [requestBody, ...Object.values(responses)].flatMap((part) => Object.values(part?.content ?? {}));
    for (const { schema } of [...parts, ...parameters]) expect(ajv.validateSchema(schema), operationId).toBe(true);
  }
  const api = openapi({
    spec: `${server.url}/openapi.json`,
    baseUrl: server.url,
    headers: { authorization: `Bearer ${KEY}` },
  });
  const { tools, problems } = await api.load();
  expect([[...tools.keys()].sort(), problems]).toEqual([operations.map(({ operationId }) => operationId).sort(), []]);
  const code = `const { id } = await api.createSpace({ body: {} }); (await api.run({ id, body: { code: "6 * 7" } })).result`;
  expect(await resultOf(await open({ tools: { api } }), code)).toBe(42);
});

test("a list is paged, also when its last item has gone", async () => {
  const made = [];
  for (let count = 0; count < 3; count++) made.push((await spaceOn(server, { metadata: { list: "a&b" } })).id);
  const list = `/v1/spaces?limit=2&metadata=${encodeURIComponent('{"list":"a&b"}')}`;
  const first = (await server.call("GET", list)).body;
  expect((await server.call("DELETE", `/v1/spaces/${made[1]}`)).status).toBe(204);
  const second = (await server.call("GET", `${list}&cursor=${first.next}`)).body;
  expect([[...first.items, ...second.items].map(({ id }) => id), second.next]).toEqual([made, null]);
});

test("a request has few rules, since all others wait while they are matched", async () => {
  const names = (count) => Array.from({ length: count }, (_, at) => `other${at}`);
  const create = async (options) => (await server.call("POST", "/v1/spaces", options)).body;
  const policy = (count) => ({ tools: { deny: names(count) }, files: { hidden: ["**/*.pem"] } });
  expect((await create({ policy: policy(255) })).state).toBe("awake");
  expect((await create({ policy: policy(256) })).detail).toContain("policy: at most 256 names");
  expect((await create({ secrets: { A: { value: "abcd", tools: names(257) } } })).detail).toContain(
    "at most 256 names",
  );
});

test("E2B's metadata has the limits of any other", async () => {
  const create = async (length) => {
    const body = { templateID: "base", metadata: { note: "x".repeat(length) } };
    return (await server.call("POST", "/v2/sandboxes", body, { headers: { "x-api-key": KEY } })).status;
  };
  expect([await create(4096), await create(4097)]).toEqual([201, 400]);
});

test("a resume that is refused leaves the run's stream as it was", async () => {
  const space = await spaceOn(server);
  const { id, approvals } = await space.run('await pay({ to: "bea" }); console.log("paid")');
  const headers = { accept: "text/event-stream" };
  const follow = async () => (await server.fetch(`${space.path}/runs/${id}`, { headers })).text();
  const resume = async (approval) =>
    (await server.call("POST", `${space.path}/runs/${id}/resume`, { decisions: { [approval]: true } })).status;
  expect(await resume("approval_unknown")).toBe(404);
  expect(await follow()).toContain('"status":"waiting"');
  expect([await resume(approvals[0].id), await resume(approvals[0].id)]).toEqual([200, 404]);
  expect(await follow()).toMatch(/event: stdout.*event: done.*"status":"completed"/s);
});

describe("an Idempotency-Key", () => {
  test("gives all who send it together one space, and refuses another request", async () => {
    const create = (metadata, init) => server.call("POST", "/v1/spaces", { metadata }, { ...keyed("one"), ...init });
    const answers = await Promise.all([1, 2, 3, 4].map(() => create({ once: "1" })));
    expect(new Set(answers.map(({ status, body }) => `${status} ${body.id}`))).toEqual(
      new Set([`201 ${answers[0].body.id}`]),
    );
    expect(answers.filter(({ headers }) => headers.has("idempotent-replayed"))).toHaveLength(3);
    expect((await create({ once: "2" })).body).toMatchObject({ status: 422, code: "idempotency_conflict" });
    const { key } = await keysOf(server, "create");
    expect((await create({ once: "2" }, { key })).status).toBe(201);
  });

  test("outlasts a SIGKILL, so that nothing is done twice, until it expires", async () => {
    const own = await serverForTest({ tools: TOOLS });
    const space = await spaceOn(own, {}, keyed("space"));
    const shell = `tool note '{"text":"shell"}'; sleep 20`;
    const send = () => [
      own.call("POST", `${space.path}/runs`, { code: 'note({ text: "run" }); await Bun.sleep(20_000)' }, keyed("run")),
      own.call("POST", `${space.path}/operations`, [{ type: "shell", command: shell }], keyed("operations")),
    ];
    const first = Promise.allSettled(send());
    await until(() => expect(notesOf(own).sort()).toEqual(["", "run", "shell"]));
    await own.restart();
    await first;
    const [run, operations] = await Promise.all(send());
    expect([run.body.status, operations.body.code]).toEqual(["interrupted", "request_interrupted"]);
    expect((await spaceOn(own, {}, keyed("space"))).id).toBe(space.id);
    expect(notesOf(own)).toHaveLength(3);

    await own.kill();
    const db = await openDatabase(own.data);
    await db
      .updateTable("idempotency")
      .set({ created_at: Date.now() - 25 * 3_600_000 })
      .execute();
    await db.destroy();
    await own.start();
    expect((await spaceOn(own, {}, keyed("space"))).id).not.toBe(space.id);
  });
});

test("a full server says when to come back, and keeps serving what it has", async () => {
  const own = await serverForTest({ args: ["--max-spaces", "1"] });
  const space = await spaceOn(own);
  const busy = space.run("await Bun.sleep(500); 1");
  const { status, headers } = await own.call("POST", "/v1/spaces", {}, keyed("later"));
  expect([status, headers.get("retry-after"), (await busy).result]).toEqual([503, "1", 1]);
  await own.call("DELETE", space.path);
  expect((await own.call("POST", "/v1/spaces", {}, keyed("later"))).status).toBe(201);
});

test("a server that is told to stop lets runs finish, interrupts them after the grace, and keeps its spaces", async () => {
  const own = await serverForTest({ tools: TOOLS, args: ["--grace", "2000"] });
  const [first, second] = [await spaceOn(own, { files: { kept: { base64: "b2s=" } } }), await spaceOn(own)];
  const wait = (time) => `note({ text: "began" }); await Bun.sleep(${time})`;
  const runs = [first.run(wait(1000)), second.run(wait(25_000))];
  await until(() => expect(countOf(own, "began")).toBe(2));
  const exited = own.kill("SIGTERM");
  await until(async () => expect((await own.fetch("/health")).status).toBe(503));
  expect(await first.run("1")).toMatchObject({ status: 503, code: "server_busy" });
  expect((await Promise.all(runs)).map(({ status }) => status)).toEqual(["completed", "interrupted"]);
  expect(await exited).toBe(0);
  await own.start();
  expect((await first.shell("cat kept")).stdout).toBe("ok");
});

describe.each(["legacy", "auto"])("an MCP client in the mode %s", (mode) => {
  async function clientWith(key) {
    const client = new Client(
      { name: "test", version: "1" },
      { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } },
    );
    client.setRequestHandler("elicitation/create", () => ({ action: "accept" }));
    const requestInit = { headers: { authorization: `Bearer ${key}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL(`${server.url}/mcp`), { requestInit }));
    onTestFinished(() => client.close());
    const run = async (code) => (await client.callTool({ name: "execute_code", arguments: { code } })).content[0].text;
    return { client, run };
  }

  test("is asked for approval, and has its key's space", async () => {
    const { client, run } = await clientWith(KEY);
    expect((await client.listTools()).tools.map(({ name }) => name)).toContain("execute_code");
    await run(`pay({ to: "${mode}" }); var mine = 1`);
    expect(countOf(server, `paid ${mode}`)).toBe(1);
    expect(await (await clientWith(KEY)).run("typeof mine")).toContain("number");

    const { key } = await keysOf(server, "create");
    expect(await (await clientWith(key)).run("typeof mine")).toContain("undefined");
    if (mode !== "legacy") return;
    const headers = { "mcp-session-id": client.transport.sessionId };
    expect((await server.fetch("/mcp", { method: "DELETE", headers, key })).status).toBe(404);
    expect((await server.fetch("/mcp", { method: "DELETE", headers })).status).toBe(200);
  });
});

describe("the command", () => {
  test.each([
    [() => ["--database", "mysql://ann:hunter2@localhost/db"], "cannot use a mysql database"],
    [() => ["--database", "postgres://ann:hunter2#@localhost/db"], "percent-encoded"],
    [() => ["--database", "postgres://localhost:1/hunter2@localhost/db"], "percent-encoded"],
    [() => ["--database", '"postgres://ann:hunter2@localhost/db"'], "before its URL"],
    [() => ["--database", "host=localhost password=hunter2"], "is not a URL"],
    [() => ["--lease", "5000"], "are for replicas"],
    [() => ["--port", String(server.port)], "Name another --port"],
    [() => ["--data", server.data], "is in use"],
    [() => ["--allow-origin", "*"], "takes an origin"],
    [() => ["--mount", "/no/such/folder:/mnt/a"], "/no/such/folder"],
    [(home) => ["--mount", `${home}:/mnt/a`], "would show the server's data"],
  ])("says what is wrong with its flags (%#)", async (flags, message) => {
    const home = folder();
    const { code, stderr } = await exec(
      process.execPath,
      [CLI, "serve", "--port", "0", "--pool", "0", ...flags(home)],
      { cwd: home, env: { PATH: process.env.PATH, HOME: home } },
    );
    expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
    expect(stderr).not.toContain("hunter2");
  });

  test("keeps its data folder and its database a pair", async () => {
    const file = `${folder()}/my.db`;
    const own = await serverForTest({ args: ["--database", `sqlite:${file}`] });
    expect([existsSync(file), await keysOf(own, "list")]).toMatchObject([true, [{ id: "default" }]]);
    await expect(own.restart({ args: ["--database", `${file}2`] })).rejects.toThrow(`has its database in ${file}`);
    await expect(own.start({ args: ["--database", file, "--data", `${own.data}2`] })).rejects.toThrow(
      "belongs to another data folder",
    );
  });

  test("answers curl as the docs show it", async () => {
    const own = await serverForTest();
    const blocks = [...readFileSync(`${ROOT}docs/server.md`, "utf8").matchAll(/^```sh\n(.*?)^```/gms)].map(
      ([, code]) => code,
    );
    const script = blocks
      .filter((code) => code.includes("curl"))
      .join("")
      .replaceAll("http://127.0.0.1:7878", own.url);
    const define = `agent-spaces() { "${process.execPath}" "${CLI}" "$@" --data "${own.data}"; }`;
    const { code, stdout } = await exec("bash", ["--norc", "-ec", `${define}\n${script}`], {
      cwd: own.folder,
      env: { PATH: process.env.PATH, AGENT_SPACES_API_KEY: KEY },
    });
    expect([code, stdout]).toEqual([
      0,
      [...script.matchAll(/(?:^| )# (.*)$/gm)].map(([, line]) => `${line}\n`).join(""),
    ]);
  });
});
