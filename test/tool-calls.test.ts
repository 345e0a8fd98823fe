import { tool as aiTool, jsonSchema } from "ai";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { tool } from "../src/index.ts";
import { open, outputOf, python, resultOf, sleep } from "./support.ts";

/** `meet` answers only once three calls are open together, so a program that calls it in turn never ends. */
function fixture() {
  const saved = [];
  let waiting = [];
  const number = z.object({ n: z.number() });
  const tools = {
    double: tool({ inputSchema: number, execute: ({ n }) => n * 2 }),
    user: tool({ inputSchema: z.object({ id: z.number() }), execute: ({ id }) => ({ id, name: `user ${id}` }) }),
    rows: tool({ execute: () => [1, 2, 3] }),
    isOdd: tool({ inputSchema: number, execute: ({ n }) => n % 2 === 1 }),
    pair: tool({
      inputSchema: z.object({ first: z.string(), second: z.number().default(7) }),
      execute: (input) => input,
    }),
    boom: tool({ execute: () => Promise.reject(new Error("it broke")) }),
    save: tool({
      inputSchema: number,
      execute: async ({ n }, { log }) => {
        await sleep(20);
        saved.push(n);
        log(`saved ${n}`);
      },
    }),
    meet: tool({
      inputSchema: number,
      execute: ({ n }) =>
        new Promise((resolve) => {
          if (waiting.push(() => resolve(n * 10)) < 3) return;
          for (const answer of waiting.reverse()) answer();
          waiting = [];
        }),
    }),
  };
  return { saved, options: { tools, limits: { timeout: 3000 } } };
}

// Each leaves its answer in `out`.
const TYPESCRIPT = [
  ["const out = rows().filter((n) => n > 1)", [2, 3]],
  ["const out = (await rows()).length + rows().length", 6],
  ["let out = 'even'; if (isOdd(2)) out = 'odd'; await 0", "even"],
  ["const out = rows().filter((n) => isOdd(n)); await Promise.resolve()", [1, 3]],
  ["const out = rows().map(double)", [2, 4, 6]],
  ["const out = await rows().map((n) => double(n))", [2, 4, 6]],
  ["const out = `${user(1).name} ${{ ...user(2) }.id}`; await 0", "user 1 2"],
  ["const out = await double(2).then((n) => double(n)).then((n) => n + 1)", 9],
  ["const out = await boom().catch((error) => error.message)", "it broke"],
  [
    "let out; try { boom() } catch (error) { out = [error instanceof ToolError && error.name, error.message, error.tool] }",
    ["ToolError", "it broke", "boom"],
  ],
  ["function safe() { try { return boom() } catch { return 'caught' } }\nconst out = await safe()", "caught"],
  ["const odd = isOdd(2); const out = [odd ? 'odd' : 'even', await odd, { odd }]", ["even", false, { odd: false }]],
  ["const get = (id) => user(id); const out = [get(1).name, (await Promise.all([2].map(get)))[0].id]", ["user 1", 2]],
  ["const odd = (n) => isOdd(n); const out = [await odd(1), [1, 2].filter(odd)]", [true, [1]]],
  ["const out = (await Promise.allSettled([boom(), double(1)])).map((each) => each.status)", ["rejected", "fulfilled"]],
  ["const a = double(1), b = boom(); await a; await Bun.sleep(20); const out = await b.catch(() => 'late')", "late"],
  ["let out; try { const a = boom(), b = double(1); await a; await b } catch { out = 'caught' }", "caught"],
  ["function local() { const double = (n) => n; return double(1) }\nconst out = await local()", 1],
  [
    "const out = (await Promise.allSettled(Object.values({ a: double(1), b: boom() }))).map((each) => each.status)",
    ["fulfilled", "rejected"],
  ],
  [
    "const all = [1, 2].map((n) => double(n)); String(all); const out = await Promise.all(all.map((p) => p.then((n) => n + 1)))",
    [3, 5],
  ],
  [
    "let c; c ??= double(1); const o = { a: double(2) }; const out = [await c.then(String), await o.a.then(String), await double(3)?.then(String), o]",
    ["2", "4", "6", { a: 4 }],
  ],
  [
    "const api = { odd(n) { return isOdd(n) } }, { odd } = api; const out = [await api.odd(1), odd(2), api.odd.call(null, 2), api?.odd(2)]",
    [true, false, false, false],
  ],
  [
    "class A { static soon(p) { return Promise.race([p, Promise.resolve('first')]) } }\nconst out = await A.soon(double(1))",
    "first",
  ],
  ["const all = () => [1, 2, 3].map((n) => meet(n)); const out = await Promise.all(all())", [10, 20, 30]],
  ["const out = await Promise.all([meet(1), false && 1, meet(2), meet(3)].filter(Boolean))", [10, 20, 30]],
  [
    "const jobs = [1, 2, 3].map((n) => ({ n, p: meet(n) })); const out = await Promise.all(jobs.map((job) => job.p))",
    [10, 20, 30],
  ],
  [
    "const cache = new Map(); [1, 2, 3].forEach((n) => cache.set(n, meet(n))); const out = await Promise.all(cache.values())",
    [10, 20, 30],
  ],
  [
    "async function get(n) { try { return meet(n) } catch { return 0 } }\nconst out = await Promise.all([1, 2, 3].map(get))",
    [10, 20, 30],
  ],
  [
    "const { meet: m } = require('tools'); const out = await Promise.all([m(1), globalThis['meet'](2), tools?.meet(3)])",
    [10, 20, 30],
  ],
  [
    "const use = { later: (job) => Bun.sleep(1).then(job) }, get = (n) => use.later(() => meet(n)); const out = await Promise.all([1, 2, 3].map(get))",
    [10, 20, 30],
  ],
  ["const out = await Promise.all([meet(1), meet(2), meet(3)])", [10, 20, 30]],
  ["const out = await Promise.all([1, 2, 3].map((n) => meet({ n })))", [10, 20, 30]],
  ["const out = await Promise.all([1, 2, 3].map(meet))", [10, 20, 30]],
  ["const out = await Promise.all([1, 2, 3].map(async (n) => (await meet(n)) + 1))", [11, 21, 31]],
  ["const out = await Promise.all([1, 2, 3].map(async (n) => meet(n)))", [10, 20, 30]],
  ["const out = await Promise.all(Array.from({ length: 3 }, (_, n) => meet(n)))", [0, 10, 20]],
  ["const a = meet(1), b = meet(2), c = meet(3); const out = (await a) + (await b) + (await c)", 60],
  ["const all = []; for (const n of [1, 2, 3]) all.push(meet(n)); const out = await Promise.all(all)", [10, 20, 30]],
  [
    "const all = [1, 2, 3].map((n) => meet(n)); const out = []; for (const one of all) out.push(await one)",
    [10, 20, 30],
  ],
  ["const out = []; for await (const n of [meet(1), meet(2), meet(3)]) out.push(n)", [10, 20, 30]],
  ["function get(n) { return meet(n) }\nconst out = await Promise.all([get(1), get(2), get(3)])", [10, 20, 30]],
  [
    "const api = { get(n) { return meet(n) } }; const out = await Promise.all([1, 2, 3].map((n) => api.get(n)))",
    [10, 20, 30],
  ],
  ["const f = meet; const out = await Promise.all([f(1), f(2), tools['meet'](3)])", [10, 20, 30]],
  [
    "import all, { meet as m } from 'tools'; const out = await Promise.all([m(1), all.meet(2), tools.meet(3)])",
    [10, 20, 30],
  ],
  [
    "const soon = (p) => Promise.race([p, new Promise(() => {})]); const out = await Promise.all([1, 2, 3].map((n) => soon(meet(n))))",
    [10, 20, 30],
  ],
  [
    "const limit = (job) => Promise.resolve().then(job), use = { limit }; const out = await Promise.all([1, 2, 3].map((n) => use.limit(() => meet(n))))",
    [10, 20, 30],
  ],
  [
    "const out = [pair('a', 1), pair({ first: 'b' }), pair('c')]",
    [
      { first: "a", second: 1 },
      { first: "b", second: 7 },
      { first: "c", second: 7 },
    ],
  ],
];

const PYTHON = [
  ["out = [n for n in rows() if isOdd(n)]", [1, 3]],
  ["out = [type(user(1)).__name__, type(rows()).__name__]", ["dict", "list"]],
  ["out = [(await user(id=1))['name'], await double(double(1)), await isOdd(*[2])]", ["user 1", 4, false]],
  [
    "import asyncio\nasync def main():\n    return [await double(n) + double(n) for n in range(40)][-1]\nout = asyncio.run(main())",
    156,
  ],
  ["import asyncio\nout = await asyncio.gather(*(meet.aio(n) for n in [1, 2, 3]))", [10, 20, 30]],
  [
    "import asyncio\nasync def get(n):\n    return await meet(n)\nout = await asyncio.gather(get(1), get(2), get(3))",
    [10, 20, 30],
  ],
  [
    "from concurrent.futures import ThreadPoolExecutor\nout = list(ThreadPoolExecutor(3).map(meet, [1, 2, 3]))",
    [10, 20, 30],
  ],
  [
    "import multiprocessing\ndouble(0)\nwith multiprocessing.Pool(3) as pool:\n    out = pool.map(meet, [1, 2, 3], 1)",
    [10, 20, 30],
  ],
  ["try:\n    boom()\nexcept ToolError as error:\n    out = [str(error), error.tool]", ["it broke", "boom"]],
  ["from tools import double as twice\nimport tools\nout = [twice(1), tools.double(2)]", [2, 4]],
  [
    "out = [pair('a', second=1), pair({'first': 'b'})]",
    [
      { first: "a", second: 1 },
      { first: "b", second: 7 },
    ],
  ],
];

describe.each([
  ["typescript", TYPESCRIPT, "job.ts", "bun run", "bun -e", "console.log(JSON.stringify(out))"],
  ["python", PYTHON, "job.py", "python3", "python3 -c", "import json; print(json.dumps(out))"],
])("%s", (language, programs, file, runFile, runText, print) => {
  test.each(programs)("%j", async (code, expected) => {
    const space = await open(fixture().options);
    expect(await resultOf(space, `${code}\nout`, { language })).toEqual(expected);
    expect(await resultOf(space, `${code}\nout`, { language, fresh: true })).toEqual(expected);
    await space.files.write(file, `${code}\n${print}`);
    expect(JSON.parse(await outputOf(space, `${runFile} ${file}`))).toEqual(expected);
    expect(JSON.parse(await outputOf(space, `${runText} "$(cat ${file})"`))).toEqual(expected);
  });
});

describe("a run", () => {
  test.each([
    ["typescript", "async function main() { await save(1); await save(2) }\nmain(); 0"],
    [
      "python",
      "import asyncio\nasync def main():\n    await save(1)\n    await save(2)\ntask = asyncio.create_task(main())\nawait asyncio.sleep(0)",
    ],
  ])("in %s does not end while a call is in flight", async (language, code) => {
    const { saved, options } = fixture();
    const run = await (await open(options)).run(code, { language });
    expect(saved).toEqual([1, 2]);
    expect(run.stdout).toBe("saved 1\nsaved 2\n");
  });

  test("fails, naming the line, if a promise is never awaited", async () => {
    const { saved, options } = fixture();
    const space = await open(options);
    const code = "const wanted = false\nconst saving = save(1)\nif (wanted) await saving";
    expect((await space.run(code)).error).toMatchObject({ name: "MissingAwaitError", line: 2 });
    await space.files.write("job.ts", code);
    expect(await space.shell("bun job.ts")).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("job.ts:2") });
    expect(saved).toEqual([1, 1]);
  });

  test("gets the values of an earlier run's promises", async () => {
    const space = await open(fixture().options);
    await space.run("const odd = isOdd(2), all = [1, 2].map((n) => isOdd(n)); await odd; await Promise.all(all)");
    expect(await resultOf(space, "[odd ? 'odd' : 'even', all.filter(Boolean).length]")).toEqual(["even", 1]);
  });

  test("is right with an earlier run's functions and another module's, which were used as promises there", async () => {
    const lib =
      "export function odd(n) { return isOdd(n) }\nexport let last; export function load() { last = isOdd(2) }\nload(); await last; await odd(1)";
    const space = await open({ ...fixture().options, files: { "lib.ts": lib } });
    await resultOf(space, lib);
    const use =
      "load(); function check() { if (odd(2)) return 'wrong'; return double(1) }\n[odd(2), last, await check()]";
    expect(await resultOf(space, use)).toEqual([false, false, 2]);
    expect(await resultOf(space, `import { odd, last, load } from "./lib.ts"; ${use}`, { fresh: true })).toEqual([
      false,
      false,
      2,
    ]);
  });

  test.each([
    "async function main() { await Bun.sleep(30); await save(1) }\nmain(); 0",
    "void (async () => { await Bun.sleep(30); save(1) })(); export {}",
    "[1].forEach(async (n) => { await Bun.sleep(30); await save(n) })",
    "setTimeout(() => save(1).then(() => {}), 30); 0",
    "require('fs').createReadStream('/etc/hosts').on('close', () => setTimeout(() => save(1), 20)).resume(); 0",
  ])("waits for the work that %j leaves", async (code) => {
    const run = await (await open(fixture().options)).run(code);
    expect(run).toMatchObject({ status: "completed", stdout: "saved 1\n", stderr: "" });
  });

  test.each([
    ["typescript", "setInterval(() => {}, 10); 0"],
    ["python", "import threading, time\nthreading.Thread(target=time.sleep, args=[99]).start()"],
  ])("in %s says so when work goes on in the background", async (language, code) => {
    const space = await open();
    expect(await space.run(code, { language, timeout: 800 })).toMatchObject({
      status: "completed",
      stderr: expect.stringContaining("in the background"),
    });
    expect(await space.run("1", { language })).toMatchObject({ result: 1, stderr: "" });
  });

  test("waits for a Python thread, and fails with a dropped promise, but not with an earlier run's", async () => {
    const space = await open(fixture().options);
    expect((await space.run("import threading\nthreading.Timer(0.03, save, [1]).start()", python)).stdout).toBe(
      "saved 1\n",
    );
    expect((await space.run("async function main() { await Bun.sleep(9); boom() }\nvoid main(); 1")).error.line).toBe(
      1,
    );
    await resultOf(space, "const timer = setTimeout(() => { throw new Error('old') }, 50)");
    expect(await space.run("await Bun.sleep(150)")).toMatchObject({
      status: "completed",
      stderr: expect.stringContaining("earlier run"),
    });
  });

  test("lists its calls, those of its child processes too", async () => {
    const space = await open(fixture().options);
    const run = await space.run("double(1); try { boom() } catch {}; Bun.spawnSync(['python3', '-c', 'rows()'])");
    expect(run.calls).toEqual([
      { tool: "double", ok: true, duration: expect.any(Number) },
      { tool: "boom", ok: false, duration: expect.any(Number) },
      { tool: "rows", ok: true, duration: expect.any(Number) },
    ]);
  });

  test("is not given the calls of an earlier run's background process", async () => {
    const { saved, options } = fixture();
    const space = await open(options);
    await space.shell("(until [ -e go ]; do sleep 0.01; done; tool save 5; touch done) &");
    const run = await space.shell("touch go; until [ -e done ]; do sleep 0.01; done");
    expect([saved, run.calls]).toEqual([[5], []]);
  });

  test("is refused calls past limits.toolCalls", async () => {
    const space = await open({ ...fixture().options, limits: { toolCalls: 2 } });
    expect((await space.run("rows(); rows(); rows()")).error.message).toContain("limits.toolCalls");
    expect(await resultOf(space, "rows()")).toEqual([1, 2, 3]);
  });

  test("can make 20,000 calls at once", async () => {
    const code = "(await Promise.all(Array.from({ length: 20000 }, (_, n) => double(n)))).every((v, n) => v === 2 * n)";
    expect(await resultOf(await open({ tools: fixture().options.tools }), code)).toBe(true);
  });
});

test("a workspace module calls tools, also together", async () => {
  const files = {
    "lib.ts": "export const all = () => Promise.all([1, 2, 3].map((n) => meet(n)))",
    "lib.py": "def four(): return double(2)",
  };
  const space = await open({ ...fixture().options, files });
  expect(await resultOf(space, "import { all } from './lib.ts'; await all()")).toEqual([10, 20, 30]);
  expect(await resultOf(space, "import lib; lib.four()", python)).toBe(4);
  expect(
    await outputOf(
      space,
      "PYTHONPATH=. python3 -c 'print(double(1))'; echo 'console.log(await double(2).then(String))' | bun -",
    ),
  ).toBe("2\n4\n");
});

test("the shell calls tools with `tool`", async () => {
  const space = await open(fixture().options);
  expect(await outputOf(space, `tool user '{"id": 1}'; echo '{"n": 2}' | tool double -; tool rows`)).toBe(
    '{"id":1,"name":"user 1"}\n4\n[1,2,3]\n',
  );
  expect(await outputOf(space, 'x=$(tool save 1); echo "got $x"')).toBe("saved 1\ngot null\n");
  expect(await space.shell("tool double '{n'")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("not JSON"),
  });
  expect(await space.shell("tool dubble 1")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining('Did you mean "double"'),
  });
});

describe.each(["typescript", "python"])("an error in %s", (language) => {
  test.each([
    ["\nboom()", /boom failed: it broke/],
    ["\nawait boom()", /boom failed: it broke/],
    ["\ndouble('two')", /double: n: .*expected number.*double\(\{ n: number \}\)/],
    ["\ndouble(1, 2)", /2 positional values/],
    ['\npair({"first": "a", "secnod": 1})', /"secnod" is not a field; did you mean "second"/],
    ["\ndoubel(1)", /Did you mean double\?/],
    ["\ntools.doubel(1)", /No tool is named "doubel". Did you mean "double"/],
  ])("%j names the cause and the line", async (code, message) => {
    const { error } = await (await open(fixture().options)).run(code, { language });
    expect(error).toMatchObject({ message: expect.stringMatching(message), line: 2 });
    expect(error.traceback).not.toContain("tool-calls.test");
  });
});

test("gathering calls without .aio says how", async () => {
  const space = await open(fixture().options);
  for (const name of ["double", "user"]) {
    expect(
      (await space.run(`import asyncio\nawait asyncio.gather(${name}(1), ${name}(2))`, python)).error.message,
    ).toContain(".aio(");
  }
});

describe("a tool's definition", () => {
  test("may use JSON Schema, and is not run on wrong arguments", async () => {
    const seen = [];
    const inputSchema = {
      type: "object",
      properties: { qty: { type: "number" }, unit: { enum: ["kg", "g"], default: "kg" } },
      required: ["qty"],
    };
    const space = await open({ tools: { order: tool({ inputSchema, execute: (input) => seen.push(input) }) } });
    expect((await space.run("order({ qty: 'two' })")).error.message).toMatch(/order: qty: must be number/);
    expect((await space.run("order(1, 'lb')")).error.message).toContain('must be one of ["kg","g"]');
    expect((await space.run("order()")).error.message).toContain("qty: is required");
    await resultOf(space, "order(2)");
    expect(seen).toEqual([{ qty: 2, unit: "kg" }]);
  });

  test("takes Python's ways to leave a field out and to name one", async () => {
    const inputSchema = z.object({
      from: z.string(),
      "per-page": z.number().optional(),
      note: z.string().nullable().optional(),
    });
    const space = await open({ tools: { find: tool({ inputSchema, execute: (input) => input }) } });
    expect(await resultOf(space, "[find(from_='a', per_page=2, note=None), find('a', per_page=None)]", python)).toEqual(
      [{ from: "a", "per-page": 2, note: null }, { from: "a" }],
    );
  });

  test("gets three values that only look like those of a map callback", async () => {
    const inputSchema = z.object({ a: z.number(), b: z.number(), c: z.array(z.number()) });
    expect(
      await resultOf(
        await open({ tools: { three: tool({ inputSchema, execute: (input) => input }) } }),
        "three(1, 0, [1])",
      ),
    ).toEqual({ a: 1, b: 0, c: [1] });
  });

  test("may be an AI SDK tool", async () => {
    const tools = {
      withZod: aiTool({
        inputSchema: z.object({ n: z.number() }),
        execute: async ({ n }, { toolCallId, messages }) => [n, typeof toolCallId, messages],
      }),
      withJson: aiTool({
        inputSchema: jsonSchema({ type: "object", properties: { n: { type: "number" } } }),
        async *execute({ n }) {
          yield "working";
          yield n;
        },
      }),
    };
    const space = await open({ tools });
    expect(await resultOf(space, "[withZod(1), withJson(2)]")).toEqual([[1, "string", []], 2]);
    expect((await space.run("withJson('x')")).error.message).toContain("must be number");
  });

  test("gets the space's metadata, and a lone object as its first field if that fits", async () => {
    const note = tool({
      inputSchema: z.object({ data: z.record(z.string(), z.number()) }),
      execute: ({ data }, { metadata }) => [data, metadata],
    });
    const space = await open({ tools: { note }, metadata: { user: "7" } });
    expect(await resultOf(space, "note({ hour: 8 })")).toEqual([{ hour: 8 }, { user: "7" }]);
  });

  test.each(["typescript", "python"])("may have any name, in %s", async (language) => {
    const names = [
      "list-open.orders",
      "3d_view",
      "class",
      "add-row",
      "add_row",
      "print",
      "fetch",
      "constructor",
      "größe",
    ];
    const space = await open({ tools: Object.fromEntries(names.map((name) => [name, tool({ execute: () => name })])) });
    const code =
      "[list_open_orders(), _3d_view(), class_(), add_row_2(), add_row(), print_(), fetch_(), constructor(), größe()]";
    expect(await resultOf(space, code, { language })).toEqual(names);
  });

  test.each([
    [{ description: "none" }, /no execute/],
    [() => 1, /no execute/],
    [{ execute() {}, parameters: {} }, /inputSchema/],
    [{ execute() {}, needsApproval: "always" }, /needsApproval/],
  ])("that is unusable is refused at creation (%#)", async (bad, message) => {
    await expect(open({ tools: { bad } })).rejects.toMatchObject({
      code: "invalid_tool",
      message: expect.stringMatching(message),
    });
  });
});

test("a denied tool is not among the keys of tools", async () => {
  const tools = { keep: tool({ execute: () => 1 }), sum: tool({ execute: () => 2 }) };
  const space = await open({ tools, policy: { tools: { deny: ["sum", "write_file"] } } });
  const listed = (names) => names.filter((name) => /^(?:keep|sum_?|read_file|write_file)$/.test(name)).sort();
  expect(listed(await resultOf(space, "Object.keys(tools)"))).toEqual(["keep", "read_file"]);
  expect(listed(await resultOf(space, "list(tools)", python))).toEqual(["keep", "read_file"]);
  expect(space.closed).toBe(false);
  await space.close();
  expect(space.closed).toBe(true);
});
