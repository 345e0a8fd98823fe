// Where disks are. Each replica makes its own in a folder of its own, so that its warm ones, which the database does
// not know, are swept only once it is gone. A space's row then names that folder too.
import { mkdirSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import type { Backend, SandboxSpec } from "../../backends/backend.ts";
import type { Store } from "../../store/store.ts";

const OF_REPLICA = "disks.";
/** Not a copy that someone keeps beside them, such as `disks.old`. */
const REPLICAS_FOLDER = /^disks\.replica_\w+$/;

type Place = NonNullable<SandboxSpec["disk"]>;

export class Disks {
  readonly #store: Store;
  readonly #backend: Backend;

  constructor(store: Store, backend: Backend) {
    this.#store = store;
    this.#backend = backend;
  }

  /** Of the disk that a row names, or else of a new one. */
  placeOf(disk?: string): Place {
    const { folder, lease } = this.#store;
    if (!lease) return { folder: `${folder}/disks`, name: disk };
    const [own = OF_REPLICA + lease.id, name] = disk?.split(/\/(.*)/s) ?? [];
    // A backend may keep the files elsewhere, and the folder is what a sweep goes by.
    mkdirSync(`${folder}/${own}`, { recursive: true, mode: 0o700 });
    return { folder: `${folder}/${own}`, name };
  }

  /** What a row calls a new disk. */
  nameFor(claimed: string): string {
    const { lease } = this.#store;
    return lease ? `${OF_REPLICA}${lease.id}/${claimed}` : claimed;
  }

  remove(disk: string): Promise<void> {
    const { folder, name = "" } = this.placeOf(disk);
    return this.#backend.removeDisks(folder, { only: name });
  }

  /** Removes what no row names and no process can be using. */
  async sweep(): Promise<void> {
    const { folder, lease, db } = this.#store;
    if (!lease) return this.#backend.removeDisks(`${folder}/disks`, { except: await this.#store.disks() });
    // In this order: a replica has its row before its folder, and adds no space once that row is gone.
    const folders = (await readdir(folder)).filter((name) => REPLICAS_FOLDER.test(name));
    const live = (await db.selectFrom("replicas").select("id").execute()).map(({ id }) => OF_REPLICA + id);
    const disks = await this.#store.disks();
    for (const own of folders.filter((name) => !live.includes(name))) {
      const except = disks.filter((disk) => disk.startsWith(`${own}/`)).map((disk) => disk.slice(own.length + 1));
      await this.#backend.removeDisks(`${folder}/${own}`, { except });
      // A disk that could not be removed has kept its record, which is all that the next sweep can find it by.
      const left = await readdir(`${folder}/${own}`, { withFileTypes: true }).catch(() => []); // Another has swept it.
      if (except.length === 0 && !left.some((entry) => entry.isDirectory()))
        await rm(`${folder}/${own}`, { recursive: true, force: true });
    }
  }
}
