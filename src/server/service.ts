// What every door does alike: it knows a key, and makes, finds and lists that key's spaces within its quotas.
import { SpaceError } from "../protocol/errors.ts";
import { type ForkOptions, type ResolvedLimits, resolveLimits, type SpacesOptions } from "../protocol/options.ts";
import { parse } from "../protocol/parse.ts";
import type { Page, SpaceInfo, SpaceQuery } from "../protocol/queries.ts";
import { openStored } from "../spaces/durable/stored-space.ts";
import { Fleet, type Revive } from "../spaces/fleet/fleet.ts";
import type { SpaceOptions } from "../spaces/settings.ts";
import type { Space } from "../spaces/space.ts";
import { createIn, listIn, Spaces } from "../spaces/spaces.ts";
import type { Sharing, Store } from "../store/store.ts";
import type { Tools } from "../tools/tool.ts";
import { Blueprints, type DoorData, type DoorTools, type Kept } from "./blueprints.ts";
import type { Exchange } from "./context.ts";
import { type Caller, Keyring } from "./keyring.ts";
import { atMost, leaveOut, refuse } from "./narrow/excess.ts";
import { withOwnToolsOnly } from "./narrow/tools.ts";
import { defaultMaxSpaces } from "./open-files.ts";
import type { Replicas } from "./replicas/replicas.ts";
import { metadataSchema, type SpaceRequest } from "./space-request.ts";

export type ServiceOptions = SpacesOptions & { data: string; allowPackages?: boolean; sharing?: Sharing };

/** How often the spaces that sleep, and that nobody has asked for meanwhile, leave memory. */
const SHELVING_INTERVAL = 10 * 60_000;

/** Says when a space has left memory, however that came about. */
class WatchedFleet extends Fleet {
  onLeft: (kept: Kept) => void = () => {};

  override forget(id: string): void {
    const tenancy = this.present.get(id);
    super.forget(id);
    if (tenancy) this.onLeft(tenancy.request as Kept);
  }
}

export class SpaceService {
  readonly fleet: Fleet;
  /** The server's configuration, which every space gets. */
  readonly options: SpaceOptions;
  /** The most that any space may have. */
  readonly limits: ResolvedLimits;
  /** The requests that are being answered. */
  readonly exchanges = new Set<Exchange>();
  store!: Store;
  /** Only on PostgreSQL. */
  replicas: Replicas | undefined;
  #keyring!: Keyring;
  readonly #blueprints: Blueprints;
  /** By tenant, the spaces that are being made. */
  readonly #making = new Map<string, number>();
  readonly #stopping = new AbortController();
  /** Since the last shelving. */
  #asked = new WeakSet<Space>();
  readonly #shelving = setInterval(() => this.shelve().catch(() => {}), SHELVING_INTERVAL).unref(); // The next tries again.

  static async open(options: SpaceOptions, given: ServiceOptions): Promise<SpaceService> {
    const service = new SpaceService(withOwnToolsOnly(options), given);
    service.store = (await service.fleet.grounds()).store as Store;
    service.#keyring = new Keyring(service.store.db, (caller) => service.#expel(caller));
    const { lease, owners } = service.store;
    if (lease && owners)
      service.replicas = new (await import("./replicas/replicas.ts")).Replicas(service, lease, owners);
    return service;
  }

  private constructor(options: SpaceOptions, { allowPackages = false, sharing, ...fleetOptions }: ServiceOptions) {
    this.options = options;
    this.limits = resolveLimits(options.limits);
    const revive: Revive = ({ tenant, request }) => this.#blueprints.optionsFor(tenant, request as Kept, leaveOut);
    const maxSpaces = fleetOptions.maxSpaces ?? defaultMaxSpaces(fleetOptions.pool);
    const fleet = new WatchedFleet({ ...fleetOptions, maxSpaces }, revive, sharing);
    fleet.onLeft = (kept) =>
      this.#blueprints.release(kept, () => [...fleet.present.values()].some(({ request }) => request === kept));
    this.fleet = fleet;
    this.#blueprints = new Blueprints({ options, sleepAfter: fleet.sleepAfter, allowPackages }, fleetOptions.data);
  }

  /** Aborts when the server begins to stop. A stream that only listens should end then. */
  get stopping(): AbortSignal {
    return this.#stopping.signal;
  }

  addDoor<Data>(name: string, tools: DoorTools<Data>): void {
    this.#blueprints.doors.set(name, tools);
  }

  /** Whose a key is, without counting a request. */
  async recognize(key: string | undefined): Promise<Caller | undefined> {
    return key ? this.#keyring.byKey(key) : undefined;
  }

  /** Throws `unauthorized` or `rate_limited`. */
  async authenticate(key: string | undefined, exchange: Exchange): Promise<Caller> {
    const caller = await this.recognize(key);
    if (caller) return this.admit(caller, exchange);
    const problem = key ? "The API key is wrong, or was revoked." : "The request has no API key.";
    throw new SpaceError("unauthorized", `${problem} Send one as "Authorization: Bearer KEY".`);
  }

  /** Counts the request once, and cuts it off if the key is revoked meanwhile. */
  async admit(caller: Caller, exchange: Exchange): Promise<Caller> {
    if (exchange.caller === caller) return caller;
    exchange.caller = caller;
    await caller.countRequest(this.replicas && this.store.db);
    return caller;
  }

  /** For a door with tokens of its own, which checks one and then calls `admit`. Nothing once the key is revoked. */
  async ownerOf(spaceId: string): Promise<Caller | undefined> {
    const tenant = this.fleet.present.get(spaceId)?.tenant ?? (await this.store.findSpace(spaceId))?.tenant;
    return tenant === undefined ? undefined : this.#keyring.byTenant(tenant);
  }

  /** Throws `forbidden` if the request would widen the server's configuration, and `quota_exceeded`. */
  create(caller: Caller, request: SpaceRequest, doors: DoorData = {}): Promise<Space> {
    return this.#withinQuota(caller, async () => {
      const { files, ...lasting } = request;
      const kept = { request: lasting, doors };
      try {
        const options = await this.#blueprints.optionsFor(caller.tenant, kept, refuse, files);
        return await createIn(this.fleet, caller.tenant, options, kept);
      } catch (error) {
        this.#blueprints.release(kept, () => false);
        throw error;
      }
    });
  }

  /** The options of a space that asks for nothing. */
  defaultsFor({ tenant }: Caller): Promise<SpaceOptions> {
    return this.#blueprints.optionsFor(tenant, { request: {}, doors: {} }, refuse);
  }

  /** Use this and not `space.fork()`, which knows no quota. */
  async fork(caller: Caller, space: Space, options: ForkOptions = {}): Promise<Space> {
    const metadata = options.metadata && {
      ...parse(metadataSchema, options.metadata, "metadata"),
      ...this.options.metadata,
    };
    return this.#withinQuota(caller, () => space.fork({ ...options, metadata }));
  }

  /** Throws `space_not_found`, for another key's space too. */
  async find(caller: Caller, id: string): Promise<Space> {
    const found = await this.fleet.find(caller.tenant, id);
    if (!found)
      throw new SpaceError(
        "space_not_found",
        `No open space has the id ${JSON.stringify(id.slice(0, 100))}. List the spaces for those that do.`,
      );
    this.#asked.add(found.space);
    return found.space;
  }

  /** Otherwise memory would grow with every space that was ever used. The next request restores one from the store. */
  async shelve(): Promise<void> {
    const asked = this.#asked;
    this.#asked = new WeakSet();
    for (const tenancy of [...this.fleet.present.values()]) {
      const { space } = tenancy;
      // Contexts are not stored.
      if (asked.has(space) || (await space.contexts.list()).length > 0) continue;
      // During the walk, it may have left and been restored.
      const isIdle = tenancy.info.state === "asleep" && this.fleet.present.get(space.id) === tenancy;
      if (isIdle && !this.#asked.has(space)) await this.fleet.handOver(space.id);
    }
  }

  /** Gives a space these tools beside the server's, in place of those from doors, until the server restarts. */
  async equip(caller: Caller, space: Space, tools: Tools): Promise<void> {
    const kept = (await this.#kept(space.id)) as Kept;
    await this.fleet.find(caller.tenant, space.id, { tools: this.#blueprints.toolsFor(kept, [tools], refuse) });
  }

  /** What a door keeps with a space, whoever's it is. It does not bring the space into memory. */
  async doorData<Data>(spaceId: string, door: string): Promise<Data | undefined> {
    return (await this.#kept(spaceId))?.doors[door] as Data | undefined;
  }

  /** Oldest first. */
  list(caller: Caller, query: SpaceQuery & Page = {}): Promise<SpaceInfo[]> {
    return listIn(this.fleet, caller.tenant, query);
  }

  /** Also one that the server's present configuration cannot bring back. */
  async remove(caller: Caller, id: string): Promise<void> {
    const space = await this.find(caller, id).catch(async (error) => {
      const row = error.code === "space_not_found" ? undefined : await this.store.findSpace(id);
      if (row?.tenant !== caller.tenant || this.fleet.present.has(id)) throw error;
      await this.fleet.leave(id, this.fleet.erase(row));
    });
    await space?.close();
  }

  /** The key's approvals, snapshots and figures. */
  viewOf(caller: Caller): Pick<Spaces, "approvals" | "snapshots" | "deleteSnapshot" | "stats" | "insights"> {
    const { replicas } = this;
    const view = new Spaces(this.fleet, caller.tenant);
    if (replicas) view.approvals = () => replicas.approvals(caller.tenant);
    return view;
  }

  /** A run's own `timeout` may pass its space's, but not the server's. Throws `forbidden`. */
  checkTimeout(timeout: number | undefined): void {
    if (timeout !== undefined) atMost("timeout", timeout, this.limits.timeout, refuse);
  }

  /** Before work that could not be finished. */
  requireRunning(): void {
    if (this.stopping.aborted)
      throw new SpaceError("server_busy", "The server is stopping. Try again once it is back.");
    this.store.lease?.require();
  }

  beginStopping(): void {
    this.#stopping.abort();
  }

  /** Runs are interrupted, and spaces stay in the data folder. */
  async close(): Promise<void> {
    clearInterval(this.#shelving);
    this.#keyring.close();
    await this.fleet.close();
  }

  async #kept(spaceId: string): Promise<Kept | undefined> {
    const present = this.fleet.present.get(spaceId);
    if (present) return present.request as Kept;
    const row = await this.store.findSpace(spaceId);
    return row && (openStored(this.store, row).request as Kept);
  }

  async #withinQuota({ tenant, quotas }: Caller, make: () => Promise<Space>): Promise<Space> {
    this.requireRunning();
    if (quotas.spaces === undefined) return make();
    const ahead = this.#making.get(tenant) ?? 0;
    this.#making.set(tenant, ahead + 1);
    try {
      await this.store.requireRoom("spaces", tenant, ahead);
      return await make();
    } finally {
      this.#making.set(tenant, (this.#making.get(tenant) as number) - 1);
    }
  }

  /** Its requests and processes end. Its spaces stay, for whoever looks into what the key did. */
  #expel(caller: Caller): void {
    for (const exchange of this.exchanges) if (exchange.caller === caller) exchange.outgoing.destroy();
    for (const tenancy of this.fleet.present.values())
      if (tenancy.tenant === caller.tenant) tenancy.sleep().catch(() => {}); // Nobody is left to tell.
  }
}
