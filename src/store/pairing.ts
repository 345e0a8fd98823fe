// Keeps a data folder and its PostgreSQL database a pair. With another database, a server would take the folder's
// files for leftovers and remove them, and with another folder it would not find those of its spaces.
import { existsSync, lstatSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { SpaceError } from "../protocol/errors.ts";
import { type Database, takeTurn } from "./database.ts";
import { DATA_KEY_VARIABLE, Sealer } from "./sealer.ts";

const markIn = (folder: string): string => `${folder}/database.id`;
const refusal = (problem: string, fix: string): SpaceError => new SpaceError("data_unavailable", problem, fix);

export function refuseIfPaired(folder: string): void {
  if (existsSync(markIn(folder)))
    throw refusal(`${folder} has its database in PostgreSQL.`, "Name that with --database, or name another --data.");
}

function mark(folder: string, id: string, isPaired: boolean): void {
  const file = markIn(folder);
  if (existsSync(file)) {
    if (readFileSync(file, "utf8").trim() === id) return;
    throw refusal(`${folder} belongs to another database.`, "Name that one with --database, or name another --data.");
  }
  if (lstatSync(`${folder}/agent-spaces.db`, { throwIfNoEntry: false }))
    throw refusal(`${folder} has its database in SQLite.`, "Leave --database out, or name another --data.");
  if (isPaired)
    throw refusal(
      `The database belongs to another data folder than ${folder}.`,
      "Name that one with --data. Replicas must all share it.",
    );
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFileSync(`${file}.new`, `${id}\n`, { flush: true });
  renameSync(`${file}.new`, file);
}

/** Replicas that start together take turns, so they also get one key. */
export function pair(db: Database, folder: string): Promise<Sealer> {
  return db.transaction().execute(async (inside) => {
    await takeTurn(inside, "agent-spaces pairing");
    const { id, key_print } = await inside.selectFrom("installation").selectAll().executeTakeFirstOrThrow();
    mark(folder, id, key_print !== null);
    const sealer = new Sealer(folder, key_print === null);
    if (key_print === null)
      await inside
        .updateTable("installation")
        .set({ key_print: sealer.fingerprint(id) })
        .execute();
    else if (key_print !== sealer.fingerprint(id))
      throw refusal(
        "The database was written with another key.",
        `Give every replica the same ${DATA_KEY_VARIABLE}, or else the same ${folder}/data.key.`,
      );
    return sealer;
  });
}
