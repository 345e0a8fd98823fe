// The first page of each list that the dashboard reads, from a full database.
import assert from "node:assert";
import { sql } from "kysely";
import { Store } from "../../../build/store/store.js";
import { type Comparison, type Line, median } from "../../comparison.ts";
import { Served } from "./served.ts";

const TARGET = 100;
const COPIES = { events: 1_000_000, runs: 100_000, spaces: 10_000 };

/** Copies a real row of each table. All events go to one earlier run of the space, which is the worst place. */
async function fill(folder: string): Promise<void> {
  const store = await Store.open(folder);
  const changes: Record<string, Record<string, string>> = {
    events: { id: "null", run_id: "'run_earlier'" },
    runs: { id: "'run_' || n", started_at: "started_at - n" },
    spaces: { id: "'space_' || n", created_at: "created_at - n" },
  };
  for (const [table, count] of Object.entries(COPIES)) {
    const source = `select * from ${table} ${table === "events" ? "where type = 'call'" : ""} limit 1`;
    const names = Object.keys(Object((await sql.raw(source).execute(store.db)).rows[0]));
    const values = names.map((name) => changes[table]?.[name] ?? name);
    const numbers = `with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < ${count})`;
    await sql
      .raw(`${numbers} insert into ${table} (${names}) select ${values} from (${source}), numbers`)
      .execute(store.db);
  }
  await store.close();
}

async function measure(): Promise<Line[]> {
  await using server = await new Served().start();
  const space = await server.create();
  await server.post(`${space}/runs`, { code: "await list_files()" });
  await server.post("/v1/skills", { name: "one", code: "1" });
  await server.kill("SIGTERM");
  await fill(`${server.folder}/data`);
  await server.start();
  const run = await server.post(`${space}/runs`, { code: "await list_files()" });

  const pages: [work: string, path: string, text: string][] = [
    ["10,000 spaces, newest first", "/v1/spaces?order=desc", '"space_99"'],
    ["100,000 runs of a space", `${space}/runs`, '"run_98"'],
    ["a run's program", `${space}/runs/${run.id}/program`, "list_files"],
    ["a run's timeline", `${space}/history?runId=${run.id}`, "list_files"],
    ["the catalog", "/v1/catalog?query=read+a+file", "read_file"],
    ["the skills", "/v1/skills", '"one"'],
  ];
  const lines: Line[] = [];
  for (const [work, path, text] of pages) {
    const times: number[] = [];
    while (times.length < 21) {
      const start = performance.now();
      const page = await server.send("GET", path);
      times.push(performance.now() - start);
      assert(page.includes(text), `${path} should hold ${text}`);
    }
    const time = median(times);
    const ours = `${time.toFixed(1)} ms`;
    lines.push({
      work: `With 1,000,000 events: ${work}`,
      ours,
      reference: "",
      target: `under ${TARGET} ms`,
      met: time < TARGET,
    });
  }
  return lines;
}

export const comparison: Comparison = { name: "browse", measure };
