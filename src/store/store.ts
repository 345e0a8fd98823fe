// A data folder with its database, and the queries on its spaces. On SQLite this process has both to itself.
// On PostgreSQL it is one replica, and changes only the spaces that it owns.
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { SelectQueryBuilder } from "kysely";
import { SpaceError } from "../protocol/errors.ts";
import type { HistoryEvent } from "../protocol/history.ts";
import type { HistoryQuery, Page, SpaceQuery } from "../protocol/queries.ts";
import { quotasOf } from "./api-keys.ts";
import { type Database, openDatabase, takeTurn } from "./database.ts";
import { eventIn } from "./history-tables.ts";
import { Lease } from "./lease.ts";
import { Owners } from "./owners.ts";
import { pair, refuseIfPaired } from "./pairing.ts";
import type { Tables } from "./schema.ts";
import { Sealer } from "./sealer.ts";
import { Writer } from "./writer.ts";

export type SpaceRow = Tables["spaces"];
export type RunRow = Tables["runs"];

/** A PostgreSQL database, and the milliseconds of a replica's lease. */
export type Sharing = { database: string; lease?: number };

const DEFAULT_LEASE = 10_000;
const RETRIES = 120;
const RETRY_TIME = 1000;

export const ownedElsewhere = (): SpaceError =>
  new SpaceError("server_busy", "The space has just passed to another replica. Try again.");

async function countOf<Table extends keyof Tables>(rows: SelectQueryBuilder<Tables, Table, object>): Promise<number> {
  return Number((await rows.select(({ fn }) => fn.countAll().as("count")).executeTakeFirstOrThrow()).count);
}

export class Store {
  readonly folder: string;
  readonly db: Database;
  readonly sealer: Sealer;
  readonly writer: Writer;
  /** Only a replica has these two. */
  readonly lease: Lease | undefined;
  readonly owners: Owners | undefined;
  #release: () => unknown = () => {};
  #isClosed = false;

  static async open(given: string, sharing?: Sharing): Promise<Store> {
    const folder = resolve(given);
    if (!sharing) refuseIfPaired(folder);
    const db = await openDatabase(folder, sharing?.database);
    try {
      return await (sharing ? Store.#share(folder, db, sharing) : Store.#lock(folder, db));
    } catch (error) {
      await db.destroy();
      throw error;
    }
  }

  static async #lock(folder: string, db: Database): Promise<Store> {
    const unlock = (await import("./sqlite.ts")).lockFolder(folder);
    try {
      const store = new Store(folder, db, new Sealer(folder));
      store.#release = unlock;
      return store;
    } catch (error) {
      unlock();
      throw error;
    }
  }

  static async #share(folder: string, db: Database, { database, lease: length = DEFAULT_LEASE }: Sharing) {
    const sealer = await pair(db, folder);
    const { postgres } = await import("./postgres.ts");
    const lease: Lease = new Lease(postgres(database, length / 2), length, () => store.writer.settle());
    const store = new Store(folder, db, sealer, lease);
    store.#release = () => lease.end();
    await lease.begin().catch((error) => lease.end().then(() => Promise.reject(error)));
    return store;
  }

  private constructor(folder: string, db: Database, sealer: Sealer, lease?: Lease) {
    this.folder = folder;
    this.db = db;
    this.sealer = sealer;
    this.lease = lease;
    this.owners = lease && new Owners(db, lease);
    this.writer = new Writer(db, lease);
  }

  /** For a change that may be made twice. It gives the first try's outcome, and after a failure tries on for a while. */
  persist<Value>(change: () => Promise<Value>): Promise<Value> {
    const retry = async (): Promise<void> => {
      for (let tries = 0, isDone = false; tries < RETRIES && !isDone; tries++) {
        await sleep(RETRY_TIME, undefined, { ref: false });
        isDone =
          this.#isClosed ||
          (await change().then(
            () => true,
            () => false,
          ));
      }
    };
    const first = change();
    first.catch(retry);
    return first;
  }

  async addSpace(row: SpaceRow, metadata: Record<string, string>): Promise<void> {
    await this.db.transaction().execute(async (db) => {
      if (this.lease) await this.requireRoom("spaces", row.tenant, 0, db);
      await db.insertInto("spaces").values(row).execute();
      for (const [name, value] of Object.entries(metadata)) {
        await db
          .insertInto("labels")
          .values({ space_id: row.id, name: this.sealer.fingerprint(name), value: this.sealer.fingerprint(value) })
          .execute();
      }
    });
  }

  addSnapshot(row: Tables["snapshots"]): Promise<void> {
    return this.db.transaction().execute(async (db) => {
      await this.requireRoom("snapshots", row.tenant, 0, db);
      await db.insertInto("snapshots").values(row).execute();
    });
  }

  /** `ahead` are being made here. What other replicas are making shows only in the transaction that adds the row. */
  async requireRoom(what: "spaces" | "snapshots", tenant: string, ahead: number, db = this.db): Promise<void> {
    const { spaces: most } = await quotasOf(db, tenant);
    if (most === undefined) return;
    if (db.isTransaction) await takeTurn(db, `agent-spaces quota ${tenant}`);
    const count = await (what === "spaces"
      ? countOf(this.#spacesOf(tenant, db))
      : countOf(db.selectFrom("snapshots").where("tenant", "=", tenant)));
    if (ahead + count >= most)
      throw new SpaceError("quota_exceeded", `This key may have ${most} ${what}. Delete one that is done with.`);
  }

  findSpace(id: string): Promise<SpaceRow | undefined> {
    return this.db.selectFrom("spaces").selectAll().where("id", "=", id).executeTakeFirst();
  }

  async updateSpace(id: string, changes: Partial<SpaceRow>): Promise<void> {
    const update = this.db.updateTable("spaces").set(changes).where("id", "=", id);
    if (!this.lease) await update.execute();
    else if (!(await update.where("owner", "=", this.lease.id).returning("id").executeTakeFirst()))
      throw ownedElsewhere();
  }

  /** For the lists of other replicas. */
  async noteAwake({ id, owner }: Pick<SpaceRow, "id" | "owner">, isAwake: boolean): Promise<void> {
    const update = this.db.updateTable("spaces").set({ awake: Number(isAwake) });
    await update.where("id", "=", id).where("owner", "=", owner).execute();
  }

  /** Its history stays. */
  async removeSpace(id: string): Promise<void> {
    await this.writer.flush();
    await this.db.transaction().execute(async (db) => {
      const removed = await db.deleteFrom("spaces").where("id", "=", id).returning("owner").executeTakeFirst();
      if (removed?.owner && removed.owner !== this.lease?.id) throw ownedElsewhere();
      for (const table of ["labels", "runs", "personal_data"] as const)
        await db.deleteFrom(table).where("space_id", "=", id).execute();
    });
  }

  /** Without those that have expired. */
  listSpaces(tenant: string, { metadata = {}, after, limit, order = "asc" }: SpaceQuery & Page): Promise<SpaceRow[]> {
    let query = this.#spacesOf(tenant).selectAll().orderBy("created_at", order).orderBy("id", order);
    for (const [name, value] of Object.entries(metadata)) {
      const label = this.db.selectFrom("labels").select("space_id").where("name", "=", this.sealer.fingerprint(name));
      query = query.where("id", "in", label.where("value", "=", this.sealer.fingerprint(value)));
    }
    const follows = order === "asc" ? ">" : "<";
    if (after)
      query = query.where((is) => is(is.refTuple("created_at", "id"), follows, is.tuple(after.createdAt, after.id)));
    return (limit === undefined ? query : query.limit(limit)).execute();
  }

  countSpaces(tenant: string): Promise<number> {
    return countOf(this.#spacesOf(tenant));
  }

  /** On all replicas. Nothing on SQLite, where this process knows. */
  countAwake(tenant: string): Promise<number> | undefined {
    return this.lease && countOf(this.#spacesOf(tenant).where("owner", "is not", null).where("awake", "=", 1));
  }

  expiredSpaces(): Promise<SpaceRow[]> {
    return this.db.selectFrom("spaces").selectAll().where("expires_at", "<=", Date.now()).execute();
  }

  async disks(): Promise<string[]> {
    return (await this.db.selectFrom("spaces").select("disk").execute()).map(({ disk }) => disk);
  }

  findRun(spaceId: string, id: string): Promise<RunRow | undefined> {
    return this.db
      .selectFrom("runs")
      .selectAll()
      .where("id", "=", id)
      .where("space_id", "=", spaceId)
      .executeTakeFirst();
  }

  /** With their spaces' tenants. */
  runsThatAre(
    status: "running" | "waiting",
    of: { tenant?: string; spaceId?: string } = {},
  ): Promise<(RunRow & Pick<SpaceRow, "tenant" | "owner">)[]> {
    let query = this.db
      .selectFrom("runs")
      .innerJoin("spaces", "spaces.id", "runs.space_id")
      .where("status", "=", status)
      .where("ended_at", "is", null);
    if (of.tenant !== undefined) query = query.where("tenant", "=", of.tenant);
    if (of.spaceId !== undefined) query = query.where("space_id", "=", of.spaceId);
    return query.selectAll("runs").select(["tenant", "owner"]).orderBy("started_at").execute();
  }

  /** Oldest first: those that follow `after`, or else the latest. */
  async events(spaceId: string, { after, limit, runId }: HistoryQuery): Promise<HistoryEvent[]> {
    let query = this.db.selectFrom("events").selectAll().where("space_id", "=", spaceId);
    if (runId !== undefined) query = query.where("run_id", "=", runId);
    if (limit !== undefined) query = query.limit(limit);
    const rows = await (after === undefined
      ? query.orderBy("id", "desc")
      : query.where("id", ">", after).orderBy("id")
    ).execute();
    if (after === undefined) rows.reverse();
    return rows.map(eventIn);
  }

  async personalData(spaceId: string): Promise<unknown[]> {
    const rows = await this.db
      .selectFrom("personal_data")
      .select("sealed")
      .where("space_id", "=", spaceId)
      .orderBy("id")
      .execute();
    return rows.flatMap(({ sealed }) => this.sealer.open<unknown[]>(sealed));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    try {
      await this.writer.close();
    } finally {
      await this.db.destroy();
      await this.#release();
    }
  }

  #spacesOf(tenant: string, db = this.db) {
    return db
      .selectFrom("spaces")
      .where("tenant", "=", tenant)
      .where((is) => is.or([is("expires_at", "is", null), is("expires_at", ">", Date.now())]));
  }
}
