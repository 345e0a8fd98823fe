// The history of all of a fleet's spaces as one stream for each tenant, with what it adds up to.
import { setImmediate as nextTurn } from "node:timers/promises";
import { History } from "../../gate/history/history.ts";
import { Shield } from "../../gate/shield/shield.ts";
import type { TenantEvent } from "../../protocol/history.ts";
import { InOrder } from "../../protocol/in-order.ts";
import { parse } from "../../protocol/parse.ts";
import { type Retention, retentionSchema, type TenantQuery } from "../../protocol/queries.ts";
import type { Rollup } from "../../protocol/rollup.ts";
import type { Skill } from "../../protocol/skills.ts";
import { type Stats, type StatsQuery, statsQuery } from "../../protocol/stats.ts";
import type { StoredHistory } from "../../store/history.ts";
import type { Store } from "../../store/store.ts";
import { eventRow } from "../durable/rows.ts";
import type { Fleet } from "../fleet/fleet.ts";
import { MemoryHistory } from "./memory-history.ts";
import { summarize, totalsOf } from "./summarize.ts";

/** Soon enough for a program that does not run for long. */
const FIRST_PRUNING = 2000;
const PRUNING_INTERVAL = 60_000;
/** How long closing may go on with it. */
const LAST_PRUNING = 100;
const NO_SPACE = "";

/** A space as the chronicle knows it. `busyRuns` are in progress, or have an approval pending. */
type Followed = { tenant: string; history: History; isStored: boolean; busyRuns(): string[] };

/** With all that this process has recorded so far. */
async function historyIn(store: Store): Promise<StoredHistory> {
  const [{ StoredHistory }] = await Promise.all([import("../../store/history.ts"), store.writer.flush()]);
  return new StoredHistory(store.db);
}

export class Chronicle {
  readonly #fleet: Fleet;
  readonly #retention: Retention;
  readonly #memory = new MemoryHistory();
  readonly #followed = new Set<Followed>();
  readonly #revisions = new Map<string, History["revision"]>();
  #timer: NodeJS.Timeout | undefined;
  readonly #prunings = new InOrder();
  #hasPruned = false;
  #isClosed = false;

  constructor(fleet: Fleet, retention = retentionSchema.parse({})) {
    this.#fleet = fleet;
    this.#retention = retention;
  }

  /**
   * A tenant's events, oldest first: those that follow the id `after`, or else the latest. Closed spaces count too.
   * No event appears later with a lower id, so the last id of a page is a cursor that misses nothing.
   */
  async read(tenant: string, query: TenantQuery): Promise<TenantEvent[]> {
    return (await this.#current()).read(tenant, query);
  }

  async stats(tenant: string, query: StatsQuery = {}): Promise<Stats> {
    const { period } = parse(statsQuery, query, "stats options");
    const summary = await summarize(await this.#current(), tenant, { period, maxAge: this.#retention.maxAge });
    const { store } = await this.#fleet.grounds();
    const present = this.#fleet.presentOf(tenant);
    const awake = (await store?.countAwake(tenant)) ?? present.filter(({ info }) => info.state === "awake").length;
    const spaces = (await store?.countSpaces(tenant)) ?? present.length;
    return { spaces, awake, warm: this.#fleet.pool.warm, ...summary };
  }

  /** Counts of all time, which pruning never lowers. With a shared database they are those of all replicas. */
  async totals(tenant: string): Promise<Rollup> {
    return totalsOf(await this.#current(), tenant);
  }

  /** Those that have any history. */
  async tenants(): Promise<string[]> {
    return (await this.#current()).tenants();
  }

  /** Its count changes when this process records what a tenant could learn from. A search is that only once a run ends. */
  revisionOf(tenant: string): History["revision"] {
    const revision = this.#revisions.get(tenant) ?? { count: 0 };
    this.#revisions.set(tenant, revision);
    return revision;
  }

  /** For a skill that a server saves with no space. */
  async recordSave(tenant: string, skill: Skill): Promise<void> {
    const { store } = await this.#fleet.grounds();
    const history = new History(NO_SPACE, new Shield());
    history.recordSave(skill);
    store?.writer.add(({ events }) =>
      events.push(...history.take(0).map((event) => eventRow({ tenant, spaceId: NO_SPACE }, event))),
    );
  }

  /** Takes in a space's events, unless the store does. Gives what to call once the space has ended. */
  follow(space: Followed): () => void {
    const leave = space.isStored ? undefined : this.#memory.follow(space.tenant, space.history);
    space.history.revision = this.revisionOf(space.tenant);
    this.#followed.add(space);
    return () => {
      this.#followed.delete(space);
      leave?.();
    };
  }

  /** Prunes from now on. */
  start(delay = FIRST_PRUNING): void {
    if (this.#isClosed) return;
    clearTimeout(this.#timer);
    // What fails is tried again the next time.
    const again = (): void => this.start(PRUNING_INTERVAL);
    this.#timer = setTimeout(() => this.prune().then(again, again), delay).unref();
  }

  /** Removes what is past its retention, in batches between which runs go on. */
  prune(): Promise<void> {
    return this.#prunings.add(async () => {
      const { store } = await this.#fleet.grounds();
      // One replica does it for all, until its lease ends. Each does it once, since it may bring a new retention.
      const pruner = await store?.owners?.take({ table: "claims", id: "pruning" });
      if (pruner?.id !== store?.lease?.id && this.#hasPruned) return;
      await this.#prune(await this.#current(), () => this.#isClosed);
    });
  }

  /** A data folder that only brief programs open would otherwise never be pruned. */
  async close(store: Store | undefined): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    await this.#prunings.settled;
    if (!store || store.lease || this.#hasPruned) return;
    const history = await historyIn(store);
    const end = Date.now() + LAST_PRUNING;
    await this.#prune(history, () => Date.now() > end);
  }

  async #prune(history: MemoryHistory | StoredHistory, mustStop: () => boolean): Promise<void> {
    const spared = (): string[] => [...this.#followed].flatMap((space) => space.busyRuns());
    for (const tenant of await history.tenants()) {
      for await (const _ of history.prune(tenant, { ...this.#retention, spared })) {
        if (mustStop()) return;
        await nextTurn();
      }
    }
    this.#hasPruned = true;
  }

  async #current(): Promise<MemoryHistory | StoredHistory> {
    const { store } = await this.#fleet.grounds();
    return store ? historyIn(store) : this.#memory;
  }
}
