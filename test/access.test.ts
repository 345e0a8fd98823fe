// Who gets in at each of the server's routes, and where a secret can be found.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { Socket } from "node:net";
import { beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { createSpaces, tool } from "../src/index.ts";
import { KEY, keysOf, spaceOn, startServer } from "./server/support.ts";
import { exec, folder, outputOf, PYTHON, resultOf } from "./support.ts";

/** A small value that a schema takes, since a wrong body is refused before its space is looked for. */
function least(schema, components) {
  const { $ref, anyOf, oneOf, type, required = [], properties, items, minItems = 0 } = schema;
  const inner = $ref ? components.schemas[$ref.split("/").at(-1)] : (anyOf ?? oneOf)?.[0];
  if (inner) return least(inner, components);
  if (type === "array") return Array.from({ length: minItems }, () => least(items, components));
  if (type === "object") return Object.fromEntries(required.map((name) => [name, least(properties[name], components)]));
  return schema.enum?.[0] ?? (type === "string" ? "a" : 1);
}

describe("a server", () => {
  let server;
  beforeAll(async () => {
    server = await startServer();
    return server.close;
  });

  test("listens on loopback alone, and takes no key from a URL", async () => {
    const port = server.port.toString(16).toUpperCase().padStart(4, "0");
    expect(readFileSync("/proc/net/tcp", "utf8")).toContain(` 0100007F:${port} 00000000:0000 0A `);
    for (const name of ["key", "api_key", "token", "access_token"])
      expect((await server.fetch(`/v1/stats?${name}=${KEY}`, { key: null })).status).toBe(401);
  });

  test("has no route at which a key finds another's space", async () => {
    const [other, space] = await Promise.all([keysOf(server, "create", "other"), spaceOn(server)]);
    const headers = { accept: "text/event-stream", "idempotency-key": "key" };
    await (await server.fetch(`${space.path}/runs`, { method: "POST", body: '{"code": "1"}', headers })).text();
    const { paths, components } = (await server.call("GET", "/openapi.json")).body;
    const routes = Object.keys(paths)
      .filter((path) => path.startsWith("/v1/spaces/{id}"))
      .flatMap((path) => Object.keys(paths[path]).map((method) => [method, path]));
    expect(routes.length).toBeGreaterThan(40);
    const codeAt = async ([method, path], key) => {
      const schema = paths[path][method].requestBody?.content["application/json"]?.schema;
      const request = { method: method.toUpperCase(), body: schema && JSON.stringify(least(schema, components)), key };
      const response = await server.fetch(path.replace("{id}", space.id).replace(/[{}]/g, ""), request);
      return response.ok ? response.body?.cancel().then(() => "ok") : (await response.json()).code;
    };
    const [unknown, missed] = [/^(?:space|stream)_not_found$/, []];
    for (const route of routes) {
      const code = await codeAt(route, other.key);
      if (!unknown.test(code)) missed.push([...route, code]);
    }
    expect(missed).toEqual([]);
    for (const route of routes.filter(([method]) => method === "get"))
      expect(await codeAt(route, KEY), route[1]).not.toMatch(unknown);
  });

  test.each([
    [{}, 200],
    [{ authorization: "" }, 401],
    [{ authorization: `Bearer ${KEY}x` }, 401],
    [{ host: "evil.example" }, 403],
    [{ origin: "https://evil.example" }, 403],
    [{ origin: "null" }, 403],
  ])("checks the offer of a WebSocket like any request: %j", async (given, status) => {
    const headers = { connection: "Upgrade", upgrade: "websocket", authorization: `Bearer ${KEY}`, ...given };
    const [response] = await once(request(`${server.url}/v1/stats`, { headers }).end(), "response");
    expect([response.resume().statusCode, response.headers["access-control-allow-origin"]]).toEqual([
      status,
      undefined,
    ]);
  });
});

test("a secret's value is in no frame, variable, file, snapshot or stored record", async () => {
  const [value, plain, data] = ["canary-4f9a1c-secret", "canary-4f9a1c-plain", folder()];
  const written = vi.spyOn(Socket.prototype, "write");
  const spaces = createSpaces({ python: PYTHON, pool: 0, data });
  onTestFinished(() => spaces.close().finally(() => written.mockRestore()));
  const received = [];
  const echo = tool({ execute: (input) => received.push(input) && input });
  const space = await spaces.create({
    tools: { echo },
    env: { PLAIN: plain },
    secrets: { KEY: { value, tools: ["echo"] } },
  });
  const code =
    "const { KEY, PLAIN } = process.env; await Bun.write('echoed', JSON.stringify(await echo({ KEY, PLAIN })))";
  await resultOf(space, code);
  expect(received).toEqual([{ KEY: value, PLAIN: plain }]);
  await outputOf(space, "cat /proc/*/environ > variables 2>&-; env >> variables");
  await space.snapshot();
  await spaces.close();

  const frames = written.mock.calls.map(([bytes]) => Buffer.from(bytes).toString("latin1")).join("");
  const filesWith = async (text) => (await exec("grep", ["-rl", text, data])).stdout;
  expect([frames.includes(plain), frames.includes(value)]).toEqual([true, false]);
  for (const name of ["echoed", "variables", "snapshots/"]) expect(await filesWith(plain)).toContain(name);
  expect(await filesWith(value)).toBe("");
});
