// Opens a database, at the current version. Any number of processes may have it open.
import { mkdirSync } from "node:fs";
import { type Kysely, sql } from "kysely";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import { isPostgres } from "./definitions.ts";
import { MIGRATIONS, type Tables } from "./schema.ts";

export type Database = Kysely<Tables>;

/** Until the end of the transaction, no other has its turn of that name. On SQLite all transactions take turns. */
export async function takeTurn(db: Database, name: string): Promise<void> {
  if (isPostgres(db)) await sql`select pg_advisory_xact_lock(hashtextextended(${name}, 0))`.execute(db);
}

async function versionOf(db: Database, place: string): Promise<number> {
  const listing = isPostgres(db)
    ? sql`select 1 from pg_tables where tablename = 'schema_version' and schemaname = current_schema()`
    : sql`select 1 from sqlite_master where name = 'schema_version'`;
  if ((await listing.execute(db)).rows.length === 0) return 0;
  const { version } = await db.selectFrom("schema_version").select("version").executeTakeFirstOrThrow();
  if (version <= MIGRATIONS.length) return version;
  const problem = `${place} has version ${version}, and this release knows up to ${MIGRATIONS.length}. It was left untouched.`;
  throw new SpaceError("data_unavailable", problem, "Upgrade agent-spaces, or use another data folder.");
}

async function migrate(db: Database, place: string): Promise<void> {
  await takeTurn(db, "agent-spaces migration");
  const version = await versionOf(db, place);
  if (version === 0) {
    await db.schema.createTable("schema_version").addColumn("version", "integer").execute();
    await db.insertInto("schema_version").values({ version }).execute();
  }
  for (const step of MIGRATIONS.slice(version)) await step(db);
  await db.updateTable("schema_version").set({ version: MIGRATIONS.length }).execute();
}

async function open(place: string, fix: string, connect: () => Database, prepare: (db: Database) => Promise<void>) {
  let db: Database | undefined;
  try {
    db = connect();
    const version = await versionOf(db, place);
    await prepare(db);
    if (version < MIGRATIONS.length) await db.transaction().execute((inside) => migrate(inside, place));
    return db;
  } catch (error) {
    await db?.destroy();
    if (error instanceof SpaceError) throw error;
    throw new SpaceError("data_unavailable", `Cannot open ${place}: ${messageOf(error)}.`, fix);
  }
}

async function openSqlite(folder: string): Promise<Database> {
  const { sqlite } = await import("./sqlite.ts");
  const file = `${folder}/agent-spaces.db`;
  const connect = (): Database => {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    return sqlite(file);
  };
  return open(file, "Name a data folder that this user can write.", connect, async (db) => {
    // A checkpoint waits for the disk twice. A still larger one would hold up all requests for too long.
    await sql`pragma wal_autocheckpoint = 2000`.execute(db);
    // A commit outlives the process at once, and a power cut after the next checkpoint.
    await sql`pragma journal_mode = wal`.execute(db);
    await sql`pragma synchronous = normal`.execute(db);
  });
}

async function requireUnicode(db: Database): Promise<void> {
  const [found] = (await sql<{ server_encoding: string }>`show server_encoding`.execute(db)).rows;
  if (found?.server_encoding !== "UTF8") throw new Error(`its encoding is ${found?.server_encoding}`);
}

/** The PostgreSQL database of the URL, or else the folder's own. */
export async function openDatabase(folder: string, url?: string): Promise<Database> {
  if (url === undefined) return openSqlite(folder);
  const { postgres, placeOf } = await import("./postgres.ts");
  const fix = "Give it an empty database of its own, in UTF8.";
  return open(`the database ${placeOf(url)}`, fix, () => postgres(url), requireUnicode);
}
