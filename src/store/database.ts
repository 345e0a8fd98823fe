// Opens the database of a data folder, at the current version.
import { mkdirSync } from "node:fs";
import { Kysely, type SqliteDatabase, SqliteDialect } from "kysely";
import Sqlite from "libsql";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import { MIGRATIONS, type Tables } from "./schema.ts";

export type Database = Kysely<Tables>;

const KEPT_STATEMENTS = 500;

const DISK_FAULT = /^SQLITE_(FULL|IOERR|BUSY|READONLY|CORRUPT|CANTOPEN)/;

function explained<Result>(query: () => Result): Result {
  try {
    return query();
  } catch (error) {
    if (!DISK_FAULT.test(String((error as { code?: unknown }).code))) throw error;
    const fix = "Check that its disk has room, and that no other program holds it.";
    throw new SpaceError("data_unavailable", `The database cannot be used: ${messageOf(error)}.`, fix);
  }
}

/** Preparing a statement takes longer than running it. */
function withKeptStatements(sqlite: Sqlite.Database): SqliteDatabase {
  const statements = new Map<string, object>();
  const make = (sql: string): object => {
    const statement = sqlite.prepare(sql);
    return {
      reader: statement.reader,
      all: (values: unknown[]) => explained(() => statement.all(values)),
      // After a fault of the disk SQLite has rolled back itself, and a second try's error would hide the cause.
      run: (values: unknown[]) =>
        sql === "rollback" && !sqlite.inTransaction ? {} : explained(() => statement.run(values)),
    };
  };
  const prepare = (sql: string): object => {
    if (statements.size >= KEPT_STATEMENTS) statements.clear();
    const statement = statements.get(sql) ?? make(sql);
    statements.set(sql, statement);
    return statement;
  };
  return { prepare, close: () => sqlite.close() } as unknown as SqliteDatabase;
}

async function versionOf(db: Database): Promise<number> {
  const tables = await db.introspection.getTables();
  if (!tables.some(({ name }) => name === "schema_version")) return 0;
  return (await db.selectFrom("schema_version").select("version").executeTakeFirstOrThrow()).version;
}

async function migrate(db: Database): Promise<void> {
  const version = await versionOf(db);
  if (version === 0) {
    await db.schema.createTable("schema_version").addColumn("version", "integer").execute();
    await db.insertInto("schema_version").values({ version }).execute();
  }
  for (const step of MIGRATIONS.slice(version)) await step(db);
  await db.updateTable("schema_version").set({ version: MIGRATIONS.length }).execute();
}

/** Any number of processes may have it open. */
export async function openDatabase(folder: string): Promise<Database> {
  const file = `${folder}/agent-spaces.db`;
  let db: Database | undefined;
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    const sqlite = new Sqlite(file);
    sqlite.exec("pragma busy_timeout = 5000");
    db = new Kysely({ dialect: new SqliteDialect({ database: withKeptStatements(sqlite) }) });
    const version = await versionOf(db);
    if (version > MIGRATIONS.length) {
      const problem = `${file} has version ${version}, and this release knows up to ${MIGRATIONS.length}. It was left untouched.`;
      throw new SpaceError("data_unavailable", problem, "Upgrade agent-spaces, or use another data folder.");
    }
    // A commit outlives the process at once, and a power cut after the next checkpoint.
    sqlite.exec("pragma journal_mode = wal; pragma synchronous = normal");
    if (version < MIGRATIONS.length) await db.transaction().execute(migrate);
    return db;
  } catch (error) {
    await db?.destroy();
    if (error instanceof SpaceError) throw error;
    throw new SpaceError(
      "data_unavailable",
      `Cannot open ${file}: ${messageOf(error)}.`,
      "Name a data folder that this user can write.",
    );
  }
}

/** Keeps other processes from running the folder's spaces too. The kernel releases it when this one dies. */
export function lockFolder(folder: string): () => void {
  const lock = new Sqlite(`${folder}/lock`);
  try {
    // The last holder may be dying.
    lock.exec("pragma busy_timeout = 1000; begin exclusive");
    return () => lock.close();
  } catch {
    lock.close();
    throw new SpaceError(
      "data_unavailable",
      `The data folder ${folder} is in use.`,
      "Stop the server or close the Spaces that has it, or use another folder.",
    );
  }
}
