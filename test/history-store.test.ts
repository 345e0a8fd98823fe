import { expect, onTestFinished, test, vi } from "vitest";
import { createSpaces } from "../src/index.ts";
import { emptyRollup, fold, sumRollups } from "../src/protocol/rollup.ts";
import { ALL_TIME, DAY, MINUTE, SPANS } from "../src/protocol/steps.ts";
import { eventRow } from "../src/spaces/durable/rows.ts";
import { openDatabase } from "../src/store/database.ts";
import { StoredHistory } from "../src/store/history.ts";
import { appendEvents } from "../src/store/history-append.ts";
import { onEachDatabase } from "./store/databases.ts";
import { folder } from "./support.ts";

const call = (n, time = Date.now(), runId = "r") => ({
  ...{ type: "call", tool: `tool${n % 7}`, ok: n % 5 > 0, duration: n % 50, bytes: n, time, runId },
});
const rowsOf = (events, tenant = "t") => events.map((event) => eventRow({ tenant, spaceId: "s" }, event));
const appendIn = (db, rows) => appendEvents(db, rows, (table, values) => db.insertInto(table).values(values).execute());
const append = (db, events, tenant) => db.transaction().execute((inside) => appendIn(inside, rowsOf(events, tenant)));

async function prune(history, retention) {
  for await (const _ of history.prune("t", { maxAge: DAY, maxEvents: 1e6, spared: () => [], ...retention }));
}

test("a program that ends before the first pruning prunes as it closes", async () => {
  const data = folder();
  const db = await openDatabase(data);
  onTestFinished(() => db.destroy());
  await append(db, [call(1, 1), call(2)]);
  vi.useFakeTimers({ toFake: ["Date", "setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const spaces = createSpaces({ data, pool: 0 });
  await spaces.list();
  await spaces.close();
  expect(await new StoredHistory(db).read("t", { limit: 10 })).toMatchObject([{ bytes: 2 }]);
});

onEachDatabase(({ kind, newPlace }) => {
  async function connect(place) {
    const db = await openDatabase(place.data, place.database);
    onTestFinished(() => db.destroy());
    return { db, history: new StoredHistory(db) };
  }

  test("the rollups of every span equal a recount, before and after they are settled", async () => {
    const { db, history } = await connect(await newPlace());
    const events = Array.from({ length: 600 }, (_, n) => call(n, Date.now() - (600 - n) * 3 * MINUTE));
    for (let at = 0; at < events.length; at += 70) await append(db, events.slice(at, at + 70));
    await append(db, [call(1)], "other");
    const failing = db.transaction().execute(async (inside) => {
      await appendIn(inside, rowsOf([call(1)]));
      throw new Error("rolled back");
    });
    await expect(failing).rejects.toThrow("rolled back");

    for (const table of ["rollups", "new_rollups"])
      expect(await db.selectFrom(table).selectAll().where("tenant", "=", "t").execute()).not.toEqual([]);
    const recount = emptyRollup();
    for (const event of await history.read("t", { limit: 5000 })) fold(recount, event, event.time);
    expect(recount.events.call).toBe(600);
    for (const span of [...SPANS, ALL_TIME])
      expect(sumRollups((await history.steps("t", span, 0)).values())).toEqual(recount);
  });

  test("pruning spares a run that is stored as waiting, and other tenants", async () => {
    const { db, history } = await connect(await newPlace());
    const run = { space_id: "s", started_at: 1, ended_at: null, program: "", body: "", sealed: null };
    await db
      .insertInto("runs")
      .values({ ...run, id: "waits", status: "waiting" })
      .execute();
    await append(db, [call(0, 1)], "other");
    await append(db, [call(1, 1, "waits"), call(2, 1), ...Array.from({ length: 500 }, (_, n) => call(n + 3))]);
    const left = async () => (await history.read("t", { limit: 1000 })).map(({ bytes }) => bytes);
    await prune(history);
    expect((await left()).slice(0, 3)).toEqual([1, 3, 4]);
    await prune(history, { maxEvents: 2 });
    expect(await left()).toEqual([1, 501, 502]);
    expect(await history.read("other", { limit: 10 })).toHaveLength(1);
    expect((await history.steps("t", ALL_TIME, 0)).get(0).events.call).toBe(502);
  });

  // SQLite has one writer at a time by itself.
  if (kind !== "PostgreSQL") return;
  test("a cursor misses nothing while replicas write and prune at once", async () => {
    const place = await newPlace();
    const replicas = [await connect(place), await connect(place), await connect(place)];
    const { db, history } = replicas[0];
    const write = async (replica, first) => {
      for (let n = first; n < first + 30; n++) {
        await replica.db.transaction().execute(async (inside) => {
          await appendIn(inside, rowsOf([call(n)]));
          // Between taking an id and committing it, the others get their chance.
          for (let turn = 0; turn < n % 7; turn++) await db.selectFrom("pruned").selectAll().execute();
        });
        if (n % 10 === 0) await prune(replica.history);
      }
    };
    let isDone = false;
    const writing = Promise.all(replicas.map((replica, at) => write(replica, at * 30))).finally(() => (isDone = true));
    const seen = [];
    for (let isLast = false; !isLast; ) {
      isLast = isDone;
      seen.push(...(await history.read("t", { after: seen.at(-1)?.id ?? 0, limit: 1000 })));
    }
    await writing;
    expect(seen.map(({ bytes }) => bytes).sort((a, b) => a - b)).toEqual(Array.from({ length: 90 }, (_, n) => n));
    expect((await history.steps("t", ALL_TIME, 0)).get(0).events.call).toBe(90);
  });
});
