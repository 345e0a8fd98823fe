// A data folder that this process has to itself, and the queries on its spaces.
import { mkdirSync } from "node:fs";
import { resolve } from "node:path";
import type { HistoryEvent } from "../protocol/history.ts";
import type { HistoryQuery, Page, SpaceQuery } from "../protocol/queries.ts";
import { decodeValue } from "../protocol/values.ts";
import { type Database, openDatabase } from "./database.ts";
import type { Tables } from "./schema.ts";
import { Sealer } from "./sealer.ts";
import { lockFolder } from "./sqlite.ts";
import { Writer } from "./writer.ts";

export type SpaceRow = Tables["spaces"];
export type RunRow = Tables["runs"];

export class Store {
  readonly folder: string;
  readonly db: Database;
  readonly sealer: Sealer;
  readonly writer: Writer;
  readonly #unlock: () => void;

  static async open(given: string, url?: string): Promise<Store> {
    const folder = resolve(given);
    const db = await openDatabase(folder, url);
    try {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      return new Store(folder, db);
    } catch (error) {
      await db.destroy();
      throw error;
    }
  }

  private constructor(folder: string, db: Database) {
    this.#unlock = lockFolder(folder);
    this.folder = folder;
    this.db = db;
    try {
      this.sealer = new Sealer(folder);
    } catch (error) {
      this.#unlock();
      throw error;
    }
    this.writer = new Writer(db);
  }

  async addSpace(row: SpaceRow, metadata: Record<string, string>): Promise<void> {
    await this.db.transaction().execute(async (db) => {
      await db.insertInto("spaces").values(row).execute();
      for (const [name, value] of Object.entries(metadata)) {
        await db
          .insertInto("labels")
          .values({ space_id: row.id, name: this.sealer.fingerprint(name), value: this.sealer.fingerprint(value) })
          .execute();
      }
    });
  }

  findSpace(id: string): Promise<SpaceRow | undefined> {
    return this.db.selectFrom("spaces").selectAll().where("id", "=", id).executeTakeFirst();
  }

  async updateSpace(id: string, changes: Partial<SpaceRow>): Promise<void> {
    await this.db.updateTable("spaces").set(changes).where("id", "=", id).execute();
  }

  /** Its history stays. */
  async removeSpace(id: string): Promise<void> {
    await this.writer.flush();
    await this.db.transaction().execute(async (db) => {
      await db.deleteFrom("spaces").where("id", "=", id).execute();
      for (const table of ["labels", "runs", "personal_data"] as const)
        await db.deleteFrom(table).where("space_id", "=", id).execute();
    });
  }

  /** Oldest first, without those that have expired. */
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

  async countSpaces(tenant: string): Promise<number> {
    const counted = this.#spacesOf(tenant).select(({ fn }) => fn.countAll().as("count"));
    return Number((await counted.executeTakeFirstOrThrow()).count);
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
  ): Promise<(RunRow & { tenant: string })[]> {
    let query = this.db
      .selectFrom("runs")
      .innerJoin("spaces", "spaces.id", "runs.space_id")
      .where("status", "=", status);
    if (of.tenant !== undefined) query = query.where("tenant", "=", of.tenant);
    if (of.spaceId !== undefined) query = query.where("space_id", "=", of.spaceId);
    return query.selectAll("runs").select("tenant").orderBy("started_at").execute();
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
    return rows.map(
      ({ id, body }) =>
        ({ id, ...(decodeValue({ json: body, tagged: true }) as Omit<HistoryEvent, "id">) }) as HistoryEvent,
    );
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
    try {
      await this.writer.close();
    } finally {
      await this.db.destroy();
      this.#unlock();
    }
  }

  #spacesOf(tenant: string) {
    return this.db
      .selectFrom("spaces")
      .where("tenant", "=", tenant)
      .where((is) => is.or([is("expires_at", "is", null), is("expires_at", ">", Date.now())]));
  }
}
