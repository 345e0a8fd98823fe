// What every door does alike: it knows a key, and makes, finds and lists that key's spaces within its quotas.
import { SpaceError } from "../protocol/errors.ts";
import { type ForkOptions, type ResolvedLimits, resolveLimits, type SpacesOptions } from "../protocol/options.ts";
import type { Page, SpaceInfo, SpaceQuery } from "../protocol/queries.ts";
import { openStored } from "../spaces/durable/stored-space.ts";
import { Fleet } from "../spaces/fleet.ts";
import type { SpaceOptions } from "../spaces/settings.ts";
import type { Space } from "../spaces/space.ts";
import { createIn, listIn, Spaces } from "../spaces/spaces.ts";
import type { Store } from "../store/store.ts";
import type { Tools } from "../tools/tool.ts";
import type { Exchange } from "./context.ts";
import { type Caller, Keyring } from "./keyring.ts";
import { narrow } from "./narrow.ts";
import type { SpaceRequest } from "./space-request.ts";

/** By a door's name, what it keeps with a space. It is stored encrypted, never changes, and a fork has the same. */
export type DoorData = Record<string, unknown>;

/** The tools that a door adds to a space that has its data, when the space is made and again after a restart. */
export type DoorTools<Data> = (data: Data, tenant: string) => Tools | Promise<Tools>;

type Kept = { request: SpaceRequest; doors: DoorData };

export class SpaceService {
  readonly fleet: Fleet;
  /** The server's configuration, which every space gets. */
  readonly options: SpaceOptions;
  /** The most that any space may have. */
  readonly limits: ResolvedLimits;
  /** The requests that are being answered. */
  readonly exchanges = new Set<Exchange>();
  store!: Store;
  #keyring!: Keyring;
  readonly #doors = new Map<string, DoorTools<never>>();
  /** By tenant, the spaces that are being made. */
  readonly #making = new Map<string, number>();
  readonly #stopping = new AbortController();

  static async open(options: SpaceOptions, fleetOptions: SpacesOptions & { data: string }): Promise<SpaceService> {
    const service = new SpaceService(options, fleetOptions);
    service.store = (await service.fleet.grounds()).store as Store;
    service.#keyring = new Keyring(service.store.db, (caller) => service.#expel(caller));
    return service;
  }

  private constructor(options: SpaceOptions, fleetOptions: SpacesOptions) {
    this.options = options;
    this.limits = resolveLimits(options.limits);
    this.fleet = new Fleet(fleetOptions, ({ tenant, request }) => this.#optionsFor(tenant, request as Kept));
  }

  /** Aborts when the server begins to stop. A stream that only listens should end then. */
  get stopping(): AbortSignal {
    return this.#stopping.signal;
  }

  addDoor<Data>(name: string, tools: DoorTools<Data>): void {
    this.#doors.set(name, tools);
  }

  /** Throws `unauthorized` or `rate_limited`. */
  async authenticate(key: string | undefined, exchange: Exchange): Promise<Caller> {
    const caller = key ? await this.#keyring.byKey(key) : undefined;
    if (caller) return this.admit(caller, exchange);
    const problem = key ? "The API key is wrong, or was revoked." : "The request has no API key.";
    throw new SpaceError("unauthorized", `${problem} Send one as "Authorization: Bearer KEY".`);
  }

  /** Counts the request, and cuts it off if the key is revoked meanwhile. */
  admit(caller: Caller, exchange: Exchange): Caller {
    exchange.caller = caller;
    caller.countRequest();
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
      const { files = {}, ...lasting } = request;
      const kept = { request: lasting, doors };
      const options = await this.#optionsFor(caller.tenant, kept);
      const given = Object.entries(files).map(([path, content]) => [
        path,
        typeof content === "string" ? content : Buffer.from(content.base64, "base64"),
      ]);
      return createIn(
        this.fleet,
        caller.tenant,
        { ...options, files: { ...options.files, ...Object.fromEntries(given) } },
        kept,
      );
    });
  }

  /** Use this and not `space.fork()`, which knows no quota. */
  fork(caller: Caller, space: Space, options?: ForkOptions): Promise<Space> {
    return this.#withinQuota(caller, () => space.fork(options));
  }

  /** Throws `space_not_found`, for another key's space too. */
  async find(caller: Caller, id: string): Promise<Space> {
    const found = await this.fleet.find(caller.tenant, id);
    if (found) return found.space;
    throw new SpaceError(
      "space_not_found",
      `No open space has the id ${JSON.stringify(id.slice(0, 100))}. List the spaces for those that do.`,
    );
  }

  /** Gives a space these tools beside the server's, in place of those from doors, until the server restarts. */
  async equip(caller: Caller, space: Space, tools: Tools): Promise<void> {
    const { request } = (await this.#kept(space.id)) as Kept;
    const options = await this.#optionsFor(caller.tenant, { request, doors: {} });
    await this.fleet.find(caller.tenant, space.id, { tools: joinTools(options.tools, tools) });
  }

  /** What a door keeps with a space, whoever's it is. It does not bring the space into memory. */
  async doorData<Data>(spaceId: string, door: string): Promise<Data | undefined> {
    return (await this.#kept(spaceId))?.doors[door] as Data | undefined;
  }

  /** Oldest first. */
  list(caller: Caller, query: SpaceQuery & Page = {}): Promise<SpaceInfo[]> {
    return listIn(this.fleet, caller.tenant, query);
  }

  async remove(caller: Caller, id: string): Promise<void> {
    await (await this.find(caller, id)).close();
  }

  /** The key's approvals, snapshots and figures. */
  viewOf(caller: Caller): Pick<Spaces, "approvals" | "snapshots" | "deleteSnapshot" | "stats"> {
    return new Spaces(this.fleet, caller.tenant);
  }

  /** A run's own `timeout` may pass its space's, but not the server's. Throws `forbidden`. */
  checkTimeout(timeout: number | undefined): void {
    if (timeout === undefined || timeout <= this.limits.timeout) return;
    throw new SpaceError(
      "forbidden",
      `timeout is ${timeout}, and this server allows ${this.limits.timeout}. Ask for less, or raise limits.timeout in the server's configuration.`,
    );
  }

  beginStopping(): void {
    this.#stopping.abort();
  }

  /** Runs are interrupted, and spaces stay in the data folder. */
  async close(): Promise<void> {
    this.#keyring.close();
    await this.fleet.close();
  }

  async #kept(spaceId: string): Promise<Kept | undefined> {
    const present = this.fleet.present.get(spaceId);
    if (present) return present.request as Kept;
    const row = await this.store.findSpace(spaceId);
    return row && (openStored(this.store, row).request as Kept);
  }

  async #optionsFor(tenant: string, { request, doors }: Kept): Promise<SpaceOptions> {
    const options = narrow(this.options, request);
    let { tools } = options;
    for (const [name, data] of Object.entries(doors))
      tools = joinTools(tools, await this.#doors.get(name)?.(data as never, tenant));
    return { ...options, tools, skills: `${this.store.folder}/skills/${tenant}` };
  }

  async #withinQuota({ tenant, quotas }: Caller, make: () => Promise<Space>): Promise<Space> {
    if (quotas.spaces === undefined) return make();
    const ahead = this.#making.get(tenant) ?? 0;
    this.#making.set(tenant, ahead + 1);
    try {
      if (ahead + (await this.store.countSpaces(tenant)) < quotas.spaces) return await make();
      throw new SpaceError("quota_exceeded", `This key may have ${quotas.spaces} spaces. Delete one that is done.`);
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

/** A tool in the place of one of the server's would be given that one's secrets. */
function joinTools(first: Tools = {}, second: Tools = {}): Tools {
  const taken = Object.keys(second).find((name) => Object.hasOwn(first, name));
  if (taken)
    throw new SpaceError("forbidden", `tools.${taken} is the name of a tool that the space has already. Rename it.`);
  return { ...first, ...second };
}
