// Spaces with a data folder: what outlives a sleep, a clean stop and SIGKILL.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import Sqlite from "libsql";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { createSpaces, tool } from "../src/index.ts";
import { folder, open, outputOf, PYTHON, python, resultOf, runHost, sleep } from "./support.ts";

const dataFolder = () => `${folder()}/data`;

function start(data, options) {
  const spaces = createSpaces({ python: PYTHON, pool: 0, data, ...options });
  onTestFinished(() => spaces.close());
  return spaces;
}

function bank() {
  const done = [];
  const note =
    (name) =>
    (input, { log }) =>
      log(`${name} ran`) ?? done.push([name, input]);
  const tools = {
    mail: tool({ execute: note("mail") }),
    pay: tool({ inputSchema: z.object({ amount: z.number() }), needsApproval: true, execute: note("pay") }),
    broken: tool({ execute: () => Promise.reject(new Error("down")) }),
    bytes: tool({ execute: () => Uint8Array.of(1, 2) }),
    hang: tool({ execute: () => new Promise(() => {}) }),
  };
  return { done, tools };
}
const all = (approvals, decision = true) => Object.fromEntries(approvals.map(({ id }) => [id, decision]));

/** Leaves a run waiting, stops the host, and opens the folder again. */
async function parked(code, { language, before, ...options } = {}) {
  const [data, { done, tools }] = [dataFolder(), bank()];
  const first = start(data);
  const made = await first.create({ tools, ...options });
  await before?.(made);
  const waiting = await made.run(code, { language });
  expect(waiting.status, waiting.error?.message).toBe("waiting");
  await first.close();
  const spaces = start(data);
  return { data, done, tools, waiting, spaces, space: await spaces.get(made.id, { tools }) };
}

function contentsOf(path) {
  const files = readdirSync(path, { recursive: true }).map((name) => `${path}/${name}`);
  return files
    .filter((file) => statSync(file).isFile())
    .map((file) => readFileSync(file, "latin1"))
    .join();
}

test("a space comes back with its files, options, skills and history, and says that its variables are lost", async () => {
  const [data, { tools }] = [dataFolder(), bank()];
  const first = start(data);
  const made = await first.create({
    tools,
    files: { a: "1" },
    env: { MODE: "x" },
    metadata: { user: "u1" },
    policy: { tools: { deny: ["broken"] } },
  });
  await first.create({ metadata: { user: "u2" } });
  await made.skills.save({ name: "one", code: "export const one = 1", language: "typescript" });
  const run = await made.run("const kept = mail(); await Bun.write('b', '2'); new Date(0)");
  await first.close();
  await expect(made.run("1")).rejects.toMatchObject({ code: "space_closed" });

  const spaces = start(data);
  const [listed, other] = await spaces.list({ metadata: { user: "u1" } });
  expect([listed.id, other]).toEqual([made.id, undefined]);
  expect(await spaces.stats()).toMatchObject({ spaces: 2, awake: 0 });
  const space = await spaces.get(made.id, { tools });
  expect(await space.getRun(run.id)).toEqual(run);
  expect(await space.history()).toMatchObject([
    { type: "skill", action: "save", name: "one" },
    { type: "call", tool: "mail" },
    { type: "run", runId: run.id },
  ]);
  expect((await space.skills.list()).map(({ name }) => name)).toEqual(["one"]);
  const code = "[typeof kept, process.env.MODE, read_file('a') + read_file('b'), mail()]";
  expect(await space.run(code)).toMatchObject({ result: ["undefined", "x", "12", 2], variablesLost: true });
  expect((await space.run("broken()")).variablesLost).toBeUndefined();
  expect((await space.run("broken()")).error.message).toContain("not allowed");

  await space.close();
  await expect(spaces.get(made.id)).rejects.toMatchObject({ code: "space_not_found" });
  expect(readdirSync(`${data}/disks`)).toHaveLength(1);
  expect(existsSync(`${data}/skills/${made.id}`)).toBe(false);
});

test("an idle space sleeps and wakes on use, and one that is busy or waits does not sleep", async () => {
  const space = await start(dataFolder(), { sleepAfter: 200 }).create({ tools: bank().tools });
  await space.run("kept = 1", python);
  expect(await outputOf(space, "sleep 300 & echo a > a; sleep 0.5; echo ok")).toBe("ok\n");
  const waiting = await space.run("pay(1)");
  await sleep(500);
  expect((await space.resume(waiting.id, all(waiting.approvals))).variablesLost).toBeUndefined();
  await expect.poll(async () => (await space.info()).state).toBe("asleep");

  const [text, run] = await Promise.all([space.files.read("a"), space.shell("cat /proc/[0-9]*/comm")]);
  expect([text, run.variablesLost]).toEqual(["a\n", true]);
  expect(run.stdout).not.toContain("sleep");
  expect(await space.run("'kept' in dir()", python)).toMatchObject({ result: false, variablesLost: true });
  await expect((await open()).sleep()).rejects.toThrow("createSpaces({ data })");
});

test("a space expires, also while no host is running", async () => {
  const short = await open({ expiresAfter: 200 });
  expect((await short.shell("sleep 5")).status).toBe("cancelled");
  await expect(short.info()).rejects.toMatchObject({ code: "space_closed" });

  const data = dataFolder();
  const first = start(data);
  const [extended, gone] = [await first.create({ expiresAfter: 1000 }), await first.create()];
  await Promise.all([extended.expireAfter(null), gone.expireAfter(300)]);
  await first.close();
  await sleep(1000);
  expect((await start(data).list()).map(({ id }) => id)).toEqual([extended.id]);
  expect(readdirSync(`${data}/disks`)).toHaveLength(1);
});

describe.each([
  ["in memory", () => undefined],
  ["on disk", dataFolder],
])("%s", (_, data) => {
  test("a snapshot and a fork are copies", async () => {
    const spaces = start(data());
    const space = await spaces.create({
      tools: bank().tools,
      files: { "d/a": "1" },
      pii: "output",
      metadata: { user: "u1" },
    });
    await space.run("'dana@example.com'");
    const from = await space.snapshot();
    const fork = await space.fork();
    await space.files.write("d/a", "2");
    await space.close();
    expect([await fork.files.read("d/a"), await resultOf(fork, "mail()"), fork.metadata]).toEqual([
      "1",
      1,
      { user: "u1" },
    ]);
    expect(await fork.reveal("[EMAIL_1]")).toBe("dana@example.com");
    const copy = await spaces.create({ from, files: { b: "3" } });
    expect(await outputOf(copy, "cat d/a b")).toBe("13");
    expect(await spaces.snapshots()).toMatchObject([{ id: from, spaceId: space.id }]);
    await spaces.deleteSnapshot(from);
    for (const id of [from, "../data.key"])
      await expect(spaces.create({ from: id })).rejects.toMatchObject({ code: "snapshot_not_found" });
    expect(await spaces.stats()).toMatchObject({ spaces: 2 });
  });

  test("a run can be looked at and cancelled by its id", async () => {
    const space = await start(data()).create();
    let id;
    const running = space.shell("echo a; sleep 9", { onStart: (runId) => (id = runId) });
    await expect.poll(() => id && space.getRun(id)).toMatchObject({ status: "running", stdout: "a\n" });
    expect(await space.cancel(id)).toEqual(await running);
    expect((await space.getRun(id)).status).toBe("cancelled");
    await expect(space.getRun("other")).rejects.toMatchObject({ code: "run_not_found" });
  });
});

describe("a run that waited", () => {
  test.each([
    [
      "typescript",
      "const n = mail(); try { broken() } catch {}; [n, bytes().length, await Promise.all([pay(n), pay(7)]), mail()]",
    ],
    [
      "python",
      "import asyncio\nn = mail()\ntry: broken()\nexcept ToolError: pass\n[n, len(bytes_()), await asyncio.gather(pay.aio(n), pay.aio(7)), mail()]",
    ],
    ["typescript", "execute_code('const n = mail(); [n, 2, await Promise.all([pay(n), pay(7)]), mail()]').result"],
  ])("is replayed, and no tool runs twice (%s, %#)", async (language, code) => {
    const { done, waiting, space, spaces } = await parked(code, { language });
    expect(await spaces.approvals()).toEqual(waiting.approvals);
    expect(await space.resume(waiting.id, {})).toMatchObject({ status: "waiting", approvals: waiting.approvals });
    const [first, second] = waiting.approvals;
    expect(await space.resume(waiting.id, all([first]))).toMatchObject({ status: "waiting", approvals: [second] });
    // Once more, from the record that the replay made.
    await space.sleep();
    const run = await space.resume(waiting.id, all([second]));
    expect(run).toMatchObject({ id: waiting.id, status: "completed", result: [1, 2, [2, 3], 4] });
    expect(done).toEqual([
      ["mail", {}],
      ["pay", { amount: 1 }],
      ["pay", { amount: 7 }],
      ["mail", {}],
    ]);
    const events = (await space.history()).filter(
      ({ type, tool }) => type === "decision" || tool === "mail" || tool === "pay",
    );
    expect(events.map(({ type }) => type)).toEqual(["call", "decision", "call", "decision", "call", "call"]);
    await expect(space.resume(waiting.id, all([second]))).rejects.toMatchObject({ code: "approval_not_found" });
  });

  test("is replayed in the shell, right after a file was written, and a denial holds", async () => {
    const { done, waiting, space } = await parked("cat a; tool mail; tool pay 1 || echo denied", {
      language: "bash",
      before: (made) => made.files.write("a", "a\n"),
    });
    const run = await space.resume(waiting.id, all(waiting.approvals, false));
    expect(run).toMatchObject({ status: "completed", stdout: "a\nmail ran\n1\ndenied\n" });
    expect(done).toHaveLength(1);
  });

  test("is approved only once by two who decide together", async () => {
    const { done, waiting, space } = await parked("pay(1)");
    const results = await Promise.allSettled([1, 2].map(() => space.resume(waiting.id, all(waiting.approvals))));
    expect(results.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
    expect(done).toHaveLength(1);
  });

  test.each([
    ["it wrote a file", "await Bun.write('log', 'x'); mail(); pay(1)", {}, /has changed since it began/],
    [
      "a file was deleted",
      "mail(); pay(1)",
      { files: { a: "" }, after: (space) => space.files.delete("a") },
      /has changed/,
    ],
    ["its arguments differ", "mail(); pay(Math.random())", {}, /its call to pay had other arguments/],
    [
      "its order differs",
      "if (globalThis.old) { mail(); pay(1) } else { pay(1); mail() }",
      { before: (made) => made.run("old = 1") },
      /it called pay where it had called mail/,
    ],
    [
      "it needs lost variables",
      "mail(); pay(amount)",
      { before: (made) => made.run("const amount = 1") },
      /ended before its call to pay .*amount/,
    ],
    ["a call was in flight", "mail(); await Promise.all([hang(), pay(1)])", {}, /a call to hang was in progress/],
  ])("is interrupted, with nothing run, if %s", async (_, code, { after, ...options }, reason) => {
    const { done, waiting, space } = await parked(code, options);
    await after?.(space);
    const run = await space.resume(waiting.id, all(waiting.approvals));
    expect(run).toMatchObject({ status: "interrupted", exitCode: 1, approvals: [], calls: [{ tool: "mail" }] });
    expect(run.error.message).toMatch(reason);
    expect([done.length, await space.approvals(), await space.getRun(run.id)]).toEqual([1, [], run]);
  });

  test("is interrupted if it made a network request", async () => {
    const server = createServer((_, response) => response.end());
    await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
    onTestFinished(() => server.close().closeAllConnections());
    const api = `127.0.0.1:${server.address().port}`;
    const { done, waiting, space } = await parked(`await fetch("http://${api}"); pay(1)`, {
      policy: { network: { allow: [api] } },
    });
    expect((await space.resume(waiting.id, all(waiting.approvals))).error.message).toContain("network request");
    expect(done).toEqual([]);
    expect(await space.history()).toContainEqual(expect.objectContaining({ type: "request", status: 200 }));
  });

  test("runs only what was shown, whatever the tools have become", async () => {
    const { done, tools, waiting, space, spaces } = await parked("pay(1)");
    await spaces.get(space.id, { tools: { mail: tools.mail } });
    await expect(space.resume(waiting.id, all(waiting.approvals))).rejects.toThrow("Give the space its tools again");
    const pay = {
      ...tools.pay,
      needsApproval: false,
      inputSchema: z.object({ amount: z.number(), to: z.string().default("x") }),
    };
    await spaces.get(space.id, { tools: { pay } });
    expect((await space.resume(waiting.id, all(waiting.approvals))).error.message).toContain(
      "no longer the one that was shown",
    );
    expect(done).toEqual([]);
  });

  test("expires, or can be cancelled", async () => {
    const late = await parked("pay(1)", { limits: { approvalTimeout: 600 } });
    await expect.poll(() => late.space.approvals()).toEqual([]);
    expect((await late.space.getRun(late.waiting.id)).error.message).toContain("expired");
    const { space, waiting } = await parked("pay(1)");
    expect([(await space.cancel(waiting.id)).status, await space.approvals()]).toEqual(["cancelled", []]);
  });
});

test("after SIGKILL, what was acknowledged is there, a run that executed is interrupted, and one that waited goes on", async () => {
  const data = dataFolder();
  const { stdout } = await runHost(`
    const pay = tool({ needsApproval: true, execute: () => 0 });
    const tools = { pay, mail: tool({ execute: () => 1 }), die: tool({ execute: () => new Promise(() => {}) }) };
    const spaces = createSpaces({ data: ${JSON.stringify(data)} });
    const [asked, busy] = [await spaces.create({ tools, onApproval: () => new Promise(() => (globalThis.isAsked = true)) }), await spaces.create({ tools })];
    asked.run("[mail(), pay({ amount: 5 })]");
    const ids = [asked.id, busy.id];
    await new Promise((onStdout) => busy.shell("tool mail >/dev/null; echo; tool die", { onStart: (id) => ids.push(id), onStdout }));
    while (!globalThis.isAsked) await new Promise((resolve) => setTimeout(resolve, 5));
    await busy.files.write("a", "kept");
    fs.writeSync(1, JSON.stringify([...ids, (await busy.run("6 * 7")).id]));
    process.kill(process.pid, "SIGKILL");`);
  const [askedId, busyId, executing, ended] = JSON.parse(stdout);
  const { done, tools } = bank();
  const spaces = start(data);
  const [asked, busy] = [await spaces.get(askedId, { tools }), await spaces.get(busyId)];
  expect([await busy.files.read("a"), (await busy.getRun(ended)).result]).toEqual(["kept", 42]);
  expect(await busy.getRun(executing)).toMatchObject({ status: "interrupted", calls: [{ tool: "mail", ok: true }] });
  expect((await busy.history()).at(-1)).toMatchObject({ type: "run", status: "interrupted", language: "bash" });
  const [approval] = await asked.approvals();
  expect((await asked.resume(approval.runId, all([approval]))).result).toEqual([1, 1]);
  expect(done).toEqual([["pay", { amount: 5 }]]);
  expect(readdirSync(`${data}/disks`)).toHaveLength(2);
});

test("a call that was approved and cut off by SIGKILL cannot be approved again", async () => {
  const data = dataFolder();
  await runHost(`
    const pay = tool({ needsApproval: true, execute: () => process.kill(process.pid, "SIGKILL") });
    const space = await createSpaces({ data: ${JSON.stringify(data)}, pool: 0 }).create({ tools: { pay } });
    const run = await space.run("pay()");
    await space.resume(run.id, { [run.approvals[0].id]: true });`);
  const [space] = await start(data).list();
  expect(await space.approvals()).toEqual([]);
  expect(await space.history()).toMatchObject([
    { type: "decision", approved: true },
    { type: "run", status: "interrupted" },
  ]);
});

test("secret and personal values are never stored in the clear, and work after a restart", async () => {
  const data = dataFolder();
  const got = [];
  const tools = {
    user: tool({ execute: () => ({ email: "dana@example.com", name: "Zebedee", badge: "B-4471" }) }),
    send: tool({ needsApproval: true, execute: (input) => got.push(input) }),
  };
  const first = start(data);
  const made = await first.create({
    tools,
    secrets: { KEY: { value: "correct horse", tools: ["send"] } },
    pii: { mode: "output", fields: ["name"], patterns: { badge: /b-\d+/i } },
  });
  const waiting = await made.run(
    "const one = user(); console.log(one); send({ ...one, key: process.env.KEY }) // dana@example.com",
  );
  expect(contentsOf(data)).not.toMatch(/dana@|Zebedee|B-4471|correct horse/);
  await first.close();

  const space = await start(data).get(made.id, { tools });
  await space.resume(waiting.id, all(waiting.approvals));
  expect(got).toEqual([{ email: "dana@example.com", name: "Zebedee", badge: "B-4471", key: "correct horse" }]);
  expect(await resultOf(space, "'Zeb' + 'edee x@example.com B-' + '1'")).toBe("[NAME_1] [EMAIL_2] [BADGE_2]");
  expect(await space.reveal("[EMAIL_1]")).toBe("dana@example.com");
  expect(contentsOf(data)).not.toMatch(/dana@|Zebedee|B-4471|correct horse/);
});

test("a folder that is in use, has lost its key or is of a newer version is refused, with the fix", async () => {
  const data = dataFolder();
  const first = start(data);
  const { id } = await first.create();
  await expect(start(data).list()).rejects.toThrow(/is in use/);
  await first.close();

  writeFileSync(`${data}/data.key`, "another");
  const second = start(data);
  await expect(second.get(id)).rejects.toThrow(/Restore the key/);
  await second.close();

  const db = new Sqlite(`${data}/agent-spaces.db`);
  db.exec("update schema_version set version = 99; pragma wal_checkpoint(truncate)");
  db.close();
  const hash = () =>
    createHash("sha256")
      .update(readFileSync(`${data}/agent-spaces.db`))
      .digest("hex");
  const before = hash();
  await expect(start(data).create()).rejects.toMatchObject({
    code: "data_unavailable",
    message: expect.stringContaining("version 99"),
  });
  expect(hash()).toBe(before);
});
