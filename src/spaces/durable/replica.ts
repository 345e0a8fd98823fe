// What a fleet does as one of several: it takes spaces over, lets go of them, and clears up after those who are gone.

import { InOrder } from "../../protocol/in-order.ts";
import type { Lease } from "../../store/lease.ts";
import type { Owners } from "../../store/owners.ts";
import { ownedElsewhere, type SpaceRow, type Store } from "../../store/store.ts";
import type { Fleet, Grounds } from "../fleet/fleet.ts";
import { type DeadMan, startDeadMan } from "./dead-man.ts";
import { recoverRuns } from "./recover.ts";

export class Replica {
  readonly #fleet: Fleet;
  readonly #grounds: Required<Grounds>;
  readonly #store: Store;
  readonly #lease: Lease;
  readonly #owners: Owners;
  readonly deadMan: DeadMan;
  readonly #clearings = new InOrder();
  #isClosed = false;

  constructor(fleet: Fleet, grounds: Required<Grounds>) {
    this.#fleet = fleet;
    this.#grounds = grounds;
    this.#store = grounds.store;
    this.#lease = grounds.store.lease as Lease;
    this.#owners = grounds.store.owners as Owners;
    this.deadMan = startDeadMan(this.#lease, fleet.backend);
    this.#lease
      .on("lapsed", (stopping) =>
        stopping.push(Promise.allSettled(Array.from([...fleet.present.values()], (tenancy) => tenancy.suspend()))),
      )
      .on("joined", () => this.#clearSoon())
      .on("expelled", () => this.#clearSoon());
    this.#clearSoon();
  }

  /** Of a space that is not in memory. Gives its row as its last owner left it, and throws if it still has one. */
  async takeOver(id: string): Promise<SpaceRow | undefined> {
    const owner = await this.#owners.take({ table: "spaces", id });
    if (!owner) return undefined;
    if (owner.id !== this.#lease.id) throw ownedElsewhere();
    await this.#store.writer.flush();
    await recoverRuns(this.#store, id);
    const row = await this.#store.findSpace(id);
    if (row && row.owner !== owner.id) throw ownedElsewhere();
    return row;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#clearings.settled;
    this.deadMan.end();
  }

  #clearSoon(): void {
    void this.#store.persist(() => this.#clearings.add(() => this.#clear()));
  }

  /** History shows an interrupted run even if nobody asks for its space, which stays free for whoever does. */
  async #clear(): Promise<void> {
    const running = this.#isClosed ? [] : await this.#store.runsThatAre("running");
    for (const id of new Set(running.filter(({ owner }) => !owner).map((run) => run.space_id))) {
      if (this.#isClosed) return;
      if (!this.#fleet.has(id)) await this.#fleet.leave(id, this.#recover(id));
    }
    if (this.#isClosed) return;
    await Promise.all([this.#owners.tidy(), this.#grounds.disks.sweep(), this.#grounds.snapshots.sweep()]);
  }

  async #recover(id: string): Promise<void> {
    await this.takeOver(id);
    await this.#owners.release({ table: "spaces", id });
  }
}
