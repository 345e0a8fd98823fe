import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { tool } from "../src/index.ts";
import { importSkill } from "../src/skills/import-skill.ts";
import { Shelf } from "../src/skills/shelf.ts";
import { Skills } from "../src/skills/skills.ts";
import { Catalog } from "../src/tools/catalog.ts";
import { exec, folder, open, outputOf, python, ROOT, resultOf, sleep } from "./support.ts";

const store = (path = folder(), tools = {}) => Skills.open(path, Catalog.of(tools));
const names = (skills) => skills.map(({ name }) => name);
const double = tool({
  inputSchema: { type: "object", properties: { n: { type: "number" } } },
  execute: ({ n }) => n * 2,
});

function write(root, files) {
  for (const [path, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(`${root}/${path}`), { recursive: true });
    fs.writeFileSync(`${root}/${path}`, content, { mode: content.startsWith("#!") ? 0o755 : 0o644 });
  }
  return root;
}

const FOREIGN = {
  "tone/SKILL.md":
    "\uFEFF---\r\nname:\u00a0tone\r\ndescription: Use when: writing to customers\r\n---\r\nBe brief.\r\n",
  "forms/SKILL.md": "---\nname: forms\ndescription: Fills forms\nlicense: MIT\n---\nSee references/fields.md.",
  "forms/references/fields.md": "name, date",
  "forms/scripts/fill.py": "import helper\ndef fill(): return helper.WORD",
  "forms/scripts/helper.py": "WORD = 'filled'",
  "forms/scripts/sign.sh": "#!/bin/bash\necho signed",
  "broken/SKILL.md": "no front matter",
};

describe("the folder", () => {
  test("a save keeps the values of another agent's front matter, and writes metadata as text", async () => {
    const fields = "name: 007\ndescription: 1.10\nturns: 5\nhidden: true\nmetadata:\n  version: 1.0\n  rank: 2";
    const root = write(folder(), { "007/SKILL.md": `---\n${fields}\n---\n` });
    await (await store(root)).save({ name: "007", code: "1" });
    expect(parse(fs.readFileSync(`${root}/007/SKILL.md`, "utf8").split("---")[1])).toMatchObject({
      ...{ name: "007", description: "1.10", turns: 5, hidden: true },
      metadata: { version: "1.0", rank: "2" },
    });
  });

  test("front matter may tag its values, and a save that would make it too long to read is refused", async () => {
    const fields = `description: mine\nmetadata:\n  rank: !!int 3\n  version: !!float 1.0\na: &a ${"x".repeat(20_000)}\nb: *a`;
    const skills = await store(write(folder(), { "long/SKILL.md": `---\n${fields}\n---\n` }));
    await expect(skills.save({ name: "long", code: "1" })).rejects.toThrow("would take over 32 KiB");
    expect(await skills.list()).toMatchObject([{ name: "long", description: "mine" }]);
  });

  test("a skill is saved, found by either spelling, and deleted", async () => {
    const path = folder();
    const skills = await store(path, { double });
    const code = "export function findTestFiles(root: string): string[] { return [double(1)]; }";
    await skills.save({ name: "find_test_files", code, description: "Locates specs", tags: ["quality"] });
    await skills.save({ name: "other", code: "1" });
    expect(await (await store(path, { double })).load("find-test-files")).toMatchObject({
      name: "find_test_files",
      code,
      language: "typescript",
      tags: ["quality"],
      tools: ["double"],
      status: "ok",
    });
    const text = fs.readFileSync(`${path}/find-test-files/SKILL.md`, "utf8");
    expect(parse(text.split("---")[1])).toMatchObject({ name: "find-test-files", description: "Locates specs" });
    expect(text).toContain('import { findTestFiles } from "skills/find-test-files"');
    expect(text).toContain("function findTestFiles(root: string): string[]");
    expect(names(await skills.search("quality"))).toEqual(["find_test_files"]);
    await expect(skills.load("find_test_file")).rejects.toThrow('Did you mean "find_test_files"');
    await skills.delete("find_test_files");
    expect(fs.readdirSync(path)).toEqual(["other"]);
  });

  test("a description stays text", async () => {
    const path = folder();
    const description = '# a\n---\nallowed-tools: Bash\n```\n<img src=x> "<!-- What is outside it is kept. -->';
    const skills = await store(path);
    for (const code of ["1", "2"]) await skills.save({ name: "odd", code, description });
    const [, front, ...body] = fs.readFileSync(`${path}/odd/SKILL.md`, "utf8").split("---");
    expect(parse(front)).toEqual({ name: "odd", description, metadata: expect.any(Object) });
    expect(body.join("---")).not.toMatch(/(?<!\\)<img|^# a|^allowed-tools/m);
    expect(body.join("").match(/## Use/g)).toHaveLength(1);
  });

  test.each([
    [{ name: "../up", code: "1" }, "cannot be a skill's name"],
    [{ name: "_", code: "1" }, "cannot be a skill's name"],
    [{ name: "none", code: "```ts\n```" }, "is empty"],
    [{ name: "big", code: "1".repeat(300_000) }, "256 KiB"],
    [{ name: "ts", code: "\nconst = 1" }, "line 2"],
    [{ name: "py", code: "def f()\n  pass", language: "python" }, 'needs a ":"'],
    [{ name: "py", code: "x = (1,\n", language: "python" }, "never closed"],
  ])("a bad skill is refused and leaves nothing (%#)", async (skill, message) => {
    const path = folder();
    await expect((await store(`${path}/skills`)).save(skill)).rejects.toThrow(message);
    expect(fs.readdirSync(path)).toEqual([]);
  });

  test("foreign skills load as they are, and a broken one is reported", async () => {
    const path = write(folder(), FOREIGN);
    const skills = await store(path);
    expect(await skills.list()).toMatchObject([
      { name: "forms" },
      { name: "tone", description: "Use when: writing to customers", instructions: "Be brief.", code: "" },
    ]);
    expect(await skills.problems()).toEqual([expect.stringContaining("broken/SKILL.md cannot be used")]);
    const saved = await skills.save({ name: "forms", code: "1" });
    expect(saved).toMatchObject({
      description: "Fills forms",
      instructions: expect.stringContaining("See references"),
    });
    expect(fs.readFileSync(`${path}/forms/SKILL.md`, "utf8")).toContain('license: "MIT"');
    expect((await skills.load("forms")).files).toContain("references/fields.md");
    expect((await skills.load("forms", { version: 0 })).instructions).toBe("See references/fields.md.");
  });

  test("a skill whose folder has another name is replaced by a save, and never doubled", async () => {
    const manifest = "---\nname: tone\ndescription: How we write\n---\nBe brief.";
    const path = write(folder(), { "tone-main/SKILL.md": manifest });
    const source = write(folder(), { "SKILL.md": manifest });
    await expect(importSkill(Shelf.at(path), source)).rejects.toThrow("already");
    const skills = await store(path);
    await skills.save({ name: "tone", code: "1" });
    expect(await skills.list()).toMatchObject([{ name: "tone", description: "How we write", code: "1" }]);
  });

  test("a script that is added to a foreign skill is seen", async () => {
    const path = write(folder(), FOREIGN);
    const skills = await store(path);
    expect((await skills.load("tone")).code).toBe("");
    await sleep(20); // File times are coarse.
    write(path, { "tone/main.sh": "echo" });
    expect(await skills.load("tone")).toMatchObject({ code: "echo", usage: 'load_skill("tone")' });
  });

  test("the last ten versions are kept, and an edit by hand is seen", async () => {
    const path = folder();
    const skills = await store(path);
    await Promise.all(Array.from({ length: 12 }, (_, at) => skills.save({ name: "count", code: `${at + 1}` })));
    expect((await skills.load("count", { version: 11 })).code).toBe("11");
    expect(fs.readdirSync(`${path}/count/scripts`)).toHaveLength(10);
    fs.writeFileSync(`${path}/count/scripts/count_v12.ts`, "edited");
    expect((await skills.load("count")).code).toBe("edited");
  });

  test("a skill stays whole while processes save it and are killed", async () => {
    const path = folder();
    const program = `
      import { Skills } from "./build/skills/skills.js"; import { Catalog } from "./build/tools/catalog.js";
      const skills = await Skills.open(process.argv[1], Catalog.of());
      for (let n = 0; n < 2000; n++) {
        const mark = process.pid + "-" + n;
        await skills.save({ name: "busy", language: "bash", description: mark, code: (mark + " ").repeat(2000) });
        console.log(n);
      }`;
    const start = () => spawn(process.execPath, ["--input-type=module", "-e", program, path], { cwd: ROOT });
    const writers = [start(), start(), start()];
    const skills = await store(path);
    try {
      await Promise.all(writers.map((writer) => once(writer.stdout, "data")));
      for (let round = 0; round < 60; round++) {
        if (round % 20 === 15) writers.pop().kill("SIGKILL");
        const { code, description } = await skills.load("busy");
        expect(code).toBe(`${description} `.repeat(2000));
        await sleep(5);
      }
    } finally {
      for (const writer of writers) writer.kill("SIGKILL");
    }
    expect((await skills.save({ name: "busy", code: "1" })).code).toBe("1");
  });

  test("the host follows no link that a guest makes in a mount", async () => {
    const outside = write(folder(), { "SKILL.md": FOREIGN["tone/SKILL.md"], "secret.py": "SECRET = 1" });
    const project = folder();
    const mounts = [{ source: project, target: "/workspace/project", writable: true }];
    const space = await open({ mounts, skills: `${project}/skills` });
    const manifest = (script) => `---\ndescription: d\nmetadata: { agent-spaces-script: ${script} }\n---`;
    await outputOf(
      space,
      `mkdir project/skills && cd project/skills && mkdir file inner up pipe fine
       ln -s ${outside} linked; ln -s ${outside}/SKILL.md file/SKILL.md; ln -s ${outside} inner/scripts; mkfifo pipe/SKILL.md
       echo '${manifest("scripts/secret.py")}' > inner/SKILL.md; echo '${manifest(`../../../../..${outside}/secret.py`)}' > up/SKILL.md
       echo '${manifest("own.py")}' > fine/SKILL.md; echo 1 > fine/own.py; ln -s ${outside} fine/assets`,
    );
    expect(names(await space.skills.list())).toEqual(["fine"]);
    expect(await space.skills.problems()).toHaveLength(5);
    expect((await space.skills.load("fine")).files).toEqual(["SKILL.md", "own.py"]);
    for (const name of ["linked", "file", "inner"])
      await expect(space.skills.save({ name, code: "1" })).rejects.toThrow("is a link");
    for (const name of ["linked", "inner", "fine"]) await space.skills.delete(name);
    await outputOf(space, `cd project && mv skills gone && ln -s ${outside} skills`);
    await expect(space.skills.save({ name: "new", code: "1" })).rejects.toThrow("is a link");
    expect(fs.readdirSync(outside)).toEqual(["SKILL.md", "secret.py"]);
  });
});

describe("the tools that code calls", () => {
  const tools = { a: double, b: double, sum: double, gh: { "list-issues": double, close: double } };
  test.each([
    ["typescript", "// a()\nconst s = 'b()'; const f = (a) => a(); x.b()", []],
    [
      "typescript",
      "const { list_issues: l } = gh; const g = tools.gh; l(); g['close']()",
      ["gh.close", "gh.list-issues"],
    ],
    ["typescript", 'import { a as z } from "tools"; [1].map(z); await Bun.$`tool b`', ["a", "b"]],
    ["python", "# a()\ns = '''b()'''\ndef f(a):\n  return a(x.b(), b=sum([1]))", []],
    [
      "python",
      "from tools import a as z\ng = gh\nz(); g['list-issues']()\nf'{b(n=\"}\"):>{3}}'",
      ["a", "b", "gh.list-issues"],
    ],
    ["python", "import tools as t\ndef a(): pass\na(); getattr(t.gh, 'close')()", ["gh.close"]],
    ["bash", "# tool a\necho 'tool a' \"tool a\" tool a\ncat <<'E'\ntool b\nE\n", []],
    ["bash", "x=\"$(tool a '{}')\"; if true; then tool gh.list-issues | cat; fi", ["a", "gh.list-issues"]],
  ])("in %s: %s", async (language, code, expected) => {
    expect((await (await store(folder(), tools)).save({ name: "s", code, language })).tools).toEqual(expected);
  });
});

describe("in a space", () => {
  test("TypeScript imports skills that import others, and sees a new save", async () => {
    const space = await open({ tools: { double }, files: { "skills/mine.ts": "export default 7" } });
    await space.skills.save({ name: "base_n", code: "function twice(n) { return double(n); }" });
    const top = await space.skills.save({
      name: "top",
      code: `import { twice } from "skills/base_n";
        export const both = async () => [twice(1) + 1, ...(await Promise.all([double(2), twice(3)]))];`,
    });
    expect(top.tools).toEqual(["double"]);
    const code = 'import { both } from "skills/top"; console.log(JSON.stringify(await both()))';
    for (const options of [{}, { fresh: true }, { check: true }])
      expect((await space.run(code, options)).stdout).toBe("[3,4,6]\n");
    await space.files.write("main.ts", code);
    expect(await outputOf(space, "bun main.ts")).toBe("[3,4,6]\n");
    await resultOf(space, 'save_skill("base-n", "export const twice = () => 0")');
    expect((await space.run(code)).stdout).toBe("[1,4,0]\n");
    expect(await resultOf(space, 'import n from "./skills/mine.ts"; n')).toBe(7);
    await resultOf(space, 'delete_skill("base_n")');
    expect((await space.run(code)).error.message).toContain('No skill is named "base_n"');
    expect((await space.skills.load("top")).status).toBe("outdated");
  });

  test("Python imports skills that import others, and sees a new save", async () => {
    const space = await open({ tools: { double } });
    await resultOf(space, 'save_skill("base-n", "def twice(n): return double(n)")', python);
    const top = "from skills.base_n import twice\nasync def both(): return [twice(1), await double(2)]";
    await space.skills.save({ name: "top", code: top, ...python });
    const code = "from skills.top import both\nimport asyncio\nprint(asyncio.run(both()))";
    for (const fresh of [false, true]) expect((await space.run(code, { ...python, fresh })).stdout).toBe("[2, 4]\n");
    expect(await outputOf(space, `python3 -c '${code}'`)).toBe("[2, 4]\n");
    await space.skills.save({ name: "base_n", code: "def twice(n): return 0", ...python });
    expect((await space.run(code, python)).stdout).toBe("[0, 4]\n");
    const asText = `skill = await load_skill("base_n"); exec(skill.code)
[twice(1), skill["language"], execute_code(skill.code, skill.language)["exit_code"], search_skills("top")[0].name, len(list_skills())]`;
    expect(await resultOf(space, asText, python)).toEqual([0, "python", 0, "top", 2]);
    await space.files.write("skills/mine.py", "N = 7");
    expect(await resultOf(space, "from skills import mine, base_n\n[mine.N, base_n.twice(1)]", python)).toEqual([7, 0]);
    expect((await space.run('import "skills/top"')).error.message).toContain("execute_code");
  });

  test("the usage line works, however the code was written and saved", async () => {
    const space = await open();
    for (const [name, code, call] of [
      ["fenced", "```ts\nexport const f = () => 1\n```", "f()"],
      ["fenced_python", "```python\r\ndef f(): return 1\r\n```", "f()"],
      ["unnamed", "const n = () => 1; export default function () { return n() }", "skill()"],
      ["listed", "const inner = () => 1; const g = () => inner(); type T = 1; export { g as h, type T }", "h()"],
      ["import", "```py\ndef f(): return 1\n```", "skill.f()"],
      ["2fa", "```py\ndef f(): return 1\n```", "skill.f()"],
    ]) {
      const byCode = await resultOf(space, `save_skill(${JSON.stringify({ name, code })})`);
      const { usage, language } = await space.skills.save({ name, code });
      expect(byCode).toMatchObject({ usage, language });
      expect(await resultOf(space, `${usage}\n${call}`, { language })).toBe(1);
    }
  });

  test("code reads and runs a foreign skill's files, also when the folder is mounted as skills/", async () => {
    const skills = write(folder(), FOREIGN);
    const space = await open({ skills, mounts: [{ source: skills, target: "/workspace/skills" }] });
    expect(await resultOf(space, 'read_file(load_skill("forms").path + "/references/fields.md")')).toBe("name, date");
    expect(await resultOf(space, "from skills.forms.fill import fill\nfill()", python)).toBe("filled");
    const command = `$(tool load_skill '"forms"' | grep -o '/tmp/.skills/[^"]*')/scripts/sign.sh`;
    expect(await outputOf(space, command)).toBe("signed\n");
  });

  test.each([
    ["typescript", "export const one = 1", 'import { one } from "skills/one"; one'],
    ["python", "one = 1", "from skills.one import one; one"],
  ])("a policy that asks for load_skill holds the first import of a version (%s)", async (language, code, program) => {
    const verdicts = [false, true, true];
    const asked = [];
    const onApproval = ([{ tool, input }]) => asked.push([tool, input]) && verdicts.shift();
    const space = await open({ policy: { tools: { ask: ["load_skill"] } }, onApproval });
    await space.skills.save({ name: "one", code, language });
    expect((await space.run(program, { language })).error.message).toContain("was denied");
    for (const fresh of [false, true]) expect(await resultOf(space, program, { language, fresh })).toBe(1);
    await space.skills.save({ name: "one", code: code.replace("1", "2"), language });
    expect(await resultOf(space, program, { language })).toBe(2);
    expect(asked).toEqual(Array(3).fill(["load_skill", { name: "one" }]));
  });

  test("an import sees a skill that another uses and that the same run has saved again", async () => {
    const space = await open();
    await space.skills.save({ name: "inner", code: "export const n = 1" });
    await space.skills.save({ name: "outer", code: 'export { n } from "skills/inner"' });
    const program = `const read = async () => (await import("skills/outer")).n;
      const before = [await read(), await read()];
      save_skill("inner", "export const n = 2");
      [...before, await read()]`;
    expect(await resultOf(space, program)).toEqual([1, 1, 2]);
  });

  test("a policy that denies load_skill denies imports", async () => {
    const skills = folder();
    await (await store(skills)).save({ name: "one", code: "export default 1" });
    const code = 'import one from "skills/one"; one';
    expect(await resultOf(await open({ skills }), code)).toBe(1);
    const denied = await open({ skills, policy: { tools: { deny: ["load_skill"] } } });
    expect((await denied.run(code)).error.message).toContain("not allowed by policy.tools");
  });
});

test("the command line imports, searches, shows and checks", async () => {
  const [source, skills] = [write(folder(), FOREIGN), `${folder()}/skills`];
  const work = write(folder(), {
    "twice.py": "def f(): return double(1)",
    "tools.mjs": "export default { double: { execute() {} } }",
  });
  const cli = (...args) => exec(process.execPath, ["dist/cli/main.js", "skills", ...args, "--skills", skills]);
  const tools = ["--tools", `${work}/tools.mjs`];
  expect(await cli("import", source, `${work}/twice.py`, ...tools)).toMatchObject({
    code: 1,
    stdout: "forms\ntone\ntwice\n",
    stderr: expect.stringContaining("broken was not imported"),
  });
  const [found, shown, passed, failed] = await Promise.all([
    cli("customers"),
    cli("show", "twice"),
    cli("check", ...tools),
    cli("check"),
  ]);
  expect(found.stdout).toBe("tone  Use when: writing to customers\n");
  expect(shown.stdout).toContain("def f(): return double(1)");
  expect(passed).toMatchObject({ code: 0, stdout: "3 ok, 0 outdated, 0 broken\n" });
  expect(failed).toMatchObject({ code: 1, stdout: expect.stringContaining("double was removed") });
});

test("the example runs", async () => {
  const { stdout, code } = await exec(process.execPath, ["examples/skill-library.mjs"]);
  expect(code).toBe(0);
  expect(stdout).toMatch(/it is outdated.*"minEuros" was removed.*it is ok, and finds B\./s);
});
