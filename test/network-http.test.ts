// The proxy against RFC 9110 and 9112, byte for byte.
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { gzipSync } from "node:zlib";
import { expect, test, vi } from "vitest";
import { Secrets } from "../src/gate/shield/secrets.ts";
import { identity, listen, proxyFor, serve, useLoopbackWorld } from "./network/support.ts";

useLoopbackWorld();

const VALUE = "s3cret-canary";
const secrets = new Secrets({ KEY: { value: VALUE } });
const head = (line, ...fields) => `${[line, ...fields].join("\r\n")}\r\n\r\n`;
const last = (method, url, ...fields) => head(`${method} ${url} HTTP/1.1`, "Connection: close", ...fields);
const echo = async (request, response) => response.end(`<${(await request.toArray()).join("")}>`);
const answering = (bytes) => serve("http", ({ socket }) => socket.end(bytes, "latin1"));
const until = (heard, text) => vi.waitFor(() => expect(heard.text).toContain(text), { timeout: 20_000, interval: 2 });
const MANY = Array(2100).fill("a: 1");

test("fields for one connection go no further, either way", async () => {
  const fields = ["Connection: close, X-Hop", "X-Hop: 1", "Keep-Alive: max=9", "TE: gzip", "Upgrade: h2c", "X-Kept: 1"];
  const server = await answering(head("HTTP/1.1 204 None", ...fields, "Proxy-Authenticate: Basic"));
  const { ask } = await proxyFor(server.allow);
  const answer = await ask(head(`GET ${server.url} HTTP/1.1`, ...fields, "Proxy-Authorization: Basic YTpi"));
  expect(server.requests[0].headers).toEqual({ host: server.host, "x-kept": "1", connection: "keep-alive" });
  expect(answer).toMatch(/^HTTP\/1.1 204 None\r\nX-Kept: 1\r\nDate: .*\r\nConnection: close\r\n\r\n$/);
});

test("the server says whether it wants a body", async () => {
  const server = await serve("http");
  const names = [];
  server.server.on("checkContinue", (request, response) => {
    names.push(request.headers["x-name"]);
    if (request.url === "/no") return response.writeHead(413).end();
    response.writeContinue();
    echo(request, response);
  });
  const { send, ask } = await proxyFor(server.allow);
  const put = (url) => last("PUT", url, "Expect: 100-continue", "Content-Length: 4", "X-Name: é");
  expect(await ask(put(`${server.url}/no`))).toMatch(/^HTTP\/1.1 413/);
  expect(await ask(put("http://denied.example.test"))).toMatch(/^HTTP\/1.1 403/);
  const heard = send(put(server.url));
  await until(heard, "100 Continue");
  heard.socket.write("body");
  await heard.closed;
  expect(heard.text).toMatch(/^HTTP\/1.1 100 Continue\r\n\r\nHTTP\/1.1 200 .*<body>$/s);
  expect(names).toEqual(["é", "é"]);
});

test("an interim answer is passed on, masked, to a client that knows of them", async () => {
  const hints = (link) => head("HTTP/1.1 103 Early Hints", `Link: </${link}>`);
  const server = await answering(hints(VALUE) + head("HTTP/1.1 204 None"));
  const { ask } = await proxyFor(server.allow, secrets);
  expect(await ask(last("GET", server.url))).toMatch(`${hints(secrets.env.KEY)}HTTP/1.1 204`);
  expect(await ask(head(`GET ${server.url} HTTP/1.0`))).toMatch(/^HTTP\/1.1 204/);
});

test("trailers are left out, with the field that announces them", async () => {
  const fields = ["Transfer-Encoding: chunked", "Trailer: X-Sum"];
  const server = await answering(`${head("HTTP/1.1 200 OK", ...fields)}2\r\nhi\r\n0\r\nX-Sum: ${VALUE}\r\n\r\n`);
  const answer = await (await proxyFor(server.allow, secrets)).ask(last("GET", server.url));
  expect(answer).toMatch(/^(?!.*X-Sum).*\r\n2\r\nhi\r\n0\r\n\r\n$/s);
});

test("a transfer coding that would be lost is refused", async () => {
  const coded = ["Transfer-Encoding: gzip, chunked"];
  const server = await answering(`${head("HTTP/1.1 200 OK", ...coded)}0\r\n\r\n`);
  const { ask } = await proxyFor(server.allow);
  expect(await ask(`${last("POST", server.url, ...coded)}0\r\n\r\n`)).toMatch(/^HTTP\/1.1 403 .*Content-Encoding/);
  expect(await ask(last("GET", server.url))).toMatch(/^HTTP\/1.1 502 .*Transfer-Encoding/);
});

test("a field counts however many come before it", async () => {
  const server = await serve("http", echo);
  server.server.maxHeadersCount = 0;
  const packed = gzipSync(VALUE).toString("latin1");
  const packer = await answering(head("HTTP/1.1 200 OK", ...MANY, "Content-Encoding: gzip") + packed);
  const { ask } = await proxyFor([server.host, packer.host], secrets);
  const inner = head("GET /inner HTTP/1.1", "Host: other.example.test");
  expect(await ask(last("GET", server.url, ...MANY, `Content-Length: ${inner.length}`) + inner)).toMatch(`<${inner}>`);
  expect(server.requests).toHaveLength(1);
  expect(await ask(last("GET", packer.url))).toContain(secrets.env.KEY);
});

test("a client that has stopped sending gets its answers, and its server learns of it", async () => {
  const server = await listen(
    net.createServer({ allowHalfOpen: true }, (socket) => {
      const answer = (text) => head("HTTP/1.1 200 OK", `Content-Length: ${text.length}`) + text;
      socket.once("data", () => socket.write(answer("first"))).on("end", () => socket.end(answer("second")));
    }),
  );
  const heard = (await proxyFor([server.host])).send(head(`GET http://${server.host} HTTP/1.1`).repeat(2));
  heard.socket.end();
  await heard.closed;
  expect(heard.text).toMatch(/first.*second$/s);
});

test("a request that is given up frees its server's connection, and is no news to the program", async () => {
  const server = await serve("http", () => {});
  const { send, notices } = await proxyFor(server.allow);
  const heard = send(head(`GET ${server.url} HTTP/1.1`));
  const [{ socket }] = await once(server.server, "request");
  heard.socket.end();
  await Promise.all([heard.closed, once(socket, "close")]);
  expect(notices).toEqual([]);
});

test("an offer of another protocol is its connection's last request, so that none is lost after it", async () => {
  const server = await serve("http", echo);
  const offer = head(`POST ${server.url} HTTP/1.1`, "Connection: upgrade", "Upgrade: h2c", "Content-Length: 2");
  const answer = await (await proxyFor(server.allow)).ask(`${offer}hi${last("GET", server.url)}`);
  expect(answer).toMatch(/Connection: close.*<hi>$/s);
});

test("OPTIONS with no path asks about the whole server", async () => {
  const server = await serve("http");
  const { ask } = await proxyFor(server.allow);
  for (const path of ["", "/", "?a"]) await ask(last("OPTIONS", server.url + path));
  expect(server.requests.map(({ url }) => url)).toEqual(["*", "/", "/?a"]);
});

test.each([
  ["http", () => http.createServer()],
  ["https", () => https.createServer(identity)],
])(
  "the host's own %s proxy may open a tunnel with any 2xx, and its login is the host's affair",
  async (scheme, create) => {
    const secure = await serve("https");
    const parent = await listen(create().on("request", (_, response) => response.writeHead(407).end()));
    parent.server.on("connect", (_, socket) => {
      socket.write(head("HTTP/1.1 204 Open"));
      socket.pipe(net.connect(secure.port, "127.0.0.1").on("error", () => {})).pipe(socket);
    });
    vi.stubEnv("ALL_PROXY", `${scheme}://user:password@${parent.host}`);
    const { ask } = await proxyFor(secure.allow);
    expect(await ask(last("GET", secure.named))).toMatch(/hello$/);
    expect(await ask(last("TRACE", `http://${secure.name}`))).toMatch(/^HTTP\/1.1 403 TRACE/);
    expect(await ask(last("GET", `http://${secure.name}`))).toMatch(/^HTTP\/1.1 502 .*own proxy answered 407/);
    expect(parent.requests.map(({ method }) => method)).toEqual(["GET"]);
  },
);
