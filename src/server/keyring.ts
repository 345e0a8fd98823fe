// The keys that are in use, in memory. Another process may add or revoke one at any time.
import { SpaceError } from "../protocol/errors.ts";
import { hashKey, keyInfo, keyRows, type Quotas } from "../store/api-keys.ts";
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

  /** A minute's requests may come at once, and the allowance grows back evenly. */
  countRequest(): void {
    const perMinute = this.quotas.requestsPerMinute;
    if (perMinute === undefined) return;
    const now = performance.now();
    this.#allowance = Math.min(perMinute, this.#allowance + ((now - this.#countedAt) * perMinute) / MINUTE);
    this.#countedAt = now;
    if (this.#allowance < 1) throw new RateLimited(perMinute, Math.ceil(((1 - this.#allowance) * 60) / perMinute));
    this.#allowance--;
  }
}

export class Keyring {
  readonly #db: Database;
  readonly #byHash = new Map<string, Caller>();
  readonly #byTenant = new Map<string, Caller>();
  readonly #timer: NodeJS.Timeout;

  constructor(db: Database, onRevoked: (caller: Caller) => void) {
    this.#db = db;
    // After a failure, the next check tries again.
    this.#timer = setInterval(() => this.#dropRevoked(onRevoked).catch(() => {}), CHECK_INTERVAL).unref();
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
    clearInterval(this.#timer);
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
    const revoked = this.#db.selectFrom("api_keys").select("hash").where("revoked_at", "is not", null);
    for (const { hash } of await revoked.execute()) {
      const caller = this.#byHash.get(hash);
      if (!caller) continue;
      this.#byHash.delete(hash);
      this.#byTenant.delete(caller.tenant);
      onRevoked(caller);
    }
  }
}
