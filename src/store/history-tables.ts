// The tables of history, as the first version of the database has them.
import type { Generated, Kysely } from "kysely";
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
};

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
}
