import assert from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { createSpaces, openapi, type Tool, ToolSource, type Tools, tool } from "../../dist/index.js";
import type { Comparison, Line } from "../comparison.ts";
import { python } from "../machine.ts";
import { sideBySide, type Timed, time } from "./side-by-side.ts";

function catalogOf(size: number): Tools {
  const inputSchema = { type: "object", properties: { id: { type: "number" } } };
  return Object.fromEntries(
    Array.from({ length: size }, (_, n) => [
      `tool_${n}`,
      tool({ description: `Tool ${n}`, inputSchema, execute: () => n }),
    ]),
  );
}

/** The same tools as one source, as an MCP server or an OpenAPI document gives them. */
class LoadedSource extends ToolSource {
  readonly listing;

  constructor(tools: Tools) {
    super();
    this.listing = { tools: new Map(Object.entries(tools)) as Map<string, Tool<unknown>>, problems: [] };
  }

  load = async () => this.listing;
  close = async (): Promise<void> => {};
}

async function measure(language: "typescript" | "python", form: "functions" | "one source"): Promise<Line> {
  const pools = [createSpaces({ python }), createSpaces({ python })] as const;
  const firstCall =
    (spaces: (typeof pools)[number], tools: Tools): Timed =>
    async (round) => {
      await sleep(75);
      const started = performance.now();
      const space = await spaces.create({ tools });
      const { result } = await space.run(`${form === "functions" ? "" : "api."}tool_3() + ${round}`, { language });
      const took = performance.now() - started;
      assert.equal(result, 3 + round);
      await space.close();
      return took;
    };
  const work = `A new space on 5,000 loaded tools as ${form}, to a first call's result (${language})`;
  const given = (size: number): Tools =>
    form === "functions" ? catalogOf(size) : { api: new LoadedSource(catalogOf(size)) };
  const line = await sideBySide({
    work,
    ours: firstCall(pools[0], given(5000)),
    reference: firstCall(pools[1], given(5)),
    referenceName: "five tools",
    factor: 1.5,
    rounds: 30,
  });
  await Promise.all(pools.map((spaces) => spaces.close()));
  return line;
}

/** As in large APIs, every schema leads to every other. */
function apiOf(size: number): object {
  const ref = (n: number) => ({ $ref: `#/components/schemas/Thing${n % size}` });
  const [paths, schemas]: [Record<string, object>, Record<string, object>] = [{}, {}];
  for (let n = 0; n < size; n++) {
    const json = { content: { "application/json": { schema: ref(n) } } };
    paths[`/things${n}/{id}`] = {
      put: { summary: `Replaces thing ${n}`, requestBody: json, responses: { 200: json } },
    };
    schemas[`Thing${n}`] = { properties: { [`name${n}`]: { type: "string" }, next: ref(n + 1), far: ref(n * 7) } };
  }
  return { openapi: "3.1.0", paths, components: { schemas } };
}

async function measureApi(): Promise<Line> {
  await using spaces = createSpaces({ python, pool: 0 });
  const use = (size: number) => (): Promise<number> => {
    const spec = apiOf(size);
    return time(async () => {
      await using space = await spaces.create({ tools: { api: openapi({ spec }) } });
      assert.deepEqual(await space.tools.search("things7", { detail: "name-only", limit: 1 }), [
        "api.put_things7_by_id",
      ]);
      assert.ok((await space.tools.declarations("typescript")).includes(`name${size - 1}?`));
    });
  };
  return await sideBySide({
    work: "An OpenAPI document of 5,000 operations: a new space, a search and all declarations",
    ours: use(5000),
    reference: use(500),
    referenceName: "500 operations",
    factor: 10,
    rounds: 4,
  });
}

export const comparison: Comparison = {
  name: "catalog",
  measure: async () => [
    await measure("typescript", "one source"),
    await measure("python", "one source"),
    await measure("typescript", "functions"),
    await measure("python", "functions"),
    await measureApi(),
  ],
};
