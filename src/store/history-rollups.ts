// Stored rollups. A commit of events adds their fold as one row of `new_rollups`, which are settled into the steps of
// `rollups` now and then. What a step holds is the sum of both.
import { type Rollup, sumRollups } from "../protocol/rollup.ts";
import { ALL_TIME, addToSteps, oldestStep, SPANS, type Steps, startOf } from "../protocol/steps.ts";
import type { Database } from "./database.ts";

function stepsOf(span: number, rollups: Rollup[]): Steps {
  const steps: Steps = new Map();
  for (const rollup of rollups) addToSteps(steps, span, rollup);
  return steps;
}

const parsed = (rows: { id: number; body: string }[]): Rollup[] =>
  rows.sort((a, b) => a.id - b.id).map(({ body }) => JSON.parse(body));

/** In one statement, so that a row that is being settled counts once. */
export async function readSteps(db: Database, tenant: string, span: number, from: number): Promise<Steps> {
  const fresh = db.selectFrom("new_rollups").select(["id", "body"]).where("tenant", "=", tenant);
  const rows = await db
    .selectFrom("rollups")
    .select((row) => [row.lit<number>(0).as("id"), "body"])
    .where("tenant", "=", tenant)
    .where("span", "=", span)
    .where("start", ">=", from)
    .unionAll(fresh.where("start", ">=", from))
    .execute();
  // Most steps are one row, which needs no adding up.
  const steps: Steps = new Map();
  const parts = new Map<number, Rollup[]>();
  for (const rollup of parsed(rows)) {
    const start = startOf(rollup.since ?? 0, span);
    parts.set(start, [...(parts.get(start) ?? []), rollup]);
  }
  for (const [start, all] of parts) steps.set(start, all.length === 1 ? (all[0] as Rollup) : sumRollups(all));
  return steps;
}

/** Inside a transaction that has history's turn. */
export async function settleRollups(db: Database, tenant: string): Promise<void> {
  const taken = await db.deleteFrom("new_rollups").where("tenant", "=", tenant).returning(["id", "body"]).execute();
  let rollups = parsed(taken);
  for (const span of [...SPANS, ALL_TIME]) {
    const steps = stepsOf(span, rollups);
    for (const [start, more] of steps) {
      const key = { tenant, span, start };
      const old = await db
        .selectFrom("rollups")
        .select("body")
        .where((is) => is.and(key))
        .executeTakeFirst();
      const body = JSON.stringify(old ? sumRollups([JSON.parse(old.body), more]) : more);
      await db
        .insertInto("rollups")
        .values({ ...key, body })
        .onConflict((conflict) => conflict.columns(["tenant", "span", "start"]).doUpdateSet({ body }))
        .execute();
    }
    rollups = [...steps.values()];
  }
}

export async function pruneRollups(db: Database, tenant: string, maxAge: number): Promise<void> {
  for (const span of SPANS) {
    const old = db.deleteFrom("rollups").where("start", "<", oldestStep(span, maxAge, Date.now()));
    await old.where("tenant", "=", tenant).where("span", "=", span).execute();
  }
}
