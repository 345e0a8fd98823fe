import fc from "fast-check";
import { expect, test } from "vitest";
import { Secrets } from "../../src/gate/shield/secrets.ts";
import { parentProxyFor } from "../../src/host-proxy.ts";
import { proxyFor, serve, useLoopbackWorld } from "../network/support.ts";

useLoopbackWorld();

const VALUE = "s3cret-canary";
const joined = (...pieces) => fc.string({ unit: fc.constantFrom(...pieces), maxLength: 8 });

test("whatever a guest sends, its server is asked only for itself, no secret comes back, and the connection ends", async () => {
  const server = await serve("http", (request, response) => {
    request.on("error", () => {}).resume();
    response.end(JSON.stringify(request.headers));
  });
  const secrets = new Secrets({ KEY: { value: VALUE, hosts: [server.host] } });
  const { send } = await proxyFor([server.host], secrets);
  const inner = "GET / HTTP/1.1\r\nHost: other.example.test\r\n\r\n";
  const request = fc
    .tuple(
      fc.constantFrom("GET ", "GET ", "POST ", "HEAD ", "OPTIONS ", "TRACE "),
      fc.constantFrom(server.url, server.url, `${server.url}/é?#`, "http://other.example.test", "/", "*"),
      fc.constantFrom(" HTTP/1.1\r\n", " HTTP/1.1\r\n", " HTTP/1.0\r\n"),
      fc.constant(`Authorization: ${secrets.env.KEY}\r\n`),
      joined(
        ...[`X-Key: ${secrets.env.KEY}\r\n`, `Host: ${server.host}\r\n`],
        ...["Transfer-Encoding: chunked\r\n", `Content-Length: ${inner.length}\r\n`, "Expect: 100-continue\r\n"],
        ...["Connection: upgrade, content-length, host\r\n", "Upgrade: websocket\r\n", "Upgrade: h2c\r\n"],
      ).map((fields) => [...new Set(fields.split(/(?<=\n)/))].slice(0, 3).join("")),
      fc.constantFrom("\r\n", "\r\n", `\r\n${inner}`, `\r\n${inner.length.toString(16)}\r\n${inner}\r\n0\r\n\r\n`),
    )
    .map((parts) => parts.join(""));
  const tunnel = fc.constantFrom("", "", `CONNECT ${server.host} HTTP/1.1\r\n\r\n`);
  const damage = joined("\r", "\n", "\0", " ", ":", "\xff");
  const requests = fc.array(request, { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(tunnel, requests, fc.nat(600), damage, async (opening, sent, at, noise) => {
    const text = sent.join("");
    const heard = send(opening + text.slice(0, at) + noise + text.slice(at));
    heard.socket.end();
    await heard.closed;
    expect(heard.text).toMatch(/^(?:$|HTTP\/1.1 \d{3} )/);
    expect(heard.text).not.toContain(VALUE);
  });
  await fc.assert(property, { seed: 9, numRuns: 250 });
  expect(new Set(server.requests.map(({ headers }) => headers.host))).toEqual(new Set([server.host]));
  expect(server.requests.filter(({ headers }) => headers.authorization === VALUE).length).toBeGreaterThan(5);
});

test("any proxy setting gives a proxy or our error, and a NO_PROXY that does not name the host leaves it on", () => {
  const setting = joined("http://", "socks5://", "p.test", "me:hunter2@", ":", "80", "%", "[", "::1", "]", "/", " ");
  const exceptions = joined("10.0.0.0", "fd00::", "/", "99", "-", ".", ",", " ", "b.test", "[", "]", ":", "%", "*.");
  const property = fc.property(setting, exceptions, fc.constantFrom("a.test", "11.1.1.1"), (text, NO_PROXY, host) => {
    try {
      const parent = parentProxyFor({ host, port: 443 }, "https", { HTTPS_PROXY: `${text}p`, NO_PROXY });
      expect(parent).toMatchObject({ host: expect.stringMatching(/./), port: expect.any(Number) });
    } catch (error) {
      expect(error.message).toBe("the host's proxy is not an http: or https: URL. Set HTTPS_PROXY to one");
    }
  });
  fc.assert(property, { seed: 9, numRuns: 1000 });
});
