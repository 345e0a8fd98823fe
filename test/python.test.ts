import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { createSpaces } from "../src/index.ts";
import { folder, open, outputOf, PYTHON, python, resultOf } from "./support.ts";

test.each([
  ["1 + 1", 2],
  ["x = 1", undefined],
  ["result = 5\n6", 5],
  ["result = None", null],
  ["def set():\n    global result\n    result = 3\nset()\n4", 3],
  ["import asyncio\nawait asyncio.sleep(0.01)\n{'ok': True}", { ok: true }],
  ["import asyncio\nasync def main():\n    return 7\nasyncio.run(main())", 7],
  ["async def main():\n    return 7\nmain()", 7],
  ["for n in range(9):\n    try:\n        if n == 2:\n            return n\n    except:\n        pass\n5", 2],
  ["__name__", "__main__"],
  ["```python\ns = '```'\ns\n```", "```"],
  ["\uFEFFs = '''a\r\nb'''\r\ns", "a\nb"],
  [
    "import multiprocessing\ndef square(n): return n * n\nwith multiprocessing.Pool(2) as pool: result = pool.map(square, [1, 2, 3])",
    [1, 4, 9],
  ],
  ["import sys\nresult = 1\nsys.exit(0)", 1],
])("the result of %j", async (code, expected) => {
  expect(await resultOf(await open(), code, python)).toEqual(expected);
});

describe("variables", () => {
  test("last from run to run, apart from TypeScript's", async () => {
    const space = await open();
    await space.run("total = 40\nresult = 1", python);
    expect(await resultOf(space, "total + 1 + result", { language: "python3" })).toBe(42);
    expect(await resultOf(space, "typeof total")).toBe("undefined");
  });

  test("a fresh run has none and leaves none", async () => {
    const space = await open({ env: { COLOR: "red" } });
    await space.run("a = 1; import json; json.patched = 1", python);
    const code =
      "import json, os\nseen = ['a' in dir(), 'b' in dir(), hasattr(json, 'patched'), os.environ['COLOR']]\nb = json.patched = 2\nf = open('f', 'a'); f.write('x')\nprint('hi')\nseen";
    for (let round = 0; round < 3; round++) {
      expect(await space.run(code, { ...python, fresh: true })).toMatchObject({
        result: [false, false, false, "red"],
        stdout: "hi\n",
      });
    }
    expect(await resultOf(space, "[a, 'b' in dir(), open('f').read()]", python)).toEqual([1, false, "xxx"]);
  });
});

test("an import sees a new file and an edit, and keeps state otherwise", async () => {
  const space = await open();
  const code = "import lib\nlib.seen.append(0)\n[lib.n, len(lib.seen)]";
  expect((await space.run(code, python)).error.name).toBe("ModuleNotFoundError");
  await space.files.write("lib.py", "n = 1; seen = []");
  expect(await resultOf(space, code, python)).toEqual([1, 1]);
  expect(await resultOf(space, code, python)).toEqual([1, 2]);
  await space.files.write("lib.py", "n = 2; seen = []");
  expect(await resultOf(space, code, python)).toEqual([2, 1]);
  expect(await space.files.list()).toEqual(["lib.py"]);
});

describe("errors", () => {
  test.each([
    ["a = 1\nb = (;\n", "SyntaxError", 2],
    ["def f():\n    return 1 / 0\n\nf()", "ZeroDivisionError", 2],
    ["import json\n\njson.loads('{')", "JSONDecodeError", 3],
    ["import asyncio\nawait asyncio.sleep(0)\n{}['k']", "KeyError", 3],
    ["\ninput()", "EOFError", 2],
  ])("%j names its line", async (code, name, line) => {
    const run = await (await open()).run(code, python);
    expect(run).toMatchObject({ status: "failed", exitCode: 1, error: { name, line } });
    expect(run.error.traceback).toContain(code.split("\n")[line - 1].trim());
    expect(run.error.traceback).not.toMatch(/opt\/space|asyncio\//);
  });

  test("are reported beside files named like the standard library's", async () => {
    const space = await open({
      files: { "traceback.py": "", "token.py": "", "re.py": "", "selectors.py": "", "tools.py": "mine = 1" },
    });
    expect(await resultOf(space, "import tools\n[tools.mine, await read_file('tools.py')]", python)).toEqual([
      1,
      "mine = 1",
    ]);
    expect((await space.run("1 / 0", python)).error).toMatchObject({ name: "ZeroDivisionError", line: 1 });
  });

  test.each(["const a = 1", "console.log('hi')", "[1].map(n => n)"])(
    "TypeScript %j suggests the language",
    async (code) => {
      expect((await (await open()).run(code, python)).error.message).toContain('language: "typescript"');
    },
  );

  test("sys.exit gives its code and keeps the variables", async () => {
    const space = await open();
    expect(await space.run("kept = 1\nimport sys; sys.exit(3)", python)).toMatchObject({
      status: "failed",
      exitCode: 3,
    });
    expect(await resultOf(space, "kept", python)).toBe(1);
  });
});

test("output is complete and in order, from children too", async () => {
  const code =
    "import os, sys\nprint('a', end='')\nos.system('echo b; echo e > /dev/stderr')\nsys.stdout.write('x' * 300000)";
  expect(await (await open()).run(code, python)).toMatchObject({ stdout: `ab\n${"x".repeat(300_000)}`, stderr: "e\n" });
});

describe("the interpreter", () => {
  test("may be a venv in a closed folder; its packages are there, and nothing beside them", async () => {
    const project = folder({ owner: 0, mode: 0o700 });
    execFileSync(PYTHON, ["-m", "venv", "--without-pip", `${project}/venv`]);
    const interpreter = `${project}/venv/bin/python`;
    const packages = execFileSync(interpreter, ["-c", "import site; print(site.getsitepackages()[0], end='')"]);
    writeFileSync(`${packages}/installed.py`, "value = 9");
    writeFileSync(`${project}/venv/.env`, "secret");
    const spaces = createSpaces({ python: interpreter, pool: 0 });
    onTestFinished(() => spaces.close());
    const space = await spaces.create();
    expect(
      await resultOf(space, `import installed, os\n[installed.value, os.path.exists("${project}/venv/.env")]`, python),
    ).toEqual([9, false]);
    expect(
      await outputOf(space, "python3 -c 'import installed; print(installed.value)'; python -c 'import installed'"),
    ).toBe("9\n");
  });

  test("that cannot be used is refused with the fix", async () => {
    await expect(createSpaces({ python: "/no/python", pool: 0 }).create()).rejects.toMatchObject({
      code: "runtime_unavailable",
      fix: expect.stringContaining("`python` option"),
    });
  });
});
