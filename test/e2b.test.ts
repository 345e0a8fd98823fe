// Sandboxes, their keys and their tokens, through E2B's own SDK.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import {
  ALL_TRAFFIC,
  AuthenticationError,
  Sandbox,
  SandboxNotFoundError,
  Template,
  TimeoutError,
  Volume,
} from "@e2b/code-interpreter";
import { afterAll, expect, test } from "vitest";
import { headersFor, output, sandboxForTest, useServer, variablesFor } from "./e2b-support.ts";
import { CLI } from "./server/support.ts";
import { exec, marker, processesWith, ROOT } from "./support.ts";

const sites = [0, 1, 2].map(() => createServer((_, response) => response.end("reached")));
const hostOf = (site) => `127.0.0.1:${site.address().port}`;
afterAll(() => sites.forEach((site) => void site.close()));

const shared = useServer(async () => {
  await Promise.all(sites.map((site) => once(site.listen(0, "127.0.0.1"), "listening")));
  return { config: { policy: { network: { allow: sites.slice(0, 2).map(hostOf) } } } };
});

const keys = async (...words) =>
  JSON.parse((await exec(process.execPath, [CLI, "keys", ...words, "--data", shared.server.data, "--json"])).stdout);
const health = async (headers) => (await fetch(`${shared.server.url}/health`, { headers })).status;
const idsOf = async (paginator) => (await paginator.nextItems()).map(({ sandboxId }) => sandboxId);

test("the example in the docs", async () => {
  const [, code] = /^```ts\n(.*?)^```/ms.exec(readFileSync(`${ROOT}/docs/e2b.md`, "utf8"));
  const stdout = [...code.matchAll(/; \/\/ (.*)$/gm)].map(([, line]) => `${line}\n`).join("");
  const env = variablesFor(shared.server);
  expect(await exec(process.execPath, ["--input-type=module"], { input: code, env })).toEqual({
    code: 0,
    stdout,
    stderr: "",
  });
});

test("a sandbox is described, and once killed is gone for every kind of call", async () => {
  const sandbox = await Sandbox.create({ metadata: { user: "ann" }, envs: { A: "1" } });
  const info = await sandbox.getInfo();
  expect(info).toMatchObject({ state: "running", metadata: { user: "ann" }, templateId: "code-interpreter-v1" });
  expect(info.endAt - info.startedAt).toBeGreaterThanOrEqual(300_000);
  expect(await output(await Sandbox.connect(sandbox.sandboxId), "echo $A")).toBe("1");
  expect([await sandbox.isRunning(), await sandbox.kill()]).toEqual([true, true]);

  expect([await sandbox.isRunning(), await sandbox.kill()]).toEqual([false, false]);
  expect([await health(headersFor(sandbox)), await health({})]).toEqual([502, 200]);
  await expect(Sandbox.connect(sandbox.sandboxId)).rejects.toThrow(SandboxNotFoundError);
  await expect(sandbox.commands.run("true")).rejects.toThrow(SandboxNotFoundError);
  await expect(sandbox.files.exists("a")).rejects.toThrow(TimeoutError);
  await expect(sandbox.files.read("a")).rejects.toThrow(TimeoutError);
  await expect(sandbox.runCode("1")).rejects.toThrow(TimeoutError);
});

test("connect only lengthens the timeout, and setTimeout sets it", async () => {
  const sandbox = await sandboxForTest({ timeoutMs: 1_000_000 });
  const left = async () => Math.round(((await sandbox.getInfo()).endAt - Date.now()) / 100_000);
  await sandbox.connect();
  expect(await left()).toBe(10);
  await sandbox.connect({ timeoutMs: 2_000_000 });
  expect(await left()).toBe(20);
  await sandbox.setTimeout(0);
  await expect.poll(() => sandbox.isRunning()).toBe(false);
});

test("a sandbox can pause on its timeout, and resume on traffic", async () => {
  const sandbox = await sandboxForTest({ lifecycle: { onTimeout: "pause" } });
  const info = await sandbox.getInfo();
  expect(info).toMatchObject({ state: "running", lifecycle: { onTimeout: "pause", autoResume: false } });
  expect(Math.round((info.endAt - info.startedAt) / 100_000)).toBe(3);
  const seconds = marker();
  await sandbox.commands.run(`echo yes > kept; sleep ${seconds}`, { background: true });
  await expect.poll(() => sandbox.files.read("kept").catch(() => "")).toBe("yes\n");
  await expect.poll(() => processesWith(seconds)).not.toEqual([]);
  await sandbox.setTimeout(1000);
  await expect.poll(() => processesWith(seconds), { timeout: 15_000 }).toEqual([]);
  expect([(await sandbox.getInfo()).state, await sandbox.isRunning()]).toEqual(["paused", false]);
  await sandbox.connect();
  expect(await sandbox.files.read("kept")).toBe("yes\n");

  const resuming = await sandboxForTest({ lifecycle: { onTimeout: "pause", autoResume: true } });
  await resuming.setTimeout(0);
  await expect.poll(async () => (await resuming.getInfo()).state).toBe("paused");
  expect([await output(resuming, "echo back"), (await resuming.getInfo()).state]).toEqual(["back", "running"]);
});

test("a creation that is sent again with its Idempotency-Key makes one sandbox", async () => {
  const options = { apiHeaders: { "Idempotency-Key": "once" } };
  const [first, second] = await Promise.all([sandboxForTest(options), sandboxForTest(options)]);
  expect([second.sandboxId, await output(second, "echo fine")]).toEqual([first.sandboxId, "fine"]);
  await expect(Sandbox.create({ ...options, envs: { A: "1" } })).rejects.toThrow(/another request/);
});

test("list filters and pages, and leaves out spaces that are no sandboxes", async () => {
  const metadata = { "a b": "c&d=é%" };
  await shared.server.call("POST", "/v1/spaces", { metadata });
  const made = [];
  for (const template of ["base", "base", "code-interpreter-v1"])
    made.push(await sandboxForTest(template, { metadata }));
  await sandboxForTest({ metadata: { "a b": "other" } });
  const [a, b, c] = made.map(({ sandboxId }) => sandboxId);
  await made[1].pause();

  const pages = Sandbox.list({ query: { metadata }, limit: 2 });
  expect([await idsOf(pages), pages.hasNext, await idsOf(pages), pages.hasNext]).toEqual([[c, b], true, [a], false]);
  const found = (query, more?) => idsOf(Sandbox.list({ query: { metadata, ...query }, ...more }));
  expect(await found({}, { order: "asc" })).toEqual([a, b, c]);
  expect(await found({ state: ["paused"] })).toEqual([b]);
  expect(await found({ state: ["running"], template: "base" })).toEqual([a]);
  expect(await found({ startedAfter: (await made[2].getInfo()).startedAt })).toEqual([c]);
});

test("files and tokens outlast a pause and a crash", async () => {
  const [sandbox, other] = [await sandboxForTest(), await sandboxForTest()];
  await sandbox.files.write("kept", "yes");
  await sandbox.runCode("x = 1");
  const url = await sandbox.downloadUrl("kept");
  const timedOut = await sandboxForTest({ lifecycle: { onTimeout: "pause" } });
  await timedOut.setTimeout(0);
  expect([await sandbox.pause(), await sandbox.pause(), await sandbox.isRunning()]).toEqual([true, false, false]);
  await expect(sandbox.files.read("kept")).rejects.toThrow(/was not found.*is paused/);

  await shared.server.restart();
  expect((await sandbox.getInfo()).state).toBe("paused");
  expect((await timedOut.getInfo()).state).toBe("paused");
  expect(await output(other, "echo awake")).toBe("awake");
  await sandbox.connect();
  expect(await (await fetch(url)).text()).toBe("yes");
  const { error, logs } = await sandbox.runCode("x");
  expect([error.name, logs.stderr.join("")]).toEqual(["NameError", expect.stringMatching(/variables/i)]);
});

test("snapshots and forks copy the files, and a fork has tokens of its own", async () => {
  const sandbox = await sandboxForTest();
  await sandbox.files.write("plan", "A");
  const { snapshotId } = await sandbox.createSnapshot();
  const forks = await sandbox.fork({ count: 2 });
  await sandbox.files.write("plan", "B");
  for (const copy of [...forks, await sandboxForTest(snapshotId)]) expect(await copy.files.read("plan")).toBe("A");
  expect(await health({ ...headersFor(sandbox), "e2b-sandbox-id": forks[0].sandboxId })).toBe(401);

  expect(await sandbox.listSnapshots().nextItems()).toEqual([{ snapshotId, names: [] }]);
  expect(await forks[0].listSnapshots().nextItems()).toEqual([]);
  expect([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)]).toEqual([true, false]);
});

test("every route to a sandbox needs its own token", async () => {
  const [sandbox, other] = [await sandboxForTest(), await sandboxForTest()];
  await sandbox.files.write("a", "b");
  const start = JSON.stringify({ process: { cmd: "true" } });
  const routes = [
    ["GET", "/health"],
    ["GET", "/files?path=a"],
    ["POST", "/files?path=a", "b"],
    ["POST", "/process.Process/List", "{}"],
    ["POST", "/process.Process/Start", `\0\0\0\0${String.fromCharCode(start.length)}${start}`],
    ["POST", "/filesystem.Filesystem/Stat", "{}"],
    ["POST", "/execute", '{"code":"true","language":"bash"}'],
    ["GET", "/contexts"],
  ];
  const passed = (tokens) =>
    Promise.all(
      routes.map(async ([method, path, body]) => {
        const headers = { "e2b-sandbox-id": sandbox.sandboxId, ...tokens };
        const response = await fetch(shared.server.url + path, { method, body, headers });
        return !(await response.text()).includes("token is wrong") && response.ok;
      }),
    );
  const tokensOf = (of) => ({
    "x-access-token": of.envdAccessToken,
    "e2b-traffic-access-token": of.trafficAccessToken,
  });
  expect(await passed(tokensOf(sandbox))).not.toContain(false);
  for (const tokens of [{}, tokensOf(other), { "x-access-token": shared.server.key }])
    expect(await passed(tokens)).not.toContain(true);
});

test("a key sees only its own, keeps to its quota, and takes its tokens with it", async () => {
  const mine = await sandboxForTest();
  const { snapshotId } = await mine.createSnapshot();
  const { id, key: apiKey } = await keys("create", "--max-spaces", "1");
  await expect(Sandbox.create(snapshotId, { apiKey })).rejects.toThrow(/No snapshot/);
  const theirs = await Sandbox.create({ apiKey });
  expect(await idsOf(Sandbox.list({ apiKey }))).toEqual([theirs.sandboxId]);
  await expect(Sandbox.connect(mine.sandboxId, { apiKey })).rejects.toThrow(SandboxNotFoundError);
  expect(await Sandbox.kill(mine.sandboxId, { apiKey })).toBe(false);
  expect(await Sandbox.deleteSnapshot(snapshotId, { apiKey })).toBe(false);
  expect((await theirs.fork())[0].message).toMatch(/may have 1 spaces/);

  await theirs.files.write("a", "b");
  const url = await theirs.downloadUrl("a");
  expect((await fetch(url)).status).toBe(200);
  await keys("revoke", id);
  await expect.poll(() => health(headersFor(theirs)).catch(() => {})).toBe(401);
  expect((await fetch(url)).status).toBe(401);
  await expect(Sandbox.create({ apiKey })).rejects.toThrow(AuthenticationError);
});

test("the network is at most the server's, and a restriction is enforced or refused", async () => {
  const [first, , third] = sites.map(hostOf);
  const script = sites.map((site) => `curl -sf http://${hostOf(site)} || printf no; echo`).join("; ");
  const reach = async (options) => (await output(await sandboxForTest(options), script)).split("\n");
  expect(await reach({ allowInternetAccess: true })).toEqual(["reached", "reached", "no"]);
  expect(await reach({ allowInternetAccess: false })).toEqual(["no", "no", "no"]);
  expect(await reach({ network: { denyOut: [ALL_TRAFFIC], allowOut: [first] } })).toEqual(["reached", "no", "no"]);
  await expect(Sandbox.create({ network: { allowOut: [third] } })).rejects.toThrow(/403/);
  await expect(Sandbox.create({ network: { denyOut: ["127.0.0.1"] } })).rejects.toThrow(/does not support/);
});

test("what is not supported says so", async () => {
  const sandbox = await sandboxForTest();
  const attempts = [
    () => Sandbox.create("my-template"),
    () => Sandbox.create({ lifecycle: { onTimeout: { action: "pause", keepMemory: true } } }),
    () => Sandbox.create({ volumeMounts: { "/data": "data" } }),
    () => Sandbox.create({ mcp: {} }),
    () => Template.build(Template().fromBaseImage(), "mine"),
    () => Volume.create("data"),
    () => sandbox.getMetrics(),
    () => sandbox.updateNetwork({ allowInternetAccess: false }),
    () => sandbox.pause({ keepMemory: true }),
    () => sandbox.createSnapshot({ name: "mine" }),
    () => sandbox.commands.run("id", { user: "root" }),
    () => sandbox.files.read("a", { user: "root" }),
    () => sandbox.files.list(".", { user: "root" }),
    () => sandbox.files.write("a", "b", { metadata: { c: "d" } }),
  ];
  for (const attempt of attempts) await expect(attempt(), String(attempt)).rejects.toThrow(/does not support/);
  const full = await fetch(`${shared.server.url}/sandboxes/${sandbox.sandboxId}/snapshots`, {
    method: "POST",
    headers: { "x-api-key": shared.server.key },
    body: '{"memory": true}',
  });
  expect((await full.json()).message).toMatch(/does not support keeping memory/);
  expect(sandbox.getHost(3000)).toMatch(/\.gethost-is-not-supported\.invalid$/);
  expect(await output(sandbox, "echo fine", { user: "user" })).toBe("fine");
});

test("tokens end when the server's own key gets another value", async () => {
  const sandbox = await Sandbox.create();
  const apiKey = "another-key-0123456789abcdef";
  await shared.server.restart({ env: { AGENT_SPACES_API_KEY: apiKey } });
  expect(await health(headersFor(sandbox))).toBe(401);
  expect(await health(headersFor(await Sandbox.connect(sandbox.sandboxId, { apiKey })))).toBe(204);
});
