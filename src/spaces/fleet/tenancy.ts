// A space's place in its fleet: whose it is, where its files are, what is stored of it, and how long it stays.
import { SpaceError } from "../../protocol/errors.ts";
import { LONGEST_TIMER } from "../../protocol/fields.ts";
import { newId } from "../../protocol/ids.ts";
import { InOrder } from "../../protocol/in-order.ts";
import type { ForkOptions } from "../../protocol/options.ts";
import type { SpaceInfo } from "../../protocol/queries.ts";
import { Skills } from "../../skills/skills.ts";
import type { SpaceRow, Store } from "../../store/store.ts";
import { Keeper } from "../durable/keeper.ts";
import { type Stored, sealStored } from "../durable/stored-space.ts";
import type { Guest } from "../guest/guest.ts";
import { interruption } from "../runs/active-run.ts";
import { catalogOf, type Functions, type Start, settingsOf, shieldOf } from "../settings.ts";
import { Space } from "../space.ts";
import { pack, readOnlyFiles, unpack } from "./archive.ts";
import type { Fleet, Grounds } from "./fleet.ts";
import { Resident } from "./resident.ts";
import type { Archive } from "./snapshots.ts";

/** What a new or restored space is made from. */
export type Papers = Stored & {
  tenant: string;
  functions: Functions;
  row?: SpaceRow;
  /** What its tokens stand for. */
  personalData?: unknown[];
};

export const infoOf = (
  row: Omit<SpaceRow, "sealed">,
  metadata: object = {},
  isAwake = row.owner !== null && row.awake === 1,
): SpaceInfo => ({
  id: row.id,
  state: isAwake ? "awake" : "asleep",
  metadata: { ...metadata },
  createdAt: row.created_at,
  expiresAt: row.expires_at,
});

export class Tenancy {
  readonly tenant: string;
  space!: Space;
  readonly #fleet: Fleet;
  readonly #grounds: Grounds;
  readonly #papers: Papers;
  readonly #row: Omit<SpaceRow, "sealed">;
  #inside!: Resident;
  #expiry: NodeJS.Timeout | undefined;
  readonly #notes = new InOrder();
  #closed: Promise<void> | undefined;

  /** A space with no machine yet: `start` gives a new one its first, and a restored one wakes on use. */
  static async open(fleet: Fleet, grounds: Grounds, papers: Papers): Promise<Tenancy> {
    const tenancy = new Tenancy(fleet, grounds, papers);
    await tenancy.#moveIn();
    return tenancy;
  }

  private constructor(fleet: Fleet, grounds: Grounds, papers: Papers) {
    this.#fleet = fleet;
    this.#grounds = grounds;
    this.#papers = papers;
    this.tenant = papers.tenant;
    this.#row = papers.row ?? {
      id: newId("space"),
      tenant: papers.tenant,
      created_at: Date.now(),
      expires_at: null,
      disk: "",
      owner: grounds.store?.lease?.id ?? null,
      awake: 1,
    };
  }

  get info(): SpaceInfo {
    return infoOf(this.#row, this.space.metadata, this.#inside.lifetime.machine !== undefined);
  }

  get request(): unknown {
    return this.#papers.request;
  }

  /** As history would show it: with placeholders for secrets, and tokens for personal data. */
  redact(text: string): string {
    return this.#inside.gate.shield.textsToModel(text);
  }

  /** Throws on a replica whose lease has lapsed since it took the space. */
  readonly requireOwned = (): void => this.#grounds.store?.lease?.require(this.#row.owner ?? "");

  /** Leaves nothing behind if it fails. One that is not an original is a fork, with its parent's packages and guards. */
  async start({ files = {}, expiresAfter }: Start, archive: Archive | undefined, isOriginal: boolean): Promise<void> {
    const inside = this.#inside;
    const { settings } = inside;
    const { store, disks } = this.#grounds;
    try {
      const guest = await this.#startGuest({ initialFiles: files });
      if (disks) this.#row.disk = disks.nameFor(await guest.claimDisk());
      const { network } = await inside.start(guest);
      const { packages } = settings;
      if (archive) await unpack(inside.files, archive, isOriginal ? settings.policy.files : undefined);
      if (isOriginal && (packages.python || packages.npm))
        await (await import("../guest/packages.ts")).installPackages(packages, guest, network);
      const placed = new Set(guest.plan.placed);
      for (const [path, content] of Object.entries(files))
        if (!placed.has(path)) await this.space.files.write(path, content);

      this.#row.expires_at = expiresAfter === undefined ? null : Date.now() + expiresAfter;
      await store?.addSpace({ ...this.#row, sealed: sealStored(store, this.#stored) }, settings.metadata);
      if (this.#papers.personalData) await inside.keeper?.flush();
      // Its client will be told to try again, so this one must not stay.
      this.requireOwned();
      this.#watchExpiry();
      if (store?.lease) void guest.ended.then(() => this.#noteAwake(false));
    } catch (error) {
      // Its row may be there, with only the answer lost.
      await this.close().catch(() => void store?.persist(() => this.#fleet.erase(this.#row)));
      throw error;
    }
  }

  /** What is left out stays as it is. */
  async equip(given: Functions): Promise<void> {
    const functions = {
      ...this.#papers.functions,
      ...Object.fromEntries(Object.entries(given).filter(([, value]) => value)),
    };
    this.#inside.equip(await this.#equipment(functions));
    this.#papers.functions = functions;
  }

  async expireAfter(lifespan: number | null): Promise<void> {
    const expiresAt = lifespan === null ? null : Date.now() + lifespan;
    await this.#grounds.store?.updateSpace(this.#row.id, { expires_at: expiresAt });
    this.#row.expires_at = expiresAt;
    this.#watchExpiry();
  }

  sleep(): Promise<void> {
    if (this.#grounds.store) return this.#inside.lifetime.sleep().then(() => this.#notes.settled);
    throw new SpaceError(
      "invalid_options",
      "This space's files are in memory, so it cannot sleep. Use createSpaces({ data }).",
    );
  }

  snapshot(): Promise<string> {
    return this.#grounds.snapshots.add(this.tenant, this.#row.id, pack(this.#inside.files, this.#inside.settings));
  }

  /** Its files may hold placeholders and tokens, which must keep their meaning. */
  async fork({ metadata, expiresAfter }: ForkOptions): Promise<Space> {
    const { files, settings, gate } = this.#inside;
    const { functions, lasting } = this.#papers;
    const papers = {
      ...this.#stored,
      lasting: { ...lasting, metadata: metadata ?? lasting.metadata },
      tenant: this.tenant,
      functions,
      personalData: gate.shield.personal?.log.slice(),
    };
    const start = { expiresAfter, files: await readOnlyFiles(files, this.space.files) };
    return this.#fleet.admit(papers, (tenancy) => tenancy.start(start, pack(files, settings), false));
  }

  /** Removes it. */
  close(): Promise<void> {
    const error = { name: "AbortError", message: "The run was cancelled because its space was closed." };
    const closed = new SpaceError("space_closed", "The space is closed. Create a new one.");
    const remove = async (): Promise<void> => {
      const { keeper, parked } = this.#inside;
      const ending = this.#inside.end(closed, { status: "cancelled", error });
      await Promise.allSettled([ending, ...Array.from(keeper?.parked.keys() ?? [], (runId) => parked?.cancel(runId))]);
      await this.#fleet.erase(this.#row);
    };
    this.#closed ??= this.#fleet.leave(this.#row.id, remove());
    return this.#closed;
  }

  /** Its host is stopping. With a data folder it stays there, for the next one. */
  suspend(): Promise<void> {
    if (!this.#grounds.store) return this.close();
    const closed = new SpaceError(
      "space_closed",
      "Its Spaces was closed. Open the data folder again, and get the space by its id.",
    );
    const moved = new SpaceError("server_busy", "The space is passing to another replica. Try again.");
    // A request that is told "busy" is sent again, with its Idempotency-Key given back.
    const cutShort = new SpaceError(
      "space_failed",
      "The space passed to another replica meanwhile. See whether this took effect before you try again.",
    );
    const stop = interruption();
    this.#closed ??= this.#grounds.store.lease
      ? this.#inside.end(moved, stop, cutShort)
      : this.#inside.end(closed, stop);
    return this.#closed;
  }

  get #stored(): Stored {
    const { lasting, request } = this.#papers;
    return { lasting, request, placeholders: this.#inside.gate.shield.secrets?.env };
  }

  async #equipment({ tools, embed, onApproval }: Functions) {
    const { lasting } = this.#papers;
    const catalog = await catalogOf(tools, lasting);
    const skills =
      this.#inside?.reach.skills ?? (await Skills.open(lasting.skills ?? this.#fleet.skillsOf(this.#row.id), catalog));
    skills.useTools(catalog);
    return { catalog, skills, embed, onApproval };
  }

  async #moveIn(): Promise<void> {
    const { lasting, placeholders, functions, personalData = [], row } = this.#papers;
    const { store } = this.#grounds;
    const { id } = this.#row;
    const settings = settingsOf(lasting);
    const shield = await shieldOf(lasting, placeholders);
    shield.personal?.recall(personalData);
    const waiting = (row && (await store?.runsThatAre("waiting", { spaceId: id }))) ?? [];
    const logged = (row && shield.personal?.log.length) ?? 0;
    const inside: Resident = new Resident(id, settings, shield, await this.#equipment(functions), {
      sleepAfter: store && (lasting.sleepAfter ?? this.#fleet.sleepAfter),
      chronicle: this.#fleet.chronicle,
      tenant: this.tenant,
      keeperFor: (gate) => store && new Keeper(store, { tenant: this.tenant, spaceId: id }, gate, { waiting, logged }),
      wake: () => this.#wake(),
      onUse: (kind) => this.#fleet.noteUse(kind),
      onEnd: () => {
        clearTimeout(this.#expiry);
        this.#fleet.forget(id);
      },
    });
    if (row) inside.runner.noteSleep(["typescript", "python"]);
    if (store?.lease) inside.gate.requireOwned = this.requireOwned;
    this.#inside = inside;
    this.space = new Space(inside, this);
    this.#watchExpiry();
  }

  /** In a full fleet, the space that has been idle for longest makes room: the tenant's own, if it has one to spare. */
  async #startGuest(files: Parameters<Fleet["startGuest"]>[2]): Promise<Guest> {
    const { settings, gate } = this.#inside;
    try {
      return await this.#fleet.startGuest(settings, gate.catalog, files);
    } catch (error) {
      if ((error as SpaceError).code !== "too_many_spaces") throw error;
      const spare = [...this.#fleet.present.values()].filter((other) => other.#inside.lifetime.isSpare);
      if (spare.length === 0) throw error;
      const own = spare.filter(({ tenant }) => tenant === this.tenant);
      const lifetimes = (own.length > 0 ? own : spare).map((other) => other.#inside.lifetime);
      await lifetimes.reduce((a, b) => (b.idleTime > a.idleTime ? b : a)).sleep();
      return this.#startGuest(files);
    }
  }

  async #wake(): Promise<Guest> {
    const guest = await this.#startGuest({ disk: this.#row.disk });
    if (this.#grounds.store?.lease) {
      this.#noteAwake(true);
      void guest.ended.then(() => this.#noteAwake(false));
    }
    return guest;
  }

  /** In order, and a later try writes what is true by then. Nothing but lists depends on it. */
  #noteAwake(isAwake: boolean): void {
    const store = this.#grounds.store as Store;
    const write = (): Promise<void> => store.noteAwake(this.#row, this.#row.awake === 1);
    this.#row.awake = Number(isAwake);
    if (!this.#closed) void this.#notes.add(() => store.persist(write));
  }

  #watchExpiry(): void {
    clearTimeout(this.#expiry);
    if (this.#row.expires_at === null || this.#inside.lifetime.failure) return;
    const left = this.#row.expires_at - Date.now();
    // What cannot be removed now is tried again by the next sweep.
    const check = (): unknown =>
      Date.now() >= (this.#row.expires_at ?? Infinity) ? this.close().catch(() => {}) : this.#watchExpiry();
    this.#expiry = setTimeout(check, Math.min(Math.max(left, 0), LONGEST_TIMER)).unref();
  }
}
