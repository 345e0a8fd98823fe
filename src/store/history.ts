// The history in a database, which other processes may be writing.
import { EVENT_TYPES, type TenantEvent } from "../protocol/history.ts";
import type { TenantQuery } from "../protocol/queries.ts";
import type { Steps } from "../protocol/steps.ts";
import type { Database } from "./database.ts";
import { type Pruning, pruneTenant } from "./history-pruning.ts";
import { readSteps } from "./history-rollups.ts";
import { eventIn } from "./history-tables.ts";

export class StoredHistory {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  /** Each type is read from its own part of the index, and in one statement, so that all are of one moment. */
  async read(tenant: string, { types = EVENT_TYPES, after, limit }: TenantQuery): Promise<TenantEvent[]> {
    const order = after === undefined ? "desc" : "asc";
    const parts = [...new Set(types)].map((type) => {
      const ofType = this.#db.selectFrom("events").select("id").where("tenant", "=", tenant).where("type", "=", type);
      const page = ofType.where("id", ">", after ?? 0).orderBy("id", order);
      return this.#db.selectFrom(page.limit(limit).as("part")).select("id");
    });
    if (parts.length === 0) return [];
    const ids = parts.reduce((all, part) => all.unionAll(part)).orderBy("id", order);
    const wanted = this.#db.selectFrom("events").where("id", "in", ids.limit(limit));
    const rows = await wanted.select(["id", "space_id", "body"]).orderBy("id").execute();
    return rows.map((row) => Object.assign(eventIn(row), { spaceId: row.space_id }));
  }

  steps(tenant: string, span: number, from: number): Promise<Steps> {
    return readSteps(this.#db, tenant, span, from);
  }

  async tenants(): Promise<string[]> {
    const fresh = this.#db.selectFrom("new_rollups").select("tenant");
    const rows = await this.#db.selectFrom("rollups").select("tenant").union(fresh).execute();
    return rows.map(({ tenant }) => tenant);
  }

  prune(tenant: string, pruning: Pruning): AsyncGenerator<void> {
    return pruneTenant(this.#db, tenant, pruning);
  }
}
