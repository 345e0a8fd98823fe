import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { loadConfig } from "../src/index.ts";
import { exec, folder, open, ROOT, resultOf, serverScript } from "./support.ts";

function project(files) {
  const cwd = folder();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(`${cwd}/${name}`), { recursive: true });
    writeFileSync(`${cwd}/${name}`, typeof content === "string" ? content : JSON.stringify(content, null, 2));
  }
  return cwd;
}

async function openWith(path) {
  const config = await loadConfig(path);
  onTestFinished(() => Promise.all(Object.values(config.tools).map((source) => source.close())));
  return open(config);
}

function setVariables(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => vi.unstubAllEnvs());
}

const cli = (args, cwd) =>
  exec(process.execPath, [`${ROOT}/dist/cli/main.js`, ...args], { cwd, env: { PATH: "/usr/bin:/bin" } });
const demo = (more) => ({ command: process.execPath, args: [serverScript("everything")], ...more });

test.each([
  [
    "agent-spaces.json",
    { mcpServers: { demo: demo({ env: { A: "${GIVEN}", B: "${UNSET:-two}", C: "$GIVEN", D: 4 }, autoApprove: [] }) } },
    () => ["one", "two", "$GIVEN", "4"],
  ],
  [
    ".cursor/mcp.json",
    {
      mcpServers: {
        demo: demo({ env: { A: "${env:GIVEN}", B: "${workspaceFolder}" }, envFile: ".env" }),
        off: { command: "${UNSET}", disabled: true },
      },
    },
    (cwd) => ["one", cwd, "from file", undefined],
  ],
  [
    ".vscode/mcp.json",
    {
      inputs: [
        { type: "promptString", id: "api-key" },
        { id: "b", default: "usual" },
      ],
      servers: { demo: demo({ type: "stdio", env: { A: "${input:api-key}", B: "${input:b}" } }) },
    },
    () => ["${GIVEN}", "usual", undefined, undefined],
  ],
  [
    "settings.json",
    { mcp: { servers: { demo: demo({ type: "STDIO", env: { A: "a" } }) } } },
    () => ["a", undefined, undefined, undefined],
  ],
])("%s is read with its variables", async (name, content, expected) => {
  setVariables({ GIVEN: "one", API_KEY: "${GIVEN}" });
  const text = `\uFEFF// mine\n${JSON.stringify(content, null, 1).replace(/\n}$/, ",\n}")}`.replaceAll("\n", "\r\n");
  const cwd = project({ [name]: text, ".env": "\uFEFFC='from file'\r\nA=replaced\r\n" });
  const space = await openWith(`${cwd}/${name}`);
  expect(await resultOf(space, "const env = demo.get_env(); [env.A, env.B, env.C, env.D]")).toEqual(expected(cwd));
  expect(await space.tools.problems()).toEqual([]);
});

test("space options, remote servers and OpenAPI documents are read, with paths from the file's folder", async () => {
  const seen = new Set();
  const server = createServer((request, response) => {
    seen.add(`${request.method} ${request.url} ${request.headers.authorization}`);
    response.writeHead(request.url === "/ping" ? 200 : 500).end("pong");
  }).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await new Promise((resolve) => server.once("listening", resolve));
  setVariables({ BASE: `http://127.0.0.1:${server.address().port}`, KEY: "k" });
  const headers = { Authorization: "${KEY}" };
  const cwd = project({
    "data/f": "mounted",
    "api.yaml":
      "openapi: 3.0.0\ninfo: { title: A, version: '1' }\npaths:\n  /ping:\n    get: { operationId: ping, responses: {} }",
    "agent-spaces.json": {
      mounts: [{ source: "data", target: "data" }],
      env: { SHOWN: "${KEY}" },
      mcpServers: {
        a: { type: "streamable-http", url: "${BASE}/a", headers },
        b: { type: "sse", serverUrl: "${BASE}/b", headers },
      },
      openapi: { api: { spec: "api.yaml", baseUrl: "${BASE}", headers } },
    },
  });
  const space = await openWith(`${cwd}/agent-spaces.json`);
  expect(await resultOf(space, "[read_file('data/f'), process.env.SHOWN, api.ping()]")).toEqual([
    "mounted",
    "k",
    "pong",
  ]);
  expect([...seen]).toEqual(expect.arrayContaining(["POST /a k", "GET /b k", "GET /ping k"]));
});

test.each([
  ['{\n  "mcpServers": {\n    "a": { "command": "x" }\n    "b": {} } }', /line 4, column 5: .*comma expected/],
  ['{\n  "mcpservers": {} }', /line 2, column 3: .*Did you mean "mcpServers"/],
  ['{ "mcpServers": {},\n "mcpServers": {} }', /line 2, .*given twice/],
  [
    '{ "mcpServers": { "a": { "command": "x",\n "env": { "K": "${NOT_SET}" } } } }',
    /line 2, .*mcpServers\.a\.env\.K: .*NOT_SET is not set/,
  ],
  ['{ "servers": { "a": { "command": "${input:my-token}" } } }', /MY_TOKEN is not set/],
  ['{ "mcpServers": { "a": { "command": "${command:pick}" } } }', /not a variable that is known/],
  ['{ "mcpServers": {\n "a": { "args": [] } } }', /line 2, .*"command" or "url"/],
  ['{ "mcpServers": { "a": { "command": "x",\n "args": "-y" } } }', /line 2, .*a\.args: .*expected array/],
  ['{ "mcpServers": { "a": { "command": "x", "disabledTools": ["rm"] } } }', /"disabledTools" is not known/],
  ['{ "mcpServers": { "a": { "type": "ws", "url": "ws://a" } } }', /a\.type/],
  ['{ "mcpServers": { "a": { "url": "not a url" } } }', /mcpServers\.a: .*url/],
  ['{ "mcpServers": { "a": { "command": "x", "envFile": "none" } } }', /envFile: none cannot be read/],
  ['{ "mcpServers": { "a": { "command": "x" } }, "openapi": { "a": { "spec": "s" } } }', /openapi\.a: another source/],
  ['{ "openapi": { "a": { "spec": "s", "baseURL": "http://a" } } }', /Did you mean "baseUrl"/],
  ['{ "limits": {\n "timeout": "5s" } }', /line 2, .*limits\.timeout/],
  ['{ "policy": {\n "tools": { "alow": [] } } }', /line 2, .*policy\.tools: .*Did you mean "allow"/],
  ['{ "onApproval": true }', /"onApproval" is not known/],
  ["[]", /expected object/],
  ["[".repeat(100_000), /nested too deeply/],
])("a broken file (%#) names itself, the place and the cause", async (text, message) => {
  const error = await loadConfig(`${project({ "c.json": text })}/c.json`).catch((thrown) => thrown);
  expect(error).toMatchObject({
    code: "invalid_config",
    message: expect.stringMatching(/c\.json, line \d+, column \d+: /),
  });
  expect(error.message).toMatch(message);
});

test("policy, secrets and pii reach the space, and the list of tools", async () => {
  const cwd = project({
    "agent-spaces.json": {
      policy: { tools: { deny: ["${HIDDEN:-drop}"] } },
      secrets: { KEY: { value: "${UNSET:-hunter2}", tools: ["check"] } },
      pii: "output",
    },
    "t.mjs": "export default { check: { execute: ({ key }) => key === 'hunter2' }, drop: { execute() {} } }",
  });
  const code = "const key = process.env.KEY; console.log(check({ key }), key, 'ada@example.com')";
  const { stdout } = await cli(["run", "--tools", "t.mjs", "-e", code], cwd);
  expect(stdout).toMatch(/^true \S+ \S+\n$/);
  expect(stdout).not.toMatch(/hunter2|ada@/);
  expect((await cli(["tools", "--tools", "t.mjs", "--detail", "name-only"], cwd)).stdout).toBe("check\n");
});

test.each([{ value: "${SHORT}" }, { value: "a${zq9 b}" }, { value: ["zq9zq9"] }, "zq9zq9"])(
  "the fault in a secret %j is told without its value",
  async (KEY) => {
    setVariables({ SHORT: "zq9" });
    const { message } = await loadConfig(`${project({ "c.json": { secrets: { KEY } } })}/c.json`).catch(
      (error) => error,
    );
    expect(message).toMatch(/line \d+, .*secrets\.KEY/);
    expect(message).not.toContain("zq9");
  },
);

test("the CLI reads agent-spaces.json, and lists, searches and declares its tools", async () => {
  const cwd = project({
    "agent-spaces.json": { mcpServers: { demo: demo() } },
    "t.mjs": "export default { mine: { description: 'Mine', execute: () => 1 } }",
  });
  expect(await cli(["run", "--tools", "t.mjs", "--check", "-e", "demo.echo(String(mine()))"], cwd)).toEqual({
    code: 0,
    stdout: "Echo: 1\n",
    stderr: "",
  });
  expect((await cli(["tools"], cwd)).stdout.match(/^demo\.\w+ {2}\S/gm).length).toBeGreaterThan(10);
  expect(await cli(["tools", "sum", "of", "numbers", "--detail", "name-only", "--limit", "1", "--json"], cwd)).toEqual({
    code: 0,
    stdout: '["demo.get_sum"]\n',
    stderr: "",
  });
  expect((await cli(["tools", "--detail", "full", "-l", "python"], cwd)).stdout).toContain("def get_sum(");
});

test("the CLI names a server that is down, and goes on with the others", async () => {
  const cwd = project({ "other.json": { mcpServers: { demo: demo(), gone: { command: "/no/such/program" } } } });
  const down = expect.stringMatching(/"gone" are unavailable.*\/no\/such\/program/);
  expect(await cli(["run", "--config", "other.json", "-e", "demo.echo('a')"], cwd)).toEqual({
    code: 0,
    stdout: "Echo: a\n",
    stderr: down,
  });
  expect(await cli(["tools", "echo", "--config", "other.json"], cwd)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("demo.echo"),
    stderr: down,
  });
  expect(await cli(["tools"], cwd)).toEqual({
    code: 0,
    stdout: "",
    stderr: expect.stringContaining("There are no tools"),
  });
});

test("packages are passed on, and the skills folder is found like a mount's source", async () => {
  setVariables({ TEAM: "ours" });
  const packages = { python: ["tabulate"], npm: ["left-pad"] };
  const cwd = project({ ".cursor/mcp.json": { packages, skills: "skills/${TEAM}" } });
  expect(await loadConfig(`${cwd}/.cursor/mcp.json`)).toMatchObject({ packages, skills: `${cwd}/skills/ours` });
});

test.each([
  ["agent-spaces", "mcp"],
  ["npx", "-y", "agent-spaces@latest", "mcp", "--config", "${UNSET}"],
  ["bunx", "--bun", "agent-spaces@0.1.0", "mcp"],
  ["npm", "exec", "agent-spaces", "--", "mcp"],
  ["npx", "./agent-spaces-0.1.0.tgz", "mcp"],
  ["${workspaceFolder}/node_modules/.bin/agent-spaces", "mcp"],
  ["node", "/my files/agent-spaces/dist/cli/main.js", "mcp"],
  ["sh", "-c", "cd /srv && 'agent-spaces' mcp"],
])("our own entry is skipped: %s %s", async (command, ...args) => {
  const other = { command: "other", args: ["mcp", "/projects/agent-spaces"] };
  const cwd = project({ "mcp.json": { mcpServers: { ours: { command, args }, other } } });
  expect(Object.keys((await loadConfig(`${cwd}/mcp.json`)).tools)).toEqual(["other"]);
});

test("a client's general settings give their servers, and not their variables", async () => {
  const content = { numStartups: 3, env: { KEY: "private" }, mcpServers: { demo: demo() } };
  const cwd = project({ ".claude.json": content, "other.json": content });
  const { tools, env } = await loadConfig(`${cwd}/.claude.json`);
  expect([Object.keys(tools), env]).toEqual([["demo"], undefined]);
  await expect(loadConfig(`${cwd}/other.json`)).rejects.toThrow("numStartups");
});
