// The gate's decisions, with a made-up resolver and dialer. Nothing here opens a socket.
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { Duplex, PassThrough } from "node:stream";
import { connect } from "node:tls";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { Authority } from "../src/gate/network/authority.ts";
import { Dialer } from "../src/gate/network/dialer.ts";
import { readOpening } from "../src/gate/network/opening.ts";
import { Rules } from "../src/gate/network/rules.ts";
import { parentProxyFor } from "../src/host-proxy.ts";
import { hostRuleSchema, parseTarget } from "../src/protocol/host-rule.ts";

const SEEDED = { seed: 4, numRuns: 500 };
const PUBLIC = "93.184.216.34";
const OWN = "93.184.216.99";

function dialerFor(allow, answers, env = {}) {
  const fakeSocket = () => {
    const socket = Object.assign(new PassThrough(), { unref: () => socket, setTimeout: () => socket });
    process.nextTick(() => socket.emit("connect"));
    return socket;
  };
  const world = { env, resolve: vi.fn(async () => answers()), ownAddresses: () => [OWN], connect: vi.fn(fakeSocket) };
  const dialer = new Dialer(new Rules(allow), world);
  const route = (target) => dialer.route(parseTarget(target, 443), "https");
  return { ...world, route, dial: async (target) => dialer.tunnel(await route(target), new AbortController().signal) };
}

test.each([
  ["ok.test", ["ok.test:443", "ok.test:80", "OK.Test.:443"], ["ok.test:22", "evilok.test:443", "a.ok.test:443"]],
  ["*.ok.test", ["a.ok.test:443", "a.b.ok.test:80"], ["ok.test:443", "evilok.test:443", "a.ok.test.evil.test:443"]],
  ["ok.test:8443", ["ok.test:8443"], ["ok.test:443"]],
  ["*.ok.test:8443", ["a.ok.test:8443"], ["a.ok.test:443"]],
  ["Bücher.test.", ["xn--bcher-kva.test:443", "bücher.test:443"], ["bucher.test:443"]],
  ["localhost:8080", ["127.0.0.1:8080", "0x7f.1:8080", "[::1]:8080"], ["127.0.0.2:8080", "localhost:8081"]],
  ["127.0.0.1:8080", ["localhost:8080", "2130706433:8080"], ["[::1]:8080", "[::ffff:7f00:1]:8080"]],
  ["localhost", [], ["localhost:80", "127.0.0.1:443"]],
  ["[2001:DB8:0::1]", ["[2001:db8::1]:443"], ["[2001:db8::2]:443"]],
])("the rule %s", (rule, allowed, refused) => {
  const rules = new Rules([hostRuleSchema.parse(rule)]);
  expect([...allowed, ...refused].filter((target) => rules.find(parseTarget(target)))).toEqual(allowed);
});

test.each([
  ...["", "*", "*.", ".ok.test", "a..test", "*ok.test", "a.*.test", "*.10.0.0.1", "::1", "10.0.0.0/8", "1.2.3.4.5"],
  ...[
    "ok.test@evil.test",
    "evil\0.ok.test",
    "ok.test\r\n",
    "ok%2etest",
    "ok.test/",
    "ok.test#",
    "ok test",
    "a／b.test",
  ],
  ...["ok.test:0", "ok.test:65536", "ok.test:", "[fe80::1%eth0]", `${"a.".repeat(130)}test`],
])("%j is neither a rule nor a target", (text) => {
  expect(hostRuleSchema.safeParse(text).success).toBe(false);
  expect(parseTarget(text, 443)).toBeUndefined();
});

test("a target that is read is canonical, and plain", () => {
  const pieces = fc.constantFrom(..."aB0179.:-_[]%@/ \0ü。", "0x", "::", "xn--", ".test");
  const property = fc.property(fc.string({ unit: pieces }), (text) => {
    const target = parseTarget(text, 443);
    if (!target) return;
    expect(target.host).toMatch(/^(?:[a-z\d_.-]+|\[[a-f\d:]+\])$/);
    expect(parseTarget(`${target.host}:${target.port}`)).toEqual(target);
  });
  fc.assert(property, SEEDED);
});

test.each([
  ...["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.31.0.1", "192.168.1.1", "169.254.169.254", "100.64.0.1", "224.0.0.1"],
  ...[
    "255.255.255.255",
    "::",
    "::1",
    "fd00::1",
    "fe80::1",
    "ff02::1",
    "::ffff:10.0.0.1",
    "64:ff9b::a00:1",
    "2002:a00:1::",
  ],
  OWN,
])("a name that leads to %s is dialled only if that is named too", async (address) => {
  const refused = dialerFor(["*.ok.test"], () => [address]);
  const error = await refused.dial("a.ok.test").catch((thrown) => thrown);
  expect(refused.connect).not.toHaveBeenCalled();
  const [, advice] = /private address.*add "(.+)" to policy.network.allow/.exec(error.message);
  const named = dialerFor(["*.ok.test", advice], () => [address]);
  await named.dial("a.ok.test");
  expect(named.connect.mock.calls).toEqual([[address, 443, undefined]]);
});

test("the address that was checked is the one that is dialled", async () => {
  const answers = [["10.0.0.1", "2606:2800::1", PUBLIC], ["10.0.0.1"]];
  const { dial, resolve, connect } = dialerFor(["ok.test"], () => answers.shift());
  await dial("ok.test");
  expect(resolve).toHaveBeenCalledOnce();
  expect(connect.mock.calls).toEqual([[PUBLIC, 443, undefined]]);
});

test("a name or an address that is not allowed is neither looked up nor dialled", async () => {
  const { dial, resolve, connect } = dialerFor(["ok.test"], () => [PUBLIC]);
  for (const target of ["data.evil.test", PUBLIC]) await expect(dial(target)).rejects.toThrow(`add "${target}"`);
  expect([resolve.mock.calls, connect.mock.calls]).toEqual([[], []]);
});

test("the host's own proxy gets names that do not resolve, but none that may lead to a private address", async () => {
  const routeFor = (answers) => dialerFor(["ok.test"], answers, { https_proxy: "proxy.test:3128" }).route("ok.test");
  expect((await routeFor(() => Promise.reject(new Error("ENOTFOUND")))).parent).toMatchObject({ host: "proxy.test" });
  await expect(routeFor(() => [PUBLIC, "10.0.0.1"])).rejects.toThrow("private address");
});

test.each([
  ["*", "a.test", "localhost:1"],
  ["x.test, .a.test", "b.a.test", "ba.test"],
  ["*.a.test", "b.a.test", "a.test.b.test"],
  ["a.test:8443", "a.test:8443", "a.test"],
  ["10.0.0.0/8,::5,bad/99", "10.2.3.4", "11.2.3.4"],
  ["10.0.0.0/,10.0.0.0/-1,10.0.0.0/1.5,10.0.0.1", "10.0.0.1", "11.2.3.4"],
  ["FD00:0::5", "[fd00::5]", "[fd00::6]"],
  ["A.Test.", "a.test", "b.test"],
])("NO_PROXY=%s exempts %s", (NO_PROXY, exempt, other) => {
  const parentOf = (target, env) =>
    parentProxyFor(parseTarget(target, 443), "https", { HTTPS_PROXY: "p.test", ...env });
  expect(parentOf(exempt, {})).toBeDefined();
  expect(parentOf(exempt, { NO_PROXY })).toBeUndefined();
  expect(parentOf(other, { NO_PROXY })).toEqual(parentOf(other, {}));
});

test("a proxy setting that cannot be used is an error, which keeps its password", () => {
  const use = () => parentProxyFor({ host: "a.test", port: 443 }, "https", { ALL_PROXY: "socks5://me:hunter2@p.test" });
  expect(use).toThrow(/^(?!.*hunter2).*Set HTTPS_PROXY/);
});

test("a ClientHello gives its server's name, once all of it is there", async () => {
  const written = new PassThrough();
  const client = connect({
    socket: Duplex.from({ readable: new PassThrough(), writable: written }),
    servername: "a.test",
  });
  const [hello] = await once(written, "data");
  client.on("error", () => {}).destroy();
  expect(readOpening(hello)).toEqual({ kind: "tls", serverName: "a.test" });
  for (let size = 0; size < hello.length; size++) expect(readOpening(hello.subarray(0, size))).toBeUndefined();
  // In two records, the name would be out of sight.
  expect(readOpening(Buffer.concat([Buffer.of(22, 3, 1, 0, 50), hello.subarray(5)]))).toEqual({ kind: "unreadable" });
  const damaged = fc.property(fc.integer({ min: 5, max: hello.length - 1 }), fc.nat(255), (at, byte) => {
    expect(["tls", "unreadable"]).toContain(readOpening(Buffer.from(hello).fill(byte, at, at + 1)).kind);
  });
  fc.assert(damaged, SEEDED);
});

test("a certificate is valid for its hosts alone, and cannot sign others", () => {
  const authority = new Authority();
  const root = new X509Certificate(authority.certificate);
  const property = fc.property(fc.domain(), fc.ipV4(), fc.ipV6(), (name, four, six) => {
    const issued = new X509Certificate(authority.issue([name, four, parseTarget(`[${six}]:1`).host]).cert);
    expect([root.ca, issued.ca, issued.checkIssued(root), issued.verify(root.publicKey)]).toEqual([
      true,
      false,
      true,
      true,
    ]);
    expect([issued.checkHost(name), issued.checkHost(`a.${name}`), issued.checkIP(four)]).toEqual([
      name,
      undefined,
      four,
    ]);
    expect(issued.checkIP(parseTarget(`[${six}]:1`).host.slice(1, -1))).toBeDefined();
  });
  fc.assert(property, { ...SEEDED, numRuns: 50 });
});
