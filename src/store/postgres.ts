// PostgreSQL, made to behave as SQLite does where the queries could tell. Loaded only when it is used.
import { Kysely, PostgresDialect, type PostgresPool, sql } from "kysely";
import pg from "pg";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import { Expelled } from "./lease.ts";
import type { Tables } from "./schema.ts";

const CONNECT_TIME = 5000;
const QUERY_TIME = 30_000;
/** A replica that freezes inside a transaction holds up the others no longer than this. */
const BEGIN = "begin; set local idle_in_transaction_session_timeout = 5000";
const NUMBERS: number[] = [pg.types.builtins.INT8, pg.types.builtins.NUMERIC];
/** The classes of error that are the server's state and not the query's fault: connection, rights, room, shutdown. */
const SERVER_FAULT = /^(?:08|25|28|3D|42501|5[3578])/;
/** A bare "/", "?" or "#" in a password ends it early, and its parts would be shown as the port and the database. */
const SPLIT_PASSWORD = /^\w+:\/\/[^/?#]*(?:(?:\/[^?]*|[^?]*\?[^=]*|.*#.*)@|[/?].*@[^&=]*\/)/s;

/** It is down, starting or stopping, as against refusing this client. */
class Away extends SpaceError {}

/** Without the user and the password. */
export function placeOf(url: string): string {
  try {
    if (SPLIT_PASSWORD.test(url)) throw new Error('it has an "@" after its host');
    const { host, port, database } = new pg.Client({ connectionString: url });
    return `${host}:${port}/${database}`;
  } catch (error) {
    const fix = "Write it as postgres://USER:PASSWORD@HOST/NAME, with signs in the password percent-encoded.";
    throw new SpaceError("invalid_options", `The database's URL cannot be used: ${messageOf(error)}.`, fix);
  }
}

/** Text cannot hold NUL there. A lone surrogate gets the same replacement, from UTF-8. */
const storable = (value: unknown): unknown => (typeof value === "string" ? value.replaceAll("\0", "\ufffd") : value);

function explained(error: unknown, url: string): unknown {
  // Every foreign key names a replica.
  if (error instanceof pg.DatabaseError && error.code === "23503") return new Expelled();
  if (error instanceof pg.DatabaseError && !SERVER_FAULT.test(error.code ?? "")) return error;
  // Node tries each address of a name, and gives their errors together.
  const cause = messageOf(error instanceof AggregateError ? error.errors[0] : error).replace(/\.$/, "");
  const fix = "Check that it is running, and that its URL is right.";
  const isAway = error instanceof pg.DatabaseError ? error.code?.startsWith("57P") : !/password|SSL|cert/i.test(cause);
  return new (isAway ? Away : SpaceError)(
    "data_unavailable",
    `PostgreSQL at ${placeOf(url)} cannot be used: ${cause}.`,
    fix,
  );
}

function explainingPool(pool: pg.Pool, url: string): PostgresPool {
  const connect = async (): Promise<object> => {
    const client = await pool.connect().catch((error) => Promise.reject(explained(error, url)));
    let fault: unknown;
    const query = async (text: string, values: unknown[]): Promise<unknown> => {
      // The end of the connection rolls back, and a second error would hide the cause.
      if (fault && text === "rollback") return { rows: [] };
      try {
        return await client.query(text === "begin" ? BEGIN : text, values.map(storable));
      } catch (error) {
        const thrown = explained(error, url);
        if (thrown !== error) fault = thrown;
        throw thrown;
      }
    };
    return { query, release: () => client.release(fault !== undefined) };
  };
  return { connect, end: () => pool.end() } as PostgresPool;
}

/** It connects at its first query, and again whenever it must. */
export function postgres(url: string, queryTime = QUERY_TIME): Kysely<Tables> {
  const pool = new pg.Pool({
    connectionString: url,
    fallback_application_name: "agent-spaces",
    connectionTimeoutMillis: Math.min(CONNECT_TIME, queryTime),
    query_timeout: queryTime,
    keepAlive: true,
    allowExitOnIdle: true,
    types: { getTypeParser: (type: number) => (NUMBERS.includes(type) ? Number : pg.types.getTypeParser(type)) },
  });
  // A connection that breaks is dropped, and its next query says why.
  pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
  return new Kysely({ dialect: new PostgresDialect({ pool: explainingPool(pool, url) }) });
}

/** Why it is away, or nothing if it answers. Any other fault is thrown. */
export async function absenceOf(url: string): Promise<string | undefined> {
  placeOf(url);
  const db = postgres(url, CONNECT_TIME);
  try {
    await sql`select 1`.execute(db);
    return undefined;
  } catch (error) {
    if (error instanceof Away) return error.message;
    throw error;
  } finally {
    await db.destroy();
  }
}
