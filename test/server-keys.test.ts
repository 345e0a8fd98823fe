// Keys, and what keeps their tenants apart.
import { readdirSync, readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { KEY, keysOf, serverForTest, spaceOn, startServer } from "./server/support.ts";
import { marker, processesWith } from "./support.ts";

const until = (check) => vi.waitFor(check, { timeout: 15_000 });

let server;
beforeAll(async () => {
  server = await startServer({ tools: "export default { pay: tool({ needsApproval: true, execute: () => 1 }) };" });
});
afterAll(() => server.close());

test("the server's own key is printed once, follows the variable, and keeps its spaces", async () => {
  const own = await serverForTest({ env: { AGENT_SPACES_API_KEY: "" }, args: ["--pool", "0"] });
  const [, printed] = /API key.*: (\S+)/.exec(own.stdout);
  const { path } = await spaceOn(own, {}, { key: printed });
  const statuses = (...keys) => Promise.all(keys.map(async (key) => (await own.fetch(path, { key })).status));
  await own.restart();
  expect([own.stdout.includes("API key"), await statuses(printed)]).toEqual([false, [200]]);
  await own.restart({ env: { AGENT_SPACES_API_KEY: "second" } });
  expect(await statuses(printed, "second")).toEqual([401, 200]);

  const { key } = await keysOf(own, "create");
  await own.restart({ env: { AGENT_SPACES_API_KEY: key } });
  expect(await statuses("second", key)).toEqual([401, 404]);
  await own.restart({ env: { AGENT_SPACES_API_KEY: "third" } });
  expect(await statuses("second", "third")).toEqual([401, 200]);
});

test("a key sees only its own spaces, approvals, snapshots and skills, and is stored as a hash", async () => {
  const other = await keysOf(server, "create", "other");
  const [mine, also, theirs] = [await spaceOn(server), await spaceOn(server), await spaceOn(server, {}, other)];
  await mine.run('save_skill("greet", "export const greet = () => 1"); pay()');
  const snapshot = (await server.call("POST", `${also.path}/snapshots`)).body.id;
  const seenBy = async (init, space) => {
    const lists = await Promise.all(
      ["spaces", "approvals", "snapshots"].map((list) => server.call("GET", `/v1/${list}`, undefined, init)),
    );
    return [...lists.map(({ body }) => body.items.length), (await space.run("list_skills()")).result.length];
  };
  expect(await seenBy({}, also)).toEqual([2, 1, 1, 1]);
  expect(await seenBy(other, theirs)).toEqual([1, 0, 0, 0]);

  const attempts = [
    ["GET", `${mine.path}/history`],
    ["POST", `${mine.path}/runs`, { code: "1" }],
    ["POST", "/v1/spaces", { from: snapshot }],
    ["DELETE", `/v1/snapshots/${snapshot}`],
    ["DELETE", mine.path],
  ];
  for (const [method, path, body] of attempts) {
    expect((await server.call(method, path, body, other)).status, path).toBe(404);
    expect((await server.call(method, path, body)).status, path).toBeLessThan(300);
  }
  const stored = readdirSync(server.data)
    .filter((name) => name.includes(".db"))
    .map((name) => readFileSync(`${server.data}/${name}`, "latin1"))
    .join();
  expect([other.id, other.key, KEY].map((text) => stored.includes(text))).toEqual([true, false, false]);
});

test("a revoked key loses its open streams and its processes", async () => {
  const { id, key } = await keysOf(server, "create", "leaked");
  const { path } = await spaceOn(server, {}, { key });
  const mark = marker();
  const init = {
    method: "POST",
    key,
    headers: { accept: "text/event-stream" },
    body: JSON.stringify({ command: `sleep ${mark}` }),
  };
  const stream = (await server.fetch(`${path}/shell`, init)).text().catch(() => "cut off");
  await until(() => expect(processesWith(mark)).not.toEqual([]));
  await keysOf(server, "revoke", id);
  expect(await stream).toBe("cut off");
  expect((await server.fetch(path, { key })).status).toBe(401);
  await until(() => expect(processesWith(mark)).toEqual([]));
  expect(await keysOf(server, "list")).toContainEqual({
    id,
    name: "leaked",
    quotas: {},
    createdAt: expect.any(Number),
    revokedAt: expect.any(Number),
  });
  await expect(keysOf(server, "revoke", "key_0")).rejects.toThrow("No key has that id");
});

test("a quota on spaces holds against requests that come together, counts forks, and bounds snapshots", async () => {
  const { key } = await keysOf(server, "create", "--max-spaces", "2");
  const answers = await Promise.all([1, 2, 3, 4, 5].map(() => server.call("POST", "/v1/spaces", {}, { key })));
  expect(answers.map(({ status }) => status).sort()).toEqual([201, 201, 429, 429, 429]);
  const [first, second] = answers.flatMap(({ body }) => body.id ?? []);
  const fork = () => server.call("POST", `/v1/spaces/${first}/fork`, {}, { key });
  const refused = await fork();
  expect([refused.body.code, refused.headers.has("retry-after")]).toEqual(["quota_exceeded", true]);
  await server.call("DELETE", `/v1/spaces/${second}`, undefined, { key });
  expect((await fork()).status).toBe(201);

  const snapshot = () => server.call("POST", `/v1/spaces/${first}/snapshots`, {}, { key });
  const snapshots = await Promise.all([1, 2, 3, 4].map(snapshot));
  expect(snapshots.map(({ status }) => status).sort()).toEqual([201, 201, 429, 429]);
  await server.call("DELETE", `/v1/snapshots/${snapshots.find(({ body }) => body.id).body.id}`, undefined, { key });
  expect((await snapshot()).status).toBe(201);
});

test("a quota on requests says how long to wait, and holds up no other key", async () => {
  const { key } = await keysOf(server, "create", "--requests-per-minute", "2");
  const statuses = [];
  for (const used of [key, key, key, KEY]) statuses.push((await server.fetch("/v1/stats", { key: used })).status);
  expect(statuses).toEqual([200, 200, 429, 200]);
  const wait = Number((await server.fetch("/v1/stats", { key })).headers.get("retry-after"));
  expect(wait > 1 && wait <= 30).toBe(true);
});
