// The reference servers, and what code receives from a server.
import { readFileSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { mark, parseExactly, unmark } from "../src/tools/exact-json.ts";
import { mcp } from "../src/tools/mcp/mcp.ts";
import { outputOf } from "../src/tools/mcp/output.ts";
import { toData } from "../src/tools/mcp/result.ts";
import { everythingOver, fixture, installed, plainServer, serve, source } from "./mcp/support.ts";
import { folder } from "./support.ts";

const stdio = (name, ...args) => ({ command: process.execPath, args: [installed(name), ...args] });
const text = (text) => ({ type: "text", text });
const image = { type: "image", data: "aGk=", mimeType: "image/png" };

// The server sleeps for four seconds over this task, which the other tests can use.
let research;
beforeAll(async () => {
  const everything = mcp(stdio("server-everything"));
  const tool = (await everything.load()).tools.get("simulate-research-query");
  research = tool.execute({ topic: "owls" }, { abortSignal: new AbortController().signal }).catch((error) => error);
  return () => everything.close();
});

test.each([
  ["stdio", async () => stdio("server-everything")],
  ["Streamable HTTP", async () => ({ url: `${(await everythingOver("streamableHttp")).origin}/mcp` })],
  ["SSE, found by itself", async () => ({ url: `${(await everythingOver("sse")).origin}/sse` })],
])("the server everything over %s lists its tools and gives data", async (_, start) => {
  const everything = source(await start());
  expect(everything.listing).toBeUndefined();
  const { tools, problems } = await everything.load();
  expect([tools.size, problems]).toEqual([15, []]);
  expect(tools.get("get-sum")).toMatchObject({
    description: expect.stringContaining("sum"),
    inputSchema: { required: ["a", "b"] },
    annotations: { readOnlyHint: true },
  });
  expect(await everything.call("echo", { message: "☃" })).toBe("Echo: ☃");
  const weather = await everything.call("get-structured-content", { location: "Chicago" });
  expect(Object.keys(weather)).toEqual(tools.get("get-structured-content").outputSchema.required);
  expect((await everything.call("get-tiny-image")).map(({ type }) => type)).toEqual(["text", "image", "text"]);
  expect(await everything.call("get-resource-links", { count: 1 })).toMatchObject([{}, { type: "resource_link" }]);
  await expect(everything.call("get-sum", { a: "one" })).rejects.toThrow(/expected number/i);
  const sums = await Promise.all(Array.from({ length: 30 }, (_, a) => everything.call("get-sum", { a, b: 0 })));
  expect(sums).toEqual(sums.map((_, a) => `The sum of ${a} and 0 is ${a}.`));
});

test("the filesystem server's wrapper is taken off, and a file's text stays text", async () => {
  const path = folder();
  writeFileSync(`${path}/a.png`, "hi");
  const files = source(stdio("server-filesystem", path));
  await files.call("write_file", { path: `${path}/a.json`, content: "[1]" });
  expect(await files.call("read_text_file", { path: `${path}/a.json` })).toBe("[1]");
  expect(files.listing.tools.get("read_text_file").outputSchema.type).toBe("string");
  expect(await files.call("read_media_file", { path: `${path}/a.png` })).toEqual([image]);
  await expect(files.call("read_text_file", { path: `${path}/missing` })).rejects.toThrow("ENOENT");
});

test("the memory server gets its variable, and a lone field with a meaning is no wrapper", async () => {
  const path = `${folder()}/memory.jsonl`;
  const memory = source({ ...stdio("server-memory"), env: { MEMORY_FILE_PATH: path } });
  const entities = [{ name: "Ada", entityType: "person", observations: [] }];
  expect(await memory.call("create_entities", { entities })).toEqual({ entities });
  expect(await memory.call("read_graph")).toEqual({ entities, relations: [] });
  expect(readFileSync(path, "utf8")).toContain("Ada");
});

test.each(["old stdio", "current stdio", "current HTTP"])("results are the same over %s", async (kind) => {
  const tool = (name, outputSchema) => ({ name, inputSchema: { type: "object" }, outputSchema });
  const numbers = { type: "array", items: { type: "number" } };
  const counted = { type: "object", properties: { count: { type: "number" } }, required: ["count"] };
  const { options } = await fixture(kind, { extra: [tool("reply_list", numbers), tool("reply_count", counted)] });
  const server = source(options);
  expect((await server.load()).tools.get("reply_list").outputSchema).toEqual(numbers);
  const structuredContent = kind === "old stdio" ? { result: [4, 5] } : [4, 5];
  expect(await server.call("reply_list", { content: [], structuredContent })).toEqual([4, 5]);
  expect(await server.call("reply_count", { content: [], structuredContent: { count: "x" } })).toEqual({ count: "x" });
  expect(await server.call("reply_count", { content: [text("none")] })).toBe("none");
  await expect(server.call("reply", { content: [text("sold out")], isError: true })).rejects.toThrow(/^sold out$/);
  await expect(server.call("refuse")).rejects.toMatchObject({ message: "no such order", details: { code: -32602 } });
  expect((await server.call("large", { size: 12e6 })) === "☃".repeat(4e6)).toBe(true);
});

test.each([
  ["[4,5]", [4, 5]],
  [' {"a": null}\n', { a: null }],
  ["42", 42],
  ["-0.5", -0.5],
  ["false", false],
  [
    '{"id":12345678901234567890,"s":"x 12345678901234567890"}',
    { id: 12345678901234567890n, s: "x 12345678901234567890" },
  ],
  ...["007", "1.10", "12345678901234567890", "12345678901234567000", "1e3", "", "{oops", "true story"].map((s) => [
    s,
    s,
  ]),
])("the lone text %j", (given, expected) => {
  expect(toData({ content: [text(given)] }, {})).toEqual(expected);
});

test.each([
  ["nothing", { content: [] }, null],
  ["paragraphs", { content: [text("a"), text("1")] }, "a\n1"],
  ["a list, item by item", { content: [text('{"a":1}'), text('{"a":2}')] }, [{ a: 1 }, { a: 2 }]],
  ["a caption and an image", { content: [text("[1]"), image] }, [text("[1]"), image]],
  ["structure before text", { content: [text("Done")], structuredContent: { a: 1 } }, { a: 1 }],
  ["structure and an image", { content: [image], structuredContent: { a: 1 } }, { a: 1, attachments: [image] }],
  ["a number and an image", { content: [image], structuredContent: 0 }, { value: 0, attachments: [image] }],
  ["a proved wrapper", { content: [text("[1]")], structuredContent: { result: [1] } }, [1]],
  ["no wrapper", { content: [text('{"result":3}')], structuredContent: { result: 3 } }, { result: 3 }],
  ["a long id", { content: [text(`{"id":${2n ** 70n}}`)], structuredContent: { id: 2 ** 70 } }, { id: 2n ** 70n }],
])("a result of %s", (_, result, expected) => {
  expect(toData(result, {})).toEqual(expected);
});

test("an output schema loses its wrapper only where a generator put it, and keeps its references", () => {
  const wrap = (result, more) => ({ type: "object", properties: { result }, required: ["result"], ...more });
  const $defs = { Row: { type: "string" } };
  const rows = { type: "array", items: { $ref: "#/$defs/Row" } };
  expect(outputOf(wrap(rows, { title: "rowsOutput", $defs })).schema).toEqual({ ...rows, $defs });
  expect(outputOf(wrap({ type: "array", items: { $ref: "#/properties/result" } })).schema.items).toEqual({ $ref: "#" });
  for (const kept of [wrap({ type: "number" }, { additionalProperties: false }), wrap({ items: { $ref: "#" } })])
    expect(outputOf(kept)).toEqual({ schema: kept });
});

test("any JSON with long integers is written and read back exactly", () => {
  const long = fc.bigInt({ min: 2n ** 53n, max: 2n ** 200n }).chain((n) => fc.constantFrom(n, -n));
  const tricky = fc.string({ unit: fc.constantFrom('"', "\\", "12345678901234567890", "-", " ") });
  const item = fc.oneof(long, tricky, fc.integer(), fc.double({ min: 1e-9, max: 1e9, noNaN: true }));
  const property = fc.property(fc.dictionary(tricky, fc.array(item)), (value) => {
    expect(parseExactly(unmark(JSON.stringify(mark(value))))).toEqual(value);
  });
  fc.assert(property, { seed: 3, numRuns: 300 });
});

test("arguments that JSON lacks are not damaged", async () => {
  const server = source({ url: await serve(plainServer) });
  const input = {
    id: 2n ** 70n,
    set: new Set([1]),
    map: new Map([["a", 1]]),
    bytes: Buffer.from("hi"),
    at: new Date(0),
  };
  const sent = { id: 2n ** 70n, set: [1], map: { a: 1 }, bytes: "aGk=", at: "1970-01-01T00:00:00.000Z" };
  expect((await server.call("echo", input)).params.arguments).toEqual(sent);
  await expect(server.call("echo", { a: NaN })).rejects.toMatchObject({ code: "invalid_arguments" });
});

test.each(["2024-11-05", "2025-03-26"])("a server of %s that falls over at an unknown method", async (revision) => {
  const server = source({ url: await serve((request) => plainServer(request, revision)) });
  expect(await server.call("echo")).toMatchObject({ method: "tools/call" });
});

test.each([
  [{}, "either command or url"],
  [{ comand: "x" }, 'Did you mean "command"'],
  [{ command: "x", headers: {} }, "headers does not go with command"],
  [{ url: "ftp://127.0.0.1" }, "url: expected an http"],
  [{ url: "http://127.0.0.1", headers: { a: "s3cret\r\nb: c" } }, /headers.a: must be one line of Latin-1 text$/],
  [{ url: "http://127.0.0.1", oauth: { clientId: "a", clientSecret: "b" } }, "clientSecret needs issuer"],
  [{ url: "http://127.0.0.1", oauth: { scopes: "a" } }, 'Did you mean "scope"'],
])("the options %j are refused", (options, message) => {
  expect(() => mcp(options)).toThrow(message);
});

test("a tool that must run as a task is called like any other", async () => {
  expect(await research).toContain("owls");
});
