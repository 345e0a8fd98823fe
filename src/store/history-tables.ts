// The tables of history, as the first version of the database has them.
import type { Generated, Kysely } from "kysely";
import type { HistoryEvent } from "../protocol/history.ts";
import { decodeValue } from "../protocol/values.ts";
import { createIndex, createTable } from "./definitions.ts";

export type HistoryTables = {
  events: {
    id: Generated<number>;
    tenant: string;
    space_id: string;
    run_id: string | null;
    time: number;
    type: string;
    body: string;
  };
  /** The fold of one commit's events within the minute from `start`. It stays small, so it has no index. */
  new_rollups: { id: Generated<number>; tenant: string; start: number; body: string };
  rollups: { tenant: string; span: number; start: number; body: string };
  /** How many events are gone. With the rollup of all time it tells how many are left, without counting them. */
  pruned: { tenant: string; type: string; count: number };
};

export const eventIn = ({ id, body }: { id: number; body: string }): HistoryEvent =>
  ({ id, ...(decodeValue({ json: body, tagged: true }) as object) }) as HistoryEvent;

export async function createHistoryTables<Tables extends HistoryTables>(db: Kysely<Tables>): Promise<void> {
  await createTable(db, "events", {
    id: "serial",
    tenant: "text",
    space_id: "text",
    run_id: "text?",
    time: "bigint",
    type: "text",
    body: "text",
  });
  await createIndex(db, "events", ["space_id", "id"]);
  await createIndex(db, "events", ["space_id", "run_id", "id"]);
  await createIndex(db, "events", ["tenant", "type", "id"]);
  await createTable(db, "new_rollups", { id: "serial", tenant: "text", start: "bigint", body: "text" });
  await createTable(db, "rollups", { tenant: "text", span: "bigint", start: "bigint", body: "text" });
  await createIndex(db, "rollups", ["tenant", "span", "start"], true);
  await createTable(db, "pruned", { tenant: "text", type: "text", count: "bigint" });
  await createIndex(db, "pruned", ["tenant", "type"], true);
}
