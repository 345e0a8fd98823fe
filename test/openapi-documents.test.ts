import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { findBun } from "../src/backends/bubblewrap/programs.ts";
import { openapi } from "../src/tools/openapi/openapi.ts";
import { documentOf, failureOf, fixture, json, load, reply, serve } from "./openapi/support.ts";
import { exec, folder } from "./support.ts";

const library = readFileSync(fixture("library.yaml"), "utf8");
const archive = readFileSync(fixture("archive.json"), "utf8");
const summary = async (spec) => JSON.stringify([...(await load({ spec })).tools]);

function save(name, content, root = folder()) {
  mkdirSync(dirname(`${root}/${name}`), { recursive: true });
  writeFileSync(`${root}/${name}`, typeof content === "string" || content.buffer ? content : JSON.stringify(content));
  return `${root}/${name}`;
}

describe("loading", () => {
  test("an unknown option is refused at once", () => {
    expect(() => openapi({ spec: "a.json", baseURL: "x" })).toThrow('Did you mean "baseUrl"');
  });

  test("waits to be asked, shares an attempt, and tries again after a failure", async () => {
    const host = await serve((...pair) => reply(host.requests.length > 1 ? 200 : 503, library)(...pair));
    const source = openapi({ spec: `${host.url}/api?token=abc` });
    expect(source.listing).toBeUndefined();
    expect(await failureOf(source.load())).toMatchObject({
      code: "source_unavailable",
      message: `Cannot read the OpenAPI document ${host.url}/api: the server answered 503.`,
    });
    const [first, second] = await Promise.all([source.load(), source.load()]);
    expect([second, await source.load(), source.listing].every((listing) => listing === first)).toBe(true);
    expect(host.requests).toHaveLength(2);
  });

  test("closing ends an attempt", async () => {
    const source = openapi({ spec: (await serve(() => source.close())).url });
    await expect(source.load()).rejects.toThrow("the source was closed");
  });

  test("an object is left as it was", async () => {
    const spec = JSON.parse(archive);
    expect(await summary(spec)).toBe(await summary(fixture("archive.json")));
    expect(spec).toEqual(JSON.parse(archive));
  });

  test.each([
    ["library.yaml", `\uFEFF# note\n${library}`.replaceAll("\n", "\r\n")],
    ["library.yaml", library.replace("in: path", "in: Path").replaceAll("\n", "\r")],
    ["library.yaml", `---\n${library}x-example: !!binary aGk=\n---\n`],
    ["archive.json", `\uFEFF// note\n${archive.replace(/}\n$/, ",}")}`.replaceAll("\n", "\r\n")],
  ])("%s as people save it", async (name, text) => {
    expect(await summary(save(name.toUpperCase(), text))).toBe(await summary(fixture(name)));
  });

  const bomb = [..."bcdefghijk"].map((name, n) => `${name}: &${name} [${Array(9).fill(`*${"abcdefghij"[n]}`)}]`);

  test.each([
    ['{\n  "openapi": "3.0.0"\n  "paths": {}\n}', "line 3, column 3: comma expected"],
    ["openapi: 3.0.0\npaths:\n\t/a: {}", "line 3, column 1: tab"],
    ["openapi: 3.0.0\npaths:\n  /a: {}\n  /a: {}", "line 4, column 3: duplicated mapping key"],
    ["openapi: *version", "line 1, column 11: unidentified alias"],
    ["openapi: 3.0.0\npaths: []", "#/paths must be an object"],
    ["swagger: '1.2'", "#/openapi must be a version"],
    ["", "#/openapi must be a version"],
    ["```yaml\nopenapi: 3.0.0\n```", "Markdown fence"],
    ["openapi:\u00a03.0.0\npaths: {}", "no-break spaces"],
    ["<!DOCTYPE html>", "it is a web page"],
    [Buffer.from("\uFEFFopenapi", "utf16le"), "Save it as UTF-8"],
    [["a: &a [1]", ...bomb].join("\n"), /alias/],
    [`a: &a ${"x".repeat(100_000)}\nb: [${Array(1000).fill("*a")}]`, "its aliases make it too large"],
    ["a: &a [*a]", /alias/],
    ["openapi: 3.0.0\n---\npaths: {}", "several YAML documents"],
    [`{"a":${"[".repeat(100_000)}`, "nested too deeply"],
  ])("a broken document names the file, the place and the cause (%#)", async (text, problem) => {
    const spec = save("api", text);
    const error = await failureOf(load({ spec }));
    expect(error).toMatchObject({ code: "invalid_config", message: expect.stringContaining(spec) });
    expect(error.message).toMatch(problem);
  });

  test("a missing file, or a folder, is unavailable", async () => {
    for (const spec of [`${folder()}/none.json`, folder()])
      await expect(load({ spec })).rejects.toMatchObject({ code: "source_unavailable" });
  });

  test("it works when the host is Bun", async () => {
    const host = await serve(({ url }, response) =>
      url.startsWith("/v1")
        ? response.writeHead(307, { location: "/moved" }).end()
        : response.end(url === "/" ? library : '{"id":9007199254740993}'),
    );
    const program = `import { openapi } from "./src/tools/openapi/openapi.ts";
      const { tools } = await openapi({ spec: "${host.url}", headers: { key: "abcd" } }).load();
      const { id } = await tools.get("putShelf").execute({ code: "a/b", body: [1] }, { abortSignal: AbortSignal.timeout(9000) });
      console.log(String(id));`;
    expect(await exec(findBun(), ["-e", program])).toMatchObject({
      stdout: "9007199254740993\n",
    });
    expect(host.requests.slice(1)).toMatchObject([
      { url: "/v1/shelves/a%2Fb" },
      { url: "/moved", method: "PUT", text: "[1]", headers: { key: "abcd" } },
    ]);
  });
});

describe("operations", () => {
  test("have descriptions and hints", async () => {
    const { tools } = await load({ spec: fixture("library.yaml") });
    expect([...tools].map(([name, tool]) => [name, tool.description, tool.annotations])).toEqual([
      ["getShelf", "Reads a shelf, or étagère", { readOnlyHint: true }],
      ["putShelf", "PUT /shelves/{code}", { readOnlyHint: false, destructiveHint: true }],
      ["delete_shelves_by_code", "DELETE /shelves/{code}", { readOnlyHint: false, destructiveHint: true }],
    ]);
  });

  test("keep their names in any order", async () => {
    const entries = Object.entries({
      "/a": { delete: { operationId: "same" }, get: { operationId: "same" } },
      "/b": { get: { operationId: "same" }, put: { operationId: "get_b" } },
    });
    for (const paths of [entries, entries.toReversed()]) {
      const { tools } = await load({ spec: { openapi: "3.0.0", paths: Object.fromEntries(paths) } });
      const named = Object.fromEntries([...tools].map(([name, tool]) => [name, tool.description]));
      expect(named).toEqual({ same: "GET /a", delete_a: "DELETE /a", get_b: "PUT /b", get_b_2: "GET /b" });
    }
  });

  test.each([
    [{ get: { parameters: [{ name: "a", in: "qeury" }] } }, '#/paths/~1bad/get/parameters/0: in: "qeury" is not known'],
    [{ get: { parameters: [{ name: "a b", in: "header" }] } }, "is not a header's name"],
    [{ get: { parameters: [{ $ref: "#/paths/~1bad/get/parameters/0" }] } }, "goes round in a circle"],
    [{ additionalOperations: { "A B": {} } }, "is no method"],
    [{ additionalOperations: { CONNECT: {} } }, "opens a tunnel"],
    [{ put: { requestBody: json({ $ref: "#/constructor" }) } }, "points at nothing"],
    [{ get: 5 }, "#/paths/~1bad/get must be an object"],
    [{ gett: {} }, 'Did you mean "get"'],
    [{ trace: {} }, "would show the credentials"],
    ["text", "#/paths/~1bad must be an object"],
  ])("one that is broken is reported, and the rest work (%#)", async (item, problem) => {
    const { tools, problems } = await load({
      spec: { openapi: "3.0.0", paths: { "/bad": item, "/good": { get: {} } } },
    });
    expect([[...tools.keys()], problems]).toEqual([["get_good"], [expect.stringContaining(problem)]]);
  });
});

test("a $ref finds what $self, $id and $anchor name, and reads nothing for it", async () => {
  const host = await serve();
  const schemas = {
    Name: { $anchor: "name", type: "string" },
    Owner: { $id: "parts/owner", properties: { age: { $ref: "#/$defs/age" } }, $defs: { age: { type: "integer" } } },
    Tag: { type: "boolean" },
  };
  const properties = {
    name: { $ref: "#name" },
    owner: { $ref: `${host.url}/parts/owner` },
    tag: { $ref: "api#/components/schemas/Tag" },
  };
  const layout = { schemas, openapi: "3.2.0", $self: `${host.url}/api` };
  const { call } = await load({ spec: documentOf({ requestBody: json({ properties }) }, layout), baseUrl: host.url });
  await expect(call("op", { body: { name: 1 } })).rejects.toThrow("body.name: must be string");
  await expect(call("op", { body: { owner: { age: "" } } })).rejects.toThrow("body.owner.age: must be integer");
  await expect(call("op", { body: { tag: 1 } })).rejects.toThrow("body.tag: must be boolean");
  expect(host.requests).toEqual([]);
});

describe("a $ref to another file", () => {
  const taking = ($ref) => documentOf({ requestBody: json({ $ref }) });

  test("is not followed without permission", async () => {
    const host = await serve(reply(200, '{"type":"string"}'));
    for (const $ref of [host.url, save("name.json", { type: "string" })]) {
      const { tools, problems } = await load({ spec: taking($ref) });
      expect([tools.size, problems]).toEqual([0, [expect.stringMatching(/^op \(POST \/x\).*allowExternalRefs: true/)]]);
      expect(host.requests).toEqual([]);
    }
  });

  test("is relative to the file that holds it", async () => {
    const root = folder();
    save("parts/item.json", { put: { requestBody: json({ $ref: "Tree.yaml" }) } }, root);
    save("parts/Tree.yaml", "properties:\n  child: { $ref: '#' }\n  name: { $ref: '../api.json#/x-name' }", root);
    const paths = { "/a": { $ref: "parts/item.json" }, "/b": { $ref: "missing.json" } };
    const spec = save("api.json", { openapi: "3.0.0", paths, "x-name": { type: "string" } }, root);
    const { tools, problems } = await load({ spec, allowExternalRefs: true });
    expect(tools.get("put_a").inputSchema.$defs).toEqual({
      Tree: { properties: { child: { $ref: "#/$defs/Tree" }, name: { $ref: "#/$defs/x-name" } } },
      "x-name": { type: "string" },
    });
    expect(problems).toEqual([expect.stringContaining(`${root}/missing.json`)]);
  });

  test("in a fetched document may be an address, and never a host file", async () => {
    const file = `file://${save("name.json", { type: "string" })}`;
    const documents = { "/near": taking("name"), "/file": taking(file), "/name": { type: "string" } };
    const host = await serve(({ url }, response) => response.end(JSON.stringify(documents[url])));
    const open = (path) => load({ spec: host.url + path, allowExternalRefs: true });
    expect((await open("/near")).tools.get("op").inputSchema.$defs).toEqual({ name: { type: "string" } });
    expect((await open("/file")).problems).toEqual([expect.stringContaining("neither an HTTP address")]);
  });
});
