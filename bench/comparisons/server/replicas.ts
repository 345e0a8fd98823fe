// Replicas on a PostgreSQL that waits for its disk, all on this machine.
import assert from "node:assert";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { startPostgres } from "../../../test/store/postgres.ts";
import { type Comparison, type Line, median } from "../../comparison.ts";
import { descendants } from "../../measure-memory.ts";
import { time } from "../side-by-side.ts";
import { Served } from "./served.ts";

const SECONDS = 4;
const SPACES = 50;
const WARM_UP = 3000;
const RUNS = 5000;
const REQUESTS = 1000;
const TICKS_A_SECOND = 100;

type Gauge = () => number | Promise<number>;
type Ask = (query: string) => Promise<number>;

const figure = (work: string, ours: string, reference = ""): Line => ({ work, ours, reference, target: "", met: true });

/** In milliseconds. */
function cpuOf(pids: number[]): number {
  const ticks = pids.flatMap(
    (pid) => readFileSync(`/proc/${pid}/stat`, "latin1").split(") ")[1]?.split(" ").slice(11, 15) ?? [],
  );
  return (ticks.reduce((sum, each) => sum + Number(each), 0) * 1000) / TICKS_A_SECOND;
}

/** By how much each gauge grows during the work. */
async function growth(gauges: Gauge[], work: () => Promise<unknown>): Promise<number[]> {
  const before = await Promise.all(gauges.map((gauge) => gauge()));
  await work();
  return Promise.all(gauges.map(async (gauge, index) => (await gauge()) - (before[index] as number)));
}

const WAL = "select pg_current_wal_lsn() - '0/0'";
const sizeOf = (...tables: string[]): string =>
  `select ${tables.map((name) => `pg_total_relation_size('${name}')`).join(" + ")}`;

async function idle(ask: Ask, postgres: () => number): Promise<Line> {
  const [wal = 0, cpu = 0] = await growth([() => ask(WAL), postgres], () => sleep(SECONDS * 1000));
  const each = (total: number): string => (total / SECONDS / 2).toFixed(0);
  return figure(
    "What an idle replica asks of PostgreSQL",
    `${each(wal)} bytes of WAL and ${each(cpu)} ms of CPU a second`,
  );
}

/** The runs a second, and by how much each gauge grows for a run. The replica's CPU time comes first. */
async function keepBusy(server: Served, gauges: Gauge[] = []): Promise<[rate: number, each: number[]]> {
  const spaces = await Promise.all(Array.from({ length: SPACES }, () => server.create()));
  // By count, so that a slow machine too has compiled the hot code.
  for (let round = 0; round < WARM_UP / SPACES; round++)
    await Promise.all(spaces.map((space) => server.expect(space, "1", 1)));
  let runs = 0;
  const work = async (space: string): Promise<void> => {
    while (runs < RUNS) await server.expect(space, `${++runs} + 1`, runs + 1);
  };
  let milliseconds = 0;
  const spent = await growth([() => cpuOf([server.pid]), ...gauges], async () => {
    milliseconds = await time(() => Promise.all(spaces.map(work)));
  });
  return [Math.round((RUNS * 1000) / milliseconds), spent.map((total) => total / RUNS)];
}

async function onSqlite(): Promise<string> {
  await using server = new Served();
  const [rate, [cpu = 0]] = await keepBusy(await server.start());
  return `${rate}, and ${cpu.toFixed(2)} ms (SQLite)`;
}

async function load(server: Served, ask: Ask, postgres: Gauge): Promise<Line[]> {
  const reference = await onSqlite();
  const [rate, [replica = 0, database = 0, wal = 0]] = await keepBusy(server, [postgres, () => ask(WAL)]);
  const stored = async (table: string, where = "true"): Promise<string> =>
    ((await ask(sizeOf(table))) / (await ask(`select count(*) from ${table} where ${where}`))).toFixed(0);
  const row = await ask("select avg(pg_column_size(spaces)) from spaces");
  return [
    figure(
      `Small runs a second on one replica, in ${SPACES} spaces`,
      `${rate}; each takes ${replica.toFixed(2)} ms of the replica's CPU and ${database.toFixed(2)} ms of PostgreSQL's`,
      reference,
    ),
    figure(
      "Bytes in PostgreSQL",
      `${row.toFixed(0)} in a space's row; with indexes, ${await stored("runs")} for a small run and ${await stored("events", "type = 'run'")} for its history; ${wal.toFixed(0)} of WAL`,
    ),
  ];
}

async function forwarding(owner: Served, other: Served): Promise<Line> {
  const space = await owner.create();
  const measure = async (server: Served): Promise<string> => {
    const times: number[] = [];
    const [cpu = 0] = await growth([() => cpuOf([owner.pid, other.pid])], async () => {
      while (times.length < REQUESTS) times.push(await time(() => server.expect(space, "1 + 1", 2)));
    });
    return `${median(times).toFixed(2)} ms, and ${(cpu / REQUESTS).toFixed(2)} ms of the replicas' CPU`;
  };
  await measure(other);
  return figure("A small run through another replica", await measure(other), `${await measure(owner)} (at its owner)`);
}

/** From the signal until a run has read the space's file on the other replica. */
async function takeover(owner: Served, other: Served, signal: NodeJS.Signals): Promise<number> {
  const space = await owner.create();
  await owner.send("PUT", `${space}/files/kept`, signal);
  return time(async () => {
    await owner.kill(signal);
    await other.expect(space, `read_file("kept")`, signal);
  });
}

async function measure(): Promise<Line[]> {
  const postgres = await startPostgres({ isDurable: true });
  await using _ = { [Symbol.asyncDispose]: postgres.close };
  const url = await postgres.database();
  const ask: Ask = async (query) => Number(Object.values((await postgres.query(url, query))[0])[0]);
  const postgresCpu = (): number => cpuOf([postgres.pid, ...descendants(postgres.pid)]);
  await using first = new Served(["--database", url]);
  await using second = Object.assign(new Served(["--database", url, "--data", `${first.folder}/data`]), {
    key: first.key,
  });
  await Promise.all([first.start(), second.start()]);

  const lines = [await idle(ask, postgresCpu), await forwarding(first, second)];
  const stopped = await takeover(second, first, "SIGTERM");
  await second.start();
  const killed = await takeover(second, first, "SIGKILL");
  assert.equal(await ask("select count(*) from replicas"), 1);
  return [
    {
      work: "Takeover after a replica is killed",
      ours: `${(killed / 1000).toFixed(1)} s`,
      reference: `${(stopped / 1000).toFixed(1)} s (after SIGTERM)`,
      target: "15 s",
      met: killed < 15_000,
    },
    ...lines,
    ...(await load(first, ask, postgresCpu)),
  ];
}

export const comparison: Comparison = { name: "replicas", measure };
