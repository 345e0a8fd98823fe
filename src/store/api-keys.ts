// API keys, of which only hashes are kept. A key's id is the tenant that owns its spaces.
import { hash, randomBytes } from "node:crypto";
import { sql } from "kysely";
import { SpaceError } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import { type Database, takeTurn } from "./database.ts";
import { isPostgres } from "./definitions.ts";
import { NOW } from "./lease.ts";
import type { Tables } from "./schema.ts";

export const KEY_VARIABLE = "AGENT_SPACES_API_KEY";

/** The server's own key keeps this id when its value changes, and with it its spaces. */
export const OWN_KEY = "default";
const MADE_AT_START = "made at the start";

/** `spaces` also bounds snapshots, which would otherwise let a key fill the disk. */
export type Quotas = { spaces?: number; requestsPerMinute?: number };
export type KeyInfo = { id: string; name: string; quotas: Quotas; createdAt: number; revokedAt: number | null };

export const hashKey = (key: string): string => hash("sha256", key, "base64url");

const newKey = (): string => `as_${randomBytes(24).toString("hex")}`;

export const keyInfo = (row: Tables["api_keys"]): KeyInfo => ({
  id: row.id,
  name: row.name,
  quotas: JSON.parse(row.quotas),
  createdAt: row.created_at,
  revokedAt: row.revoked_at,
});

export const keyRows = (db: Database) => db.selectFrom("api_keys").selectAll();

export async function quotasOf(db: Database, id: string): Promise<Quotas> {
  return JSON.parse((await keyRows(db).where("id", "=", id).executeTakeFirst())?.quotas ?? "{}");
}

/** Counts a request for all replicas. If it is one too many, it is not counted, and this gives the milliseconds to wait. */
export async function countRequest(db: Database, id: string, perMinute: number): Promise<number> {
  const [now, minute] = [sql`${NOW} * 1000`, 60_000_000];
  const cost = Math.floor(minute / perMinute);
  const fullAt = sql<number>`greatest(allowances.full_at, ${now}) + ${cost}`;
  const wait = sql<number>`${fullAt} - ${now} - ${minute}`;
  const counted = await db
    .insertInto("allowances")
    .values({ id, full_at: sql`${now} + ${cost}` })
    .onConflict((conflict) => conflict.column("id").doUpdateSet({ full_at: fullAt }).where(wait, "<=", 0))
    // A count is not worth waiting for the disk, with the row locked.
    .returning(sql`set_config('synchronous_commit', 'off', true)`.as("setting"))
    .executeTakeFirst();
  if (counted) return 0;
  const row = await db.selectFrom("allowances").select(wait.as("wait")).where("id", "=", id).executeTakeFirstOrThrow();
  return Math.max(1, row.wait / 1000);
}

export async function listKeys(db: Database): Promise<KeyInfo[]> {
  return (await keyRows(db).orderBy("created_at").execute()).map(keyInfo);
}

export async function createKey(db: Database, name: string, quotas: Quotas): Promise<KeyInfo & { key: string }> {
  const key = newKey();
  const row = {
    id: newId("key"),
    hash: hashKey(key),
    name,
    created_at: Date.now(),
    revoked_at: null,
    quotas: JSON.stringify(quotas),
  };
  await db.insertInto("api_keys").values(row).execute();
  return { ...keyInfo(row), key };
}

export async function revokeKey(db: Database, id: string): Promise<KeyInfo> {
  await db
    .updateTable("api_keys")
    .set({ revoked_at: Date.now() })
    .where("id", "=", id)
    .where("revoked_at", "is", null)
    .execute();
  const row = await keyRows(db).where("id", "=", id).executeTakeFirst();
  if (row) return keyInfo(row);
  // What was given stays out of the message, since it may be the key itself.
  throw new SpaceError("invalid_options", "No key has that id. See `agent-spaces keys list` for those that do.");
}

/**
 * Makes the server's own key the variable's. Gives the key if one had to be made, which is its only showing.
 * A replica that has no variable `joins` others, and must not lock out their clients.
 */
export function settleOwnKey(db: Database, variable: string | undefined, joins = false): Promise<string | undefined> {
  if (!isPostgres(db)) return settle(db, variable, joins);
  return db.transaction().execute(async (inside) => {
    await takeTurn(inside, "agent-spaces key");
    return settle(inside, variable, joins);
  });
}

async function settle(db: Database, variable: string | undefined, joins: boolean): Promise<string | undefined> {
  const own = await keyRows(db).where("id", "=", OWN_KEY).executeTakeFirst();
  if (variable === undefined && own && (joins || own.name === MADE_AT_START)) return undefined;
  const key = variable ?? newKey();
  const known = await keyRows(db).where("hash", "=", hashKey(key)).executeTakeFirst();
  if (known) {
    // The variable is also what clients read, so it may hold a key from `keys create`.
    if (known.id !== OWN_KEY && own?.name === KEY_VARIABLE) await revokeKey(db, OWN_KEY);
    return undefined;
  }
  const current = {
    hash: hashKey(key),
    name: variable ? KEY_VARIABLE : MADE_AT_START,
    created_at: Date.now(),
    revoked_at: null,
  };
  await db
    .insertInto("api_keys")
    .values({ ...current, id: OWN_KEY, quotas: "{}" })
    .onConflict((conflict) => conflict.column("id").doUpdateSet(current))
    .execute();
  return variable ? undefined : key;
}
