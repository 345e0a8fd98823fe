import assert from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { createSpaces } from "../../../dist/index.js";
import type { Comparison, Line } from "../../comparison.ts";
import { startHost } from "../../host.ts";
import { checkMachine, python } from "../../machine.ts";
import { rows } from "../../rows.ts";
import type { Language, Row } from "../../types.ts";
import { sideBySide, time } from "../side-by-side.ts";
import { Served } from "./served.ts";

/** As in the row "pool": time for the pool to fill again. */
const GAP = 150;

/** Milliseconds for a thousand are microseconds for one. */
const thousand = (round: number, each: (seed: number) => Promise<unknown>): Promise<number> =>
  time(async () => {
    for (let n = 0; n < 1000; n++) await each(round * 1000 + n);
  });

async function run(server: Served): Promise<Line> {
  await using echo = new Served([], [fileURLToPath(new URL("echo.ts", import.meta.url))]);
  await echo.start();
  await using spaces = createSpaces({ python, pool: 0 });
  const [local, remote] = [await spaces.create(), await server.create()];
  return await sideBySide({
    work: "A run over REST, on loopback",
    ours: (round) => thousand(round, (seed) => server.expect(remote, `${seed} + 1`, seed + 1)),
    reference: async (round) =>
      (await thousand(round, async (result) => assert.equal((await echo.post("/", { result })).result, result))) +
      (await thousand(round, async (seed) => assert.equal((await local.run(`${seed} + 1`)).result, seed + 1))),
    referenceName: "a JSON echo on Hono, plus the local run",
    factor: 2,
    rounds: 12,
    unit: "µs",
  });
}

async function overRest(server: Served, language: Language, seed: number): Promise<number> {
  let space = "";
  const milliseconds = await time(async () => {
    space = await server.create();
    assert.equal((await server.post(`${space}/runs`, { code: `${seed} + 1`, language })).result, seed + 1);
  });
  await server.send("DELETE", space);
  return milliseconds;
}

async function throughE2b({ url, key }: Served, language: Language, seed: number): Promise<number> {
  // Before the SDK is loaded, so that it has no address but this server's.
  Object.assign(process.env, { E2B_API_URL: url, E2B_SANDBOX_URL: url, E2B_DOMAIN: "localhost", E2B_API_KEY: key });
  const { Sandbox } = await import("@e2b/code-interpreter");
  const started = performance.now();
  const sandbox = await Sandbox.create();
  const { text } = await sandbox.runCode(`${seed} + 1`, { language });
  const milliseconds = performance.now() - started;
  assert.equal(text, String(seed + 1));
  await sandbox.kill();
  return milliseconds;
}

async function measure(): Promise<Line[]> {
  checkMachine(new Set(["sandbox-runtime"]));
  await using server = new Served();
  await server.start();
  const lines = [await run(server)];
  for (const language of ["typescript", "python"] as const) {
    const cold = rows.find(({ name }) => name === "cold") as Row;
    await using peer = await startHost(cold, { contestant: "sandbox-runtime", language });
    for (const [door, first, factor] of [
      ["over REST", overRest, 1 / 4],
      ["through E2B's SDK", throughE2b, 1 / 2],
    ] as const) {
      const line = await sideBySide({
        work: `Create to first result ${door} (${language})`,
        ours: (round) => sleep(GAP).then(() => first(server, language, round)),
        reference: () => sleep(GAP).then(peer.sample),
        referenceName: "sandbox-runtime's start",
        factor,
        rounds: 15,
      });
      lines.push(line);
    }
  }
  return lines;
}

export const comparison: Comparison = { name: "server", measure };
