import { expect, test } from "vitest";
import { z } from "zod";
import { ToolSource, tool } from "../src/index.ts";
import { Skills } from "../src/skills/skills.ts";
import { Catalog } from "../src/tools/catalog.ts";
import { folder, open, python, resultOf } from "./support.ts";

const echo = (input, more = {}) => tool({ inputSchema: z.object(input), execute: (given) => given, ...more });
const giving = (output) => echo({}, { outputSchema: z.object(output) });
const [text, number] = [z.string(), z.number()];
const tree = (leaf) => {
  const node = z.object({ leaf, children: z.array(z.lazy(() => node)) });
  return echo({ node });
};

async function after(old, now, code = "f({})", policy = undefined) {
  const path = folder();
  await (await Skills.open(path, Catalog.of(old))).save({ name: "s", code });
  return (await Skills.open(path, Catalog.of(now).restrictedTo(policy))).load("s");
}

test.each([
  ["a new optional field", echo({ a: text }), echo({ b: text.optional(), a: text, c: number.default(1) })],
  ["wider types", echo({ a: z.int(), b: z.enum(["x"]) }), echo({ a: z.union([number, text]), b: text })],
  ["a field that became optional", echo({ a: number.max(5) }), echo({ a: number.max(9).optional() })],
  ["more output", giving({ a: z.enum(["x"]) }), giving({ a: z.enum(["x", "y"]), b: text })],
  ["a recursive type", tree(text), tree(text.describe("A leaf"))],
])("%s is compatible", async (_, old, now) => {
  expect(await after({ f: old }, { f: now })).toMatchObject({ status: "ok", problems: [] });
});

test.each([
  ['the input field "b" is new, and required', echo({}), echo({ b: text })],
  ['the input field "a" is now required', echo({ a: text.optional() }), echo({ a: text })],
  ['the input field "a" was removed', echo({ a: text }), echo({})],
  ['the input field "a" was string, and is now number', echo({ a: text }), echo({ a: number })],
  ['the input field "a" no longer takes "y"', echo({ a: z.enum(["x", "y"]) }), echo({ a: z.enum(["x"]) })],
  ['the input field "a" must now be <=5', echo({ a: number.max(9) }), echo({ a: number.max(5) })],
  ['the input field "node.leaf" was string, and is now number', tree(text), tree(number)],
  [
    'the output field "a[].b" was removed',
    giving({ a: z.array(z.object({ b: text })) }),
    giving({ a: z.array(z.object({})) }),
  ],
  ['the output field "a" was number, and is now string', giving({ a: number }), giving({ a: text })],
  ['the output field "a" may now be missing', giving({ a: text }), giving({ a: text.optional() })],
])("it breaks that %s", async (problem, old, now) => {
  expect(await after({ f: old }, { f: now })).toMatchObject({ status: "outdated", problems: [`f: ${problem}.`] });
});

test("a new order of parameters breaks only code that passes them by position", async () => {
  const [old, now] = [{ f: echo({ a: text, b: text }) }, { f: echo({ b: text, a: text }) }];
  expect((await after(old, now, 'f("1", "2")')).problems[0]).toContain("was (a, b), and is now (b, a)");
  expect((await after(old, now, 'f({ a: "1", b: "2" })')).status).toBe("ok");
});

test("a removed or denied tool breaks a skill, and a source that is down does not", async () => {
  class Down extends ToolSource {
    listing = undefined;
    load = () => Promise.reject(new Error("No answer."));
    async close() {}
  }
  const [old, code] = [{ api: { f: echo({}) } }, "api.f()"];
  expect((await after(old, {}, code)).problems[0]).toContain("api.f was removed");
  expect((await after(old, old, code, { deny: ["api.f"] })).problems).toEqual(["api.f is denied by policy.tools."]);
  expect(await after(old, { api: new Down() }, code)).toMatchObject({
    status: "ok",
    problems: [expect.stringContaining("No answer.")],
  });
});

test("skills are judged by the tools that a space has now", async () => {
  const skills = await Skills.open(folder(), Catalog.of({ f: echo({}) }));
  expect((await skills.save({ name: "s", code: "f()" })).status).toBe("ok");
  skills.useTools(Catalog.of({}));
  expect((await skills.load("s")).status).toBe("outdated");
});

test("a deprecation shows in search, declarations and problems", async () => {
  const tools = { f: echo({}, { description: "Echoes", deprecated: "Use g" }) };
  expect(await after(tools, tools)).toMatchObject({ status: "ok", problems: ["f is deprecated. Use g."] });
  const space = await open({ tools });
  expect((await space.tools.search("echo"))[0].description).toBe("Deprecated: Use g. Echoes");
  for (const language of ["typescript", "python"]) expect(await space.tools.declarations(language)).toContain("Use g");
});

async function upgraded(old, now, saved, options = {}) {
  const skills = folder();
  const before = await Skills.open(skills, Catalog.of(old));
  for (const skill of saved) await before.save(skill);
  return open({ skills, tools: now, ...options });
}

test("after a change of unit an older skill is migrated, and new code is not", async () => {
  const seconds = echo({ time: number }, { version: 1 });
  const migrate = ({ time }, from) => ({ time: from === 1 ? time * 1000 : -1 });
  const millis = echo({ time: number }, { version: 2, migrate });
  const ts = `import { wait as w } from "tools";
    export const all = async (given) => [wait(1), await w({ time: 2 }), ...(await Promise.all([3].map(clock.wait))), tools.wait(4), given(5)];`;
  const py = `from tools import wait as w
from concurrent.futures import ThreadPoolExecutor
async def every(given): return [wait(1), await w(time=2), *ThreadPoolExecutor().map(clock.wait, [3]), tools.wait(4), given(5)]`;
  const scripts = [
    { name: "typescript", code: "console.log(JSON.stringify(wait(6)))" },
    { name: "python", code: "from __future__ import annotations\nprint(wait(6))", ...python },
    { name: "bash", code: "tool wait 6", language: "bash" },
  ];
  const space = await upgraded({ wait: seconds, clock: { wait: seconds } }, { wait: millis, clock: { wait: millis } }, [
    { name: "ts", code: ts },
    { name: "py", code: py, ...python },
    ...scripts,
  ]);
  const expected = [1000, 2000, 3000, 4000, 5, 7].map((time) => ({ time }));
  const callTs = 'import { all } from "skills/ts"; [...(await all(wait)), wait(7)]';
  expect(await resultOf(space, callTs)).toEqual(expected);
  expect(await resultOf(space, "from skills.py import every\n[*await every(wait), wait(7)]", python)).toEqual(expected);
  for (const { name } of scripts)
    expect((await resultOf(space, (await space.skills.load(name)).usage)).stdout).toContain("6000");
  // Saving the same code again does not make it new code.
  expect((await space.skills.save({ name: "ts", code: ts, description: "Waits" })).status).toBe("ok");
  expect(await resultOf(space, callTs)).toEqual(expected);
});

test("old code that is run as text is migrated when it no longer fits, and the migrated input is approved", async () => {
  const asked = [];
  const onApproval = (requests) => asked.push(...requests.map(({ input }) => input)) > 0;
  const migrate = async ({ euros, to }) => ({ cents: euros * 100, to });
  const space = await upgraded(
    { pay: echo({ euros: number, to: text.default("me") }) },
    { pay: echo({ to: text, cents: number }, { version: "2", migrate, needsApproval: true }) },
    [{ name: "tip", code: "def tip(): return pay(2)", ...python }],
    { onApproval },
  );
  expect((await space.run("pay({ euros: 2 })")).error.message).toContain("Wrong arguments for pay");
  expect(await resultOf(space, 'exec(load_skill("tip").code)\n[tip(), pay("you", 5)]', python)).toEqual(asked);
  expect(asked).toEqual([
    { to: "me", cents: 200 },
    { to: "you", cents: 5 },
  ]);
});
