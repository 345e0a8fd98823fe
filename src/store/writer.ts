// Writes what all spaces have to record in one transaction at a time, so that a commit is shared by all who wait.
import { CompiledQuery } from "kysely";
import { type Deferred, deferred } from "../protocol/deadline.ts";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import type { Database } from "./database.ts";
import { appendEvents, type EventRow } from "./history-append.ts";
import { Expelled, type Lease } from "./lease.ts";
import { RUN_KEY, type Tables } from "./schema.ts";

export type Rows = {
  events: EventRow[];
  runs: Tables["runs"][];
  personal_data: Omit<Tables["personal_data"], "id">[];
  /** The spaces that are to lose their oldest runs. */
  trimmed: string[];
};

type Table = Exclude<keyof Rows, "trimmed"> | "new_rollups";

/** Adds its rows as late as it can, so that a run that ends soon is written once. */
export type Source = (rows: Rows) => void;

/** A few writes in a row go at once, so that a crash loses next to nothing; a loop of calls waits for the timer. */
const PROMPT_WRITES = 8;
const INTERVAL = 20;
const RETRY_TIME = 2000;
const ROWS_PER_STATEMENT = 64;
const KEPT_RUNS = 1000;

const noRows = (): Rows => ({ events: [], runs: [], personal_data: [], trimmed: [] });

/** The text of each insert, by its table, columns and number of rows. Building it takes as long as running it. */
type Inserts = Map<string, string>;

function insertText(db: Database, table: Table, rows: object[]): string {
  const insert = db.insertInto(table as "runs").values(rows as Rows["runs"]);
  if (table !== "runs") return insert.compile().sql;
  return insert
    .onConflict((conflict) =>
      conflict.columns(RUN_KEY).doUpdateSet(({ ref }) => ({
        status: ref("excluded.status"),
        body: ref("excluded.body"),
        sealed: ref("excluded.sealed"),
        ended_at: ref("excluded.ended_at"),
      })),
    )
    .compile().sql;
}

async function insertRows(db: Database, inserts: Inserts, table: Table, all: object[]): Promise<void> {
  for (let start = 0; start < all.length; start += ROWS_PER_STATEMENT) {
    const rows = all.slice(start, start + ROWS_PER_STATEMENT);
    const columns = Object.keys(rows[0] as object);
    const shape = `${table} ${columns} ${rows.length}`;
    const text = inserts.get(shape) ?? insertText(db, table, rows);
    inserts.set(shape, text);
    const values: unknown[] = [];
    for (const row of rows) for (const column of columns) values.push(Reflect.get(row, column));
    await db.executeQuery(CompiledQuery.raw(text, values));
  }
}

async function insert(db: Database, inserts: Inserts, { events, runs, personal_data, trimmed }: Rows): Promise<void> {
  await insertRows(db, inserts, "personal_data", personal_data);
  await appendEvents(db, events, (table, rows) => insertRows(db, inserts, table, rows));
  // Of two states of one run, the later counts.
  await insertRows(db, inserts, "runs", [...new Map(runs.map((row) => [row.id, row])).values()]);
  for (const id of trimmed) {
    const ended = db.selectFrom("runs").select("ended_at").where("space_id", "=", id).where("ended_at", "is not", null);
    const oldestKept = ended
      .orderBy("ended_at", "desc")
      .limit(1)
      .offset(KEPT_RUNS - 1);
    await db.deleteFrom("runs").where("space_id", "=", id).where("ended_at", "<", oldestKept).execute();
  }
}

export class Writer {
  /** Whether the last write failed. */
  isFailing = false;
  readonly #db: Database;
  readonly #lease: Lease | undefined;
  readonly #inserts: Inserts = new Map();
  readonly #sources = new Set<Source>();
  /** Those of a write that failed, until one succeeds. */
  #rows = noRows();
  #batch = 1;
  #next: Deferred<void> | undefined;
  #writing: Promise<unknown> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;
  #retry: NodeJS.Timeout | undefined;
  #promptWrites = PROMPT_WRITES;
  #isClosed = false;

  constructor(db: Database, lease?: Lease) {
    this.#db = db;
    this.#lease = lease;
  }

  /** Written within moments. */
  add(source: Source): void {
    if (this.#isClosed) return;
    this.#sources.add(source);
    if (this.#next || this.isFailing) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#promptWrites = PROMPT_WRITES;
      if (this.#sources.size > 0) void this.flush();
    }, INTERVAL);
    if (this.#promptWrites-- > 0) void this.flush();
  }

  /** Resolves once all that has been added is committed. */
  flush(): Promise<void> {
    if (this.#next) return this.#next.promise;
    const next = deferred<void>();
    if (this.#isClosed) {
      next.reject(new SpaceError("space_closed", "This Spaces is closed. Open its data folder again."));
      return next.promise;
    }
    this.#next = next;
    setImmediate(() => {
      this.#writing = this.#writing.then(() => this.#write()).then(next.resolve, next.reject);
    });
    return next.promise;
  }

  /** Writes what is left from a lease that has lapsed, unless the spaces are already another replica's. */
  async settle(): Promise<void> {
    try {
      await this.flush();
    } catch (error) {
      if (!(error instanceof Expelled)) throw error;
      for (const source of this.#sources) source(noRows());
      this.#sources.clear();
      this.#rows = noRows();
      await this.flush();
    }
  }

  /** Its last write. */
  close(): Promise<void> {
    const last = this.flush();
    this.#isClosed = true;
    clearTimeout(this.#timer);
    return last;
  }

  async #write(): Promise<void> {
    this.#next = undefined;
    clearTimeout(this.#retry);
    try {
      // While nothing can be written, what is new stays with its source, which bounds it.
      await this.#commit();
      for (const source of [...this.#sources]) {
        this.#sources.delete(source);
        source(this.#rows);
      }
      await this.#commit();
      this.isFailing = false;
    } catch (error) {
      this.isFailing = true;
      if (!this.#isClosed) this.#retry = setTimeout(() => void this.flush(), RETRY_TIME).unref();
      if (error instanceof SpaceError) throw error;
      const problem = `The database cannot be written: ${messageOf(error)}.`;
      throw new SpaceError("data_unavailable", problem, "Check its disk.");
    }
  }

  async #commit(): Promise<void> {
    if (Object.values(this.#rows).every(({ length }) => length === 0)) return;
    await this.#db.transaction().execute(async (db) => {
      if (!this.#lease || (await this.#lease.admit(db, this.#batch))) await insert(db, this.#inserts, this.#rows);
    });
    this.#batch++;
    this.#rows = noRows();
  }
}
