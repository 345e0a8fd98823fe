import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { open, resultOf } from "./support.ts";

describe("a run's result", () => {
  test.each([
    ["1 + 1", 2],
    ['"text"', "text"],
    ["interface P { n: number }; const p: P = { n: 1 }; p.n", 1],
    ["await Bun.sleep(10); return { ok: true }", { ok: true }],
    ["const result = 5; 6", 5],
    ["result = 5; return 6", 5],
    ["function set() { result = 3 }\nset()\n4", 3],
    ["const a = 1", undefined],
    ["null", null],
    ["{ a: 1, b: 2 }", { a: 1, b: 2 }],
    ["const a = 1, b = 2\n{ a, b }", { a: 1, b: 2 }],
    ["const a = 1;\n{ a, b: 2 };", { a: 1, b: 2 }],
    ["try { JSON.parse('{') } catch { 'bad' }", "bad"],
    ["if (1 > 2) 'a'; else 'b'", "b"],
    ["async function main() { await Bun.sleep(5); return 7 }\nmain()", 7],
    ["with ({ a: 4 }) { undeclared = a }\nundeclared", 4],
    ["const a = 1; const a = 2; a", 2],
    ["const { a, b: [c = 3], ...rest }: any = { a: 1, b: [], d: 4 }, e = 5\n;[a, c, rest, e]", [1, 3, { d: 4 }, 5]],
    ["enum Color { Red, Green }\nColor[Color.Green]", "Green"],
    ["namespace Shapes { export const sides = 4 }\nShapes.sides", 4],
    ["class P { constructor(private n: number) {} get twice() { return this.n * 2 } }\nnew P(2).twice", 4],
    ["function f(a: string): string;\nfunction f(a: any) { return a }\nf('x')", "x"],
    ["const early = twice(2)\nfunction twice(n) { return n * 2 }\n[early, twice.name]", [4, "twice"]],
    ["export const a = 1; export function b() { return 2 }; export type T = 1; a + b()", 3],
    ["const name = 'n', self = 's', fetch = 'f', crypto = 'c'; name + self + fetch + crypto", "nsfc"],
    ["let done = false; { using r = { [Symbol.dispose]() { done = true } } }; done", true],
    ["const same = (x) => x; same<number>(5)", 5],
    ["require.main === module", true],
    ["const early = join('a', 'b'); import { join } from 'path'; import os = require('os'); early + os.EOL", "a/b\n"],
    ["import.meta.main", true],
    ["#!/usr/bin/env bun\n3 // the end", 3],
    ["\uFEFFconst s = `a\r\nb`\r\ns", "a\nb"],
    ["```ts\nconst s = '```'\ns\n```", "```"],
    ["", undefined],
  ])("%j", async (code, expected) => {
    expect(await resultOf(await open(), code)).toEqual(expected);
  });
});

describe("variables", () => {
  test("last from run to run, and may be declared again", async () => {
    const space = await open();
    await space.run(
      "total = 40; const a = 1; let b = 2; var c = 3; class K {}; enum E { X = 7 }; for (var i = 0; i < 3; i++);",
    );
    expect(await resultOf(space, "[total + 2, a, b, c, K.name, E.X, i]")).toEqual([42, 1, 2, 3, "K", 7, 3]);
    expect(await resultOf(space, "const a = a + 10; let b; [a, b]")).toEqual([11, undefined]);
  });

  test("an earlier function sees a later definition", async () => {
    const space = await open();
    await space.run("const rate = 1; function base() { return 10 }; function price() { return base() * rate }");
    expect(await resultOf(space, "const rate = 2; function base() { return 20 }; price()")).toBe(40);
  });

  test("may take the platform's names without breaking it", async () => {
    const space = await open();
    await resultOf(
      space,
      "function process(n) { return n + 1 }; const Buffer = 1, Promise = 2, JSON = 3; class Map { n = 4 }",
    );
    const code =
      "import fs from 'node:fs'; [process(Buffer), Promise, JSON, new Map().n, (await fs.promises.readFile('/etc/hosts')).length > 0]";
    expect(await resultOf(space, code)).toEqual([2, 2, 3, 4, true]);
  });

  test("those set before an error are kept", async () => {
    const space = await open();
    await space.run("const kept = 1; throw new Error('no')");
    expect(await resultOf(space, "kept")).toBe(1);
  });

  test("an earlier run's result is readable, and is not this run's", async () => {
    const space = await open();
    await space.run("const result = 5");
    expect(await resultOf(space, "result + 1")).toBe(6);
  });

  test("a fresh run has none and leaves none, but shares the files", async () => {
    const space = await open({ env: { COLOR: "red" } });
    await space.run("const a = 1; await Bun.write('f', 'x')");
    for (let round = 0; round < 3; round++) {
      const code =
        "const seen = [typeof a, typeof b, [].extra, await Bun.file('f').text(), process.env.COLOR]; b = 2; Array.prototype.extra = 1; console.log('hi'); seen";
      expect(await space.run(code, { fresh: true })).toMatchObject({
        result: ["undefined", "undefined", undefined, "x", "red"],
        stdout: "hi\n",
      });
    }
    expect(await resultOf(space, "[a, typeof b]")).toEqual([1, "undefined"]);
  });

  test("runs that are started together take turns, and fresh ones overlap", async () => {
    const space = await open();
    const runs = await Promise.all(
      [1, 2, 3].map((n) =>
        space.run(
          `(globalThis.order ??= []).push(${n}); await Bun.sleep(${40 - n * 10}); console.log(${n}); [...order]`,
        ),
      ),
    );
    expect(runs.map(({ result, stdout }) => [result, stdout])).toEqual([
      [[1], "1\n"],
      [[1, 2], "2\n"],
      [[1, 2, 3], "3\n"],
    ]);
    const meet = (mine, theirs) =>
      space.run(
        `await Bun.write("${mine}", ""); while (!(await Bun.file("${theirs}").exists())) await Bun.sleep(5); console.log("${mine}")`,
        { fresh: true },
      );
    expect((await Promise.all([meet("a", "b"), meet("b", "a")])).map(({ stdout }) => stdout)).toEqual(["a\n", "b\n"]);
  });
});

describe("imports", () => {
  test("of node: modules, workspace files and installed packages", async () => {
    const space = await open({
      files: {
        "lib.ts": "export type T = number; export const n: T = 1; export default 'd'",
        "data.json": '{"k": 2}',
        "node_modules/pkg/package.json": '{"name": "pkg", "main": "main.js"}',
        "node_modules/pkg/main.js": "exports.v = 3",
      },
    });
    const code = `import path, { join } from "node:path"; import * as os from "os"; import d, { n, T } from "./lib";
      import data from "./data.json" with { type: "json" }; import { v } from "pkg"; const t: T = n;
      [path.sep, join("a", "b"), os.EOL, d, t, data.k, v, require("pkg").v, (await import("./lib.ts")).n]`;
    expect(await resultOf(space, code)).toEqual(["/", "a/b", "\n", "d", 1, 2, 3, 3, 1]);
    expect(await resultOf(space, "join('c', 'd')")).toBe("c/d");
  });

  test("see an edit, also of a file that is imported indirectly, and keep state otherwise", async () => {
    const space = await open({
      files: { "a.ts": "export { n } from './b.ts'; export const seen = []", "b.ts": "export const n = 1" },
    });
    const code = "import { n, seen } from './a.ts'; [n, seen.push(0)]";
    expect(await resultOf(space, code)).toEqual([1, 1]);
    expect(await resultOf(space, code)).toEqual([1, 2]);
    await space.shell("echo -n 'export const n = 2' > b.ts");
    expect(await resultOf(space, code)).toEqual([2, 1]);
  });

  test("find a file that was missing or broken before", async () => {
    const space = await open();
    expect((await space.run("\nimport { n } from './late.ts'; n")).error).toMatchObject({
      line: 2,
      message: expect.stringContaining("late.ts"),
    });
    await space.files.write("late.ts", "\nexport const n = ;");
    expect((await space.run("import { n } from './late.ts'; n")).error.traceback).toContain("late.ts:2");
    await space.files.write("late.ts", "export const n = 1");
    expect(await resultOf(space, "import { n } from './late.ts'; n")).toBe(1);
    expect((await space.run("import { m } from './late.ts'; m")).error.message).toContain(
      'no export named "m". It exports: n',
    );
  });
});

describe("errors", () => {
  test.each([
    ["const a = 1\nconst b = (;\n", "SyntaxError", 2],
    [
      "interface A {\n  n: number\n}\ntype B =\n  A\nimport {\n  join\n} from 'path'\nconst a: {\n n: 1 } = null\na.n",
      "TypeError",
      11,
    ],
    ["function f() {\n  throw new RangeError('x')\n}\nf()", "RangeError", 2],
    ["await Bun.sleep(1)\n\nmissing()", "ReferenceError", 3],
    ["const a = 1\na = 2", "SyntaxError", 2],
    ["setTimeout(() => {\n  throw new Error('late')\n})\nawait Bun.sleep(50)", "Error", 2],
    ["\nPromise.reject(new Error('dropped'))\n1", "Error", 2],
    ["\nconst f = () => f() + 1; f()", "RangeError", 2],
  ])("%j names its line", async (code, name, line) => {
    const run = await (await open()).run(code);
    expect(run).toMatchObject({ status: "failed", exitCode: 1, error: { name, line } });
    expect(run.error.traceback).not.toMatch(/opt\/space|__space/);
  });

  test("keep the output so far, and show the line's text", async () => {
    const run = await (await open()).run("console.log('a'); console.error('b')\nthrow new Error('boom')");
    expect(run).toMatchObject({ stdout: "a\n", stderr: "b\n", error: { message: "boom" } });
    expect(run.error.traceback).toContain("throw new Error('boom')");
  });

  test("process.exitCode fails its run alone", async () => {
    const space = await open();
    expect([(await space.run("process.exitCode = 4")).exitCode, (await space.run("1")).exitCode]).toEqual([4, 0]);
  });

  test("a thrown value that is no Error is shown", async () => {
    expect((await (await open()).run("throw { reason: 'x' }")).error.message).toBe('{"reason":"x"}');
  });

  test.each(["def f(x):\n    return x", "print('hi')", "import json", "[x for x in range(3)]"])(
    "Python %j suggests the language",
    async (code) => {
      expect((await (await open()).run(code)).error.message).toContain('language: "python"');
    },
  );

  test.each([["[".repeat(50_000)], [`${"<T>(a = ".repeat(40)}1${")".repeat(39)}`], [`${"a ? (b) : (".repeat(60)}1`]])(
    "crafted nesting %# is refused in bounded time",
    async (code) => {
      expect((await (await open()).run(code)).error.name).toBe("SyntaxError");
    },
  );

  test.each([false, true])("process.exit gives its code (fresh: %s)", async (fresh) => {
    const space = await open();
    const run = await space.run("console.log('bye'); process.exit(3)", { fresh });
    expect(run).toMatchObject({ status: "failed", exitCode: 3, stdout: "bye\n" });
    expect(await resultOf(space, "1", { fresh })).toBe(1);
  });
});

describe("output", () => {
  test("is complete and in order, however it is written", async () => {
    const code = `process.stdout.write("x".repeat(300_000)); console.log("a"); require("fs").writeSync(1, "b\\n");
      Bun.spawnSync(["sh", "-c", "echo c > /dev/stdout"], { stdout: "inherit" }); process.stdout.write("d")`;
    expect((await (await open()).run(code)).stdout).toBe(`${"x".repeat(300_000)}a\nb\nc\nd`);
  });

  test("streams while the program runs", async () => {
    const space = await open();
    const code = "console.log('ready'); while (!(await Bun.file('go').exists())) await Bun.sleep(5); 1";
    expect(await resultOf(space, code, { onStdout: () => space.files.write("go", "") })).toBe(1);
  });

  test("a child process sees the space's variables", async () => {
    const space = await open({ env: { COLOR: "red" } });
    const code =
      "[Bun.spawnSync(['printenv', 'COLOR']).stdout.toString(), await Bun.$`printenv COLOR`.text(), require('child_process').execSync('printenv COLOR').toString()]";
    expect(await resultOf(space, code)).toEqual(["red\n", "red\n", "red\n"]);
  });
});

test("a kernel that is slow to get a core at the start still has its output read", async () => {
  // Bash expands the kernel's command in the forked child, before its redirections.
  const script = readFileSync(new URL("../guest/supervise.sh", import.meta.url), "utf8")
    .replace(/\S+bun --no-install \S+kernel.cjs/, () => "$(sleep 0.3) sh -c 'echo out; echo err >&2'")
    .replace(/\S+bun \S+supervisor.cjs \$early/, "sh -c 'cat <&4; cat <&5'");
  const space = await open({ files: { "supervise.sh": script } });
  expect(await space.shell("bash supervise.sh typescript")).toMatchObject({ stdout: "out\nerr\n", stderr: "" });
});
