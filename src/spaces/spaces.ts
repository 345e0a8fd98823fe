import { z } from "zod";
import { type Check, failedCheck } from "../backends/backend.ts";
import type { Approval } from "../protocol/approvals.ts";
import { SpaceError } from "../protocol/errors.ts";
import type { Insights } from "../protocol/insights.ts";
import { parse } from "../protocol/parse.ts";
import { type Page, type SnapshotInfo, type SpaceInfo, type SpaceQuery, spaceQuery } from "../protocol/queries.ts";
import type { Stats, StatsQuery } from "../protocol/stats.ts";
import { openStored } from "./durable/stored-space.ts";
import type { Fleet } from "./fleet/fleet.ts";
import { infoOf } from "./fleet/tenancy.ts";
import { learnerOf } from "./history/learners.ts";
import { type Functions, functionsSchema, readOptions, type SpaceOptions } from "./settings.ts";
import type { Space } from "./space.ts";

export type Status = { available: boolean; backend: string; checks: Check[] };

/** Whose spaces are, where nobody says. */
const LOCAL = "local";

/** The spaces and snapshots of one tenant. */
export class Spaces {
  readonly #fleet: Fleet;
  readonly #tenant: string;

  /** @internal */
  constructor(fleet: Fleet, tenant = LOCAL) {
    this.#fleet = fleet;
    this.#tenant = tenant;
  }

  create(options: SpaceOptions = {}): Promise<Space> {
    return createIn(this.#fleet, this.#tenant, options);
  }

  /** Functions are not stored, so after a restart they are given again. */
  async get(id: string, functions: Functions = {}): Promise<Space> {
    parse(functionsSchema, functions, "options");
    const found = await this.#fleet.find(this.#tenant, parse(z.string(), id, "id"), functions);
    if (found) return found.space;
    throw new SpaceError("space_not_found", `No open space has the id "${id}". See list() for those that do.`);
  }

  /** The open spaces that have all of the given metadata, oldest first. None is woken. */
  async list(query: SpaceQuery = {}): Promise<Space[]> {
    const found = await listIn(this.#fleet, this.#tenant, parse(spaceQuery, query, "list options"));
    return this.#spaces(found.map(({ id }) => id));
  }

  /** What waits for a decision, in all spaces. */
  async approvals(): Promise<Approval[]> {
    const { store } = await this.#fleet.grounds();
    const waiting = (await store?.runsThatAre("waiting", { tenant: this.#tenant })) ?? [];
    const present = this.#fleet.presentOf(this.#tenant).map(({ space }) => space.id);
    const spaces = await this.#spaces([...new Set([...waiting.map((run) => run.space_id), ...present])]);
    return (await Promise.all(spaces.map((space) => space.approvals()))).flat();
  }

  /** Oldest first. They outlive their spaces. */
  async snapshots(): Promise<SnapshotInfo[]> {
    return (await this.#fleet.grounds()).snapshots.list(this.#tenant);
  }

  async deleteSnapshot(id: string): Promise<void> {
    await (await this.#fleet.grounds()).snapshots.remove(this.#tenant, parse(z.string(), id, "id"));
  }

  /** What history adds up to, with the number of spaces now. */
  stats(query: StatsQuery = {}): Promise<Stats> {
    return this.#fleet.chronicle.stats(this.#tenant, query);
  }

  /** What history suggests: programs to keep as skills, and tools that keep failing. It quotes code and errors. */
  async insights(): Promise<Insights> {
    return (await learnerOf(this.#fleet.chronicle, this.#tenant, { ofAll: true })).insights();
  }

  /** What works on this machine. It starts a real space, since nothing less proves that one can start. */
  async status(): Promise<Status> {
    const { backend } = this.#fleet;
    const [found, isolation] = await Promise.all([backend.checks(), this.#tryASpace()]);
    return { available: isolation.ok, backend: backend.name, checks: [isolation, ...found] };
  }

  /** Ends every process. With a data folder the spaces stay there, asleep; without one they are removed. */
  close(): Promise<void> {
    return this.#fleet.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #spaces(ids: string[]): Promise<Space[]> {
    const found = await Promise.all(ids.map((id) => this.#fleet.find(this.#tenant, id)));
    return found.flatMap((tenancy) => tenancy?.space ?? []);
  }

  async #tryASpace(): Promise<Check> {
    try {
      const space = await this.create();
      const run = await space.run("1 + 1").finally(() => space.close());
      if (run.result !== 2)
        throw new Error(`A space started, but could not run code: ${run.error?.message} ${run.stderr}`);
      return {
        name: "isolation",
        ok: true,
        detail: "a space ran code under its own namespaces and a seccomp filter, with no network",
      };
    } catch (error) {
      return failedCheck("isolation", error);
    }
  }
}

/** A door may store its `request` with the space, for the fleet's `revive`. @internal */
export async function createIn(fleet: Fleet, tenant: string, options: SpaceOptions, request?: unknown): Promise<Space> {
  const { lasting, functions, start } = readOptions(options);
  return fleet.admit({ tenant, lasting, functions, request, placeholders: undefined }, async (tenancy) => {
    const archive =
      start.from === undefined ? undefined : await (await fleet.grounds()).snapshots.find(tenant, start.from);
    await tenancy.start(start, archive, true);
  });
}

/** Without bringing them into memory. Only stored spaces are paged. @internal */
export async function listIn(fleet: Fleet, tenant: string, query: SpaceQuery & Page): Promise<SpaceInfo[]> {
  const { store } = await fleet.grounds();
  if (store) {
    const rows = await store.listSpaces(tenant, query);
    return rows.map((row) => fleet.present.get(row.id)?.info ?? infoOf(row, openStored(store, row).lasting.metadata));
  }
  const wanted = Object.entries(query.metadata ?? {});
  return fleet
    .presentOf(tenant)
    .map(({ info }) => info)
    .filter(({ metadata }) => wanted.every(([key, value]) => metadata[key] === value));
}
