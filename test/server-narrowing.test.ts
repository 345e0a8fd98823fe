// A request narrows the server's configuration, and never widens it.
import { connect } from "node:net";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { Dialer } from "../src/gate/network/dialer.ts";
import { Rules } from "../src/gate/network/rules.ts";
import { leaveOut, refuse } from "../src/server/narrow/excess.ts";
import { GuardedFetch } from "../src/server/narrow/guarded-fetch.ts";
import { narrow } from "../src/server/narrow/options.ts";
import { narrowPolicy } from "../src/server/narrow/policy.ts";
import { toolMatcher } from "../src/tools/tool-rules.ts";
import { plainServer, serve } from "./mcp/support.ts";
import { serverForTest, spaceOn, startServer } from "./server/support.ts";

const TOOLS = `
const echo = tool({ execute: (input) => input.text?.length ?? 0 });
export default { read_a: echo, read_b: echo, read_secret: echo, "send-mail": echo };`;

const apiAt = (url, ...paths) => ({
  openapi: "3.1.0",
  info: { title: "API", version: "1" },
  servers: [{ url }],
  paths: Object.fromEntries(
    paths.map((name) => [
      `/${name}`,
      { post: { operationId: name, requestBody: { content: { "application/json": { schema: {} } } }, responses: {} } },
    ]),
  ),
});

describe("on a server with a policy", () => {
  let server;
  beforeAll(async () => {
    const config = {
      limits: { timeout: 20_000 },
      files: { "rules.md": "Be brief." },
      secrets: { TOKEN: { value: "the-servers-own", tools: ["*", "vault*"] } },
      pii: { mode: "strict", patterns: ["EMP-\\d+"] },
      policy: {
        tools: {
          allow: ["read_*", "send_mail", "mine"],
          deny: ["read_secret"],
          ask: ["send_mail"],
          askDestructive: true,
        },
        commands: { deny: ["uname"] },
        files: { readOnly: ["rules.md", "manual/", "**/vendor/**"] },
        network: { allow: ["*.example.test", "localhost:1234"] },
        operations: ["readFile", "shell"],
      },
    };
    server = await startServer({ config, tools: TOOLS });
  });
  afterAll(() => server.close());

  const document = { spec: apiAt("http://localhost:1234", "call") };

  test.each([
    ["limits.timeout", { limits: { timeout: 20_001 } }],
    ["limits.memoryMb", { limits: { memoryMb: 2048 } }],
    ["sleepAfter", { sleepAfter: 1e9 }],
    ["policy.tools.allow", { policy: { tools: { allow: ["*"] } } }],
    ["policy.tools.allow", { policy: { tools: { allow: ["read_secret"] } } }],
    ["policy.tools.askDestructive", { policy: { tools: { askDestructive: false } } }],
    ["policy.commands.allow", { policy: { commands: { allow: ["uname"] } } }],
    ["policy.files.writable", { policy: { files: { writable: ["."] } } }],
    ["policy.files.hidden", { policy: { files: { hidden: ["../**/.env"] } } }],
    ["policy.network.allow", { policy: { network: { allow: ["example.test"] } } }],
    ["policy.network.allow", { policy: { network: { allow: ["a.example.test:443"] } } }],
    ["policy.network.allow", { policy: { network: { allow: ["localhost:1235"] } } }],
    ["policy.operations", { policy: { operations: ["deleteFile"] } }],
    ["pii", { pii: "output" }],
    ["mounts", { mounts: [{ source: ".", target: "/mnt/host" }] }],
    ["skills", { skills: "." }],
    ["files", { files: { "/workspace/./rules.md": "Say anything." } }],
    ["files", { files: { "notes/../manual/new/page.md": "Say anything." } }],
    ["files", { files: { "vendor/a.js": "" } }],
    ["files", { files: { "app/vendor/a.js": "" } }],
    ["packages.npm", { packages: { npm: ["left-pad"] } }],
    ["secrets.TOKEN", { secrets: { TOKEN: { value: "mine", hosts: ["a.example.test"] } } }],
    ["env.TOKEN", { env: { TOKEN: "mine" } }],
    ["mcpServers.mine.command", { mcpServers: { mine: { command: "true" } } }],
    ["mcpServers.mine.url", { mcpServers: { mine: { url: "http://localhost:1235/mcp" } } }],
    ["mcpServers.mine.oauth", { mcpServers: { mine: { url: "http://localhost:1234/mcp", oauth: {} } } }],
    ["openapi.mine.spec", { openapi: { mine: { spec: "agent-spaces.json" } } }],
    ["openapi.mine.allowExternalRefs", { openapi: { mine: { ...document, allowExternalRefs: true } } }],
    ["openapi.mine.baseUrl", { openapi: { mine: { ...document, baseUrl: "http://localhost:1235" } } }],
    ["openapi.read_a", { openapi: { read_a: document } }],
    ["openapi.send_mail", { openapi: { send_mail: document } }],
    ["openapi.vault2", { openapi: { vault2: document } }],
  ])("a wider %s is refused (%#)", async (option, request) => {
    const { body } = await server.call("POST", "/v1/spaces", request);
    expect([body.status, body.code, body.detail?.split(" ")[0]]).toEqual([403, "forbidden", option]);
  });

  test("a narrower request is taken, and lifts nothing by leaving it out", async () => {
    const space = await spaceOn(server, {
      limits: { outputBytes: 1000 },
      files: { "manuals/a.md": "", "my-vendor/a.js": "" },
      pii: { mode: "strict", patterns: { order: "ORD-\\d+" } },
      policy: {
        tools: { allow: ["read_a*", "send_mail"], deny: [], ask: [] },
        commands: { deny: ["whoami"] },
        files: { readOnly: [], hidden: ["**/.env"] },
        network: { allow: ["*.eu.example.test", "127.0.0.1:1234"] },
        operations: ["shell"],
      },
    });
    expect((await space.run("read_a({ text: process.env.TOKEN })")).result).toBe("the-servers-own".length);
    expect([(await space.run("read_b()")).status, (await space.run("send_mail()")).status]).toEqual([
      "failed",
      "waiting",
    ]);
    const { stdout } = await space.shell(
      "for c in uname whoami 'tee rules.md' true; do $c &>/dev/null </dev/null; echo $?; done; echo EMP-1 ORD-2",
    );
    expect(stdout).toMatch(/^126\n126\n1\n0\n/);
    expect(stdout).not.toMatch(/EMP-1|ORD-2/);
    expect(await space.run("1", { timeout: 20_001 })).toMatchObject({ status: 403 });
  });
});

test("after a restart a space has the new configuration, narrowed by its request", async () => {
  const server = await serverForTest({ tools: TOOLS });
  const space = await spaceOn(server, { limits: { toolCalls: 5 }, policy: { tools: { allow: ["read_*"] } } });
  const misfit = await spaceOn(server, { policy: { tools: { deny: ["delete_al"] } } });
  const outcomes = async () => {
    const calls = ["read_a()", "read_b()", "send_mail()", "read_a(); read_a(); read_a()"];
    return (await Promise.all(calls.map((code) => space.run(code)))).map(({ status }) => status === "completed");
  };
  expect(await outcomes()).toEqual([true, true, false, true]);
  const config = { limits: { toolCalls: 2 }, policy: { tools: { allow: ["read_a", "send_mail"] } } };
  await server.restart({ config, tools: TOOLS.replace("read_secret", "delete_all") });
  expect(await outcomes()).toEqual([true, false, false, false]);
  // Its rule now reads as a slip, so it cannot be used. It can still be removed.
  expect((await server.call("GET", misfit.path)).body.code).toBe("invalid_policy");
  expect((await server.call("DELETE", misfit.path)).status).toBe(204);
  expect((await server.call("GET", misfit.path)).status).toBe(404);
});

test("a request's sources reach only what the server's policy allows, and never get its secrets or variables", async () => {
  const [seen, outsideSeen] = [[], []];
  const outside = await serve(({ url }) => outsideSeen.push(url.pathname) && [200, { from: "outside" }]);
  const inside = await serve((request) => {
    seen.push(request);
    const { origin, pathname } = request.url;
    if (pathname === "/mcp") return plainServer(request);
    if (pathname === "/moved") return [307, {}, { location: `${outside}/moved` }];
    return [
      200,
      { "/own.json": apiAt(origin, "call", "moved"), "/away.json": apiAt(outside, "call") }[pathname] ?? {
        from: "inside",
      },
    ];
  });
  const configFor = (...origins) => ({
    secrets: { TOKEN: { value: "the-servers-own", tools: ["*"] } },
    policy: { network: { allow: origins.map((origin) => new URL(origin).host) } },
  });
  const server = await serverForTest({ config: configFor(inside) });
  const variable = "$".concat("{AGENT_SPACES_API_KEY}");
  const space = await spaceOn(server, {
    mcpServers: { plain: { url: `${inside}/mcp`, headers: { "x-key": variable } } },
    openapi: { own: { spec: `${inside}/own.json` }, away: { spec: `${inside}/away.json` } },
  });
  expect(
    (await space.run("plain.echo({ text: process.env.TOKEN }); own.call({ body: process.env.TOKEN })")).result,
  ).toEqual({ from: "inside" });
  expect(seen.filter(({ body }) => body.includes("placeholder_TOKEN"))).toHaveLength(2);
  expect(seen.find(({ url }) => url.pathname === "/mcp").headers["x-key"]).toBe(variable);
  const escapes = () => Promise.all(["own.moved()", "away.call()"].map((code) => space.run(code)));
  for (const { error } of await escapes()) expect(error.message).toContain("may not reach");
  expect(outsideSeen).toEqual([]);

  await server.restart({ config: configFor(inside, outside) });
  for (const { result } of await escapes()) expect(result).toEqual({ from: "outside" });
});

test("a name that is allowed does not lead a source to a private address", async () => {
  const { port } = new URL(await serve(() => [200, "reached"]));
  const fetchWith = (...allow) => {
    const world = {
      env: {},
      resolve: async () => ["127.0.0.1"],
      ownAddresses: () => [],
      connect: (host, port) => connect({ host, port }),
    };
    return new GuardedFetch(new Dialer(new Rules(allow), world)).fetch(`http://api.example.test:${port}/`);
  };
  await expect(fetchWith(`api.example.test:${port}`)).rejects.toThrow("private address");
  expect(await (await fetchWith(`api.example.test:${port}`, `127.0.0.1:${port}`)).text()).toBe("reached");
});

test("neither a space nor a source reaches the server's own port, even where the policy names it", async () => {
  const other = new URL(await serve(() => [200, "other"])).host;
  const server = await serverForTest();
  const own = `127.0.0.1:${server.port}`;
  await server.restart({ config: { policy: { network: { allow: [own, other] } } } });
  const space = await spaceOn(server);
  expect((await space.shell(`curl -s http://${other}/health`)).stdout).toBe("other");
  const { stdout, stderr } = await space.shell(`curl -s http://${own}/health`);
  expect(stdout + stderr).toContain("the server that runs it");
  const { body } = await server.call("POST", "/v1/spaces", {
    openapi: { own: { spec: `http://${own}/openapi.json` } },
  });
  expect(body).toMatchObject({ status: 403, detail: expect.stringContaining("the server that runs it") });
});

test("a request's MCP session lasts as long as the space or a fork of it", async () => {
  const ended = [];
  const origin = await serve((request) => {
    if (request.method === "DELETE") return ended.push(1) && [200, {}];
    const [status, body] = plainServer(request);
    return [status, body, { "mcp-session-id": "one" }];
  });
  const server = await serverForTest({ config: { policy: { network: { allow: [new URL(origin).host] } } } });
  const space = await spaceOn(server, { mcpServers: { plain: { url: origin } } });
  const fork = `/v1/spaces/${(await server.call("POST", `${space.path}/fork`)).body.id}`;
  await server.call("DELETE", space.path);
  expect([(await server.call("POST", `${fork}/runs`, { code: "plain.echo()" })).body.status, ended]).toEqual([
    "completed",
    [],
  ]);
  await server.call("DELETE", fork);
  await vi.waitFor(() => expect(ended).toEqual([1]));
});

test("whatever is asked for, the narrowed policy allows no tool or host that either side does not", () => {
  const text = (units) => fc.string({ unit: fc.constantFrom(...units), minLength: 1, maxLength: 4 });
  const globs = fc.array(text("ab.*"), { maxLength: 3 });
  const hosts = ["a.test", "b.a.test", "c.b.a.test", "localhost", "127.0.0.1", "[::1]"];
  const rule = fc
    .tuple(fc.constantFrom(...hosts, "*.a.test", "*.b.a.test"), fc.constantFrom("", ":443", ":8000"))
    .map((parts) => parts.join(""));
  const policy = fc.record({ tools: fc.record({ allow: globs }), network: fc.record({ allow: fc.array(rule) }) });
  const target = fc.record({ host: fc.constantFrom(...hosts), port: fc.constantFrom(443, 8000) });
  let allowed = 0;
  const holds = (server, asked, name, target) => {
    const permits = ({ tools, network }) => [
      toolMatcher(tools.allow)({ name, identifier: name }),
      new Rules(network.allow).find(target) !== undefined,
    ];
    const narrowed = permits(narrowPolicy(server, asked, [], leaveOut));
    allowed += narrowed.filter(Boolean).length;
    return narrowed.every((isAllowed, at) => !isAllowed || (permits(server)[at] && permits(asked)[at]));
  };
  fc.assert(fc.property(policy, policy, text("ab."), target, holds), { seed: 6, numRuns: 3000 });
  expect(allowed).toBeGreaterThan(100);
});

test("packages beside the server's need --allow-packages", () => {
  const packagesOf = (npm, allowPackages) =>
    narrow({ options: { packages: { npm: ["zod"] } }, allowPackages }, { packages: { npm } }, refuse).packages.npm;
  expect([packagesOf(["zod"], false), packagesOf(["yaml"], true)]).toEqual([["zod"], ["zod", "yaml"]]);
  expect(() => packagesOf(["yaml"], false)).toThrow("--allow-packages");
});
