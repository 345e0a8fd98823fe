import assert from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { createSpaces, type Tools, tool } from "../../dist/index.js";
import type { Comparison, Line } from "../comparison.ts";
import { python } from "../machine.ts";
import { sideBySide, type Timed } from "./side-by-side.ts";

/** Each a global of its own, which is the dearer case: a source of any size is one global. */
function catalogOf(size: number): Tools {
  const inputSchema = { type: "object", properties: { id: { type: "number" } } };
  return Object.fromEntries(
    Array.from({ length: size }, (_, n) => [
      `tool_${n}`,
      tool({ description: `Tool ${n}`, inputSchema, execute: () => n }),
    ]),
  );
}

async function measure(language: "typescript" | "python"): Promise<Line> {
  const pools = [createSpaces({ python }), createSpaces({ python })] as const;
  const firstCall =
    (spaces: (typeof pools)[number], tools: Tools): Timed =>
    async (round) => {
      await sleep(75);
      const started = performance.now();
      const space = await spaces.create({ tools });
      const { result } = await space.run(`tool_3() + ${round}`, { language });
      const took = performance.now() - started;
      assert.equal(result, 3 + round);
      await space.close();
      return took;
    };
  const work = `A new space on 5,000 loaded tools, to a first call's result (${language})`;
  const line = await sideBySide({
    work,
    ours: firstCall(pools[0], catalogOf(5000)),
    reference: firstCall(pools[1], catalogOf(5)),
    referenceName: "five tools",
    factor: 1.5,
    rounds: 30,
  });
  await Promise.all(pools.map((spaces) => spaces.close()));
  return line;
}

export const comparison: Comparison = {
  name: "catalog",
  measure: async () => [await measure("typescript"), await measure("python")],
};
