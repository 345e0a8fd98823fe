// Copies of spaces' files. A guest packs and unpacks them, and to the host they are only bytes.
import { createReadStream, createWriteStream, mkdtempSync, rmSync } from "node:fs";
import { mkdir, readdir, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { pipeline } from "node:stream/promises";
import { SpaceError } from "../../protocol/errors.ts";
import { FILE_PIECE_BYTES } from "../../protocol/frames.ts";
import { newId } from "../../protocol/ids.ts";
import type { SnapshotInfo } from "../../protocol/queries.ts";
import type { Store } from "../../store/store.ts";

export type Archive = AsyncIterable<Uint8Array>;

const ABANDONED_AFTER = 60 * 60_000;

export class Snapshots {
  readonly #store: Store | undefined;
  /** Where there is no store. */
  readonly #known = new Map<string, SnapshotInfo>();
  /** The tenants of those that are being written, by their ids. */
  readonly #writing = new Map<string, string>();
  #temporary: string | undefined;

  constructor(store: Store | undefined) {
    this.#store = store;
  }

  async add(tenant: string, spaceId: string, archive: Archive): Promise<string> {
    const id = newId("snapshot");
    const ahead = [...this.#writing.values()].filter((other) => other === tenant).length;
    this.#writing.set(id, tenant);
    try {
      await this.#store?.requireRoom("snapshots", tenant, ahead);
      await mkdir(this.#folder, { recursive: true, mode: 0o700 });
      const file = createWriteStream(this.#pathOf(id), { mode: 0o600 });
      await pipeline(archive, file);
      const [createdAt, bytes] = [Date.now(), file.bytesWritten];
      if (!this.#store) this.#known.set(id, { id, spaceId, createdAt, bytes });
      await this.#store?.addSnapshot({ id, tenant, space_id: spaceId, created_at: createdAt, bytes });
      return id;
    } catch (error) {
      // Its row may be there, with only the answer lost.
      void this.#store?.persist(() => this.#removeRow(id));
      await rm(this.#pathOf(id), { force: true });
      throw error;
    } finally {
      this.#writing.delete(id);
    }
  }

  /** Oldest first. */
  async list(tenant: string, id?: string): Promise<SnapshotInfo[]> {
    if (!this.#store)
      return [...this.#known.values()].filter((known) => known.id === (id ?? known.id)).map((known) => ({ ...known }));
    const all = this.#store.db.selectFrom("snapshots").where("tenant", "=", tenant).orderBy("created_at");
    return (id === undefined ? all : all.where("id", "=", id))
      .select(["id", "space_id as spaceId", "created_at as createdAt", "bytes"])
      .execute();
  }

  /** It is opened when it is read. */
  async find(tenant: string, id: string): Promise<Archive> {
    // Each piece is a round trip to the guest.
    const open = () => createReadStream(this.#pathOf(id), { highWaterMark: FILE_PIECE_BYTES });
    if ((await this.list(tenant, id)).length > 0)
      return { [Symbol.asyncIterator]: () => open()[Symbol.asyncIterator]() };
    throw new SpaceError("snapshot_not_found", `No snapshot has the id "${id}". See snapshots() for those that do.`);
  }

  async remove(tenant: string, id: string): Promise<void> {
    await this.find(tenant, id);
    this.#known.delete(id);
    await this.#removeRow(id);
    await rm(this.#pathOf(id), { force: true });
  }

  /** Removes what a crash left half written. */
  async sweep(): Promise<void> {
    const rows = (await this.#store?.db.selectFrom("snapshots").select("id").execute()) ?? [];
    const kept = new Set(rows.map(({ id }) => id));
    for (const name of await readdir(this.#folder).catch(() => []))
      if (!kept.has(name) && !(await this.#mayBeAnothers(name))) await rm(this.#pathOf(name), { force: true });
  }

  readonly close = (): void => {
    process.off("exit", this.close);
    if (this.#temporary) rmSync(this.#temporary, { recursive: true, force: true });
  };

  async #removeRow(id: string): Promise<void> {
    await this.#store?.db.deleteFrom("snapshots").where("id", "=", id).execute();
  }

  /** Another replica may be writing it. */
  async #mayBeAnothers(name: string): Promise<boolean> {
    if (!this.#store?.lease) return false;
    const found = await stat(this.#pathOf(name)).catch(() => undefined);
    return !found || Date.now() - found.mtimeMs < ABANDONED_AFTER;
  }

  get #folder(): string {
    if (this.#store) return `${this.#store.folder}/snapshots`;
    if (!this.#temporary) process.once("exit", this.close);
    this.#temporary ??= mkdtempSync(`${tmpdir()}/agent-spaces-snapshots-`);
    return this.#temporary;
  }

  #pathOf(id: string): string {
    return `${this.#folder}/${id}`;
  }
}
