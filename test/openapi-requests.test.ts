import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { documentOf, fixture, json, load, operation, serve } from "./openapi/support.ts";

const VALUES = ["a b", ["x", "y,z"], { r: 1, g: 2 }];
const inPath = { parameters: [{ name: "v", in: "path", required: true, schema: {} }] };
const formOf = ({ bytes, headers }) => new Response(bytes, { headers }).formData();

describe("parameters", () => {
  test.each([
    ["path", undefined, undefined, "a%20b", "x,y%2Cz", "r,1,g,2"],
    ["path", "simple", true, "a%20b", "x,y%2Cz", "r=1,g=2"],
    ["path", "label", false, ".a%20b", ".x,y%2Cz", ".r,1,g,2"],
    ["path", "label", true, ".a%20b", ".x.y%2Cz", ".r=1.g=2"],
    ["path", "matrix", undefined, ";v=a%20b", ";v=x,y%2Cz", ";v=r,1,g,2"],
    ["path", "matrix", true, ";v=a%20b", ";v=x;v=y%2Cz", ";r=1;g=2"],
    ["query", undefined, undefined, "v=a%20b", "v=x&v=y%2Cz", "r=1&g=2"],
    ["query", "form", false, "v=a%20b", "v=x,y%2Cz", "v=r,1,g,2"],
    ["query", "spaceDelimited", undefined, "v=a%20b", "v=x%20y%2Cz", "v=r%201%20g%202"],
    ["query", "pipeDelimited", false, "v=a%20b", "v=x%7Cy%2Cz", "v=r%7C1%7Cg%7C2"],
    ["query", "deepObject", true, "v=a%20b", "v%5B0%5D=x&v%5B1%5D=y%2Cz", "v%5Br%5D=1&v%5Bg%5D=2"],
    ["header", undefined, undefined, "a b", "x,y,z", "r,1,g,2"],
    ["header", "simple", true, "a b", "x,y,z", "r=1,g=2"],
    ["cookie", undefined, undefined, "v=a%20b", "v=x; v=y%2Cz", "r=1; g=2"],
    ["cookie", "form", false, "v=a%20b", "v=x,y%2Cz", "v=r,1,g,2"],
  ])("in the %s, style %s, explode %s", async (place, style, explode, ...expected) => {
    const parameters = [{ name: "v", in: place, style, explode, schema: {} }];
    const { send } = await operation({ parameters }, { path: place === "path" ? "/x/{v}" : "/x" });
    for (const [index, v] of VALUES.entries()) {
      const { url, headers } = await send({ v });
      expect({ header: headers.v, cookie: headers.cookie }[place] ?? url.slice(3)).toBe(expected[index]);
    }
  });

  test.each([
    [undefined, "v=1,2"],
    ["ssv", "v=1%202"],
    ["tsv", "v=1%092"],
    ["pipes", "v=1%7C2"],
    ["multi", "v=1&v=2"],
  ])("Swagger's collectionFormat %s", async (collectionFormat, query) => {
    const parameters = [{ name: "v", in: "query", type: "array", items: { type: "integer" }, collectionFormat }];
    const { send } = await operation({ parameters }, { openapi: undefined, swagger: "2.0" });
    expect((await send({ v: [1, 2] })).url).toBe(`/x?${query}`);
  });

  test("Swagger's lists within lists each have their own format", async () => {
    const list = (collectionFormat, items) => ({ type: "array", collectionFormat, items });
    const parameters = [{ name: "v", in: "header", ...list("pipes", list("ssv", list("csv", { type: "integer" }))) }];
    const { send } = await operation({ parameters }, { openapi: undefined, swagger: "2.0" });
    expect((await send({ v: [[[1, 2], [3]], [[4]]] })).headers.v).toBe("1,2 3|4");
  });

  test.each([
    [["application/json", "multipart/form-data"], "multipart/form-data"],
    [["multipart/form-data", "application/x-www-form-urlencoded"], "application/x-www-form-urlencoded"],
  ])("Swagger's form for %j is sent as %s", async (consumes, type) => {
    const parameters = [{ name: "v", in: "formData", type: "string" }];
    const { send } = await operation({ parameters, consumes }, { openapi: undefined, swagger: "2.0" });
    const sent = await send({ body: { v: "a" } });
    expect(sent.headers["content-type"]).toContain(type);
    expect((await formOf(sent)).get("v")).toBe("a");
  });

  test("content, allowReserved, and values that look empty", async () => {
    const parameters = [
      { name: "filter", in: "query", ...json({ type: "object" }) },
      { name: "to", in: "query", allowReserved: true },
      ...["zero", "no", "blank", "none"].map((name) => ({ name, in: "query" })),
    ];
    const { send } = await operation({ parameters });
    const { url } = await send({ filter: { a: [1] }, to: "a/b:c&d#e%2F%", zero: 0, no: false, blank: "", none: null });
    expect(url).toBe("/x?filter=%7B%22a%22%3A%5B1%5D%7D&to=a/b:c%26d%23e%2F%25&zero=0&no=false&blank=");
  });

  test("those of one name are all reachable, the path's first", async () => {
    const parameters = [
      ...["id", "body", "id_query"].map((name) => ({ name, in: "query" })),
      { name: "id", in: "header" },
      { name: "id", in: "path" },
    ];
    const { tool, send } = await operation({ parameters, requestBody: json({}) }, { path: "/{shop}/{id}" });
    const input = { shop: 1, id: 2, body: { id: 3 }, id_query_2: 4, body_query: 5, id_query: 6, id_header: 7 };
    expect(Object.keys(tool.inputSchema.properties)).toEqual(Object.keys(input));
    expect(await send(input)).toMatchObject({
      url: "/1/2?id=4&body=5&id_query=6",
      headers: { id: "7" },
      text: '{"id":3}',
    });
  });

  test("an unknown one is refused", async () => {
    const { op, server } = await operation({
      parameters: [{ name: "limit", in: "query", schema: { type: "integer" } }],
    });
    await expect(op({ limti: 1 })).rejects.toThrow('did you mean "limit"');
    await expect(op({ max: 1 })).rejects.toThrow("max: is not a known field");
    expect(server.requests).toEqual([]);
  });

  test("a default is sent only for a header or a required parameter", async () => {
    const schema = { type: "string", default: "d" };
    const parameters = [
      { name: "optional", in: "query", schema },
      { name: "needed", in: "query", required: true, schema },
      { name: "Version", in: "header", schema },
    ];
    const requestBody = json({ properties: { state: schema } });
    const { tool, send } = await operation({ parameters, requestBody }, { method: "patch" });
    expect(await send({ body: {} })).toMatchObject({ url: "/x?needed=d", headers: { version: "d" }, text: "{}" });
    expect(tool.inputSchema.properties.optional.default).toBe("d");
  });

  test.each(["", ".", "..", "../admin", "a/../b", "..\\b", "..;", []].map((v) => [v]))(
    "the path value %j is refused",
    async (v) => {
      const { op, server } = await operation(inPath, { path: "/x/{v}/y" });
      await expect(op({ v })).rejects.toMatchObject({ code: "invalid_arguments" });
      expect(server.requests).toEqual([]);
    },
  );

  test("any other text arrives whole and in its own place", async () => {
    const parameters = [...inPath.parameters, { name: "q", in: "query" }];
    const { send } = await operation({ parameters }, { path: "/x/{v}/y" });
    const text = fc.string({ unit: fc.constantFrom(..."/\\?#&=%2e+ {}$'\r\né😀"), minLength: 1 });
    const arrives = fc.asyncProperty(text, async (v) => {
      const [, segment, query] = /^\/x\/([^/?]+)\/y\?(.*)$/.exec((await send({ v, q: v })).url);
      expect([decodeURIComponent(segment), ...new URLSearchParams(query)]).toEqual([v, ["q", v]]);
    });
    await fc.assert(arrives, { seed: 1, numRuns: 60 });
  });

  test("a header cannot add another, or choose the host", async () => {
    const parameters = ["Note", "Host", "Content-Length"].map((name) => ({ name, in: "header" }));
    const { tool, op } = await operation({ parameters });
    expect(Object.keys(tool.inputSchema.properties)).toEqual(["Note"]);
    await expect(op({ Note: "a\r\nAdmin: 1" })).rejects.toThrow("Note is a header, so it must be one line");
  });

  test.each([
    [{}, ["accept"]],
    [{ openapi: undefined, swagger: "2.0" }, ["accept", "Accept", "authorization"]],
  ])("Accept and Authorization are parameters only in Swagger 2 (%#)", async (version, offered) => {
    const headers = ["Accept", "authorization", "Content-Type"].map((name) => ({ name, in: "header" }));
    const { tool } = await operation({ parameters: [{ name: "accept", in: "query" }, ...headers] }, version);
    expect(Object.keys(tool.inputSchema.properties)).toEqual(offered);
  });
});

describe("bodies", () => {
  const taking = (type, media) => operation({ requestBody: { content: { [type]: media } } });

  test("JSON is preferred, and keeps what JSON.stringify would lose", async () => {
    const requestBody = { content: { "application/xml": {}, "application/merge-patch+json": {} } };
    const { send, op } = await operation({ requestBody });
    const body = { id: 2n ** 64n, tags: new Set([1]), raw: Buffer.from("hi"), none: null };
    expect(await send({ body })).toMatchObject({
      headers: { "content-type": "application/merge-patch+json" },
      text: '{"id":18446744073709551616,"tags":[1],"raw":"aGk=","none":null}',
    });
    expect((await send({})).headers["content-type"]).toBeUndefined();
    await expect(op({ body: [Number.NaN] })).rejects.toThrow("NaN cannot be sent");
  });

  test("a form follows its encoding", async () => {
    const encoding = { deep: { style: "deepObject" }, csv: { explode: false } };
    const { send } = await taking("application/x-www-form-urlencoded", { encoding });
    const body = { text: "a&b=c", list: [1, 2], object: { a: 1 }, deep: { a: [{ b: 1 }] }, csv: [1, 2] };
    expect([...(await formOf(await send({ body })))]).toEqual([
      ["text", "a&b=c"],
      ["list", "1"],
      ["list", "2"],
      ["object", '{"a":1}'],
      ["deep[a][0][b]", "1"],
      ["csv", "1,2"],
    ]);
  });

  test("multipart carries files, text and JSON", async () => {
    const file = { type: "string", format: "binary" };
    const schema = { allOf: [{ properties: { cover: file, pages: { type: "array", items: file } } }] };
    const { tool, send, op } = await taking("multipart/form-data", {
      schema,
      encoding: { cover: { contentType: "image/png" } },
    });
    expect(tool.inputSchema.properties.body.allOf[0].properties.cover).toEqual({ format: "binary" });
    const cover = new Uint8Array([0, 200, 255]);
    const request = await send({ body: { cover, pages: ["one", "two"], note: "a\nb", meta: { a: 1 }, 'x"\r\n': 1 } });
    const form = await formOf(request);
    expect([form.get("cover").type, new Uint8Array(await form.get("cover").arrayBuffer())]).toEqual([
      "image/png",
      cover,
    ]);
    expect(await Promise.all(form.getAll("pages").map((page) => page.text()))).toEqual(["one", "two"]);
    expect([form.get("note"), form.get('x"\r\n')]).toEqual(["a\nb", "1"]);
    expect(request.text).toContain('name="meta"\r\nContent-Type: application/json\r\n\r\n{"a":1}');
    await expect(op({ body: { cover: 5 } })).rejects.toThrow("body.cover must be bytes");
  });

  test.each([
    ["image/*", {}, new Uint8Array([0, 255]), "application/octet-stream"],
    ["application/pdf", { type: "string", format: "binary" }, "text", "application/pdf"],
    ["application/xml", { type: "object" }, "<é/>", "application/xml"],
  ])("%s is sent as it is", async (type, schema, body, sent) => {
    const { bytes, headers } = await (await taking(type, { schema })).send({ body });
    expect([bytes, headers["content-type"]]).toEqual([Buffer.from(body), sent]);
  });

  test("Swagger's body, form fields and files", async () => {
    const server = await serve();
    const { call, tools } = await load({ spec: fixture("archive.json"), baseUrl: server.url });
    await call("addBox", { body: { room: null } });
    expect(server.last()).toMatchObject({ method: "POST", url: "/api/boxes", text: '{"room":null}' });
    await call("label", { id: 7, body: { text: "a b", tags: ["x", "y"] } });
    expect(server.last()).toMatchObject({ url: "/api/boxes/7/label", text: "text=a%20b&tags=x,y" });
    await expect(call("label", { id: 7, body: {} })).rejects.toThrow("body.text: is required");
    await call("scan", { id: 7, body: { page: "words" } });
    expect(await (await formOf(server.last())).get("page").text()).toBe("words");
    expect(tools.get("scan").outputSchema).toEqual({ format: "binary" });
  });
});

describe("servers", () => {
  test("the nearest level wins, with its variables", async () => {
    const server = await serve();
    const at = (name) => [{ url: `{origin}/${name}/`, variables: { origin: { default: server.url } } }];
    const paths = { "/a": { get: {} }, "/b": { servers: at("path"), get: {}, put: { servers: at("own") } } };
    const { call } = await load({ spec: { openapi: "3.1.0", servers: at("root"), paths } });
    for (const name of ["get_a", "get_b", "put_b"]) await call(name);
    expect(server.requests.map(({ url }) => url)).toEqual(["/root/a", "/path/b", "/own/b"]);
  });

  test.each([
    ["", "https://api.invalid/v1", "/x"],
    ["/v2/", "https://api.invalid/v1", "/v2/x"],
    ["", "/v1", "/v1/x"],
    ["/v2", "/v1", "/v2/x"],
  ])("a baseUrl ending in %j with the server %s", async (suffix, url, expected) => {
    const server = await serve();
    await (await load({ spec: documentOf({ servers: [{ url }] }), baseUrl: server.url + suffix })).call("op");
    expect(server.last().url).toBe(expected);
  });

  test("Swagger's host", async () => {
    const server = await serve();
    const root = { openapi: undefined, swagger: 2, host: new URL(server.url).host, schemes: ["http"], basePath: "/b" };
    await (await load({ spec: documentOf({}, root) })).call("op");
    expect(server.last().url).toBe("/b/x");
  });

  test("with none, the tools are listed and a call asks for baseUrl", async () => {
    const { call } = await load({ spec: fixture("library.yaml") });
    await expect(call("getShelf", { code: "a" })).rejects.toThrow(/library.yaml gives no full address.*Set baseUrl/);
  });
});

test.each([
  ["delete", "3.0.3", false],
  ["get", "3.0.3", true],
  ["get", "3.1.0", false],
])("a %s in %s sends its body, with its length", async (method, openapi, required) => {
  const { send } = await operation({ requestBody: { ...json({}), required } }, { method, openapi });
  expect(await send({ body: "é" })).toMatchObject({ text: '"é"', headers: { "content-length": "4" } });
});

describe("OpenAPI 3.2", () => {
  const openapi = "3.2.0";

  test("has further methods, and media types by reference", async () => {
    const requestBody = { content: { "application/json": { $ref: "#/components/mediaTypes/Count" } } };
    const paths = { "/x": { additionalOperations: { COPY: { operationId: "op", requestBody } } } };
    const components = { mediaTypes: { Count: { schema: { type: "integer" } } } };
    const { send } = await operation({}, { openapi, paths, components });
    expect(await send({ body: 2 })).toMatchObject({ method: "COPY", text: "2" });
    await expect(send({ body: "2" })).rejects.toThrow("body: must be integer");
  });

  test("a parameter may be the whole query, but never a credential", async () => {
    const whole = (type) =>
      operation(
        { parameters: [{ name: "q", in: "querystring", content: { [type]: {} } }] },
        { openapi, options: { query: { key: "abcd" } } },
      );
    const form = await whole("application/x-www-form-urlencoded");
    expect((await form.send({ q: { a: "b&c", n: [1, 2] } })).url).toBe("/x?a=b%26c&n=1&n=2&key=abcd");
    await expect(form.send({ q: { key: 1 } })).rejects.toThrow("which the host sets");
    expect((await (await whole("application/json")).send({ q: [1] })).url).toBe("/x?%5B1%5D&key=abcd");
    expect((await (await whole("text/plain")).send({ q: "key=1" })).url).toBe("/x?key%3D1&key=abcd");
  });

  test("a cookie of the style cookie is not encoded, and cannot add another", async () => {
    const { send } = await operation({ parameters: [{ name: "v", in: "cookie", style: "cookie" }] }, { openapi });
    expect((await send({ v: "a%20b/c=" })).headers.cookie).toBe("v=a%20b/c=");
    await expect(send({ v: "a;admin=1" })).rejects.toThrow("v is a cookie");
  });
});
