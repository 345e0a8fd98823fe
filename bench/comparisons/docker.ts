import assert from "node:assert";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { createSpaces, type LocalSpaces } from "../../dist/index.js";
import type { Line } from "../comparison.ts";
import { underEngines } from "../engines.ts";
import { sideBySide, type Timed, time } from "./side-by-side.ts";

const BUN = ["bun", "-p", "6 * 7"];
/** A warm container's kernel starts after it is counted. */
const SETTLING_TIME = 200;

/** Up to its output, as a space is timed up to its result: neither's removal counts. */
const docker =
  (...args: string[]): Timed =>
  async () => {
    const started = performance.now();
    const command = spawn("docker", [...args, ...BUN], { stdio: ["ignore", "pipe", "inherit"] });
    const closed = once(command, "close");
    const [output] = await Promise.race([once(command.stdout, "data"), closed]);
    const taken = performance.now() - started;
    assert.equal(String(output).trim(), "42");
    await closed;
    return taken;
  };

async function firstResult(spaces: LocalSpaces, warm: number): Promise<number> {
  const started = performance.now();
  const space = await spaces.create();
  assert.equal((await space.run("6 * 7")).result, 42);
  const taken = performance.now() - started;
  await space.close();
  for (const end = Date.now() + 60_000; (await spaces.stats()).warm < warm; await delay(20))
    assert(Date.now() < end, "The pool did not fill.");
  await delay(SETTLING_TIME);
  return taken;
}

export async function measure(): Promise<Line[]> {
  const image = process.env.TEST_IMAGE;
  assert(image, "This runs under scripts/engines/with-docker.");
  const [cold, pooled] = [createSpaces({ image, pool: 0 }), createSpaces({ image, pool: 1 })];
  const run = { reference: docker("run", "--rm", "--network=none", image), referenceName: "`docker run`", rounds: 15 };
  try {
    const lines = [
      await sideBySide({
        work: "Create to first result with the pool, on Docker",
        ours: () => firstResult(pooled, 1),
        factor: 0.1,
        ...run,
      }),
      await sideBySide({ work: "The same with no pool", ours: () => firstResult(cold, 0), factor: 1.3, ...run }),
    ];
    const live = await cold.create();
    const container = execFileSync("docker", ["ps", "--latest", "--quiet"], { encoding: "utf8" }).trim();
    const running = await sideBySide({
      work: "A run in a live space, on Docker",
      ours: () => time(async () => assert.equal((await live.run("6 * 7")).result, 42)),
      reference: docker("exec", container),
      referenceName: "`docker exec`",
      factor: 0.05,
      rounds: 45,
    });
    return [...lines, running];
  } finally {
    await Promise.all([cold.close(), pooled.close()]);
  }
}

export const comparison = underEngines("docker", ["docker"], import.meta.url);
