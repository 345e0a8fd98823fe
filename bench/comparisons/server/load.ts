import assert from "node:assert";
import { freemem } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Comparison, Line } from "../../comparison.ts";
import { time } from "../side-by-side.ts";
import { Served } from "./served.ts";

const SECONDS = 5;

/** Keeps every space busy, and gives the runs a second. */
async function runsFor(seconds: number, server: Served, spaces: string[]): Promise<number> {
  const end = performance.now() + seconds * 1000;
  let count = 0;
  const keepBusy = async (space: string): Promise<void> => {
    while (performance.now() < end) await server.expect(space, `${++count} + 1`, count + 1);
  };
  const milliseconds = await time(() => Promise.all(spaces.map(keepBusy)));
  return Math.round((count * 1000) / milliseconds);
}

async function throughput(): Promise<Line> {
  await using server = new Served();
  await server.start();
  const spaces = await Promise.all(Array.from({ length: 50 }, () => server.create()));
  await runsFor(SECONDS, server, spaces);
  const rate = await runsFor(SECONDS, server, spaces);
  return {
    work: "Small runs a second over REST, in 50 spaces",
    ours: `${rate}, with no error`,
    reference: "",
    target: "2000",
    met: rate >= 2000,
  };
}

async function p99For(seconds: number, server: Served, space: string): Promise<number> {
  const times: number[] = [];
  for (const end = performance.now() + seconds * 1000; performance.now() < end; await sleep(5))
    times.push(await time(() => server.expect(space, `${times.length} + 1`, times.length + 1)));
  return times.toSorted((a, b) => a - b)[Math.floor(times.length * 0.99)] as number;
}

async function neighbours(): Promise<Line> {
  await using server = new Served();
  await server.start();
  const light = await server.create();
  await p99For(0.5, server, light);
  const alone = await p99For(2, server, light);
  const disturb = async (code: string): Promise<void> => {
    const run = await server.post(`${await server.create()}/runs`, { code, timeout: SECONDS * 1000 });
    assert.equal(run.status, "timeout");
  };
  const [beside] = await Promise.all([
    p99For(SECONDS, server, light),
    disturb("for (;;);"),
    disturb(`for (;;) console.log("flood".repeat(2000));`),
  ]);
  return {
    work: "A light space's p99, beside one that spins and one that floods its output",
    ours: `${beside.toFixed(1)} ms`,
    reference: `${alone.toFixed(1)} ms (alone)`,
    target: "50 ms",
    met: beside < 50,
  };
}

const LIVE_SPACES = 1000;
const GIBIBYTE = 2 ** 30;

async function liveSpaces(): Promise<Line> {
  await using server = new Served();
  await server.start();
  const free = freemem();
  const allowance = Math.min(15 * GIBIBYTE, free - 2 * GIBIBYTE);
  const end = performance.now() + 90_000;
  const spaces: string[] = [];
  let begun = 0;
  const fill = async (): Promise<void> => {
    while (free - freemem() < allowance && performance.now() < end && begun++ < LIVE_SPACES) {
      const space = await server.create();
      await server.expect(space, `const own = "${space}"; own`, space);
      spaces.push(space);
    }
  };
  const filling = await time(() => Promise.all(Array.from({ length: 4 }, fill)));
  const used = (free - freemem()) / GIBIBYTE;
  // Only the process that ran the first program has the variable.
  const answering = await time(() => Promise.all(spaces.map((space) => server.expect(space, "own", space))));
  const seconds = (milliseconds: number): string => `${(milliseconds / 1000).toFixed(1)} s`;
  return {
    work: "Live spaces that have each run code",
    ours: `${spaces.length}, made in ${seconds(filling)} and ${used.toFixed(1)} GiB; asked at once, all answer in ${seconds(answering)}`,
    reference: "",
    target: String(LIVE_SPACES),
    met: spaces.length >= LIVE_SPACES,
  };
}

export const load: Comparison = { name: "server-load", measure: async () => [await throughput(), await neighbours()] };
export const spaces: Comparison = { name: "server-spaces", measure: async () => [await liveSpaces()] };
