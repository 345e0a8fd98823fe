// `agent-spaces mcp` as a client starts it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished, test, vi } from "vitest";
import { fixture } from "./mcp/support.ts";
import { folder, marker, processesWith, ROOT, serverScript } from "./support.ts";

const MAIN = `${ROOT}dist/cli/main.js`;
const PATH = "/usr/bin:/bin";
const node = (...args) => ({ command: process.execPath, args });
const until = (check) => vi.waitFor(check, { timeout: 15_000 });

function configured(config, home = folder()) {
  writeFileSync(`${home}/mcp.json`, typeof config === "string" ? config : JSON.stringify(config));
  return home;
}

async function start(home, { mode = "legacy", answer, env } = {}) {
  const capabilities = answer ? { elicitation: {} } : {};
  const client = new Client({ name: "test", version: "1" }, { capabilities, versionNegotiation: { mode } });
  if (answer) client.setRequestHandler("elicitation/create", ({ params }) => answer(params));
  const command = node(MAIN, "mcp", "--config", "~/mcp.json");
  const transport = new StdioClientTransport({
    ...command,
    cwd: "/",
    env: { PATH, HOME: home, ...env },
    stderr: "ignore",
  });
  onTestFinished(() => client.close());
  await client.connect(transport);
  const run = async (code) => (await client.callTool({ name: "execute_code", arguments: { code } })).content[0].text;
  return { client, run };
}

function withFiles(more) {
  const home = folder();
  configured({ mcpServers: { files: node(serverScript("filesystem"), home) }, ...more }, home);
  return { home, write: `files.write_file({ path: "${home}/note", content: "hello" })` };
}

test.each(["legacy", "auto"])("a destructive tool is asked for, and others are not (%s)", async (mode) => {
  const { home, write } = withFiles();
  const answer = vi.fn(() => ({ action: "accept" }));
  const { client, run } = await start(home, { mode, answer });
  expect(client.getNegotiatedProtocolVersion()).toBe(mode === "auto" ? "2026-07-28" : "2025-11-25");
  const { tools } = await client.listTools();
  expect(tools.find(({ name }) => name === "execute_code").description).toContain("files");
  expect(await run(`${write}; files.read_text_file({ path: "${home}/note" })`)).toContain("hello");
  expect(answer.mock.calls.map(([{ message }]) => message)).toEqual([
    `Allow this call?\n\n    files.write_file({"path":"${home}/note","content":"hello"})`,
  ]);
});

test("a client that cannot ask gets a denial, whose fix works", async () => {
  const { home, write } = withFiles();
  const [, fix] = /("policy": .* } })/.exec(await (await start(home)).run(write));
  expect(existsSync(`${home}/note`)).toBe(false);
  const allowed = withFiles(JSON.parse(`{${fix}}`));
  await (await start(allowed.home)).run(allowed.write);
  expect(readFileSync(`${allowed.home}/note`, "utf8")).toBe("hello");
});

test("slow, broken and nested servers hide no others, and the slow one joins later", { timeout: 60_000 }, async () => {
  const home = folder();
  const [good, slow] = [await fixture("old stdio"), await fixture("old stdio")];
  const held = `until [ -e ${home}/go ]; do sleep 0.1; done; exec "$@"`;
  writeFileSync(`${home}/wrapper.sh`, `exec env -i ${process.execPath} ${MAIN} mcp --config ${home}/mcp.json`);
  const mcpServers = {
    good: good.options,
    slow: { command: "sh", args: ["-c", held, "sh", slow.options.command, ...slow.options.args] },
    missing: { command: "no-such-program" },
    unset: { command: "x", env: { KEY: "${NOT_SET}" } },
    ours: node(MAIN, "mcp"),
    wrapped: { command: "sh", args: [`${home}/wrapper.sh`] },
  };
  const { client, run } = await start(configured({ mcpServers }, home));
  const changed = vi.fn();
  client.setNotificationHandler("notifications/tools/list_changed", changed);
  // They start before any listing or call.
  await until(() => expect(good.count("start")).toBe(1));
  expect(await run("good.era()")).toContain("legacy");
  expect(await run("missing.any()")).toContain("no-such-program");
  expect(await run("unset.any()")).toContain("NOT_SET is not set");
  expect(await run("typeof ours")).toContain("undefined");
  expect(await run("wrapped.execute_code({ code: '1' })")).toContain('No tool is named "wrapped.execute_code"');
  expect(good.count("start")).toBe(1);

  changed.mockClear();
  writeFileSync(`${home}/go`, "");
  await until(() => expect(changed).toHaveBeenCalled());
  expect(await run("slow.era()")).toContain("legacy");
});

test.each([
  ["a fault in the configuration", '{\n"polcy": {}}', {}, /mcp\.json, line 2.*"policy"/],
  ["a machine that cannot isolate", {}, { PATH: "/nowhere" }, /bubblewrap/],
])("%s is an answer", async (_, config, env, expected) => {
  const { client, run } = await start(configured(config), { env });
  expect((await client.listTools()).tools.map(({ name }) => name)).toContain("execute_code");
  expect(await run("1 + 1")).toMatch(expected);
});

test.each(["stdin", "SIGTERM"])("stdout has only the protocol, and nothing is left after %s", async (ending) => {
  const upstream = await fixture("old stdio");
  const cwd = configured({ mcpServers: { upstream: upstream.options } });
  writeFileSync(`${cwd}/tools.mjs`, 'console.log("noise"); process.stdout.write("more noise"); export default {};');
  const child = spawn(process.execPath, [MAIN, "mcp", "--config", "mcp.json", "--tools", "tools.mjs"], {
    cwd,
    env: { PATH },
  });
  onTestFinished(() => child.kill("SIGKILL"));
  const lines = [];
  createInterface(child.stdout).on("line", (line) => lines.push(line));
  const send = (id, method, params) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`);
  const seconds = marker();
  send(1, "initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "raw", version: "1" } });
  child.stdin.write("not JSON\n");
  send(2, "tools/call", { name: "execute_code", arguments: { code: `echo hi; sleep ${seconds}`, language: "bash" } });
  await until(() => expect(processesWith(seconds)).not.toEqual([]));
  expect(processesWith(upstream.log)).not.toEqual([]);

  if (ending === "stdin") child.stdin.end();
  else child.kill(ending);
  expect(await once(child, "close")).toEqual([0, null]);
  expect([...processesWith(seconds), ...processesWith(upstream.log)]).toEqual([]);
  expect(lines.map((line) => JSON.parse(line).id)).toEqual([1]);
});
