// All the spaces of one process, whoever they belong to, with what they share: a backend, a pool and a data folder.
import { rm } from "node:fs/promises";
import type { Backend, SandboxSpec } from "../../backends/backend.ts";
import { chooseBackend } from "../../backends/choose.ts";
import { SpaceError } from "../../protocol/errors.ts";
import { type SpacesOptions, spacesOptions } from "../../protocol/options.ts";
import { parse } from "../../protocol/parse.ts";
import type { Sharing, SpaceRow, Store } from "../../store/store.ts";
import type { Catalog } from "../../tools/catalog.ts";
import { Disks } from "../durable/disks.ts";
import { recoverRuns } from "../durable/recover.ts";
import type { Replica } from "../durable/replica.ts";
import { openStored } from "../durable/stored-space.ts";
import { startupPart } from "../guest/environment.ts";
import { Guest } from "../guest/guest.ts";
import type { ServiceKind } from "../guest/service.ts";
import { Chronicle } from "../history/chronicle.ts";
import { type Functions, readOptions, type Settings, type SpaceOptions } from "../settings.ts";
import type { Space } from "../space.ts";
import { Pool } from "./pool.ts";
import { Snapshots } from "./snapshots.ts";
import { type Papers, Tenancy } from "./tenancy.ts";

export type Grounds = { store?: Store; disks?: Disks; snapshots: Snapshots };

/** A door's way to make a restored space's options anew, from the request that it stored with it. */
export type Revive = (space: { id: string; tenant: string; request: unknown }) => SpaceOptions | Promise<SpaceOptions>;

const DEFAULT_POOL = 2;
export const DEFAULT_MAX_SPACES = 2000;
const DEFAULT_SLEEP_AFTER = 5 * 60_000;
const SWEEP_INTERVAL = 60_000;

export class Fleet {
  readonly backend: Backend;
  readonly pool: Pool;
  readonly chronicle: Chronicle;
  readonly sleepAfter: number;
  /** The spaces that are in memory, awake or asleep. */
  readonly present = new Map<string, Tenancy>();
  readonly #maxSpaces: number;
  readonly #data: string | undefined;
  readonly #revive: Revive | undefined;
  readonly #sharing: Sharing | undefined;
  readonly #guests = new Set<Guest>();
  #startingGuests = 0;
  /** Spaces that are being made, restored or removed, by their ids where those are known. */
  readonly #changing = new Map<unknown, Promise<unknown>>();
  #grounds: Promise<Grounds> | undefined;
  #store: Store | undefined;
  #disks: Disks | undefined;
  #replica: Replica | undefined;
  #sweeper: NodeJS.Timeout | undefined;
  #closed: Promise<void> | undefined;

  constructor(options: SpacesOptions = {}, revive?: Revive, sharing?: Sharing) {
    const checked = parse(spacesOptions, options, "options");
    const { pool = DEFAULT_POOL, data, maxSpaces, sleepAfter } = checked;
    this.backend = chooseBackend(checked);
    this.pool = new Pool(pool);
    this.chronicle = new Chronicle(this, checked.retention);
    this.sleepAfter = sleepAfter ?? DEFAULT_SLEEP_AFTER;
    this.#maxSpaces = maxSpaces ?? DEFAULT_MAX_SPACES;
    this.#data = data;
    this.#revive = revive;
    this.#sharing = sharing;
    if (pool > 0) setImmediate(() => void this.#prime()).unref();
  }

  /** Opens the data folder at first use, and after a failure tries again. */
  grounds(): Promise<Grounds> {
    if (this.#closed) throw new SpaceError("space_closed", "This Spaces is closed. Make another with createSpaces().");
    this.#grounds ??= this.#openGrounds().catch((error) => {
      this.#grounds = undefined;
      throw error;
    });
    return this.#grounds;
  }

  admit(papers: Papers, start: (tenancy: Tenancy) => Promise<void>): Promise<Space> {
    const admit = async (): Promise<Space> => {
      const tenancy = await Tenancy.open(this, await this.grounds(), papers);
      await start(tenancy);
      if (this.#closed) await tenancy.close();
      await this.grounds();
      return (await this.#place(tenancy)).space;
    };
    return this.#track(papers, admit());
  }

  /** Restores it if it is only on disk. Nothing if there is none, or it is another's. */
  async find(tenant: string, id: string, functions: Functions = {}): Promise<Tenancy | undefined> {
    const { store } = await this.grounds();
    while (this.#changing.has(id)) await this.#changing.get(id)?.catch(() => {}); // Its own caller hears of that.
    store?.lease?.require();
    const present = this.present.get(id);
    if (!present) return store && this.#track(id, this.#restore(store, tenant, id, functions));
    if (present.tenant !== tenant) return undefined;
    if (Object.keys(functions).length > 0) await present.equip(functions);
    return present;
  }

  /** From the pool, unless it is to have the files of a space that slept. */
  async startGuest(
    settings: Settings,
    catalog: Catalog,
    { disk, initialFiles }: { disk?: string } & Pick<SandboxSpec, "initialFiles">,
  ): Promise<Guest> {
    if (this.#guests.size + this.#startingGuests >= this.#maxSpaces) {
      throw new SpaceError(
        "too_many_spaces",
        `${this.#maxSpaces} spaces are awake. Close those that are done, or raise maxSpaces.`,
      );
    }
    this.#startingGuests++;
    try {
      const plan = await this.backend.plan({ ...settings.sandbox, initialFiles, disk: this.#disks?.placeOf(disk) });
      this.#store?.lease?.require();
      // Only now is it certain which backend runs, and the first renewal may be yet to come.
      this.#replica?.deadMan.arm();
      const startupEnv = startupPart(settings.env);
      const guest = await (disk ? Guest.start(plan, startupEnv, []) : this.pool.take(plan, startupEnv, catalog.names));
      this.#guests.add(guest);
      void guest.ended.then(() => this.#guests.delete(guest));
      return guest;
    } finally {
      this.#startingGuests--;
    }
  }

  noteUse(kind: ServiceKind): void {
    this.pool.noteUse(kind);
  }

  /** Where a space's own skills last, if they do. */
  skillsOf(id: string): string | undefined {
    return this.#store && `${this.#store.folder}/skills/${id}`;
  }

  forget(id: string): void {
    this.present.delete(id);
  }

  presentOf(tenant: string): Tenancy[] {
    return [...this.present.values()].filter((tenancy) => tenancy.tenant === tenant);
  }

  /** Whether it is in memory, or on its way in or out. */
  has(id: string): boolean {
    return this.present.has(id) || this.#changing.has(id);
  }

  /** Puts a space to sleep, and lets any replica take it. */
  async handOver(id: string): Promise<void> {
    while (this.#changing.has(id)) await this.#changing.get(id)?.catch(() => {}); // Its own caller hears of that.
    const handOver = async (): Promise<void> => {
      await this.present.get(id)?.suspend();
      await this.#store?.writer.flush();
      await this.#store?.owners?.release({ table: "spaces", id });
    };
    return this.leave(id, handOver());
  }

  /** Nobody can restore a space while it is being removed. */
  leave(id: string, removing: Promise<void>): Promise<void> {
    return this.#track(id, removing);
  }

  /** The row goes first: files that a crash leaves behind are swept at the next start. */
  async erase({ id, disk }: Pick<SpaceRow, "id" | "disk">): Promise<void> {
    if (!this.#store) return;
    await this.#store.removeSpace(id);
    await rm(this.skillsOf(id) as string, { recursive: true, force: true });
    if (disk) await this.#disks?.remove(disk);
  }

  close(): Promise<void> {
    const close = async (): Promise<void> => {
      clearInterval(this.#sweeper);
      const grounds = await this.#grounds?.catch(() => undefined); // Then nothing is open.
      await Promise.allSettled(this.#changing.values());
      await Promise.allSettled([
        this.pool.close(),
        this.chronicle.close(grounds?.store),
        ...Array.from([...this.present.values()], (tenancy) => tenancy.suspend()),
      ]);
      await Promise.allSettled(this.#changing.values());
      clearInterval(this.#sweeper);
      await this.#replica?.close();
      grounds?.snapshots.close();
      await grounds?.store?.close();
    };
    this.#closed ??= close();
    return this.#closed;
  }

  /** A replica may have lost its lease while the space was on its way. */
  async #place(tenancy: Tenancy): Promise<Tenancy> {
    try {
      tenancy.requireOwned();
    } catch (error) {
      await tenancy.suspend().catch(() => {}); // The loss is the cause.
      throw error;
    }
    this.present.set(tenancy.space.id, tenancy);
    return tenancy;
  }

  #track<Value>(key: unknown, change: Promise<Value>): Promise<Value> {
    const tracked = change.finally(() => this.#changing.delete(key));
    this.#changing.set(key, tracked);
    return tracked;
  }

  async #restore(store: Store, tenant: string, id: string, given: Functions): Promise<Tenancy | undefined> {
    const found = await store.findSpace(id);
    const row = found?.tenant === tenant && (this.#replica ? await this.#replica.takeOver(id) : found);
    if (!row || (row.expires_at ?? Infinity) <= Date.now()) return undefined;
    const stored = openStored(store, row);
    const revived = this.#revive && readOptions(await this.#revive({ id, tenant, request: stored.request }));
    const lasting = revived ? { ...revived.lasting, metadata: stored.lasting.metadata } : stored.lasting;
    const functions = { ...revived?.functions, ...given };
    const papers = { ...stored, lasting, tenant, functions, row, personalData: await store.personalData(id) };
    return this.#place(await Tenancy.open(this, await this.grounds(), papers));
  }

  async #openGrounds(): Promise<Grounds> {
    this.chronicle.start();
    if (this.#data === undefined) return { snapshots: new Snapshots(undefined) };
    const store = await (await import("../../store/store.ts")).Store.open(this.#data, this.#sharing);
    const grounds = { store, snapshots: new Snapshots(store), disks: new Disks(store, this.backend) };
    this.#store = store;
    this.#disks = grounds.disks;
    try {
      if (store.lease) this.#replica = new (await import("../durable/replica.ts")).Replica(this, grounds);
      else {
        await recoverRuns(store);
        await Promise.all([grounds.snapshots.sweep(), grounds.disks.sweep()]);
        await this.#sweep(store);
      }
    } catch (error) {
      await store.close();
      throw error;
    }
    this.#sweeper = setInterval(() => this.#sweep(store).catch(() => {}), SWEEP_INTERVAL).unref(); // The next one tries again.
    return grounds;
  }

  /** Those that are present have timers of their own. */
  async #sweep(store: Store): Promise<void> {
    for (const row of await store.expiredSpaces())
      if (!this.has(row.id) && (!row.owner || row.owner === store.lease?.id)) await this.leave(row.id, this.erase(row));
  }

  /** A space that is being made will fill the pool with its own kind. A failure is reported to the next one. */
  async #prime(): Promise<void> {
    try {
      await this.grounds();
      const plan = await this.backend.plan({ mounts: [], limits: {}, disk: this.#disks?.placeOf() });
      if (this.#changing.size === 0 && this.#guests.size === 0) this.pool.prime(plan);
    } catch {}
  }
}
