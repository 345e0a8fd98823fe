import { expect, test } from "vitest";
import { createKey, listKeys, revokeKey } from "../src/store/api-keys.ts";
import { openDatabase } from "../src/store/database.ts";
import { onEachDatabase } from "./store/databases.ts";

const space = (id, more) => ({
  id,
  tenant: "t",
  created_at: 1,
  expires_at: null,
  disk: id,
  awake: 0,
  sealed: "",
  ...more,
});
const run = (id, more) => ({
  ...{ id, space_id: "s", started_at: 1, ended_at: null, program: "{}", status: "running", body: "{}", sealed: null },
  ...more,
});
const ids = (rows) => rows.map(({ id }) => id);

onEachDatabase(({ newPlace, newStore }) => {
  test("times and counts come back as numbers", async () => {
    const store = await newStore();
    const times = { created_at: Date.now(), expires_at: Number.MAX_SAFE_INTEGER };
    await store.addSpace(space("s", times), {});
    expect(await store.findSpace("s")).toMatchObject(times);
    const total = store.db.selectFrom("spaces").select(({ fn }) => fn.sum("created_at").as("sum"));
    expect(await total.execute()).toEqual([{ sum: times.created_at }]);
    expect(await store.countSpaces("t")).toBe(1);
  });

  test("pages follow the order of bytes, and labels filter them", async () => {
    const store = await newStore();
    for (const id of ["b", "_", "B", "a", "A"]) await store.addSpace(space(id), { kind: id.toLowerCase() });
    await store.addSpace(space("expired", { expires_at: 1 }), {});
    await store.addSpace(space("foreign", { tenant: "u" }), {});
    expect(ids(await store.listSpaces("t", { limit: 2 }))).toEqual(["A", "B"]);
    expect(ids(await store.listSpaces("t", { after: { createdAt: 1, id: "B" } }))).toEqual(["_", "a", "b"]);
    expect(ids(await store.listSpaces("t", { metadata: { kind: "b" } }))).toEqual(["B", "b"]);
  });

  test("NUL and lone surrogates are kept in JSON, and find nothing as an id", async () => {
    const store = await newStore();
    const odd = "a\0b\ud800c😀'$1\\";
    await store.addSpace(space("s"), { [odd]: odd });
    store.writer.add(({ runs }) => runs.push(run("r", { body: JSON.stringify(odd) })));
    await store.writer.flush();
    expect(JSON.parse((await store.findRun("s", "r")).body)).toBe(odd);
    expect(ids(await store.listSpaces("t", { metadata: { [odd]: odd } }))).toEqual(["s"]);
    for (const id of ["s\0", "s\ud800"]) expect(await store.findSpace(id)).toBeUndefined();
  });

  test("a run's later state replaces the earlier, and only the latest runs are kept", async () => {
    const store = await newStore();
    await store.addSpace(space("s"), {});
    const all = Array.from({ length: 1005 }, (_, index) => run(`r${index}`));
    store.writer.add(({ runs }) => runs.push(...all, run("waits", { status: "waiting" })));
    await store.writer.flush();
    store.writer.add(({ runs, trimmed }) => {
      runs.push(...all.map((row, index) => ({ ...row, status: "completed", ended_at: index })));
      trimmed.push("s");
    });
    await store.writer.flush();
    expect(await store.findRun("s", "r4")).toBeUndefined();
    expect(await store.findRun("s", "r5")).toMatchObject({ status: "completed" });
    expect(ids(await store.runsThatAre("waiting", { tenant: "t" }))).toEqual(["waits"]);
    await store.removeSpace("s");
    expect(await store.findRun("s", "waits")).toBeUndefined();
  });

  test("keys are made, listed and revoked", async () => {
    const { db } = await newStore();
    const { key: _, ...made } = await createKey(db, "Zoë", { spaces: 2 });
    expect(await listKeys(db)).toEqual([made]);
    expect((await revokeKey(db, made.id)).revokedAt).toBeGreaterThanOrEqual(made.createdAt);
  });

  test("a newer version is refused untouched", async () => {
    const { data, database } = await newPlace();
    const db = await openDatabase(data, database);
    await db.updateTable("schema_version").set({ version: 99 }).execute();
    await expect(openDatabase(data, database)).rejects.toThrow(/has version 99.*left untouched/);
    expect(await db.selectFrom("schema_version").select("version").execute()).toEqual([{ version: 99 }]);
    await db.destroy();
  });
});
