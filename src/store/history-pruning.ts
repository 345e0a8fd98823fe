// Removes the events that are past their retention, a few at a time.
import type { Retention } from "../protocol/queries.ts";
import { ALL_TIME } from "../protocol/steps.ts";
import type { Database } from "./database.ts";
import { takeHistoryTurn } from "./history-append.ts";
import { pruneRollups, readSteps, settleRollups } from "./history-rollups.ts";

/** `spared` gives runs whose events must stay, besides those that the database knows to be running or waiting. */
export type Pruning = Retention & { spared(): string[] };

/** The events of one type of one tenant. `recorded` is how many there have ever been. */
type Shelf = { tenant: string; type: string; recorded: number };
/** The last event that was looked at, and how many up to there were spared. */
type Progress = { after: number; kept: number };

const BATCH = 200;

async function sparedAmong(db: Database, runIds: string[], pruning: Pruning): Promise<Set<string>> {
  const open = db.selectFrom("runs").select("id").where("ended_at", "is", null);
  const stored = runIds.length > 0 ? await open.where("id", "in", runIds).execute() : [];
  return new Set([...stored.map(({ id }) => id), ...pruning.spared()]);
}

/** Nothing once it has reached what is to stay. */
async function pruneBatch(db: Database, shelf: Shelf, from: Progress, pruning: Pruning): Promise<Progress | undefined> {
  const key = { tenant: shelf.tenant, type: shelf.type };
  await takeHistoryTurn(db);
  const { count: gone = 0 } =
    (await db
      .selectFrom("pruned")
      .select("count")
      .where((is) => is.and(key))
      .executeTakeFirst()) ?? {};
  const oldest = await db
    .selectFrom("events")
    .select(["id", "time", "space_id", "run_id"])
    .where((is) => is.and(key))
    .where("id", ">", from.after)
    .orderBy("id")
    .limit(BATCH)
    .execute();
  const [excess, cutoff] = [shelf.recorded - gone - from.kept - pruning.maxEvents, Date.now() - pruning.maxAge];
  const firstToStay = oldest.findIndex(({ time }, at) => at >= excess && time >= cutoff);
  const due = firstToStay < 0 ? oldest : oldest.slice(0, firstToStay);
  const spared = await sparedAmong(db, [...new Set(due.flatMap(({ run_id }) => run_id ?? []))], pruning);
  const doomed = due.filter(({ run_id }) => !spared.has(run_id ?? ""));
  if (doomed.length > 0) {
    const [ids, runIds] = [doomed.map(({ id }) => id), doomed.map(({ run_id }) => run_id ?? "")];
    const count = gone + doomed.length;
    await db.deleteFrom("events").where("id", "in", ids).execute();
    // A run's output goes with its event.
    const ofSpaces = db
      .deleteFrom("runs")
      .where("space_id", "in", [...new Set(doomed.map(({ space_id }) => space_id))]);
    if (shelf.type === "run") await ofSpaces.where("id", "in", runIds).execute();
    await db
      .insertInto("pruned")
      .values({ ...key, count })
      .onConflict((conflict) => conflict.columns(["tenant", "type"]).doUpdateSet({ count }))
      .execute();
  }
  const last = due[BATCH - 1];
  return last && { after: last.id, kept: from.kept + due.length - doomed.length };
}

/** Yields after each short transaction, so that its caller can let other work in, or stop. */
export async function* pruneTenant(db: Database, tenant: string, pruning: Pruning): AsyncGenerator<void> {
  await db.transaction().execute(async (inside) => {
    await takeHistoryTurn(inside);
    await settleRollups(inside, tenant);
    await pruneRollups(inside, tenant, pruning.maxAge);
  });
  yield;
  const totals = (await readSteps(db, tenant, ALL_TIME, 0)).get(0);
  for (const [type, recorded] of Object.entries(totals?.events ?? {})) {
    for (let progress: Progress | undefined = { after: 0, kept: 0 }; progress; yield) {
      const from: Progress = progress;
      progress = await db
        .transaction()
        .execute((inside) => pruneBatch(inside, { tenant, type, recorded }, from, pruning));
    }
  }
}
