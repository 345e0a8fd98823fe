// Adds events to the database, with their rollups.
import type { HistoryEvent } from "../protocol/history.ts";
import { emptyRollup, fold } from "../protocol/rollup.ts";
import { MINUTE, type Steps, startOf } from "../protocol/steps.ts";
import { type Database, takeTurn } from "./database.ts";
import { settleRollups } from "./history-rollups.ts";
import type { HistoryTables } from "./history-tables.ts";

export type EventRow = { row: Omit<HistoryTables["events"], "id">; event: HistoryEvent };
type InsertRows = (table: "events" | "new_rollups", rows: object[]) => Promise<void>;

/** A reader adds up no more of a tenant's new rollups than this, for each process that writes. */
const SETTLE_AFTER = 500;

/** Writers take turns until they commit, so ids appear in order and a reader that follows them misses none. */
export const takeHistoryTurn = (db: Database): Promise<void> => takeTurn(db, "agent-spaces history");

function minutesByTenant(events: EventRow[]): Map<string, Steps> {
  const tenants = new Map<string, Steps>();
  for (const { row, event } of events) {
    const [minutes, start] = [tenants.get(row.tenant) ?? (new Map() as Steps), startOf(row.time, MINUTE)];
    const rollup = minutes.get(start) ?? emptyRollup();
    tenants.set(row.tenant, minutes.set(start, rollup));
    fold(rollup, event, row.time);
  }
  return tenants;
}

/** How many new rollups this process has added for a tenant since it last settled them. */
const unsettled = new Map<string, number>();

/** Inside a transaction. */
export async function appendEvents(db: Database, events: EventRow[], insert: InsertRows): Promise<void> {
  if (events.length === 0) return;
  const tenants = minutesByTenant(events);
  await takeHistoryTurn(db);
  await insert(
    "events",
    events.map(({ row }) => row),
  );
  await insert(
    "new_rollups",
    [...tenants].flatMap(([tenant, minutes]) =>
      Array.from(minutes, ([start, rollup]) => ({ tenant, start, body: JSON.stringify(rollup) })),
    ),
  );
  for (const [tenant, minutes] of tenants) {
    const count = (unsettled.get(tenant) ?? 0) + minutes.size;
    unsettled.set(tenant, count < SETTLE_AFTER ? count : 0);
    if (count >= SETTLE_AFTER) await settleRollups(db, tenant);
  }
}
