// What PostgreSQL's store does for replicas. test/engines/ has the real servers.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { chooseBackend } from "../src/backends/choose.ts";
import { addressOf } from "../src/server/replicas/address.ts";
import { Disks } from "../src/spaces/durable/disks.ts";
import { eventRow } from "../src/spaces/durable/rows.ts";
import { Fleet } from "../src/spaces/fleet/fleet.ts";
import { Snapshots } from "../src/spaces/fleet/snapshots.ts";
import { createIn } from "../src/spaces/spaces.ts";
import { placeOf } from "../src/store/postgres.ts";
import { Store } from "../src/store/store.ts";
import { startPostgres } from "./store/postgres.ts";
import { wireTo } from "./store/wire.ts";

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
}, 60_000);
afterAll(() => postgres.close());

async function newPlace() {
  const [data, url] = [mkdtempSync(`${tmpdir()}/spaces-store-`), await postgres.database()];
  onTestFinished(() => rmSync(data, { recursive: true }));
  const open = async (database = url) => {
    // So long that no renewal comes between.
    const store = await Store.open(data, { database, lease: 600_000 });
    onTestFinished(() => store.close().catch(() => {}));
    return store;
  };
  return { data, url, open };
}

const SPACE = { table: "spaces", id: "s" } as const;
const space = (id, { lease }) => ({
  id,
  tenant: "t",
  created_at: 1,
  expires_at: null,
  disk: id,
  sealed: "",
  awake: 0,
  owner: lease.id,
});

function learn(store, value) {
  store.writer.add((rows) => rows.personal_data.push({ space_id: "s", sealed: store.sealer.seal([value]) }));
  return store.writer.flush();
}

test("replicas that start together on an empty database get one schema and one key, and only one takes a space", async () => {
  const { open } = await newPlace();
  const stores = await Promise.all([open(), open(), open(), open()]);
  expect(new Set(stores.map(({ sealer }) => sealer.fingerprint("a"))).size).toBe(1);
  await stores[0].addSpace(space("s", stores[0]), {});
  await stores.shift().close();
  for (const subject of [SPACE, { table: "claims", id: "line" }]) {
    const owners = await Promise.all(stores.map((store) => store.owners.take(subject)));
    expect(stores.filter(({ lease }) => owners.every(({ id }) => id === lease.id))).toHaveLength(1);
  }
});

test("the database refuses every write of a replica that was expelled and does not know it yet", async () => {
  const { open } = await newPlace();
  const [old, heir] = [await open(), await open()];
  await old.addSpace(space("s", old), {});
  await old.updateSpace("s", { expires_at: 2 ** 50 });
  await learn(old, "in time");
  expect((await heir.owners.take(SPACE)).id).toBe(old.lease.id);

  await heir.db.deleteFrom("replicas").where("id", "=", old.lease.id).execute();
  await expect(old.owners.take(SPACE)).rejects.toThrow("has lost its spaces");
  expect((await heir.owners.take(SPACE)).id).toBe(heir.lease.id);
  await expect(old.updateSpace("s", { expires_at: 1 })).rejects.toThrow("another replica");
  await expect(old.removeSpace("s")).rejects.toThrow("another replica");
  await expect(old.addSpace(space("new", old), {})).rejects.toThrow("has lost its spaces");
  await expect(learn(old, "too late")).rejects.toThrow("has lost its spaces");
  await old.writer.settle();
  expect([await heir.countSpaces("t"), await heir.personalData("s")]).toEqual([1, ["in time"]]);
});

test("a commit whose answer was lost is not written again", async () => {
  const { url, open } = await newPlace();
  const wire = await wireTo(postgres, url);
  const store = await open(wire.url);
  wire.loseAnswerTo(/insert into "personal_data"/);
  await expect(learn(store, "once")).rejects.toThrow(/PostgreSQL at 127.0.0.1:\d+\/spaces\d+ cannot be used/);
  expect(await store.personalData("s")).toEqual(["once"]);
  await learn(store, "next");
  expect(await store.personalData("s")).toEqual(["once", "next"]);
});

test("a snapshot that another replica may be writing is not swept", async () => {
  const { data, open } = await newPlace();
  const store = await open();
  mkdirSync(`${data}/snapshots`);
  for (const name of ["fresh", "old"]) writeFileSync(`${data}/snapshots/${name}`, "");
  utimesSync(`${data}/snapshots/old`, 0, 0);
  await new Snapshots(store).sweep();
  expect(readdirSync(`${data}/snapshots`)).toEqual(["fresh"]);
});

test("a snapshot whose answer was lost is not listed without its file", async () => {
  const { data, url, open } = await newPlace();
  const wire = await wireTo(postgres, url);
  const snapshots = new Snapshots(await open(wire.url));
  wire.loseAnswerTo(/insert into "snapshots"/);
  await expect(snapshots.add("t", "s", [Buffer.from("files")])).rejects.toThrow("cannot be used");
  await expect.poll(() => snapshots.list("t"), { timeout: 25_000 }).toEqual([]);
  expect(readdirSync(`${data}/snapshots`)).toEqual([]);
});

test("a sweep keeps the records of volumes that it could not remove, and a folder that is no replica's", async () => {
  const { data, open } = await newPlace();
  const store = await open();
  const folders = ["disks.replica_gone", "disks.replica_gone.bak", "disks.old"];
  const left = () => folders.filter((name) => existsSync(`${data}/${name}`));
  for (const name of folders) {
    mkdirSync(`${data}/${name}/disk`, { recursive: true });
    writeFileSync(`${data}/${name}/disk/volumes.json`, "{}");
  }
  vi.stubEnv("DOCKER_HOST", `unix://${data}/down.sock`);
  onTestFinished(() => void vi.unstubAllEnvs());
  await new Disks(store, chooseBackend({ backend: "docker" })).sweep();
  expect(left()).toEqual(folders);
  const other = new Disks(store, chooseBackend({ backend: "bubblewrap" }));
  await other.sweep();
  expect(left()).toEqual(folders);
  for (const name of folders) rmSync(`${data}/${name}/disk/volumes.json`);
  await other.sweep();
  expect(left()).toEqual(folders.slice(1));
});

/** `lapse` makes it find that it has been away for a whole lease. */
async function newReplica() {
  const { data, url } = await newPlace();
  const fleet = new Fleet({ data, pool: 0, backend: "bubblewrap" }, undefined, { database: url, lease: 600_000 });
  onTestFinished(() => fleet.close());
  const { store } = await fleet.grounds();
  const lapse = () => {
    const clock = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 600_000);
    const { isHeld } = store.lease;
    clock.mockRestore();
    expect(isHeld).toBe(false);
  };
  return { fleet, store, lapse };
}

test("a space whose replica lost its lease while making it is not left behind", async () => {
  const { fleet, store, lapse } = await newReplica();
  const addSpace = store.addSpace.bind(store);
  store.addSpace = (...given) => addSpace(...given).then(lapse);
  await expect(createIn(fleet, "t", {})).rejects.toMatchObject({ code: "server_busy" });
  expect(await store.countSpaces("t")).toBe(0);
});

test("when a replica loses its lease, only what has not begun is told to come again", async () => {
  const { fleet, lapse } = await newReplica();
  const { files } = await createIn(fleet, "t", {});
  await files.write("a", "text");
  // It is told of a use just before the request goes to the guest.
  fleet.noteUse = () => queueMicrotask(lapse);
  const begun = files.delete("a");
  await expect(begun).rejects.toMatchObject({ code: "space_failed", message: expect.stringContaining("took effect") });
  await expect(files.delete("a")).rejects.toMatchObject({ code: "server_busy" });
});

test("after their start one replica prunes for all, and another takes over when it has gone", async () => {
  const { data, url } = await newPlace();
  const join = () => new Fleet({ data, pool: 0, backend: "bubblewrap" }, undefined, { database: url, lease: 600_000 });
  const [first, second] = [join(), join()];
  onTestFinished(() => Promise.all([first.close(), second.close()]));
  for (const { chronicle } of [first, second]) await chronicle.prune();
  const { store } = await second.grounds();
  for (const { chronicle } of [first, second]) chronicle.start(600_000);
  store.writer.add(({ events }) =>
    events.push(eventRow({ tenant: "t", spaceId: "s" }, { type: "shown", bytes: 1, time: 1 })),
  );
  await store.writer.flush();
  const prunedBySecond = () => second.chronicle.prune().then(() => store.events("s", {}));
  expect(await prunedBySecond()).toHaveLength(1);
  await first.close();
  expect(await prunedBySecond()).toEqual([]);
});

test("a password with a bare sign is refused, and not shown as the database's place", () => {
  for (const password of ["12/secret=", "/secret", "p@ss/secret", "12#secret", "12?secret"])
    expect(() => placeOf(`postgres://ann:${password}@db/spaces`)).toThrow(/^(?!.*secret).*percent-encoded/);
  for (const url of ["ann:12%2Fsecret@db/spaces", "ann:p@ss@db/spaces", "db/spaces?user=ann@example.com"])
    expect(placeOf(`postgres://${url}`)).toBe("db:5432/spaces");
});

test("a replica's address is where it listens, unless it is given", () => {
  expect(addressOf("http://10.1.2.3:80", undefined)).toBe("10.1.2.3:80");
  expect(addressOf("http://0.0.0.0:7878", undefined)).toMatch(/^[1-9][\d.]+:7878$/);
  expect(addressOf("http://[::]:7878", "node-1")).toBe("node-1:7878");
  expect(addressOf("http://[::]:7878", "http://[fd00::1]:9/")).toBe("[fd00::1]:9");
  expect(() => addressOf("http://[::]:7878", "https://node-1")).toThrow("HOST or HOST:PORT");
});
