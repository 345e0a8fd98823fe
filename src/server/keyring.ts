// The keys that are in use, in memory. Another process may add or revoke one at any time.
import { SpaceError } from "../protocol/errors.ts";
import { countRequest, hashKey, keyInfo, keyRows, OWN_KEY, type Quotas } from "../store/api-keys.ts";
import type { Database } from "../store/database.ts";
import type { Tables } from "../store/schema.ts";

const CHECK_INTERVAL = 250;
const MINUTE = 60_000;

/** Carries the seconds for `Retry-After`. */
export class RateLimited extends SpaceError {
  readonly retryAfter: number;

  constructor(perMinute: number, retryAfter: number) {
    super("rate_limited", `This key may make ${perMinute} requests a minute. Try again in ${retryAfter} s.`);
    this.retryAfter = retryAfter;
  }
}

/** Whoever holds one key. */
export class Caller {
  readonly tenant: string;
  readonly quotas: Quotas;
  #allowance = Infinity;
  #countedAt = 0;

  constructor(tenant: string, quotas: Quotas) {
    this.tenant = tenant;
    this.quotas = quotas;
  }

  /** A minute's requests may come at once, and the allowance grows back evenly. Replicas count in their database. */
  async countRequest(shared: Database | undefined): Promise<void> {
    const perMinute = this.quotas.requestsPerMinute;
    if (perMinute === undefined) return;
    const wait = shared ? await countRequest(shared, this.tenant, perMinute) : this.#countHere(perMinute);
    if (wait > 0) throw new RateLimited(perMinute, Math.ceil(wait / 1000));
  }

  #countHere(perMinute: number): number {
    const now = performance.now();
    this.#allowance = Math.min(perMinute, this.#allowance + ((now - this.#countedAt) * perMinute) / MINUTE);
    this.#countedAt = now;
    if (this.#allowance < 1) return ((1 - this.#allowance) * MINUTE) / perMinute;
    this.#allowance--;
    return 0;
  }
}

export class Keyring {
  readonly #db: Database;
  readonly #byHash = new Map<string, Caller>();
  readonly #byTenant = new Map<string, Caller>();
  readonly #timer: NodeJS.Timeout;
  #isClosed = false;

  constructor(db: Database, onRevoked: (caller: Caller) => void) {
    this.#db = db;
    // After a failure, the next check tries again.
    const check = async (): Promise<void> => {
      await this.#dropRevoked(onRevoked).catch(() => {});
      if (!this.#isClosed) this.#timer.refresh();
    };
    this.#timer = setTimeout(check, CHECK_INTERVAL).unref();
  }

  /** By its hash, so the time that this takes says nothing of any key. */
  async byKey(key: string): Promise<Caller | undefined> {
    const hash = hashKey(key);
    return this.#byHash.get(hash) ?? this.#load("hash", hash);
  }

  async byTenant(tenant: string): Promise<Caller | undefined> {
    return this.#byTenant.get(tenant) ?? this.#load("id", tenant);
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
  }

  async #load(column: keyof Tables["api_keys"], value: string): Promise<Caller | undefined> {
    const row = await keyRows(this.#db).where(column, "=", value).where("revoked_at", "is", null).executeTakeFirst();
    if (!row) return undefined;
    const caller = this.#byTenant.get(row.id) ?? new Caller(row.id, keyInfo(row).quotas);
    this.#byHash.set(row.hash, caller);
    this.#byTenant.set(row.id, caller);
    return caller;
  }

  async #dropRevoked(onRevoked: (caller: Caller) => void): Promise<void> {
    const known = [...this.#byHash];
    const rows = await this.#db
      .selectFrom("api_keys")
      .select(["id", "hash", "revoked_at"])
      .where((is) => is.or([is("revoked_at", "is not", null), is("id", "=", OWN_KEY)]))
      .execute();
    const changed = new Map(rows.map((row) => [row.id, row]));
    for (const [hash, caller] of known) {
      const row = changed.get(caller.tenant);
      // Another replica may have started with a new value for the server's own key.
      if (!row || (row.revoked_at === null && row.hash === hash)) continue;
      for (const [other, its] of this.#byHash) if (its === caller) this.#byHash.delete(other);
      this.#byTenant.delete(caller.tenant);
      onRevoked(caller);
    }
  }
}
