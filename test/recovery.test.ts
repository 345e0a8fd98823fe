// What a data folder does when things go wrong at the worst moment.
import { readdirSync, readFileSync } from "node:fs";
import Sqlite from "libsql";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createSpaces, tool } from "../src/index.ts";
import { folder, open, PYTHON, runHost, sleep } from "./support.ts";

const all = (approvals) => Object.fromEntries(approvals.map(({ id }) => [id, true]));

function start(data, options) {
  const spaces = createSpaces({ python: PYTHON, pool: 0, data, ...options });
  onTestFinished(() => spaces.close());
  return spaces;
}

async function stored(options, spacesOptions) {
  const [data, paid] = [`${folder()}/data`, []];
  const tools = {
    pay: tool({ needsApproval: true, execute: (input) => paid.push(input) }),
    echo: tool({ execute: ({ value, delay }) => (delay ? sleep(delay).then(() => value) : value) }),
  };
  const spaces = start(data, spacesOptions);
  const space = await spaces.create({ tools, ...options });
  const db = new Sqlite(`${data}/agent-spaces.db`);
  onTestFinished(() => db.close());
  return { data, paid, tools, spaces, space, db };
}

async function parked(code, options, spacesOptions) {
  const made = await stored({}, spacesOptions);
  const waiting = await made.space.run(code, options);
  expect(waiting.status, waiting.error?.message).toBe("waiting");
  await made.space.sleep();
  return { ...made, waiting, approve: (options) => made.space.resume(waiting.id, all(waiting.approvals), options) };
}

describe("a replay", () => {
  const SLOW = "echo({ value: 1 }); console.log('under way'); await Bun.sleep(400); pay({ n: 1 })";

  test("gets concurrent answers in the order that they had", async () => {
    const { paid, approve } = await parked(`const order = [];
      await Promise.all([90, 1, 45].map(async (delay) => order.push(await echo({ value: delay, delay }))));
      pay({ order })`);
    expect([(await approve()).status, paid]).toEqual(["completed", [{ order: [1, 45, 90] }]]);
  });

  test("of threads, with a context, variables and a displayed output, gives one whole run", async () => {
    const code = `import os
from concurrent.futures import ThreadPoolExecutor
total = sum(ThreadPoolExecutor(8).map(lambda n: echo(value=n, delay=n % 5), range(2000)))
class Page:
    def _repr_html_(self): return "<p>"
display(Page())
print(os.environ["WHO"])
pay(total=total)`;
    const { space, paid, approve } = await parked(code, { language: "python", context: "c", env: { WHO: "me" } });
    const run = await approve();
    expect(run).toMatchObject({ status: "completed", stdout: "me\n" });
    expect([run.calls.length, paid]).toEqual([2001, [{ total: 1999000 }]]);
    expect(run.outputs.filter(({ mimeType }) => mimeType === "text/html")).toHaveLength(1);
    expect((await space.run("total", { language: "python", context: "c" })).result).toBe(1999000);
  });

  test("that is cut off by a sleep can be decided again", async () => {
    const { space, paid, waiting, approve } = await parked(SLOW);
    expect(await approve({ onStdout: () => void space.sleep() })).toEqual(waiting);
    expect([(await approve()).status, paid]).toEqual(["completed", [{ n: 1 }]]);
  });

  test("that is cut off by SIGKILL can be decided again", async () => {
    const { data, spaces, space, tools, paid, waiting } = await parked(SLOW);
    await spaces.close();
    const { stdout } = await runHost(`
      const tools = { pay: tool({ execute: () => console.log("paid") }), echo: tool({ execute: () => 0 }) };
      const space = await createSpaces({ data: ${JSON.stringify(data)}, pool: 0 }).get("${space.id}", { tools });
      const die = () => fs.writeSync(1, "killed") && process.kill(process.pid, "SIGKILL");
      await space.resume("${waiting.id}", ${JSON.stringify(all(waiting.approvals))}, { onStdout: () => setTimeout(die, 50) });`);
    const again = await start(data).get(space.id, { tools });
    expect([stdout, await again.approvals()]).toEqual(["killed", waiting.approvals]);
    expect([(await again.resume(waiting.id, all(waiting.approvals))).status, paid]).toEqual(["completed", [{ n: 1 }]]);
  });

  test("never pays after a cancellation, whenever that comes", async () => {
    const { space, paid } = await stored();
    for (const delay of [0, 3, 6, 9, 12]) {
      const waiting = await space.run("await Bun.sleep(100); pay({})");
      await space.sleep();
      await space.files.list();
      const resuming = space.resume(waiting.id, all(waiting.approvals)).catch(() => {});
      await sleep(delay);
      expect((await space.cancel(waiting.id)).status).toBe("cancelled");
      await resuming;
    }
    expect(paid).toEqual([]);
  });
});

test("a decision or a cancellation counts that comes while the space falls asleep", async () => {
  const { space, paid } = await stored();
  const [first, second] = [await space.run("pay({ n: 1 })"), await space.run("pay({ n: 2 })")];
  const [, approved, cancelled] = await Promise.all([
    space.sleep(),
    space.resume(first.id, all(first.approvals)),
    space.cancel(second.id),
  ]);
  expect([approved.status, cancelled.status, paid]).toEqual(["completed", "cancelled", [{ n: 1 }]]);
  expect(await space.approvals()).toEqual([]);
});

test("a long run whose onApproval is slow is stored", async () => {
  let asked;
  const { space, db } = await stored({ onApproval: (requests) => new Promise(() => (asked = requests)) });
  const running = space.run("echo({ value: 'x'.repeat(1e5) }); pay({})");
  await expect
    .poll(() => db.prepare("select status from runs").all(), { timeout: 5000 })
    .toEqual([{ status: "waiting" }]);
  await space.sleep();
  expect((await running).approvals).toEqual(asked);
});

test("values of the greatest depth are stored", async () => {
  const { space, paid } = await stored();
  const nest = "const nest = (depth) => depth ? [nest(depth - 1)] : 0;";
  const deep = await space.run(`${nest} nest(199)`);
  expect(await space.getRun(deep.id)).toEqual({ ...deep, status: "completed" });
  const waiting = await space.run(`${nest} pay({ deep: nest(197) })`);
  await space.sleep();
  expect([(await space.resume(waiting.id, all(waiting.approvals))).status, paid.length]).toEqual(["completed", 1]);
});

test("while the database cannot be written nothing new runs, and afterwards nothing is missing", async () => {
  const { space, db, paid } = await stored();
  const waiting = await space.run("pay({})", { fresh: true });
  const fail = "create trigger full before insert on runs begin select raise(fail, 'disk is full'); end";
  let id;
  const running = space.run("for (let value = 0; value < 200; value++) echo({ value }); 7", {
    onStart: (runId) => {
      id = runId;
      db.exec(fail);
    },
  });
  await expect(running).rejects.toMatchObject({
    code: "data_unavailable",
    message: expect.stringContaining(`ended as "completed"`),
  });
  await expect(space.shell("touch ran")).rejects.toThrow("disk is full");
  await expect(space.resume(waiting.id, all(waiting.approvals))).rejects.toThrow("disk is full");
  db.exec("drop trigger full");
  await expect
    .poll(() => db.prepare("select 1 from runs where status = 'completed'").all(), { timeout: 5000 })
    .toHaveLength(1);
  expect([(await space.getRun(id)).result, (await space.history({ runId: id })).length]).toEqual([7, 201]);
  expect(await space.files.list()).toEqual([]);
  expect([(await space.resume(waiting.id, all(waiting.approvals))).status, paid]).toEqual(["completed", [{}]]);
});

test("a fault of the disk is named, whatever meets it", async () => {
  const { stdout } = await runHost(`
    import { execFileSync } from "node:child_process";
    const spaces = createSpaces({ data: "${folder()}/data", pool: 0 });
    const space = await spaces.create();
    const limit = (bytes) => execFileSync("prlimit", ["--pid=" + process.pid, "--fsize=" + bytes + ":"]);
    const report = (error) => console.log(error.code, error.message.includes("disk I/O error"));
    limit(1000);
    await space.shell(":").catch(report);
    await space.expireAfter(1).catch(report);
    limit("unlimited");
    console.log((await space.shell(":")).status);
    await spaces.close();`);
  expect(stdout).toBe("data_unavailable true\ndata_unavailable true\ncompleted\n");
});

test("skills are judged by the tools that a space is given again, and a replay can import them", async () => {
  const { data, spaces, space, tools, paid } = await stored();
  await space.skills.save({ name: "buy", language: "typescript", code: "export const buy = () => pay({ n: 1 })" });
  const waiting = await space.run(`import { buy } from "skills/buy"; await buy()`);
  await spaces.close();
  const next = start(data);
  const [again] = await next.list();
  expect((await again.skills.load("buy")).status).toBe("outdated");
  await next.get(space.id, { tools });
  expect((await again.skills.load("buy")).status).toBe("ok");
  expect([(await again.resume(waiting.id, all(waiting.approvals))).status, paid]).toEqual(["completed", [{ n: 1 }]]);
});

test("a space keeps its latest runs and those that wait, and none once it is closed", async () => {
  const { space, db } = await stored();
  const waiting = await space.run("pay({})", { fresh: true });
  const runs = await Promise.all(Array.from({ length: 1250 }, () => space.run("1")));
  const count = () => db.prepare("select count(*) as count from runs").get().count;
  expect(count()).toBeLessThan(1150);
  await expect(space.getRun(runs[0].id)).rejects.toMatchObject({ code: "run_not_found" });
  expect([await space.getRun(runs[250].id), (await space.getRun(waiting.id)).status]).toEqual([runs[250], "waiting"]);
  await space.close();
  expect(count()).toBe(0);
});

test("in a full host the space that has been idle for longest makes room, but none that is busy or was just used", async () => {
  const spaces = start(`${folder()}/data`, { maxSpaces: 3, sleepAfter: 3_600_000 });
  const all = [await spaces.create(), await spaces.create(), await spaces.create()];
  const states = () => Promise.all(all.map(async (space) => (await space.info()).state));
  await all[0].spawn("sleep 1000");
  for (const space of [all[2], all[1]]) await space.shell("echo kept > file");
  await expect(spaces.create()).rejects.toMatchObject({ code: "too_many_spaces" });

  const now = performance.now.bind(performance);
  const later = vi.spyOn(performance, "now").mockImplementation(() => now() + 360_000);
  onTestFinished(() => later.mockRestore());
  all.push(await spaces.create());
  expect(await states()).toEqual(["awake", "awake", "asleep", "awake"]);
  expect(await all[2].files.read("file")).toBe("kept\n");
  expect(await states()).toEqual(["awake", "asleep", "awake", "awake"]);
  await expect(spaces.create()).rejects.toMatchObject({ code: "too_many_spaces" });
});

test("runs that are started together keep their order", async () => {
  const { space } = await stored();
  await space.run("const seen = []");
  const runs = [];
  for (let n = 0; n < 30; n++) {
    runs.push(space.run(`seen.push(${n}); seen`));
    for (const until = performance.now() + 0.5; performance.now() < until; );
  }
  expect((await Promise.all(runs)).at(-1).result).toEqual(Array.from({ length: 30 }, (_, n) => n));
});

test("metadata can be looked up, and is not stored in the clear", async () => {
  const metadata = { user: "dana@example.com" };
  const { data, spaces, space } = await stored({ metadata });
  expect([await spaces.list({ metadata }), await spaces.list({ metadata: { user: "x" } })]).toEqual([[space], []]);
  const files = readdirSync(data).filter((name) => name.startsWith("agent-spaces.db"));
  const bytes = files.map((name) => readFileSync(`${data}/${name}`, "latin1")).join();
  expect([bytes.includes(space.id), bytes.includes("dana@")]).toEqual([true, false]);
});

test("after its Spaces is closed, a space says so", async () => {
  const { spaces, space, waiting, approve } = await parked("pay({})");
  await spaces.close();
  for (const use of [() => space.history(), () => space.getRun(waiting.id), () => space.cancel(waiting.id), approve])
    await expect(use()).rejects.toMatchObject({ code: "space_closed" });
});

test("the run after a cancelled one hears that variables were lost, once", async () => {
  const space = await open();
  const controller = new AbortController();
  await space.run("console.log(); for (;;) await Bun.sleep(5)", {
    signal: controller.signal,
    onStdout: () => controller.abort(),
  });
  expect((await space.run("1")).stderr).toContain("variables of earlier runs were lost");
  expect((await space.run("1")).stderr).toBe("");
});
