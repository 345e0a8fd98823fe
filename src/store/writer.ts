// Writes what all spaces have to record in one transaction at a time, so that a commit is shared by all who wait.
import { type Deferred, deferred } from "../protocol/deadline.ts";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import type { Database } from "./database.ts";
import type { Tables } from "./schema.ts";

export type Rows = {
  events: Omit<Tables["events"], "id">[];
  runs: Tables["runs"][];
  personal_data: Omit<Tables["personal_data"], "id">[];
};

/** Adds its rows as late as it can, so that a run that ends soon is written once. */
export type Source = (rows: Rows) => void;

/** A few writes in a row go at once, so that a crash loses next to nothing; a loop of calls waits for the timer. */
const PROMPT_WRITES = 8;
const INTERVAL = 20;
const ROWS_PER_STATEMENT = 64;

const noRows = (): Rows => ({ events: [], runs: [], personal_data: [] });

function* chunks<Row>(rows: Row[]): Generator<Row[]> {
  for (let start = 0; start < rows.length; start += ROWS_PER_STATEMENT)
    yield rows.slice(start, start + ROWS_PER_STATEMENT);
}

async function insert(db: Database, { events, runs, personal_data }: Rows): Promise<void> {
  for (const rows of chunks(personal_data)) await db.insertInto("personal_data").values(rows).execute();
  for (const rows of chunks(events)) await db.insertInto("events").values(rows).execute();
  // Of two states of one run, the later counts.
  for (const rows of chunks([...new Map(runs.map((row) => [row.id, row])).values()])) {
    await db
      .insertInto("runs")
      .values(rows)
      .onConflict((conflict) =>
        conflict.column("id").doUpdateSet(({ ref }) => ({
          status: ref("excluded.status"),
          body: ref("excluded.body"),
          sealed: ref("excluded.sealed"),
        })),
      )
      .execute();
  }
}

export class Writer {
  readonly #db: Database;
  readonly #sources = new Set<Source>();
  /** Also those of a write that failed, which the next one tries again. */
  #rows = noRows();
  #next: Deferred<void> | undefined;
  #writing: Promise<unknown> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;
  #promptWrites = PROMPT_WRITES;

  constructor(db: Database) {
    this.#db = db;
  }

  /** Written within moments. */
  add(source: Source): void {
    this.#sources.add(source);
    if (this.#next) return;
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
    this.#next = next;
    setImmediate(() => {
      this.#writing = this.#writing.then(() => this.#write()).then(next.resolve, next.reject);
    });
    return next.promise;
  }

  async #write(): Promise<void> {
    this.#next = undefined;
    const rows = this.#rows;
    const sources = [...this.#sources];
    this.#sources.clear();
    try {
      for (const source of sources) source(rows);
      if (Object.values(rows).some(({ length }) => length > 0))
        await this.#db.transaction().execute((db) => insert(db, rows));
      this.#rows = noRows();
    } catch (error) {
      throw new SpaceError(
        "data_unavailable",
        `The database cannot be written: ${messageOf(error)}.`,
        "Check its disk.",
      );
    }
  }
}
