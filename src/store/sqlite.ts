// SQLite, in a data folder.
import { Kysely, type SqliteDatabase, SqliteDialect } from "kysely";
import Sqlite from "libsql";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import type { Tables } from "./schema.ts";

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

export function sqlite(file: string): Kysely<Tables> {
  const connection = new Sqlite(file);
  connection.exec("pragma busy_timeout = 5000");
  return new Kysely({ dialect: new SqliteDialect({ database: withKeptStatements(connection) }) });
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
