// Runs a suite on each database.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { afterAll, beforeAll, describe, onTestFinished } from "vitest";
import { Store } from "../../src/store/store.ts";
import { startPostgres } from "./postgres.ts";

/** `newPlace` gives an empty `{ data, database }`, and `newStore` opens one. Both end with the test. */
export function onEachDatabase(suite) {
  describe.each(["SQLite", "PostgreSQL"])("on %s", (kind) => {
    let postgres;
    beforeAll(async () => {
      if (kind === "PostgreSQL") postgres = await startPostgres();
    }, 60_000);
    afterAll(() => postgres?.close());

    async function newPlace() {
      const data = mkdtempSync(`${tmpdir()}/spaces-store-`);
      onTestFinished(() => rmSync(data, { recursive: true, force: true }));
      return { data, database: await postgres?.database() };
    }

    async function newStore() {
      const { data, database } = await newPlace();
      // So long a lease that a busy machine cannot cost it.
      const store = await Store.open(data, database && { database, lease: 600_000 });
      onTestFinished(() => store.close());
      return store;
    }
    suite({ kind, newPlace, newStore });
  });
}
