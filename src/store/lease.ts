// A replica's right to own spaces: a row that it keeps renewing, and that any other deletes once it has expired.
// Deleting the row frees all that it owned, and from then on the database refuses its writes.
import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import type { Database } from "./database.ts";

/** The replicas' own clocks only ever measure lengths of time. */
export const NOW = sql<number>`(extract(epoch from clock_timestamp()) * 1000)::bigint`;

const RENEWALS = 10;
/** Of a lease, the part for which its holder goes on. The rest is for its processes to end. */
const HELD_PART = 0.8;
/** After an outage, the others get this part of a lease to come back and store what they have. */
const COURTESY = 0.3;

/** What a replica is told that writes after others have given it up. */
export class Expelled extends SpaceError {
  constructor() {
    super("server_busy", "This replica was away for longer than its lease, and has lost its spaces. Try again.");
  }
}

type Events = {
  renewed: [];
  /** It must stop all work at once. It gets a new id when the promises that it adds have settled. */
  lapsed: [stopping: Promise<unknown>[], cause: string];
  joined: [];
  /** This one has deleted their rows. */
  expelled: [ids: string[]];
  /** `others` is as it was at this time or later. */
  listed: [askedAt: number];
};

export class Lease extends EventEmitter<Events> {
  /** A new one after each lapse. */
  id = "";
  readonly length: number;
  /** The ids of the other replicas, at the last renewal. */
  others = new Set<string>();
  readonly #db: Database;
  readonly #settle: () => Promise<void>;
  readonly #closing = new AbortController();
  #address: string | null = null;
  #renewedAt: [steady: number, wall: number] | undefined;
  #stopping: Promise<unknown>[] = [];
  #inTouchSince = Infinity;
  #fault: string | undefined;
  #timer: NodeJS.Timeout | undefined;
  #renewing: Promise<void> | undefined;

  /** `db` is its own, so that no other query holds up a renewal. `settle` ends the writes of a lapsed lease. */
  constructor(db: Database, length: number, settle: () => Promise<void>) {
    super();
    this.#db = db;
    this.length = length;
    this.#settle = settle;
  }

  async begin(): Promise<void> {
    await this.#join();
    await this.#list();
    this.#renewing = this.#keepRenewing();
  }

  /** It reads the clock, since a process that thaws may do work before its timers fire. */
  get isHeld(): boolean {
    if (this.#renewedAt && this.left <= 0) this.#lapse();
    return this.#renewedAt !== undefined;
  }

  /** With an `id`, it must also have been held ever since it had that one. */
  require(id = this.id): void {
    if (!this.isHeld) throw new SpaceError("server_busy", `This replica has lost its lease. ${this.#cause} Try again.`);
    if (id !== this.id) throw new Expelled();
  }

  async advertise(address: string): Promise<void> {
    this.#address = address;
    await this.#db.updateTable("replicas").set({ address }).where("id", "=", this.id).execute();
  }

  /**
   * Begins a transaction of writes, which this replica numbers. False if that one was committed before, and only the
   * answer was lost. The row stays locked, so nobody can expel the replica before the commit.
   */
  async admit(inside: Database, batch: number): Promise<boolean> {
    const { id } = this;
    const counted = inside.updateTable("replicas").set({ batch }).where("id", "=", id).where("batch", "<", batch);
    if (await counted.returning("id").executeTakeFirst()) return true;
    if (await inside.selectFrom("replicas").select("id").where("id", "=", id).executeTakeFirst()) return false;
    throw new Expelled();
  }

  /** Frees all that it owns at once. */
  async end(): Promise<void> {
    this.#closing.abort();
    await this.#renewing;
    clearTimeout(this.#timer);
    this.#renewedAt = undefined;
    await this.#leave().catch(() => {}); // Then it expires.
    await this.#db.destroy();
  }

  /** The milliseconds for which it may go on. Both clocks count, as a suspended machine stops its steady one. */
  get left(): number {
    const [steady = 0, wall = 0] = this.#renewedAt ?? [];
    return this.length * HELD_PART - Math.max(performance.now() - steady, Date.now() - wall);
  }

  get #cause(): string {
    return this.#fault ?? "It was too slow to renew it.";
  }

  async #keepRenewing(): Promise<void> {
    const { signal } = this.#closing;
    while (await sleep(this.length / RENEWALS, true, { signal, ref: false }).catch(() => false)) {
      try {
        await (this.isHeld ? this.#renew() : this.#rejoin());
        this.#inTouchSince = Math.min(this.#inTouchSince, performance.now());
        this.#fault = undefined;
        await this.#list();
      } catch (error) {
        this.#inTouchSince = Infinity;
        this.#fault = messageOf(error);
      }
    }
  }

  /** The time counts from before the query, so it runs out here before it does in the database. */
  async #extend(query: (expiresAt: typeof NOW) => Promise<boolean>): Promise<void> {
    const askedAt: [number, number] = [performance.now(), Date.now()];
    if (!(await query(sql`${NOW} + ${this.length}`))) return this.#lapse();
    this.#renewedAt = askedAt;
    const watch = (): void => {
      clearTimeout(this.#timer);
      if (this.isHeld) this.#timer = setTimeout(watch, this.left).unref();
    };
    watch();
    this.emit("renewed");
  }

  #renew(): Promise<void> {
    return this.#extend(async (expires_at) => {
      const renewal = this.#db.updateTable("replicas").set({ expires_at }).where("id", "=", this.id);
      return (await renewal.returning("id").executeTakeFirst()) !== undefined && this.isHeld;
    });
  }

  async #join(): Promise<void> {
    await this.#extend(async (expires_at) => {
      const id = newId("replica");
      await this.#db.insertInto("replicas").values({ id, address: this.#address, expires_at, batch: 0 }).execute();
      this.id = id;
      return true;
    });
    this.emit("joined");
  }

  async #rejoin(): Promise<void> {
    await Promise.allSettled(this.#stopping.splice(0));
    await this.#settle();
    await this.#leave();
    await this.#join();
  }

  #leave(): Promise<unknown> {
    return this.#db.deleteFrom("replicas").where("id", "=", this.id).execute();
  }

  #lapse(): void {
    if (!this.#renewedAt) return;
    this.#renewedAt = undefined;
    this.#inTouchSince = Infinity;
    this.emit("lapsed", this.#stopping, this.#cause);
  }

  async #list(): Promise<void> {
    const askedAt = performance.now();
    const others = this.#db.selectFrom("replicas").where("id", "!=", this.id);
    const rows = await others.select(["id", sql<boolean>`expires_at < ${NOW}`.as("hasExpired")]).execute();
    this.others = new Set(rows.map(({ id }) => id));
    this.emit("listed", askedAt);
    if (askedAt - this.#inTouchSince < this.length * COURTESY || !rows.some(({ hasExpired }) => hasExpired)) return;
    // One that froze inside a transaction keeps its lock until the database ends that.
    const expired = others.select("id").where("expires_at", "<", NOW).forUpdate().skipLocked();
    const gone = await this.#db.deleteFrom("replicas").where("id", "in", expired).returning("id").execute();
    if (gone.length === 0) return;
    this.emit(
      "expelled",
      gone.map(({ id }) => id),
    );
    await this.#list();
  }
}
