// The programs of a space's runs. A run's body can be large, so none is read.
import type { Page } from "../protocol/queries.ts";
import type { Database } from "./database.ts";
import type { RunRow } from "./store.ts";

export type ProgramRow = Pick<RunRow, "id" | "status" | "program" | "started_at" | "ended_at">;

const programsOf = (db: Database, spaceId: string) =>
  db.selectFrom("runs").select(["id", "status", "program", "started_at", "ended_at"]).where("space_id", "=", spaceId);

/** Newest first. */
export function listPrograms(
  db: Database,
  spaceId: string,
  limit: number,
  after: Page["after"],
): Promise<ProgramRow[]> {
  const query = programsOf(db, spaceId).orderBy("started_at", "desc").orderBy("id", "desc").limit(limit);
  if (!after) return query.execute();
  return query.where((is) => is(is.refTuple("started_at", "id"), "<", is.tuple(after.createdAt, after.id))).execute();
}

export const findProgram = (db: Database, spaceId: string, id: string): Promise<ProgramRow | undefined> =>
  programsOf(db, spaceId).where("id", "=", id).executeTakeFirst();
