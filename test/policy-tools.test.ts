import fc from "fast-check";
import { expect, test } from "vitest";
import { mcp, tool } from "../src/index.ts";
import { escapeRegExp, globMatcher } from "../src/protocol/glob.ts";
import { open, python, resultOf, serverScript } from "./support.ts";

function crm() {
  const ran = [];
  const make = (name) => tool({ description: `Customer records: ${name}`, execute: () => ran.push(name) && name });
  const tools = {
    lookUp: make("lookUp"),
    wipeAll: make("wipeAll"),
    crm: { read: make("read"), "delete-one": make("delete-one") },
  };
  return { ran, tools };
}

const POLICIES = [
  { deny: ["wipe*", "crm.delete-one"] },
  { deny: ["wipeAll", "*.delete_*"] },
  { allow: ["lookUp", "crm.read"] },
  { allow: ["*Up", "crm", "wipeAll"], deny: ["*All", "*one"] },
];

test.each(POLICIES)("a denied tool is absent, and refused however it is called: %j", async (rules) => {
  const { ran, tools } = crm();
  const space = await open({ tools, policy: { tools: rules } });
  const shown = JSON.stringify([
    await space.tools.declarations("typescript"),
    await space.tools.declarations("python"),
    await space.tools.search("customer wipeAll delete", { detail: "full" }),
    await resultOf(space, "[search_tools('customer records'), Object.keys(crm)]"),
    (await space.run("crm.delete_on()")).error.message.replace("delete_on", ""),
    (await space.run("wipeAl()")).error.message,
  ]);
  expect(shown).toMatch(/lookUp.*read/);
  expect(shown).not.toMatch(/wipeAll|delete/);

  for (const [language, code] of [
    ["typescript", "wipeAll()"],
    ["typescript", "await tools['wipe' + 'All']()"],
    ["typescript", "crm['delete-one']()"],
    ["typescript", "throw new Error(execute_code('crm.delete_one()').stderr)"],
    ["python", "from tools import wipeAll\nwipeAll()"],
    ["bash", "tool crm.delete-one"],
  ]) {
    const run = await space.run(code, { language });
    expect(run.status).toBe("failed");
    expect(run.error.message + run.stderr).toContain("is not allowed by policy.tools");
  }
  expect(await resultOf(space, "[lookUp(), crm.read(), list_files()]")).toEqual(["lookUp", "read", []]);
  expect(ran).toEqual(["lookUp", "read"]);
  // The same tools in a space with no policy.
  expect(await resultOf(await open({ tools }), "[wipeAll(), crm.delete_one()]")).toEqual(["wipeAll", "delete-one"]);
});

test("spaces that share an MCP server each keep their own policy", async () => {
  await using demo = mcp({ command: process.execPath, args: [serverScript("everything")] });
  const narrow = await open({ tools: { demo }, policy: { tools: { allow: ["demo.echo"] } } });
  const wide = await open({ tools: { demo } });
  expect(await resultOf(narrow, "dir(demo)", python)).toEqual(["echo"]);
  expect((await narrow.run("demo.get_sum(1, 2)")).error.message).toContain("not allowed");
  expect(await resultOf(wide, "demo.get_sum(1, 2)")).toContain("3");
});

test("an empty allow list allows no tool, and a built-in can be denied", async () => {
  const space = await open({ tools: crm().tools, policy: { tools: { allow: [], deny: ["write_file"] } } });
  expect(await space.tools.search("")).toEqual([]);
  for (const code of ["lookUp()", "write_file('a', 'b')"])
    expect((await space.run(code)).error.message).toContain("not allowed");
});

test.each([
  [{ tools: { denny: [] } }, /"denny" is not known. Did you mean "deny"/],
  [{ tool: {} }, /Did you mean "tools"/],
  [{ tools: { deny: "wipeAll" } }, /policy.tools.deny/],
  [{ tools: { deny: ["wipe_all"] } }, /names no tool. Did you mean "wipeAll"/],
  [{ tools: { ask: ["CRM.*"] } }, /Did you mean "crm.\*"/],
  [{ tools: { deny: ["delete-one"] } }, /Did you mean "crm.delete-one"/],
  [{ tools: { deny: ["wipeAll "] } }, /Did you mean "wipeAll"/],
  [{ tools: { deny: ["{wipeAll,lookUp}"] } }, /only wildcard/],
  [{ operations: ["shel"] }, /Did you mean "shell"/],
])("an invalid policy fails at creation: %j", async (policy, message) => {
  await expect(open({ tools: crm().tools, policy })).rejects.toThrow(message);
});

test("policy.operations refuses the other types", async () => {
  const space = await open({ files: { a: "kept" }, policy: { operations: ["readFile"] } });
  const events = await space.apply([
    { type: "shell", command: "rm a" },
    { type: "readFile", path: "a" },
    { type: "deleteFile", path: "a" },
  ]);
  expect(events).toMatchObject([
    { success: false, error: "policy.operations does not allow shell. It allows: readFile." },
    { success: true, content: "kept" },
    { success: false, error: expect.stringContaining("does not allow deleteFile") },
  ]);
  expect(await space.files.read("a")).toBe("kept");
  await expect(space.apply([{ type: "message", content: "hi" }])).rejects.toMatchObject({ code: "invalid_operations" });
});

test("limits.toolCalls counts a run's calls in every process and language", async () => {
  const { ran, tools } = crm();
  const space = await open({ tools, limits: { toolCalls: 4 } });
  const run = await space.shell(
    `tool lookUp; python3 -c 'lookUp()'; env -i /opt/space/bin/tool lookUp; bun -e 'execute_code("lookUp()")'; tool lookUp`,
  );
  expect(run.stderr).toContain("limits.toolCalls");
  expect(ran).toHaveLength(3);
});

test("naming earlier runs does not multiply limits.toolCalls", async () => {
  const { ran, tools } = crm();
  const space = await open({ tools, limits: { toolCalls: 2 } });
  for (let run = 0; run < 4; run++) await space.shell("echo $AGENT_SPACES_RUN >> ids");
  await space.shell("for id in $(cat ids); do AGENT_SPACES_RUN=$id tool lookUp; done");
  expect(ran).toHaveLength(2);
});

test("a glob matches as its regular expression would", () => {
  const text = (letters) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 7 });
  const agrees = fc.property(text("ab.*"), text("ab."), (glob, name) => {
    expect(globMatcher([glob])(name)).toBe(new RegExp(`^${glob.split("*").map(escapeRegExp).join(".*")}$`).test(name));
  });
  fc.assert(agrees, { seed: 1, numRuns: 2000 });
});

test("a schema whose references double at each level cannot hold the host", async () => {
  const twice = (level) => ({ allOf: Array(2).fill({ $ref: `#/$defs/d${level}` }) });
  const levels = Array.from({ length: 40 }, (_, level) => [`d${level}`, level ? twice(level - 1) : { type: "object" }]);
  const inputSchema = { $defs: Object.fromEntries(levels), type: "object", properties: { a: twice(39) } };
  const space = await open({ tools: { deep: tool({ inputSchema, execute: () => 1 }) } });
  expect((await space.run("deep({ a: {} })")).error.message).toContain("took too long");
});
