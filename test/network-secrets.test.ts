import { createHash } from "node:crypto";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { Authority } from "../src/gate/network/authority.ts";
import { Masker } from "../src/gate/shield/masker.ts";
import { allowing, authority, requestsOf, serve, useLoopbackWorld } from "./network/support.ts";
import { open, outputOf, python, resultOf, sleep } from "./support.ts";

useLoopbackWorld();

const VALUE = "s3cret-canary/+value";
const echo = ({ headers }, response) => response.end(headers.authorization);
const sentTo = (server) => server.requests.map(({ headers }) => headers.authorization);

async function openWithSecret(hosts, ...servers) {
  const options = allowing(...servers.map(({ allow }) => allow));
  const space = await open({ ...options, secrets: { TOKEN: { value: VALUE, hosts } } });
  return { space, placeholder: await outputOf(space, "printf %s $TOKEN") };
}

describe.each([
  ["http", "url", "host"],
  ["https", "url", "host"],
  ["https", "named", "name"],
])("over %s, by its %s", (scheme, urlKey, hostKey) => {
  test("a header carries the value to its host, and the echo is masked", async () => {
    const server = await serve(scheme, echo);
    const { space, placeholder } = await openWithSecret([server[hostKey]], server);
    const url = server[urlKey];
    const fetched = `await (await fetch("${url}", { headers: { authorization: "Bearer " + process.env.TOKEN } })).text()`;
    const headers = `headers={"Authorization": "Bearer " + os.environ["TOKEN"]}`;
    const answers = [
      await resultOf(space, fetched),
      await resultOf(space, fetched, { fresh: true }),
      await outputOf(space, `bun -e 'Bun.write(Bun.stdout, ${fetched})'`),
      await outputOf(space, `curl -sS -H "Authorization: Bearer $TOKEN" ${url}`),
      await resultOf(space, `import os, requests\nrequests.get("${url}", ${headers}).text`, python),
      await resultOf(
        space,
        `from urllib.request import *\nurlopen(Request("${url}", ${headers})).read().decode()`,
        python,
      ),
    ];
    expect(sentTo(server)).toEqual(Array(6).fill(`Bearer ${VALUE}`));
    expect(answers).toEqual(Array(6).fill(`Bearer ${placeholder}`));
    expect(await requestsOf(space)).toMatchObject(Array(6).fill({ method: "GET", status: 200, secrets: ["TOKEN"] }));
    expect(JSON.stringify(await space.history())).not.toContain(VALUE);
  });
});

test("Basic credentials carry it too, from curl and git", async () => {
  const server = await serve("https", ({ headers: { authorization } }, response) =>
    response.writeHead(authorization ? 200 : 401, { "WWW-Authenticate": "Basic realm=test" }).end(authorization),
  );
  const { space, placeholder } = await openWithSecret(["api.example.test"], server);
  expect(await outputOf(space, `curl -sS -u "me:$TOKEN" ${server.named}`)).toContain(placeholder);
  await space.shell(`git ls-remote https://git:$TOKEN@${server.name}/repository`);
  expect(sentTo(server).slice(0, 3)).toEqual([
    `Basic ${btoa(`me:${VALUE}`)}`,
    undefined,
    `Basic ${btoa(`git:${VALUE}`)}`,
  ]);
});

test("anywhere else it stays a placeholder", async () => {
  const body = async (request, response) => response.end(String((await request.toArray()).join("") === VALUE));
  const [own, plain, other, otherPlain] = await Promise.all(
    ["https", "http", "https", "http"].map((s) => serve(s, body)),
  );
  const { space, placeholder } = await openWithSecret([own.name, plain.name], own, plain, other, otherPlain);
  await outputOf(space, `curl -sS -H "Authorization: $TOKEN" ${plain.named} ${other.named} ${otherPlain.url}`);
  expect([plain, other, otherPlain].flatMap(sentTo)).toEqual(Array(3).fill(placeholder));
  expect(await outputOf(space, `curl -sS -H "Authorization: $TOKEN" -d $TOKEN ${own.named}/?$TOKEN`)).toBe("false");
  expect(own.requests).toMatchObject([{ url: `/?${placeholder}`, headers: { authorization: VALUE } }]);
  const issuer = (url) => outputOf(space, `curl -sv ${url} 2>&1 | grep issuer:`);
  expect(await issuer(other.named)).toContain("Test authority");
  expect(await issuer(own.named)).toContain("Agent Spaces gate");
});

test.each([
  ["an unknown authority", () => new Authority("Impostor").issue(["api.example.test"])],
  ["another name", () => authority.issue(["other.example.test"])],
])("a server with a certificate of %s gets nothing", async (_, certify) => {
  vi.stubEnv("NODE_TLS_REJECT_UNAUTHORIZED", "0");
  vi.spyOn(process, "emitWarning").mockReturnValue();
  const server = await serve("https", echo, certify());
  const { space } = await openWithSecret([server.name], server);
  expect(await outputOf(space, `curl -sk -H "Authorization: $TOKEN" ${server.named}`)).toMatch(/failed: .*cert/);
  expect(server.requests).toEqual([]);
});

test("every part of an answer is masked, however it is encoded or cut", async () => {
  const text = `before ${VALUE} after`;
  const packed = { gzip: gzipSync(text), deflate: deflateSync(text), br: brotliCompressSync(text) };
  const server = await serve("http", async ({ url }, response) => {
    const name = url.slice(1);
    if (name === "head") return response.writeHead(401, text, { "X-Echo": text }).end();
    if (name === "empty") return response.writeHead(200, { "Content-Encoding": "gzip" }).end();
    if (name !== "split") return response.setHeader("Content-Encoding", name).end(packed[name] ?? text);
    for (const piece of text.match(/.{1,5}/g)) await sleep(2, response.write(piece));
    response.end();
  });
  // No secret was sent to this host, and still none comes back from it.
  const { space, placeholder } = await openWithSecret([], server);
  const masked = `before ${placeholder} after`;
  const get = (path, options = "") => outputOf(space, `curl -sS --compressed ${options} ${server.url}/${path}`);
  for (const path of ["identity", "gzip", "deflate", "br", "split"]) expect(await get(path)).toBe(masked);
  expect(await get("head", "-i")).toContain(`HTTP/1.1 401 ${masked}\r\nX-Echo: ${masked}\r\n`);
  expect(await get("empty")).toBe("");
  expect(await get("zstd")).toContain("cannot be checked for secrets");
  expect(server.requests[0].headers["accept-encoding"]).toBe("deflate, gzip, br");
  expect(await outputOf(await open(allowing(server.allow)), `curl -s ${server.url}/split`)).toBe(text);
});

test.each(["http", "https"])("a long download over %s is masked wherever the value stands in it", async (scheme) => {
  // The gaps make it straddle reads and TLS records at every offset, and it ends the body.
  const gaps = Array.from({ length: 400 }, () => "·".repeat(8170) + "-".repeat(44 - VALUE.length + 1));
  const body = (value) => Buffer.from(gaps.map((gap) => gap + value).join(""));
  const server = await serve(scheme, ({ url }, response) => {
    response.setHeader("Content-Length", body(VALUE).length);
    if (url === "/cut") response.write(body(VALUE).subarray(0, -1), () => response.destroy());
    else response.end(body(VALUE));
  });
  const { space, placeholder } = await openWithSecret([server.host], server);
  const twice = createHash("md5").update(body(placeholder)).update(body(placeholder)).digest("hex");
  expect(await outputOf(space, `curl -sS ${server.url} ${server.url} | (sleep .1; md5sum)`)).toContain(twice);
  expect((await space.shell(`curl -s -o /dev/null ${server.url}/cut`)).exitCode).not.toBe(0);
});

test("bytes are masked as their text would be, wherever they are cut", () => {
  const text = (minLength, maxLength) => fc.string({ unit: fc.constantFrom(..."ab\xff"), minLength, maxLength });
  const cases = [
    fc.array(text(3, 12), { maxLength: 3 }),
    fc.array(fc.oneof(text(0, 9), fc.nat(2))),
    fc.integer({ min: 1, max: 40 }),
  ];
  const agrees = fc.property(...cases, (known, parts, size) => {
    const masker = new Masker(new Map(known.map((value, index) => [value, `<${index}>`])));
    const whole = parts.map((part) => (typeof part === "number" ? known[part] : part)).join("");
    const stream = masker.byteStream();
    const pieces = (whole.match(new RegExp(`.{1,${size}}`, "g")) ?? []).map((piece) => Buffer.from(piece, "latin1"));
    expect(Buffer.concat([...pieces.map(stream.push), stream.end()]).toString("latin1")).toBe(masker.mask(whole));
  });
  fc.assert(agrees, { seed: 1, numRuns: 3000 });
});

test("an event stream is passed on as it comes, and a reader that stalls holds back the server", async () => {
  let sent = 0;
  const server = await serve("https", async ({ url }, response) => {
    response.write(`data: ${VALUE}\n\n`);
    if (url === "/events") return;
    for (; sent < 200; sent++) await new Promise((resolve) => response.write(Buffer.alloc(1_000_000), resolve));
  });
  const { space, placeholder } = await openWithSecret([server.host], server);
  expect(await outputOf(space, `head -1 <(curl -sN ${server.url}/events)`)).toContain(`data: ${placeholder}`);
  await space.shell(`curl -s -m 1 ${server.url}/flood | sleep 1`);
  expect(sent).toBeLessThan(50);
});

test("a body that cannot be decompressed, and a client that distrusts the gate, are explained", async () => {
  const server = await serve("https", (_, response) => response.setHeader("Content-Encoding", "gzip").end(VALUE));
  const { space } = await openWithSecret([server.host], server);
  const run = await space.shell(
    `curl -s ${server.url}; echo "${authority.certificate}" > ca; curl -s --cacert ca ${server.url}; sleep 0.3`,
  );
  expect(run.stdout).toBe("");
  expect(run.stderr).toMatch(/cannot be decompressed.*must trust the file/s);
  expect(await requestsOf(space)).toMatchObject([{ method: "GET" }, { method: "CONNECT" }]);
});

test("what could get round the mask is refused", async () => {
  const server = await serve("https");
  const { space } = await openWithSecret([server.host], server);
  const send = (options) => outputOf(space, `curl -s ${options} ${server.url}`);
  expect(await send('-H "X-Key: $TOKEN" -X TRACE')).toContain("cannot use TRACE");
  expect(await send('-H "X-Key: $TOKEN" -r 0-3')).toContain("cannot use Range");
  expect(await send("-H 'Connection: Upgrade' -H 'Upgrade: websocket'")).toContain("cannot be masked");
  const raw = await space.shell(`exec 3<>/dev/tcp/127.0.0.1/${server.port}; echo '*1' >&3; cat <&3`);
  expect(raw.stderr).toContain("neither HTTP nor TLS");
  expect(server.connections).toBe(0);
  expect([await send("-X TRACE"), await send("-r 0-3")]).toEqual(["hello", "hello"]);
});

test("a value that ends in a newline works, and one that holds a line break adds no header", async () => {
  const server = await serve("http");
  const hosts = [server.host];
  const secrets = { SAVED: { value: "from-a-file\r\n", hosts }, BROKEN: { value: "one\r\nX-Two: two", hosts } };
  const space = await open({ ...allowing(hosts), secrets });
  expect(await outputOf(space, `curl -s -H "Authorization: $SAVED" ${server.url}`)).toBe("hello");
  expect(await outputOf(space, `curl -s -H "Authorization: $BROKEN" ${server.url}`)).toContain("Invalid character");
  expect(sentTo(server)).toEqual(["from-a-file"]);
});
