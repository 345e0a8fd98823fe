import { describe, expect, test } from "vitest";
import { tool } from "../src/index.ts";
import { open, outputOf, python, resultOf } from "./support.ts";

const files = {
  ".gitignore": "*.log\nbuild/\n",
  ".git/HEAD": "needle",
  "a.txt": "one\r\nneedle: two\r\n",
  "debug.log": "needle",
  "build/out.js": "needle",
  "src/big.ts": "x".repeat(500),
  "src/deep/☃ b.ts": "needle",
};

describe.each([
  ["typescript", "true"],
  ["python", "True"],
])("in %s", (language, yes) => {
  const evaluate = async (code) => resultOf(await open({ files }), code.replaceAll("YES", yes), { language });

  test.each([
    ["list_files()", [".gitignore", "a.txt", "build/", "src/"]],
    ["list_files('src')", ["src/big.ts", "src/deep/"]],
    ["list_files('.', YES)", ["./.gitignore", "./a.txt", "./src/big.ts", "./src/deep/☃ b.ts"]],
    ["list_files('/workspace/src/', YES)", ["/workspace/src/big.ts", "/workspace/src/deep/☃ b.ts"]],
    ["list_files('build', YES)", ["build/out.js"]],
    ["list_files({'recursive': YES, 'include_ignored': YES})", Object.keys(files).sort()],
    ["read_file('src/deep/☃ b.ts')", "needle"],
    [
      "grep_file('need.e')",
      {
        matches: [
          { file: "a.txt", line: 2, text: "needle: two" },
          { file: "src/deep/☃ b.ts", line: 1, text: "needle" },
        ],
      },
    ],
    [
      "[grep_file('^needle$', '.', YES)['matches'][0], grep_file('-x', 'a.txt')]",
      [{ file: "./.git/HEAD", line: 1, text: "needle" }, { matches: [] }],
    ],
    [
      "largest_files('.', 2)",
      [
        { path: "./src/big.ts", size: 500 },
        { path: "./a.txt", size: 18 },
      ],
    ],
    [
      "write_file('new/n.txt', 'hi\\n')",
      { path: "new/n.txt", diff: "--- new/n.txt\n+++ new/n.txt\n@@ -0,0 +1,1 @@\n+hi\n" },
    ],
    [
      "edit_file('a.txt', [{'oldText': 'one', 'newText': '1'}])['diff']",
      "--- a.txt\n+++ a.txt\n@@ -1,2 +1,2 @@\n-one\r\n+1\r\n needle: two\r\n",
    ],
    ["execute_code('6 * 7')", { exit_code: 0, result: 42, stdout: "", stderr: "" }],
    ["execute_code('cat debug.log; exit 3', 'bash')", { exit_code: 3, result: null, stdout: "needle", stderr: "" }],
  ])("%s", async (code, expected) => {
    expect(await evaluate(code)).toEqual(expected);
  });

  test.each([
    ["read_file('none')", /"none" does not exist/],
    ["read_file('/opt/space/bin/rg')", /not UTF-8/],
    ["read_file('/opt/space/bin/bun')", /larger than 32 MiB/],
    ["list_files('a.txt', 1)", /recursive: .*boolean.*list_files\(/],
    ["grep_file('(')", /unclosed group/],
    ["edit_file('a.txt', [{'oldText': 'e', 'newText': ''}])", /more than once/],
  ])("%s names the cause", async (code, message) => {
    expect((await (await open({ files })).run(code, { language })).error.message).toMatch(message);
  });
});

test("a listing is never stale or cut short, and an empty folder has none", async () => {
  const space = await open();
  expect(await resultOf(space, "[list_files('.', true), list_files(), grep_file('a'), largest_files()]")).toEqual([
    [],
    [],
    { matches: [] },
    [],
  ]);
  await outputOf(space, "mkdir d; cd d; seq 30000 | xargs touch");
  expect(await resultOf(space, "list_files('d', true).length")).toBe(30_000);
  expect(await resultOf(space, "import os; os.remove('d/1'); len(list_files('d'))", python)).toBe(29_999);
});

test("concurrent calls on one path apply in order", async () => {
  const code = `const calls = [write_file("f", "0")];
    for (let n = 0; n < 50; n++) calls.push(edit_file("f", [{ oldText: String(n), newText: String(n + 1) }]), read_file("f"));
    (await Promise.all(calls)).filter((each) => typeof each === "string")`;
  expect(await resultOf(await open(), code)).toEqual(Array.from({ length: 50 }, (_, n) => String(n + 1)));
});

test("a search does not see a write that was called after it", async () => {
  const code = `const [found, listed] = await Promise.all([grep_file("1", "d/a"), list_files("d", true), write_file("d/a", "2"), write_file("d/b", "")]);
    [found.matches.length, listed, read_file("d/a")]`;
  expect(await resultOf(await open({ files: { "d/a": "1" } }), code)).toEqual([1, ["d/a"], "2"]);
});

test("what cannot be read is an error if it was named, and is passed over below that", async () => {
  const space = await open({
    files: { "p/closed/a": "hit", "p/new\nline": "hit", "p/binary": `hit\n${"x\n".repeat(1e5)}\0`, "p/z": "hit" },
  });
  await outputOf(space, "chmod 000 p/closed");
  for (const code of ["grep_file('hit', 'p/closed')", "list_files('p/closed', true)"])
    expect((await space.run(code)).error.message).toContain("p/closed");
  expect(
    await resultOf(space, "[list_files('p', true, true), grep_file('hit', 'p').matches.map((match) => match.file)]"),
  ).toEqual(Array(2).fill(["p/binary", "p/new\nline", "p/z"]));
  expect((await space.run("grep_file(/hit/)")).error.message).toContain("/hit/ cannot be sent");
});

test("a search ends with its run", async () => {
  const space = await open();
  await outputOf(space, "mkfifo endless");
  await space.run("grep_file('a', 'endless')", { timeout: 300 });
  expect(await outputOf(space, "sleep 0.1; cat /proc/[0-9]*/comm | grep -cx rg || true")).toBe("0\n");
});

test("a search that takes long holds up nothing else", async () => {
  const space = await open({ files: { small: "x" } });
  await outputOf(space, "mkfifo endless");
  const code =
    "grep_file('a', 'endless').then(() => console.log('searched')); console.log(await read_file('small')); await Bun.$`sh -c 'echo a > endless'`; 0";
  expect((await space.run(code)).stdout).toBe("x\nsearched\n");
});

test("bytes and large changes are written whole, with a note in place of a diff", async () => {
  const space = await open();
  const code =
    "[write_file('b', new Uint8Array([255])).diff, write_file('t', 'line\\n'.repeat(1e6)).diff, read_file('t').length]";
  expect(await resultOf(space, code)).toEqual([
    expect.stringContaining("1 bytes"),
    expect.stringContaining("too large"),
    5e6,
  ]);
  expect(await space.files.readBytes("b")).toEqual(new Uint8Array([255]));
});

describe("execute_code", () => {
  test("has no variables, reports an error, and counts its calls as the caller's", async () => {
    const space = await open({ tools: { one: tool({ execute: () => 1 }) }, limits: { toolCalls: 4 } });
    const run = await space.run(
      "a = 1; [execute_code('[typeof a, one()]').result, execute_code('one(); one()', 'python')]",
    );
    expect(run.result).toMatchObject([
      ["undefined", 1],
      { exit_code: 1, stderr: expect.stringContaining("limits.toolCalls") },
    ]);
    expect(run.calls.map(({ tool }) => tool)).toEqual(["execute_code", "one", "execute_code", "one"]);
  });

  test("ends with its caller", async () => {
    const space = await open();
    expect((await space.run("execute_code('sleep 1; touch late', 'bash')", { timeout: 300 })).status).toBe("timeout");
    expect(await outputOf(space, "sleep 1; ls")).toBe("");
  });
});

test("the user's own tool replaces a built-in of its name", async () => {
  expect(await resultOf(await open({ tools: { read_file: tool({ execute: () => "mine" }) } }), "read_file()")).toBe(
    "mine",
  );
});
