import { inspect } from "node:util";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { parseExactly, stringifyExactly } from "../src/tools/exact-json.ts";
import { openapi } from "../src/tools/openapi/openapi.ts";
import { ToolFailure } from "../src/tools/source.ts";
import { documentOf, failureOf, json, load, operation, reply, serve } from "./openapi/support.ts";

const options = { headers: { Authorization: "Bearer t0ken", "X-Key": "hunter2" }, query: { key: "s3/cr et" } };
const SECRETS = /t0ken|hunter2|s3.{1,3}cr/;
const redirectTo = (status, target) => (request, response) =>
  request.url.startsWith("/x") ? reply(status, "", { location: target(request) })(request, response) : response.end();

describe("replies", () => {
  test.each([
    ["application/hal+json", '\uFEFF{"id":9007199254740993,"n":1.5}', { id: 9007199254740993n, n: 1.5 }],
    ["application/json", "not JSON", "not JSON"],
    ["application/json", "", null],
    [undefined, "[1]", [1]],
    ["text/plain", "[1]", "[1]"],
    ["text/csv; charset=ISO-8859-1", Buffer.from([0xe9]), "é"],
    ["application/xml", "<a/>", "<a/>"],
    ["image/png", Buffer.from([0, 255]), new Uint8Array([0, 255])],
  ])("%s: %s", async (type, body, expected) => {
    const { op } = await operation({}, { answer: reply(200, body, type ? { "content-type": type } : {}) });
    expect(await op()).toStrictEqual(expected);
  });

  test("JSON keeps large integers, and leaves text that looks like them", () => {
    const large = fc.bigInt({ min: 2n ** 53n, max: 2n ** 80n }).chain((n) => fc.constantFrom(n, -n, `:${n}`, `"${n}n`));
    const leaf = fc.oneof(large, fc.maxSafeInteger(), fc.string(), fc.constant(0.12345678901234566));
    const value = fc.oneof(leaf, fc.array(fc.dictionary(fc.string(), leaf, { noNullPrototype: true })));
    const survives = fc.property(value, (data) => void expect(parseExactly(stringifyExactly(data))).toEqual(data));
    fc.assert(survives, { seed: 1, numRuns: 300 });
  });

  test("a failure has its status and body", async () => {
    const { op } = await operation({}, { answer: reply(404, '{"why":"gone"}') });
    const error = await failureOf(op());
    expect(error).toBeInstanceOf(ToolFailure);
    expect(error.details).toEqual({ status: 404, body: { why: "gone" } });
    expect(error.message).toBe('POST /x answered 404: {"why":"gone"}');
  });

  test.each([
    ["gzip", gzipSync("[1]"), [1]],
    ["deflate", deflateSync("[1]"), [1]],
    ["br", brotliCompressSync("[1]"), [1]],
    ["gzip", "", null],
    ["br", "", null],
  ])("in %s it is unpacked (%#)", async (coding, body, expected) => {
    const { op } = await operation({}, { answer: reply(200, body, { "content-encoding": coding }) });
    expect(await op()).toEqual(expected);
  });

  test.each([
    [reply(200, gzipSync(Buffer.alloc(33 * 2 ** 20), { level: 1 }), { "content-encoding": "gzip" }), "than 32 MiB"],
    [reply(200, "not packed", { "content-encoding": "gzip" }), "incorrect header"],
    [reply(999, ""), "answered 999"],
    [reply(101, "", { connection: "upgrade", upgrade: "x" }), "answered 101"],
    [
      (_, response) => response.writeHead(200, { "content-length": 9 }).write("[1]", () => response.destroy()),
      "failed",
    ],
  ])("one that cannot be read fails (%#)", async (answer, problem) => {
    await expect((await operation({}, { answer })).op()).rejects.toThrow(problem);
  });

  test("responseHeaders gives code the headers that it names, without credentials", async () => {
    const answer = (request, response) =>
      reply(200, "[1]", { Link: `<${request.url}&page=2>; rel="next"`, "set-cookie": "a=b" })(request, response);
    const { op, tool } = await operation(
      { responses: { 200: json({ type: "array" }) } },
      { answer, options: { ...options, responseHeaders: ["Link", "Location"] } },
    );
    expect(await op()).toEqual({ body: [1], headers: { link: '</x?key=[hidden]&page=2>; rel="next"' } });
    expect(tool.outputSchema.properties).toMatchObject({
      body: { type: "array" },
      headers: { properties: { link: {} } },
    });
  });

  test.each([
    ["post", 429, "0", 4],
    ["post", 429, "Thu, 01 Jan 1970 00:00:00 GMT", 4],
    ["post", 429, "3600", 1],
    ["get", 503, "0", 4],
    ["post", 503, "0", 1],
    ["get", 500, "0", 1],
  ])("a %s that gets %i with Retry-After: %s is sent %i times", async (method, status, after, times) => {
    const { op, server } = await operation({}, { method, answer: reply(status, "", { "retry-after": after }) });
    expect((await failureOf(op())).details).toEqual({ status, body: null, retryAfter: Number(after) || 0 });
    expect(server.requests).toHaveLength(times);
  });

  test("a 429 that names no time is waited out, unless the call is aborted", async () => {
    const answer = (...pair) => reply(server.requests.length === 2 ? 200 : 429, "1")(...pair);
    const { op, server } = await operation({ requestBody: json({}) }, { answer });
    expect(await op({ body: 7 })).toBe(1);
    expect(server.requests.map(({ text }) => text)).toEqual(["7", "7"]);
    const controller = new AbortController();
    const waiting = failureOf(op({}, controller.signal));
    await vi.waitFor(() => expect(server.requests.length).toBeGreaterThan(2));
    controller.abort(new Error("enough"));
    expect((await waiting).message).toContain("enough");
  });

  test("one that never ends is cut off", async () => {
    const chunk = Buffer.alloc(2 ** 20);
    const answer = (_, response) => response.on("drain", () => response.write(chunk)).write(chunk);
    await expect((await operation({}, { answer })).op()).rejects.toThrow("answered 200, but with more than 32 MiB");
  });

  test("an abort ends the request", async () => {
    const controller = new AbortController();
    const closed = vi.fn();
    const answer = (_, response) => response.on("close", closed).write("[", () => controller.abort());
    await expect((await operation({}, { answer })).op({}, controller.signal)).rejects.toThrow(/abort/);
    await vi.waitFor(() => expect(closed).toHaveBeenCalled());
  });
});

describe("credentials", () => {
  test("code can neither see nor replace them", async () => {
    const parameters = [
      { name: "x-key", in: "header", required: true },
      { name: "key", in: "query", required: true },
      { name: "session", in: "cookie" },
      { name: "theme", in: "cookie" },
      { name: "filter", in: "query" },
    ];
    const headers = { ...options.headers, Cookie: "session=abcd" };
    const { tool, send, op } = await operation({ parameters }, { options: { ...options, headers } });
    expect(Object.keys(tool.inputSchema.properties)).toEqual(["theme", "filter"]);
    expect(await send({ theme: "a; session=b" })).toMatchObject({
      url: "/x?key=s3%2Fcr%20et",
      headers: { authorization: "Bearer t0ken", "x-key": "hunter2", cookie: "session=abcd; theme=a%3B%20session%3Db" },
    });
    for (const input of [{ filter: { key: 1 } }, { filter: { "KEY[]": 1 } }, { theme: { session: 1 } }])
      await expect(op(input)).rejects.toThrow("which the host sets");
  });

  test("no error shows them", async () => {
    const answer = (request, response) =>
      reply(401, JSON.stringify([request.url, request.headers, "t0ken", "s3/cr et"]).replaceAll("/", "\\/"))(
        request,
        response,
      );
    const { op, server } = await operation({}, { answer, options });
    const echoed = await failureOf(op());
    expect(echoed.details.body[0]).toBe("/x?key=[hidden]");
    await server.close();
    const refused = await failureOf(op());
    expect(refused.message).toContain(`POST /x at ${server.url} failed`);
    const invalid = await failureOf(
      load({ spec: {}, headers: { a: "hunter2\nb" }, baseUrl: "http://u:t0ken@a.invalid" }),
    );
    expect(invalid.message).toMatch(/baseUrl: .*headers.a: /);
    expect(inspect([echoed, refused, invalid, openapi({ spec: {}, ...options })], { depth: 9 })).not.toMatch(SECRETS);
  });

  test("a reply that echoes the headers shows no credential, and keeps the others", async () => {
    const headers = { Authorization: "Bearer abc/def-123", "Api-Version": "2022-06-28" };
    const answer = ({ headers }, response) =>
      response.end(JSON.stringify([headers.authorization, headers["api-version"]]));
    expect(await (await operation({}, { answer, options: { headers } })).op()).toEqual(["[hidden]", "2022-06-28"]);
  });

  test("a link to the next page does not show the key", async () => {
    const answer = (request, response) => response.end(JSON.stringify({ next: `${request.url}&page=2` }));
    expect(await (await operation({}, { answer, options })).op()).toEqual({ next: "/x?key=[hidden]&page=2" });
  });

  test.each([
    [307, "POST", "1"],
    [303, "GET", ""],
    [302, "GET", ""],
  ])("they follow a %i within the origin", async (status, method, text) => {
    const answer = redirectTo(status, ({ url }) => url.replace("x", "y"));
    const { send } = await operation({ requestBody: json({}) }, { answer, options });
    const expected = { method, text, url: "/y?key=s3%2Fcr%20et", headers: { "x-key": "hunter2" } };
    expect(await send({ body: 1 })).toMatchObject(expected);
  });

  test("they do not follow one to another origin, nor come back from it", async () => {
    const other = await serve((request, response) =>
      reply(302, "", { location: `${server.url}/back` })(request, response),
    );
    const { op, server } = await operation(
      {},
      { answer: redirectTo(307, ({ url }) => `${other.url + url}&a=1`), options },
    );
    await op();
    expect([other.last().url, server.last().url]).toEqual(["/x?a=1", "/back"]);
    expect(inspect([other.last(), server.last()])).not.toMatch(SECRETS);
  });

  test("a redirect that carries one in its address, or never ends, fails", async () => {
    const other = await serve();
    const leaking = await operation({}, { answer: redirectTo(302, () => `${other.url}/hunter2`), options });
    await expect(leaking.op()).rejects.toThrow("with a credential in the address");
    expect(other.requests).toEqual([]);
    const circling = await operation({}, { answer: redirectTo(307, () => "/x") });
    await expect(circling.op()).rejects.toThrow("redirects more than 10 times");
  });

  test("a fetched document cannot choose where they go", async () => {
    const other = await serve();
    const servers = [{ url: other.url }];
    const documents = {
      "/all": documentOf({}, { servers }),
      "/one": { openapi: "3.0.0", servers: [{ url: "v1" }], paths: { "/a": { get: {}, put: { servers } } } },
    };
    const host = await serve(({ url }, response) => response.end(JSON.stringify(documents[url] ?? {})));
    await expect(load({ spec: `${host.url}/all`, ...options })).rejects.toThrow(`set baseUrl to "${other.url}/"`);
    const { tools, problems, call } = await load({ spec: `${host.url}/one`, ...options });
    expect([[...tools.keys()], problems]).toEqual([["get_a"], [expect.stringMatching(/^put_a.*did not name/)]]);
    expect(inspect(host.requests)).not.toMatch(SECRETS);
    await call("get_a");
    expect(host.last()).toMatchObject({ url: "/v1/a?key=s3%2Fcr%20et", headers: { "x-key": "hunter2" } });
    expect(other.requests).toEqual([]);
    await (await load({ spec: `${host.url}/all` })).call("op");
    expect(other.requests).toHaveLength(1);
  });

  test("a document on the origin of baseUrl is fetched with them", async () => {
    const host = await serve((request, response) =>
      reply(request.headers["x-key"] ? 200 : 401, JSON.stringify(documentOf({})))(request, response),
    );
    await expect(load({ spec: host.url, ...options })).rejects.toThrow(/401.*origin of baseUrl/);
    expect((await load({ spec: host.url, baseUrl: host.url, ...options })).tools.size).toBe(1);
  });
});
