import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { tool } from "../src/index.ts";
import { BOUNDS, countUpTo, noDurations, observe, percentile } from "../src/protocol/histogram.ts";
import { emptyRollup, fold, sumRollups } from "../src/protocol/rollup.ts";
import { DAY, MINUTE } from "../src/protocol/steps.ts";
import { Fleet } from "../src/spaces/fleet/fleet.ts";
import { Spaces } from "../src/spaces/spaces.ts";
import { folder, PYTHON, python, resultOf } from "./support.ts";

const SECRET = "sk-0123456789abcdefghij";
const tools = {
  rows: tool({ description: "Lists the orders", execute: () => "x".repeat(3998) }),
  broken: tool({ description: "Refunds a payment", execute: () => Promise.reject(new Error("down")) }),
  pay: tool({ needsApproval: true, execute: () => "paid" }),
  constructor: tool({ execute: () => 1 }),
};

/** The order in which durations are added changes the last digits of their sum. */
const rounded = (rollup) =>
  JSON.parse(JSON.stringify(rollup, (key, value) => (key === "sum" ? value.toFixed(4) : value)));

function recount(events) {
  const rollup = emptyRollup();
  for (const event of events) fold(rollup, event, event.time);
  return rollup;
}

function setClock(ahead) {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + ahead, shouldAdvanceTime: true });
  onTestFinished(() => vi.useRealTimers());
}

test("a percentile is within a bucket of the true one, and counts up to a bound are exact", () => {
  const durations = fc.array(fc.double({ min: 0.002, max: 1e6, noNaN: true }), { minLength: 1, maxLength: 300 });
  const holds = (all, share, bound) => {
    const histogram = noDurations();
    for (const duration of all) observe(histogram, duration);
    const ratio = percentile(histogram, share) / all.sort((a, b) => a - b)[Math.ceil(share * all.length) - 1];
    expect(Math.max(ratio, 1 / ratio)).toBeLessThan(1.34);
    expect(countUpTo(histogram, bound)).toBe(all.filter((duration) => duration <= bound).length);
  };
  fc.assert(fc.property(durations, fc.constantFrom(0.5, 0.9, 0.99), fc.constantFrom(...BOUNDS), holds), { seed: 7 });
  expect(percentile(noDurations(), 0.5)).toBeNull();
});

test("a rollup has a bounded set of names, also as a sum, and loses no count to that", () => {
  const part = (letter) =>
    recount(
      Array.from(
        { length: 600 },
        (_, n) => `${letter}${String(n).replace(/\d/g, (digit) => "abcdefghij"[digit])}Error`,
      ).flatMap((name) => [
        { type: "call", tool: name, ok: true, duration: 1, time: 1 },
        { type: "run", language: "python", status: "failed", duration: 1, error: { name }, time: 1 },
        { type: "skill", action: "load", name, time: 1 },
      ]),
    );
  const { tools, runs, skillUses } = sumRollups([JSON.parse(JSON.stringify(part("A"))), part("B")]);
  expect([tools, runs.byCause, skillUses].map((names) => Object.keys(names).length)).toEqual([501, 101, 101]);
  expect([tools["(other)"].latency.count, runs.byCause["(other)"], skillUses["(other)"]]).toEqual([700, 1100, 1100]);
});

describe.each(["in memory", "with a data folder"])("%s", (where) => {
  function start(options) {
    const fleet = new Fleet({
      python: PYTHON,
      pool: 0,
      data: where === "in memory" ? undefined : folder(),
      ...options,
    });
    onTestFinished(() => fleet.close());
    const all = (query) => fleet.chronicle.read("t", { limit: 100_000, ...query });
    return { fleet, chronicle: fleet.chronicle, spaces: new Spaces(fleet, "t"), all };
  }

  test("a tenant's spaces are one stream, closed ones too, which a cursor follows", async () => {
    const { fleet, chronicle, spaces, all } = start();
    const [first, second] = [await spaces.create({ tools }), await spaces.create({ tools })];
    const foreign = await new Spaces(fleet, "other").create();
    for (const space of [first, foreign, second, first]) await space.run("rows()");
    await first.close();
    const events = await all();
    expect(events.map(({ type, spaceId }) => [type, spaceId])).toEqual(
      [first, second, first].flatMap(({ id }) => [
        ["call", id],
        ["run", id],
      ]),
    );
    expect(events.filter(({ spaceId }) => spaceId === second.id)).toMatchObject(await second.history());
    expect(await all({ limit: 3 })).toEqual(events.slice(3));
    expect(await all({ after: events[0].id, limit: 3 })).toEqual(events.slice(1, 4));
    expect(await all({ types: ["run"], after: events[1].id })).toEqual([events[3], events[5]]);
    expect(await all({ types: [] })).toEqual([]);
    expect((await chronicle.tenants()).sort()).toEqual(["other", "t"]);
  });

  test("statistics count runs, calls, searches, skills and tokens, and equal a recount of the events", async () => {
    const { chronicle, spaces, all } = start();
    const space = await spaces.create({ tools });
    const toolkit = space.toolkit();
    const answers = [await toolkit.call("search_tools", { keyword: "orders" })];
    await space.tools.search("refund");
    await space.tools.search("");
    await space.tools.search("orders", { record: false });
    await resultOf(space, 'search_tools("zebra"); search_tools("zebra")');
    answers.push(await toolkit.call("execute_code", { code: "rows(); rows(); rows().length" }));
    await space.run('tools["constructor"](); tools.missing()');
    await space.run("1 / 0", python);
    await space.shell("exit 3");

    await space.skills.save({ name: "one", code: "export const one = 1" });
    await resultOf(space, 'save_skill(name="two-b", code="two = 2")\nfrom skills.two_b import two', python);
    await resultOf(space, 'import { one } from "skills/one"');
    // A kernel asks whether its skills have changed, which is no use of them.
    await resultOf(space, 'load_skill("one"); 0');
    answers.push(await toolkit.call("load_skill", { name: "one" }));

    const events = await all();
    const stats = await spaces.stats();
    const bytes = events.reduce((sum, event) => sum + (event.type === "call" ? (event.bytes ?? 0) : 0), 0);
    const [returned, shown] = [bytes, Buffer.byteLength(answers.map(({ text }) => text).join(""))].map((size) =>
      Math.round(size / 4),
    );
    expect(events.find(({ tool }) => tool === "rows")).toMatchObject({ bytes: 4000, searchHits: 1 });
    expect(stats).toMatchObject({
      spaces: 1,
      runs: { total: 8, byStatus: { completed: 5, failed: 3 }, byLanguage: { typescript: 5, python: 2, bash: 1 } },
      searches: { total: 4, hits: 1, hitRate: 0.25, empty: 2, emptyQueries: [{ query: "zebra", count: 2 }] },
      skills: { saved: 2, uses: 4, byName: { one: 3, "two-b": 1 } },
      tokens: { returned, shown, keptOut: returned - shown, keptOutRate: (returned - shown) / returned },
    });
    expect(stats.runs.byCause).toEqual({ ToolError: 1, ZeroDivisionError: 1, ExitError: 1 });
    expect(stats.tools.map(({ name, calls, failures }) => `${name} ${calls} ${failures}`)).toEqual([
      "rows 3 0",
      "search_tools 2 0",
      "(unknown) 1 1",
      "constructor 1 0",
      "load_skill 1 0",
      "save_skill 1 0",
    ]);
    const total = (key) => stats.series.reduce((sum, point) => sum + point[key], 0);
    expect(["runs", "failed", "calls"].map(total)).toEqual([8, 3, 9]);
    expect(rounded(await chronicle.totals("t"))).toEqual(rounded(recount(events)));
    await chronicle.prune();
    expect(rounded(await chronicle.totals("t"))).toEqual(rounded(recount(events)));
  });

  test("a period leaves out what is older, in steps that suit its length", async () => {
    const { chronicle, spaces } = start();
    const space = await spaces.create();
    await space.run("1");
    setClock(2 * DAY);
    await space.run("2");
    const seen = async (period) => {
      const { runs, step, series, from } = await spaces.stats({ period });
      expect(series.map(({ time }) => time)).toEqual(series.map((_, at) => from + at * step));
      return [runs.total, step / MINUTE];
    };
    for (const _ of ["before", "after pruning"]) {
      const periods = [30 * MINUTE, DAY, undefined, 7 * DAY, Number.MAX_SAFE_INTEGER];
      expect(await Promise.all(periods.map(seen))).toEqual([
        [1, 1],
        [1, 60],
        [2, 60],
        [2, 360],
        [2, 1440],
      ]);
      await chronicle.prune();
    }
    await expect(spaces.stats({ period: "1h" })).rejects.toMatchObject({ code: "invalid_options" });
  });

  test("names that a program makes up are bounded, and no secret or personal value is in a rollup", async () => {
    const { chronicle, spaces, all } = start();
    const secrets = { KEY: { value: SECRET, tools: ["rows"] } };
    const space = await spaces.create({ tools, secrets, pii: "output" });
    await space.run("for (let n = 0; n < 20; n++) try { tools[`made_up_${n}`]() } catch {}");
    for (let n = 0; n < 21; n++) await space.tools.search(`zzz${n}`);
    for (const text of [SECRET, "ann@example.com"]) {
      await space.run(`throw Object.assign(new Error(), { name: "${text}" })`);
      await space.run(`tools["${text}"]()`);
      await space.tools.search(text);
    }
    const [stats, events] = [await spaces.stats(), await all()];
    expect(stats.tools).toMatchObject([{ name: "(unknown)", calls: 22 }]);
    expect(stats.runs.byCause).toEqual({ "(other)": 2, ToolError: 2 });
    expect(stats.searches.emptyQueries).toHaveLength(20);
    expect(JSON.stringify(await chronicle.totals("t"))).not.toMatch(/made_up|zzz|EMAIL|example|sk-/);
    expect(JSON.stringify([stats, events])).not.toMatch(/ann@example|sk-0123/);
    await space.close();
    expect(await all()).toEqual(events);
  });

  test("pruning keeps the latest of each type and all of a run that waits, and lowers no total", async () => {
    const { chronicle, spaces, all } = start({ retention: { maxEvents: 3, maxAge: DAY } });
    const space = await spaces.create({ tools, limits: { approvalTimeout: 7 * DAY } });
    const waiting = await space.run("for (let n = 0; n < 250; n++) rows(); pay()");
    const ended = await space.run("for (let n = 0; n < 450; n++) rows({ n })");
    const totals = await chronicle.totals("t");
    await chronicle.prune();
    await chronicle.prune();
    expect(await space.history({ runId: waiting.id })).toHaveLength(250);
    expect(await space.history({ runId: ended.id })).toMatchObject([
      ...[447, 448, 449].map((n) => ({ input: { n } })),
      { type: "run" },
    ]);

    setClock(2 * DAY);
    await chronicle.prune();
    expect((await all()).map(({ runId }) => runId)).toEqual(Array(250).fill(waiting.id));
    expect(rounded(await chronicle.totals("t"))).toEqual(rounded(totals));
    expect((await spaces.stats()).runs.total).toBe(0);
    if (where !== "in memory") await expect(space.getRun(ended.id)).rejects.toMatchObject({ code: "run_not_found" });

    const [{ id }] = await spaces.approvals();
    expect(await space.resume(waiting.id, { [id]: true })).toMatchObject({ status: "completed", result: "paid" });
    await chronicle.prune();
    expect((await all()).map(({ type }) => type)).toEqual(["decision", "call", "run"]);
  });
});
