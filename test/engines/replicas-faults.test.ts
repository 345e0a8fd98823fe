// Replicas that die, stop, freeze or lose their database. The leases are the default ones, so each case takes its time.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { connect, tool } from "../../src/index.ts";
import { takeTurn } from "../../src/store/database.ts";
import { Store } from "../../src/store/store.ts";
import { FOREIGN_LINES, SCRIBBLE, shell, startReplicas } from "../server/replicas.ts";
import { KEY, spaceOn } from "../server/support.ts";
import { startPostgres } from "../store/postgres.ts";
import { wireTo } from "../store/wire.ts";

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.close());

async function replicasForTest(count = 2, options?, on = postgres) {
  const replicas = await startReplicas(await on.database(), count, options);
  onTestFinished(() => replicas.close());
  const query = (text) => on.query(replicas.database, text);
  const diskOf = async ({ id }) =>
    `${replicas.data}/${(await query(`select disk from spaces where id = '${id}'`))[0].disk}`;
  /** The statuses with which history says that the runs of a space ended. */
  const endsOf = async (server, { path }) =>
    (await server.call("GET", `${path}/history`)).body.items
      .filter(({ type }) => type === "run")
      .map(({ status }) => status);
  return { ...replicas, query, diskOf, endsOf };
}

function clientFor(url) {
  const spaces = connect(url, { apiKey: KEY, retryFor: 100_000 });
  onTestFinished(() => spaces.close());
  return spaces;
}

const isHealthy = async (server) => (await server.fetch("/health")).ok;
const UNTIL_GO = `while (!(await Bun.file("go").exists())) await Bun.sleep(10);`;

test("a killed replica's spaces go on elsewhere, with their files and approvals, and only its own leftovers are swept", async () => {
  const { servers, calls, url, diskOf, query } = await replicasForTest();
  const [a, b] = servers;
  const [waiting, busy, forgotten] = [await spaceOn(a, { files: { kept: "yes" } }), await spaceOn(a), await spaceOn(a)];
  const other = await spaceOn(b);
  const { id, approvals } = await waiting.run(`note({ text: "before" }); pay({ text: "paid" })`);
  const running = (await clientFor(url).get(busy.id)).run(`note({ text: "began" }); await Bun.sleep(25_000)`);
  forgotten.run(`note({ text: "unasked" }); await Bun.sleep(25_000)`).catch(() => {});
  const statuses = async () => (await query("select status from runs order by status")).map(({ status }) => status);
  await expect.poll(statuses).toEqual(["running", "running", "waiting"]);
  await expect.poll(() => calls().length).toBe(3);
  const disksBeside = async (space) => readdirSync((await diskOf(space)).replace(/[^/]*$/, ""));
  await expect.poll(async () => [(await disksBeside(busy)).length, (await disksBeside(other)).length]).toEqual([5, 3]);
  const warm = await disksBeside(other);

  await a.kill();
  expect((await b.call("GET", "/v1/approvals")).body.items).toEqual(approvals);
  expect((await shell(b, waiting, "cat kept")).stdout).toBe("yes");
  const resumed = await b.call("POST", `${waiting.path}/runs/${id}/resume`, { decisions: { [approvals[0].id]: true } });
  expect(resumed.body).toMatchObject({ status: "completed", result: "paid" });
  expect((await running).status).toBe("interrupted");
  await expect.poll(statuses).toEqual(["completed", "completed", "interrupted", "interrupted"]);
  expect(calls().sort()).toEqual(["before", "began", "paid", "unasked"]);
  await expect.poll(async () => (await disksBeside(busy)).length).toBe(3);
  expect(await disksBeside(other)).toEqual(warm);
});

test("a replica that is told to stop hands over at once, and what is idle even before its runs have ended", async () => {
  const { servers, calls, diskOf } = await replicasForTest(2, { args: ["--lease", "600000", "--grace", "600000"] });
  const [a, b] = servers;
  const [idle, busy] = [await spaceOn(a, { files: { kept: "yes" } }), await spaceOn(a)];
  // Its space is on the replica that stays, and its line on the one that goes.
  let lineAt = a;
  const polling = (target, init) =>
    fetch(target.includes("/callers/") ? target.replace(b.url, lineAt.url) : target, init);
  const spaces = connect(b.url, { apiKey: KEY, fetch: polling });
  onTestFinished(() => spaces.close());
  const lent = await spaces.create({ tools: { twice: tool({ execute: ({ n }) => 2 * n }) } });
  await expect.poll(() => a.stderr).toContain("/v1/callers/");
  lineAt = b;
  expect((await lent.run("twice({ n: 1 })")).result).toBe(2);
  const running = b.call("POST", `${busy.path}/runs`, { code: `note({ text: "began" }); ${UNTIL_GO} 7` });
  await expect.poll(calls).toContain("began");

  const exited = a.kill("SIGTERM");
  await expect.poll(() => isHealthy(a)).toBe(false);
  expect((await shell(b, idle, "cat kept")).stdout).toBe("yes");
  expect((await lent.run("twice({ n: 2 })")).result).toBe(4);
  writeFileSync(`${await diskOf(busy)}/workspace/go`, "");
  expect([(await running).body.result, await exited]).toEqual([7, 0]);
  expect((await shell(b, busy, "ls")).stdout).toBe("go\n");
  expect((await lent.run("twice({ n: 3 })")).result).toBe(6);
});

/** Freezes the replica while a run of its is just asking for a tool. */
async function freezeBeforeCall({ servers: [a], calls, diskOf }) {
  const space = await spaceOn(a);
  await a.call("POST", `${space.path}/processes`, SCRIBBLE);
  const code = `note({ text: "began" }); ${UNTIL_GO} await Bun.write("asking", ""); note({ text: "late" })`;
  const running = a.call("POST", `${space.path}/runs`, { code }, { headers: { "idempotency-key": "frozen" } });
  await expect.poll(calls).toContain("began");
  const workspace = `${await diskOf(space)}/workspace`;
  a.child.kill("SIGSTOP");
  await expect.poll(() => readFileSync(`/proc/${a.child.pid}/stat`, "utf8")).toMatch(/\) T /);
  writeFileSync(`${workspace}/go`, "");
  await expect.poll(() => existsSync(`${workspace}/asking`), { interval: 10 }).toBe(true);
  return { space, running };
}

test("a replica that thaws within its lease goes on", async () => {
  const replicas = await replicasForTest(2, { args: ["--lease", "600000"] });
  const { space, running } = await freezeBeforeCall(replicas);
  replicas.servers[0].child.kill("SIGCONT");
  expect([(await running).body.result, replicas.calls()]).toEqual(["late", ["began", "late"]]);
  expect(Number((await shell(replicas.servers[1], space, FOREIGN_LINES)).stdout)).toBeGreaterThan(0);
});

test("a replica that is frozen past its lease loses its guests, and once thawed calls no tool and stores nothing", async () => {
  const replicas = await replicasForTest();
  const [a, b] = replicas.servers;
  const { space, running } = await freezeBeforeCall(replicas);
  expect((await shell(b, space, FOREIGN_LINES)).stdout).toBe("0\n");
  await b.call("POST", `${space.path}/runs`, { code: "var owner = 'b'" });

  a.child.kill("SIGCONT");
  expect((await running).body.status).not.toBe("completed");
  await expect.poll(() => a.stderr).toMatch(/lease_lost.*lease_taken/s);
  expect((await space.run("owner")).result).toBe("b");
  expect(replicas.calls()).toEqual(["began"]);
  expect(await replicas.endsOf(a, space)).toEqual([
    "interrupted",
    "interrupted",
    "completed",
    "completed",
    "completed",
  ]);
  expect((await (await spaceOn(a)).run("1 + 1")).result).toBe(2);
});

test("a call that outlasts the lease on its way to the tool does not run, though no timer has fired yet", async () => {
  const tools = `
    const needsApproval = ({ time }) => (Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, time), false);
    export default { slow: tool({ needsApproval, execute: ({ time }) => fs.appendFileSync("calls", time + ";") }) };`;
  const [server] = (await replicasForTest(1, { tools })).servers;
  const { run } = await spaceOn(server);
  await run("slow({ time: 1 }); slow({ time: 8500 })");
  await expect.poll(() => server.stderr).toContain("lease_taken");
  expect(readFileSync(`${server.folder}/calls`, "utf8")).toBe("1;");
});

test("a replica that is cut off from the database stops its spaces before another takes them, and comes back", async () => {
  const replicas = await replicasForTest(1);
  const wire = await wireTo(postgres, replicas.database);
  const [b, a] = [replicas.servers[0], await replicas.add({ database: wire.url })];
  const space = await spaceOn(a);
  await a.call("POST", `${space.path}/processes`, SCRIBBLE);
  const code = `for (;;) { note({ text: "tick" }); await Bun.sleep(50) }`;
  const running = a.call("POST", `${space.path}/runs`, { code }, { headers: { "idempotency-key": "cut" } });
  await expect.poll(replicas.calls).toContain("tick");

  wire.cut();
  await expect.poll(async () => (await replicas.query("select id from replicas")).length).toBe(1);
  const ticks = replicas.calls().length;
  expect((await shell(b, space, FOREIGN_LINES)).stdout).toBe("0\n");
  for (const { status, body } of [await a.call("GET", "/health"), await a.call("GET", space.path)])
    expect([status, body.detail]).toEqual([503, expect.stringMatching(/lost its lease. PostgreSQL at 127.0.0.1/)]);

  wire.mend();
  expect((await running).body.status).not.toBe("completed");
  await expect.poll(() => isHealthy(a)).toBe(true);
  expect(await replicas.endsOf(a, space)).toEqual(["interrupted", "interrupted", "completed"]);
  expect(replicas.calls()).toHaveLength(ticks);
});

test("a replica that is cut off inside a transaction holds the others up only for a while", async () => {
  const { data, database } = await replicasForTest(0);
  const wire = await wireTo(postgres, database);
  const [lost, other] = [await Store.open(data, { database: wire.url }), await Store.open(data, { database })];
  onTestFinished(() => Promise.allSettled([lost.close(), other.close()]));
  const inside = await lost.db.startTransaction().execute();
  await takeTurn(inside, "turn");
  wire.cut();
  await expect(other.db.transaction().execute((db) => takeTurn(db, "turn").then(() => "taken"))).resolves.toBe("taken");
  wire.mend();
  await inside
    .rollback()
    .execute()
    .catch(() => {});
});

test("a server whose database is down at the start says why, and begins once it is up", async () => {
  const own = await startPostgres();
  onTestFinished(() => own.close());
  const replicas = await replicasForTest(0, undefined, own);
  await own.stop();
  let waiting;
  const starting = replicas.add({ onSpawn: (server) => (waiting = server) });
  await expect.poll(() => waiting?.stderr).toMatch(/waiting_for_database.*PostgreSQL at .* connect ENOENT/);
  await own.start();
  expect((await (await spaceOn(await starting)).run("1 + 1")).result).toBe(2);
  await expect(replicas.add({ database: own.urlOf("misspelt") })).rejects.toThrow('database "misspelt" does not exist');
});

test("a space whose creation lost its answer is not left behind", async () => {
  const replicas = await replicasForTest(0);
  const wire = await wireTo(postgres, replicas.database);
  const server = await replicas.add({ database: wire.url });
  wire.loseAnswerTo(/insert into "spaces"/);
  const { status, body } = await server.call("POST", "/v1/spaces", {});
  expect([status, body.code]).toEqual([500, "data_unavailable"]);
  await expect.poll(() => replicas.query("select id from spaces")).toEqual([]);
});

test.each([
  ["is back at once", false],
  ["stays away for longer than a lease", true],
])("when the database crashes under load and %s, nothing is lost or done twice", async (_, isLong) => {
  const own = await startPostgres();
  onTestFinished(() => own.close());
  const { servers, calls, query } = await replicasForTest(2, undefined, own);
  const spaces = await Promise.all([...servers, ...servers].map((server) => spaceOn(server)));
  const waiting = await spaceOn(servers[0]);
  const parked = await waiting.run(`pay({ text: "paid" })`);
  const [acknowledged, problems] = [spaces.map(() => []), []];
  let [count, isOver] = [0, false];
  const work = async ({ path }, index) => {
    while (!isOver && count < 20_000) {
      const text = `call ${count++}`;
      const { status, body } = await servers[count % 2].call("POST", `${path}/runs`, {
        code: `note({ text: "${text}" })`,
      });
      if (status === 200) acknowledged[index].push({ path, run: body });
      else await new Promise((resolve) => setTimeout(resolve, 50, problems.push(body.detail)));
    }
  };
  const working = Promise.all(spaces.map(work));
  const advance = (before = acknowledged.map(({ length }) => length)) =>
    expect.poll(() => acknowledged.every(({ length }, index) => length > before[index] + 5)).toBe(true);
  try {
    await advance();
    await own.stop("SIGQUIT");
    await expect.poll(() => problems.join()).toMatch(/PostgreSQL at .* cannot be used/);
    if (isLong) await expect.poll(() => Promise.all(servers.map(isHealthy))).toEqual([false, false]);
    await own.start();
    await advance();
  } finally {
    isOver = true;
    await working;
  }

  expect(problems.filter((detail) => !/PostgreSQL at|lease|another replica/.test(detail))).toEqual([]);
  for (const { path, run } of acknowledged.flat())
    expect((await servers[0].call("GET", `${path}/runs/${run.id}`)).body).toEqual(run);
  expect(new Set(calls()).size).toBe(calls().length);
  expect(
    await query("select run_id, type from events where type in ('run', 'call') group by 1, 2 having count(*) > 1"),
  ).toEqual([]);
  expect(await query("select id from runs where status = 'running'")).toEqual([]);
  const decisions = { [parked.approvals[0].id]: true };
  expect((await servers[1].call("POST", `${waiting.path}/runs/${parked.id}/resume`, { decisions })).body.result).toBe(
    "paid",
  );
});
