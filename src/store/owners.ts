// Which replica has a space, or anything else that lives in one replica's memory. What has none goes to the first who asks.
import type { Database } from "./database.ts";
import type { Lease } from "./lease.ts";

/** A space by its id, or a claim by its name. */
export type Subject = { table: "spaces" | "claims"; id: string };
export type Replica = { id: string; address: string | null };

export class Owners {
  readonly #db: Database;
  readonly #lease: Lease;

  constructor(db: Database, lease: Lease) {
    this.#db = db;
    this.#lease = lease;
  }

  /** Null if it is free, and nothing if there is no such space. */
  async of({ table, id }: Subject): Promise<Replica | null | undefined> {
    const found = await this.#db
      .selectFrom(`${table} as subject` as "claims as subject")
      .leftJoin("replicas", "replicas.id", "subject.owner")
      .select(["replicas.id", "address"])
      .where("subject.id", "=", id)
      .executeTakeFirst();
    if (!found && table === "spaces") return undefined;
    return found?.id ? { id: found.id, address: found.address } : null;
  }

  /** Those that listen, as of now. */
  otherReplicas(): Promise<Replica[]> {
    const others = this.#db.selectFrom("replicas").where("id", "!=", this.#lease.id);
    return others.where("address", "is not", null).select(["id", "address"]).execute();
  }

  /** Gives its owner, which is this replica if it was free. */
  async take(subject: Subject): Promise<Replica | undefined> {
    for (;;) {
      this.#lease.require();
      const found = await this.of(subject);
      if (found !== null) return found;
      await this.#taking(subject).execute();
    }
  }

  async release({ table, id }: Subject): Promise<void> {
    const own = { id, owner: this.#lease.id };
    if (table === "claims")
      await this.#db
        .deleteFrom(table)
        .where((is) => is.and(own))
        .execute();
    else
      await this.#db
        .updateTable(table)
        .set({ owner: null })
        .where((is) => is.and(own))
        .execute();
  }

  /** Removes the claims of replicas that are gone. */
  async tidy(): Promise<void> {
    await this.#db.deleteFrom("claims").where("owner", "is", null).execute();
  }

  #taking({ table, id }: Subject): { execute(): Promise<unknown> } {
    const owner = this.#lease.id;
    if (table === "spaces")
      return this.#db.updateTable(table).set({ owner, awake: 0 }).where("id", "=", id).where("owner", "is", null);
    return this.#db
      .insertInto(table)
      .values({ id, owner })
      .onConflict((conflict) => conflict.column("id").doUpdateSet({ owner }).where("claims.owner", "is", null));
  }
}
