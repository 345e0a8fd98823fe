import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { writeGuestText } from "../src/cli/terminal.ts";
import { exec, folder, ROOT } from "./support.ts";

const cli = (args, options) =>
  exec(process.execPath, [`${ROOT}/dist/cli/main.js`, ...args], { env: { PATH: "/usr/bin:/bin" }, ...options });

function project(files) {
  const cwd = folder();
  for (const [name, content] of Object.entries(files)) writeFileSync(`${cwd}/${name}`, content);
  return { cwd };
}

test("run prints the output, then the result", async () => {
  expect(await cli(["run", "-e", "console.log('a'); console.error('b'); ({ n: 1 })"])).toEqual({
    code: 0,
    stdout: 'a\n{"n":1}\n',
    stderr: "b\n",
  });
  expect(await cli(["run", "-", "--language", "python"], { input: "'text'" })).toMatchObject({
    code: 0,
    stdout: "text\n",
  });
});

test("run takes the language from the file's name, and exits with the program's code", async () => {
  const options = project({ "a.PY": "\uFEFFprint(1)\r\n1 / 0\r\n", "b.sh": "echo hi\r\nexit 9\r\n" });
  expect(await cli(["run", "a.PY"], options)).toMatchObject({
    code: 1,
    stdout: "1\n",
    stderr: expect.stringMatching(/line 2[\s\S]*ZeroDivisionError/),
  });
  expect(await cli(["run", "b.sh"], options)).toEqual({ code: 9, stdout: "hi\n", stderr: "" });
  expect(await cli(["run", "-e", "for (;;);", "--timeout", "200"])).toMatchObject({
    code: 124,
    stderr: expect.stringContaining("timed out"),
  });
});

test("run --json prints the Run alone, with what JSON lacks tagged", async () => {
  const { stdout } = await cli(["run", "--json", "-e", "console.log('a'); 2n ** 70n"]);
  expect(JSON.parse(stdout)).toMatchObject({
    status: "completed",
    stdout: "a\n",
    result: { $type: "bigint", value: "1180591620717411303424" },
  });
});

test("--tools and --mount give the space tools and folders", async () => {
  const options = project({
    "tools.mjs":
      "setInterval(() => {}, 1e3); export default { shout: { execute: ({ text }) => console.log(text) ?? text.toUpperCase() } }",
    in: "hi",
  });
  const code = "await Bun.write('/out/out', shout({ text: await Bun.file('in/in').text() }))";
  expect(
    await cli(["run", "--tools", "tools.mjs", "--mount", ".:in", "--mount", ".:/out:rw", "-e", code], options),
  ).toMatchObject({ code: 0, stderr: "hi\n" });
  expect(readFileSync(`${options.cwd}/out`, "utf8")).toBe("HI");
});

test("a space cannot write the configuration of the next command", async () => {
  const args = ["run", "--mount", ".:/out:rw", "-l", "bash", "-e", "echo planted > /out/agent-spaces.json"];
  const options = project({});
  const [, aside] = /moved to (\S+)\. /.exec((await cli(args, options)).stderr);
  expect(readFileSync(aside, "utf8")).toBe("planted\n");
  writeFileSync(`${options.cwd}/agent-spaces.json`, "{}", { flag: "wx" });
  expect((await cli(args, options)).stderr).toContain("Read-only");
  expect(readFileSync(`${options.cwd}/agent-spaces.json`, "utf8")).toBe("{}");
});

test("apply prints events, and messages apart from them", async () => {
  const input = '```json\n[{"type":"message","content":"Hello"},{"type":"shell","command":"echo hi"},]\n```';
  const { code, stdout, stderr } = await cli(["apply", "-"], { input });
  expect([code, JSON.parse(stdout), stderr]).toEqual([
    0,
    [{ type: "shell", success: true, exitCode: 0, stdout: "hi\n", stderr: "" }],
    "Hello\n",
  ]);
  expect(
    (await cli(["apply", "ops.json", "--json"], project({ "ops.json": '[{"type":"readFile","path":"no"}]' }))).code,
  ).toBe(1);
});

test("doctor says what works, or the fix", async () => {
  expect(await cli(["doctor"])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/ok +memory[\s\S]*Spaces work here/),
  });
  const { code, stdout } = await cli(["doctor", "--json"], { env: { PATH: folder() } });
  expect([code, JSON.parse(stdout)]).toMatchObject([1, { available: false }]);
});

test.each([
  [["run"], /Give one program/],
  [["run", "none.ts"], /none\.ts: there is no such file/],
  [["run", "utf16.py"], /not UTF-8/],
  [["run", "-e", "1", "--mount", "data"], /SOURCE:TARGET/],
  [["run", "-e", "1", "--mount", ".:/data:rx"], /SOURCE:TARGET/],
  [["run", "-e", "1", "--timeout", "5s"], /milliseconds/],
  [["run", "-e", "1", "--tools", "named.mjs"], /no default export/],
  [["apply", "named.mjs"], /no list of operations/],
  [["rnu"], /Did you mean run/],
])("%j is refused with the cause", async (args, message) => {
  const options = project({ "named.mjs": "export const a = 1", "utf16.py": Buffer.from("\uFEFFprint(1)", "utf16le") });
  expect(await cli(args, options)).toEqual({ code: 2, stdout: "", stderr: expect.stringMatching(message) });
});

test("a user with no home is asked for a data folder", async () => {
  const { code, stderr } = await cli(["keys", "list"], { env: { HOME: "/nonexistent", XDG_DATA_HOME: "relative" } });
  expect([code, stderr]).toEqual([2, expect.stringMatching(/no home folder.*--data/)]);
});

test("a tools module that never loads is a failure", async () => {
  const options = project({ "tools.mjs": "await new Promise(() => {})" });
  expect(await cli(["tools", "--tools=tools.mjs"], options)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("never settled"),
  });
});

test("a terminal gets a guest's colours and no other control code", () => {
  const written = [];
  for (const isTTY of [true, false])
    writeGuestText({ isTTY, write: (text) => written.push(text) }, "\x1b[31mred\x1b]52;c;x\x07\n");
  expect(written).toEqual(["\x1b[31mred]52;c;x\n", "\x1b[31mred\x1b]52;c;x\x07\n"]);
});
