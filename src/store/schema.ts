// The tables, and the steps that make them. A released step never changes: add one after it.
import { type Generated, type Kysely, sql } from "kysely";
import { newId } from "../protocol/ids.ts";
import { createIndex, createTable } from "./definitions.ts";
import { createHistoryTables, type HistoryTables } from "./history-tables.ts";

/** Times are milliseconds since 1970. A `sealed` column is encrypted JSON, and a `body` is plain JSON. */
export type Tables = HistoryTables & {
  schema_version: { version: number };
  /** One row. On PostgreSQL, the data folder has its `id` too, and `key_print` tells the key that seals. */
  installation: { id: string; key_print: string | null };
  /** `expires_at` is by the database's clock, and `batch` is the number of its last write. None on SQLite. */
  replicas: { id: string; address: string | null; expires_at: number; batch: number };
  /** What lives in one replica's memory, other than a space. */
  claims: { id: string; owner: string | null };
  spaces: {
    id: string;
    tenant: string;
    created_at: number;
    expires_at: number | null;
    /** The name of its files on disk. */
    disk: string;
    owner: string | null;
    /** 1 if its owner has it awake. */
    awake: number;
    sealed: string;
  };
  /** A row for each entry of a space's metadata, with both texts as keyed hashes. */
  labels: { space_id: string; name: string; value: string };
  /** `program` is its language and code, and `body` its `Run`. `sealed` is what a waiting run needs to be replayed. */
  runs: {
    id: string;
    space_id: string;
    started_at: number;
    ended_at: number | null;
    program: string;
    status: string;
    body: string;
    sealed: string | null;
  };
  /** What a space's tokens stand for, in the order in which it was learned. */
  personal_data: { id: Generated<number>; space_id: string; sealed: string };
  snapshots: { id: string; tenant: string; space_id: string; created_at: number; bytes: number };
  /** A key's id is its tenant. */
  api_keys: { id: string; hash: string; name: string; created_at: number; revoked_at: number | null; quotas: string };
  /** When a key will have all of its requests again, in microseconds. Only replicas count here. */
  allowances: { id: string; full_at: number };
  /** `owner` is the replica that is carrying the request out. A repeat is answered from the `note`, or else `sealed`. */
  idempotency: {
    tenant: string;
    key: string;
    request_hash: string;
    created_at: number;
    owner: string | null;
    note: string | null;
    sealed: string | null;
  };
};

export const RUN_KEY = ["space_id", "started_at", "id"] as const;

/** A database's version is the number of these that it has had. */
export const MIGRATIONS: ((db: Kysely<Tables>) => Promise<void>)[] = [
  async (db) => {
    await createTable(db, "installation", { id: "key", key_print: "text?" });
    await db
      .insertInto("installation")
      .values({ id: newId("installation"), key_print: null })
      .execute();
    await createTable(db, "replicas", { id: "key", address: "text?", expires_at: "bigint", batch: "bigint" });
    await createTable(db, "claims", { id: "key", owner: "replica" });
    await createTable(db, "spaces", {
      id: "key",
      tenant: "text",
      created_at: "bigint",
      expires_at: "bigint?",
      disk: "text",
      owner: "replica",
      awake: "bigint",
      sealed: "text",
    });
    await createIndex(db, "spaces", ["tenant", "created_at", "id"]);
    await createIndex(db, "spaces", ["expires_at"]);
    await createTable(db, "labels", { space_id: "text", name: "text", value: "text" });
    await createIndex(db, "labels", ["space_id", "name"], true);
    await createTable(db, "runs", {
      id: "text",
      space_id: "text",
      started_at: "bigint",
      ended_at: "bigint?",
      program: "text",
      status: "text",
      body: "text",
      sealed: "text?",
    });
    // Each index costs each commit a page. A space keeps few runs, so this one serves every look-up within a space.
    await createIndex(db, "runs", [...RUN_KEY], true);
    const open = db.schema.createIndex("open_runs_by_status").on("runs").columns(["status"]);
    await open.where(sql.ref("ended_at"), "is", null).execute();
    await createHistoryTables(db);
    await createTable(db, "personal_data", { id: "serial", space_id: "text", sealed: "text" });
    await createIndex(db, "personal_data", ["space_id", "id"]);
    await createTable(db, "snapshots", {
      id: "key",
      tenant: "text",
      space_id: "text",
      created_at: "bigint",
      bytes: "bigint",
    });
    await createIndex(db, "snapshots", ["tenant", "created_at"]);
    await createTable(db, "api_keys", {
      id: "key",
      hash: "text",
      name: "text",
      created_at: "bigint",
      revoked_at: "bigint?",
      quotas: "text",
    });
    await createIndex(db, "api_keys", ["hash"], true);
    await createTable(db, "allowances", { id: "key", full_at: "bigint" });
    await createTable(db, "idempotency", {
      tenant: "text",
      key: "text",
      request_hash: "text",
      created_at: "bigint",
      owner: "replica",
      note: "text?",
      sealed: "text?",
    });
    await createIndex(db, "idempotency", ["tenant", "key"], true);
    await createIndex(db, "idempotency", ["created_at"]);
  },
];
