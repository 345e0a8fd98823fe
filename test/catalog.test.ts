import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { mcp, openapi, tool } from "../src/index.ts";
import { folder, open, outputOf, python, resultOf, serverScript } from "./support.ts";

function source(made) {
  onTestFinished(() => made.close());
  return made;
}

const npmServer = (name, options) => source(mcp({ command: process.execPath, args: [serverScript(name)], ...options }));
const described = (description, definition) => tool({ description, execute: () => description, ...definition });

const office = () => ({
  getWeather: described("The forecast for a city", {
    inputSchema: z.object({ city: z.string().describe("Its name") }),
  }),
  mail: {
    "send-message": described("Sends an email"),
    delete: described("Deletes an email"),
    list: described("Lists the inbox"),
  },
});

describe("an MCP server", () => {
  test("is a namespace in both languages and the shell, shared by spaces", async () => {
    const tools = {
      "my-memory": npmServer("memory", { env: { MEMORY_FILE_PATH: `${folder()}/memory.jsonl` } }),
      demo: npmServer("everything"),
    };
    const [space, other] = [await open({ tools }), await open({ tools })];
    await resultOf(space, "my_memory.create_entities([{ name: 'a', entityType: 't', observations: [] }])");
    expect(await resultOf(other, "[e['name'] for e in (await my_memory.read_graph())['entities']]", python)).toEqual([
      "a",
    ]);
    expect(
      await resultOf(space, "await Promise.all([demo.get_sum(1, 2), tools.demo['get-sum']({ a: 3, b: 4 })])"),
    ).toEqual(["The sum of 1 and 2 is 3.", "The sum of 3 and 4 is 7."]);
    expect(
      await outputOf(
        space,
        `tool demo.echo '{"message": "hi"}'; bun -e 'import { demo } from "tools"; console.log(demo.echo("yo"))'`,
      ),
    ).toBe('"Echo: hi"\nEcho: yo\n');
    expect(await resultOf(space, "Object.keys(demo).includes('get_sum') && 'echo' in demo")).toBe(true);
    expect(await resultOf(space, "'get_sum' in dir(demo)", python)).toBe(true);
    expect(JSON.stringify(await resultOf(space, "demo.get_tiny_image()", python))).toMatch(/"type":"image".*iVBOR/);
    expect((await space.run("demo.get_sum(1, 2)")).calls).toMatchObject([{ tool: "demo.get-sum", ok: true }]);
    expect(await space.tools.identifier("my-memory.read_graph")).toBe("my_memory.read_graph");
  });

  test("that is down is reported by name, the others work, and it is used once it is up", async () => {
    const flag = `${folder()}/up`;
    const script = `if (!require("fs").existsSync("${flag}")) { console.error("no licence"); process.exit(3) }; import("${serverScript("memory")}")`;
    const flaky = source(
      mcp({ command: process.execPath, args: ["-e", script], env: { MEMORY_FILE_PATH: `${flag}.jsonl` } }),
    );
    const space = await open({ tools: { flaky, ...office() } });
    expect(await space.tools.problems()).toEqual([expect.stringMatching(/"flaky" are unavailable.*no licence/s)]);
    expect(
      await resultOf(
        space,
        "try { flaky.read_graph() } catch (error) { [error.code, error.message.includes('flaky'), mail.list()] }",
      ),
    ).toEqual(["source_unavailable", true, "Lists the inbox"]);
    expect((await space.run("search_tools('zzzz')")).stdout).toContain('"flaky" are unavailable');
    await space.run("try { flaky.read_graph() } catch {}");
    writeFileSync(flag, "");
    expect(await resultOf(space, "flaky.read_graph().entities")).toEqual([]);
    expect([
      await space.tools.problems(),
      await space.tools.search("read graph", { detail: "name-only", limit: 1 }),
    ]).toEqual([[], ["flaky.read_graph"]]);
  });
});

test("an OpenAPI document's failure has its status and body in both languages", async () => {
  const server = createServer((request, response) => {
    const found = request.url === "/pets/1" && request.headers.authorization === "key";
    response
      .writeHead(found ? 200 : 404, { "content-type": "application/json" })
      .end(found ? '{"name":"Rex"}' : '{"why":"gone"}');
  }).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await new Promise((resolve) => server.once("listening", resolve));
  const getPet = {
    operationId: "getPet",
    parameters: [{ name: "id", in: "path", required: true, schema: { type: "integer" } }],
    responses: {},
  };
  const spec = { openapi: "3.1.0", info: { title: "Pets", version: "1" }, paths: { "/pets/{id}": { get: getPet } } };
  const space = await open({
    tools: {
      pets: openapi({ spec, baseUrl: `http://127.0.0.1:${server.address().port}`, headers: { authorization: "key" } }),
    },
  });
  expect(
    await resultOf(space, "try { pets.getPet(2) } catch (error) { [pets.getPet(1).name, error.status, error.body] }"),
  ).toEqual(["Rex", 404, { why: "gone" }]);
  expect(
    await resultOf(
      space,
      "try:\n    pets.getPet(id=2)\nexcept ToolError as error:\n    result = [error.status, error.body]",
      python,
    ),
  ).toEqual([404, { why: "gone" }]);
});

test("a source's tool takes a long id, and is not sent defaults that would overwrite its data", async () => {
  const received = [];
  const server = createServer(async (request, response) =>
    response.end(`${received.push([request.url, await text(request)])}`),
  ).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await new Promise((resolve) => server.once("listening", resolve));
  const properties = {
    name: { type: "string", pattern: "^[a-z\\_]+$" },
    at: { type: "string", format: "date-time" },
    active: { type: "boolean", default: true },
  };
  const patch = {
    operationId: "update",
    parameters: [{ name: "id", in: "path", required: true, schema: { type: "integer" } }],
    requestBody: { content: { "application/json": { schema: { type: "object", properties } } } },
    responses: {},
  };
  const spec = { openapi: "3.1.0", info: { title: "A", version: "1" }, paths: { "/{id}": { patch } } };
  const space = await open({ tools: { api: openapi({ spec, baseUrl: `http://127.0.0.1:${server.address().port}` }) } });
  await resultOf(space, "api.update(2n ** 62n, { name: 'a_b', at: new Date(0) })");
  expect(received).toEqual([["/4611686018427387904", '{"name":"a_b","at":"1970-01-01T00:00:00.000Z"}']]);
});

describe("search", () => {
  test("has three levels of detail, and names tools as code calls them", async () => {
    const { tools } = await open({ tools: office() });
    expect(await tools.search("send an email", { detail: "name-only", limit: 2 })).toEqual([
      "mail.send_message",
      "mail.delete_",
    ]);
    expect(await tools.search("forecast")).toEqual([{ name: "getWeather", description: "The forecast for a city" }]);
    expect(await tools.search("weather", { detail: "full" })).toMatchObject([
      { name: "getWeather", declaration: expect.stringMatching(/city: string/) },
    ]);
    expect(await tools.search("grep")).toEqual([]);
    await expect(tools.search("a", { detail: "names" })).rejects.toThrow("name-only");
  });

  test("in full, declares a type that its hits share once", async () => {
    const inputSchema = { properties: { to: { $ref: "#/$defs/Person" } }, $defs: { Person: { enum: ["Ann", "Bo"] } } };
    const { tools } = await open({
      tools: { call: described("Greets", { inputSchema }), write: described("Greets", { inputSchema }) },
    });
    const found = await tools.search("greets", { detail: "full" });
    expect(found.map(({ declaration }) => declaration.match(/(?:type )?Person/g))).toEqual([
      ["Person", "type Person"],
      ["Person"],
    ]);
  });

  test("from code covers the built-ins, and declares in the caller's language", async () => {
    const space = await open({ tools: office() });
    expect(await resultOf(space, "search_tools('grep', 'name-only')[0]")).toBe("grep_file");
    expect(await resultOf(space, "search_tools('weather', detail_level='full')[0]['declaration']", python)).toMatch(
      /def getWeather\(/,
    );
    expect(await resultOf(space, "search_tools('list_files')[0].description")).toMatch(/\.git.*include_ignored/);
  });

  test("uses an embedding function, which finds what shares no word", async () => {
    const embed = (texts) => texts.map((text) => (/forecast|umbrella/.test(text) ? [1, 0] : [0, 1]));
    expect(
      await (await open({ tools: office(), embed })).tools.search("umbrella", { detail: "name-only", limit: 1 }),
    ).toEqual(["getWeather"]);
  });
});

test("a result's type is learned without its values, by the spaces that share the tool", async () => {
  const make = () => tool({ execute: () => [{ email: "someone@example.test", seats: 2 }] });
  const bookings = make();
  const [space, sharing, apart] = [
    await open({ tools: { bookings } }),
    await open({ tools: { bookings, other: make() } }),
    await open({ tools: { bookings: make() } }),
  ];
  await resultOf(space, "bookings()");
  expect(await sharing.tools.declarations("typescript")).toMatch(/observed/i);
  for (const language of ["typescript", "python"])
    expect(await space.tools.declarations(language)).toMatch(/^(?!.*someone).*seats/s);
  expect(await apart.tools.declarations()).not.toContain("seats");
});

test.each([
  ["mail.sendMessage()", /No tool is named "mail.sendMessage". Did you mean "mail.send_message"/],
  ["mail.getWeather()", /Did you mean "getWeather"/],
  ["send_message()", /Did you mean mail\.send_message\?/],
  ["mial.list()", /Did you mean mail\?/],
  ["getWeather(5)", /city: .*Call it as getWeather\(\{ city: string \}\)/],
])("%s teaches", async (code, message) => {
  const space = await open({ tools: office() });
  for (const language of ["typescript", "python"])
    expect((await space.run(code, { language })).error.message).toMatch(message);
});

test("a tool that one of the language's own names hides is pointed out", async () => {
  const space = await open({ tools: { sum: described("Adds"), filter: { rows: described("Filters") } } });
  expect((await space.run("sum(a=1)", python)).error.message).toContain("call it as sum_");
  expect((await space.run("filter.rows()", python)).error.message).toContain("call it as filter_");
  expect(await resultOf(space, "[sum(), filter.rows()]")).toEqual(["Adds", "Filters"]);
});

test("a namespace can be shown and returned", async () => {
  const run = await (await open({ tools: office() })).run("console.log(mail); [mail, `${mail}`]");
  const shown = "[mail: send_message, delete_, list]";
  expect(run).toMatchObject({ result: [shown, shown], stdout: `${shown}\n` });
});

test("an error in a union names the field of the branch that was meant", async () => {
  const branch = { type: "array", items: { type: "object", properties: { value: {} }, additionalProperties: false } };
  const inputSchema = {
    type: "object",
    properties: { must: { anyOf: [...Array(6).fill({ type: "object" }), branch] } },
  };
  const run = await (await open({ tools: { find: described("", { inputSchema }) } })).run(
    "find({ must: [{ valu: 1 }] })",
  );
  expect(run.error.message).toMatch(
    /find: must\[0\]\.valu: is not a known field; must: must be object; must: must match/,
  );
});

test("a record of tools that is changed gives later spaces the change, and earlier ones none", async () => {
  const tools = { a: described("a") };
  const first = await open({ tools });
  tools.b = described("b");
  expect([await resultOf(await open({ tools }), "b()"), await resultOf(first, "typeof b")]).toEqual(["b", "undefined"]);
});

test("5,000 tools are callable from warm spaces, and their names reach no other space", async () => {
  const tools = Object.fromEntries(Array.from({ length: 5000 }, (_, n) => [`tool${n}`, described(`number ${n}`)]));
  for (let round = 0; round < 3; round++) {
    const space = await open({ tools });
    expect([await resultOf(space, "tool4999()"), await resultOf(space, "tool7()", python)]).toEqual([
      "number 4999",
      "number 7",
    ]);
    await new Promise((resolve) => setTimeout(resolve, 150));
  }
  expect(await resultOf(await open(), "typeof tool7")).toBe("undefined");
});

describe("check: true", () => {
  async function checked() {
    const ran = [];
    const user = tool({
      inputSchema: z.object({ id: z.number(), verbose: z.boolean().optional() }),
      outputSchema: z.object({ name: z.string(), tags: z.array(z.string()) }),
      execute: ({ id }) => ran.push(id) && { name: "n", tags: ["t"] },
    });
    const maybe = tool({ outputSchema: z.object({ x: z.number().optional() }), execute: () => ({}) });
    const byState = tool({ inputSchema: z.object({ state: z.enum(["open", "closed"]) }), execute: () => 1 });
    const tools = { user, maybe, "by-state": byState, ...office(), seen: tool({ execute: () => ({ total: 1 }) }) };
    return { ran, space: await open({ tools, files: { "lib.ts": "export const twice = (n: number) => n * 2" } }) };
  }

  test.each([
    ["user({ id: '1' })", /'string' is not assignable to type 'number'[\s\S]*Call it as user\(\{ id: number/],
    ["user({ id: 1, verbos: true })", /verbos/],
    ["user(1).nmae", /'nmae' does not exist/],
    ["(await user(1)).tags.map((tag) => tag.size)", /'size' does not exist on type 'string'/],
    ["mail.sendMessage()", /Did you mean mail\.send_message/],
    ["usr(1)", /usr is not defined[\s\S]*Did you mean user/],
    ["const n: number = 'x'", /not assignable/],
    ["maybe().bogus", /'bogus' does not exist/],
    ["mail.delete(); mail.nope()", /'nope' does not exist/],
    ["tools['by-state']({ state: 'opne' })", /opne/],
    ["tools.usr(1)", /Did you mean user/],
    ["write_file('a', { a: 1 })", /string/],
    ["'text'.toFixed(2)", /toFixed/],
    ["import { twice } from './lib.ts'; const n: number = twice('x')", /'string' is not assignable/],
    ["import { user as u } from 'tools'; u({})", /id/],
  ])("reports %j with its line, and runs nothing", async (code, message) => {
    const { ran, space } = await checked();
    const run = await space.run(`user(0);\n${code}`, { check: true });
    expect(run).toMatchObject({
      status: "failed",
      calls: [],
      error: { name: "TypeCheckError", line: 2, message: expect.stringMatching(message) },
    });
    expect([ran, await outputOf(space, "ls -A /tmp")]).toEqual([[], "home\n"]);
  });

  test.each([
    "user(1).tags.length + (await user({ id: 1 })).name.length + (await user(1, true).then((u) => u.name.length))",
    "const all = await Promise.all([1, 2].map((id) => user(id))); return all[0].name",
    "[1, 2].map(user).length",
    "const o = {}; o.total = 3; const u = user(1); u.score = 5; function f(a, b) {}; f(u.score); class A { constructor() { this.x = 1 } }; new Promise((r) => r())",
    "Object.entries(user(1).tags.reduce((all, tag) => ({ ...all, [tag]: 1 }), {})).sort((a, b) => b[1] - a[1]); user(1).tags.sort((a, b) => new Date(a) - new Date(b))",
    "const args = { state: 'open' }; by_state(args); for (const state of ['open', 'closed']) by_state({ state })",
    "try { tools['by-state']('open') } catch (error) { error instanceof ToolError }",
    "let one = user(1); one = { name: '', tags: [] }; one.name",
    "import fs from 'node:fs'; console.log(fs.existsSync(__dirname), Bun.version, process.env.A, new URL('http://a'), require('os'))",
    "const p: Earlier = earlier; const earlier2 = typeof missing; total = 1; const a = 1; { p, a: total }",
    "tools.user(1).name + tools['getWeather']('x') + mail.delete() + mail['send-message']() + list_files().length + getWeather('x').anything",
  ])("passes %j", async (code) => {
    const { space } = await checked();
    await space.run("interface Earlier { n: number }; const earlier = { n: 1 }");
    await resultOf(space, code, { check: true });
  });

  test("knows a type that was learned", async () => {
    const { space } = await checked();
    await resultOf(space, "seen().totl", { check: true });
    expect((await space.run("seen().totl", { check: true, fresh: true })).error.message).toContain("totl");
    expect(await resultOf(space, "seen().total + (seen().nextPage ?? 0)", { check: true })).toBe(1);
  });
});
