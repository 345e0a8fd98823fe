import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { tool } from "../src/index.ts";
import { readPicture } from "../src/toolkit/image-formats.ts";
import { createToolkit } from "../src/toolkit/toolkit.ts";
import { PNG, png } from "./models/images.ts";
import { folder, open } from "./support.ts";

const price = tool({
  description: "The price of seats",
  inputSchema: z.object({ seats: z.number() }),
  execute: ({ seats }) => ({ euros: seats * 12 }),
});
const giving = (value) => tool({ execute: () => value });
const many = (count, nameOf, value = price) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [nameOf(at), value]));
const exec = (space, code, language, options) => space.toolkit().call("execute_code", { code, language }, options);
const textOf = async (space, name, input) => (await space.toolkit().call(name, input)).text;
const pathIn = (text) => /saved in (\S+\w)/.exec(text)[1];
const ROWS = "Array.from({ length: 5000 }, (_, id) => ({ id, tags: ['a'] }))";

describe("instructions", () => {
  test("declare a few tools, and stay the same after calls, in the next space too", async () => {
    const space = await open({ tools: { price } });
    const { instructions, tools } = space.toolkit();
    expect(instructions).toContain("declare function price(input: {seats: number})");
    await exec(space, "price(1)");
    expect(await textOf(space, "search_tools", { keyword: "price" })).toContain("observed");
    expect((await open({ tools: { price } })).toolkit()).toMatchObject({ instructions, tools });
  });

  test.each([
    [
      "a few namespaces",
      { trains: many(40, (at) => `findTrip${at}`), shop: { price } },
      /trains.* find trip\nshop.*: price/,
    ],
    ["5,000 functions", many(5000, (at) => `get_invoice_${at}`), /5000.* get invoice/],
    ["500 namespaces", many(500, (at) => `server${at}`, { price }), /server0, .* and 4\d\d more/],
    ["one huge declaration", { big: tool({ description: "word ".repeat(5000), execute() {} }) }, /: big$/],
  ])("outline %s", async (_, tools, expected) => {
    const { instructions } = (await open({ tools })).toolkit();
    expect(instructions).toMatch(expected);
    expect(instructions.length).toBeLessThan(1500);
  });

  test("mention only what applies", async () => {
    const mentions = ["api.example.com", "API_KEY", "[EMAIL_1]", "7 tool calls", "/data (read-only)"];
    const guarded = await open({
      policy: { network: { allow: ["api.example.com"] } },
      secrets: { API_KEY: { value: "hunter2hunter2" } },
      pii: "output",
      limits: { toolCalls: 7 },
      mounts: [{ source: folder(), target: "/data" }],
    });
    for (const mention of mentions) expect(guarded.toolkit().instructions).toContain(mention);
    expect(guarded.toolkit().instructions).not.toContain("hunter2");
    expect((await open()).toolkit().instructions).not.toMatch(/secret|token|tool calls|Mounted|Tools/);
  });
});

describe("calls", () => {
  test("take arguments as providers send them, and a fence's language", async () => {
    const space = await open({ tools: { price } });
    for (const input of [
      '{"code": "price(1).euros", "language": null}',
      { code: "price(seats=1)['euros']", language: "Py" },
      { code: "```python\nprint(len('x' * 12))\n```" },
      { code: "```sh\necho 12\n```" },
    ])
      expect(await space.toolkit().call("execute_code", input)).toMatchObject({ text: "12", isError: false });
    for (const input of ["6 * 2", { code: "6 * 2" }, '{"code": "6 * 2"}'])
      expect(await textOf(space, "code_exec", input)).toBe("12");
    for (const input of ["", "{}", null, undefined])
      expect(await textOf(space, "list_skills", input)).toMatch(/^No skill/);
  });

  test.each([
    ["execute", {}, 'Did you mean "execute_code"'],
    ["price", { seats: 1 }, "called from code"],
    ["constructor", {}, "No tool is named"],
    ["execute_code", '{"code": ', "not JSON"],
    ["execute_code", [], "{code, language?}"],
    ["execute_code", { code: "1", language: "ruby" }, "Choose from typescript, python, bash"],
    ["search_tools", { query: "price" }, "{keyword, detail_level?}"],
    ["code_exec", {}, "Python"],
    ["load_skill", { name: "absent" }, "absent"],
    ["save_skill", { name: "../out", code: "1" }, "cannot be a skill's name"],
  ])("answer %s with %j", async (name, input, advice) => {
    const answer = await (await open()).toolkit().call(name, input);
    expect(answer).toEqual({ text: expect.stringContaining(advice), isError: true, images: [] });
  });

  test("give what is needed to fix a program", async () => {
    const space = await open({ tools: { price }, limits: { timeout: 1500 } });
    const { text, isError } = await exec(space, "console.log('begun');\nprice(1); price(2);\nprice({ seats: 'two' })");
    expect(isError).toBe(true);
    expect(text).toMatch(/^begun\nToolError.*seats.*number.*:3.*succeeded: price \(2 times\)/s);
    expect((await exec(space, "echo why >&2; exit 3", "bash")).text).toBe(
      "stderr:\nwhy\nError: The program exited with code 3.",
    );
    expect((await exec(space, "for (;;);")).text).toMatch(/Timeout.*Variables/is);
    await exec(space, "kept = 1");
    expect((await exec(space, "for (;;);")).text.match(/variables/gi)).toHaveLength(1);
  });

  test("show values that JSON lacks, and no half of a surrogate pair", async () => {
    const space = await open();
    const { text } = await exec(space, "[2n ** 70n, NaN, new Set([1]), new Map([[1, 2]]), new Date(0), Buffer.of(7)]");
    expect(text).toBe('["1180591620717411303424","NaN",[1],[[1,2]],"1970-01-01T00:00:00.000Z",[7]]');
    expect((await exec(space, "'x' + '😀'.repeat(9000)")).text.isWellFormed()).toBe(true);
  });

  test("can be aborted, and answer after the space has closed", async () => {
    const space = await open();
    const stop = new AbortController();
    const options = { signal: stop.signal, onStdout: () => stop.abort() };
    expect(await exec(space, "echo begun; sleep 60", "bash", options)).toMatchObject({ run: { status: "cancelled" } });
    expect((await space.toolkit().call("save_skill", { name: "late", code: "1" }, options)).isError).toBe(true);
    expect(await space.skills.list()).toEqual([]);
    await space.close();
    expect(await exec(space, "1")).toMatchObject({ isError: true, text: expect.stringContaining("closed") });
  });

  test("search in the language that the model last used", async () => {
    const space = await open({ tools: { price } });
    expect(await textOf(space, "search_tools", { keyword: "seats" })).toContain("declare function price(");
    await exec(space, "1", "python");
    await exec(space, "true", "bash");
    expect(await textOf(space, "search_tools", { keyword: "seats" })).toContain("def price(");
    expect(await textOf(space, "search_tools", { keyword: "seats", detail_level: "name-only" })).toMatch(/^price$/m);
    expect(await textOf(space, "search_tools", { keyword: "qqqq" })).toContain("No tool matches");
  });

  test("leave an approval to a person", async () => {
    const paid = [];
    const space = await open({ tools: { pay: tool({ needsApproval: true, execute: () => paid.push(1) }) } });
    const { text, isError, run } = await exec(space, "`paid ${pay()}`");
    const [{ id }] = run.approvals;
    expect([isError, run.status]).toEqual([false, "waiting"]);
    expect(text).toMatch(/a person decides on: pay/);
    for (const hidden of [id, run.id]) expect(text).not.toContain(hidden);
    expect((await space.toolkit().call("resume", { runId: run.id, decisions: { [id]: true } })).isError).toBe(true);
    expect(paid).toEqual([]);
    expect((await space.toolkit().resume(run.id, { [id]: true })).text).toBe("paid 1");
  });

  test("work on any object with a space's public methods, given the briefing as JSON", async () => {
    const space = await open({ tools: { price } });
    const { files, tools, skills } = space;
    const remote = { files, tools, skills, run: space.run.bind(space), resume: space.resume.bind(space) };
    const toolkit = createToolkit(remote, JSON.parse(JSON.stringify(space.toolkit().briefing)));
    expect((await toolkit.call("execute_code", { code: "price(1)" })).text).toBe('{"euros":12}');
  });
});

describe("what is too large", () => {
  test("is saved whole, and shown as shape, sample and path", async () => {
    const space = await open();
    const { text, run } = await exec(space, ROWS);
    expect(text).toContain('Shape: Array(5000) of {id: number, tags: Array(1) of string}\nSample: [{"id":0,');
    expect(text.length).toBeLessThan(400);
    expect(pathIn(text)).toMatch(/^\/workspace\//);
    expect(JSON.parse(await space.files.read(pathIn(text)))).toEqual(run.result);
    const printed = await exec(space, "seq 50000; echo FAILED", "bash");
    expect(printed.text).toMatch(/50001 lines.*\n1\n2\n.*FAILED$/s);
    expect(await space.files.read(pathIn(printed.text))).toBe(printed.run.stdout);
  });

  test.each([
    "Object.fromEntries(Array.from({ length: 9000 }, (_, at) => ['key' + at, { at }]))",
    "({ ['k'.repeat(15000)]: 1 })",
    "Array.from({ length: 150 }).reduce((inner) => ({ inner, text: 'x'.repeat(500) }), {})",
    "throw new Error('x'.repeat(50000))",
    "'/9j/'.repeat(2e6)",
    "'/9j/' + `${'A'.repeat(70)}\\n`.repeat(150_000)",
  ])("stays small: %s", async (code) => {
    const { text, run } = await exec(await open(), code);
    expect(run).toBeDefined();
    expect(text.length).toBeLessThan(10_500);
  });

  test("has the shape of all its items, and keeps its binary data in the file", async () => {
    const space = await open();
    const rows =
      "Array.from({ length: 900 }, (_, id) => (id ? { to: 'a', raw: new Uint8Array(33), tags: [id] } : { to: null, tags: [] }))";
    const { text } = await exec(space, rows);
    expect(text).toContain("Array(900) of {to: null | string, tags: Array of number, raw?: string}");
    expect(JSON.parse(await space.files.read(pathIn(text))).at(-1).raw).toBe("A".repeat(44));
    const printed = await exec(space, `seq 5000; echo ${PNG}`, "bash");
    expect(await space.files.read(pathIn(printed.text))).toBe(printed.run.stdout);
  });

  test.each([true, false])("stays out of a mounted project (writable: %s)", async (writable) => {
    const source = folder();
    const space = await open({ mounts: [{ source, target: "/workspace", writable }] });
    const { text } = await exec(space, ROWS);
    expect(JSON.parse(await space.files.read(pathIn(text)))).toHaveLength(5000);
    expect(readdirSync(source)).toEqual([]);
  });

  test("goes elsewhere if the workspace cannot take it, and is still sampled on a full disk", async () => {
    expect(pathIn((await exec(await open({ files: { ".results": "" } }), ROWS)).text)).toMatch(/^\/tmp\//);
    const { text, isError } = await exec(await open({ limits: { diskMb: 1 } }), "Array(400_000).fill('abcdef')");
    expect(text).toMatch(/not saved \(.*Array\(400000\)/s);
    expect(isError).toBe(false);
  });
});

describe("images", () => {
  const block = (data, mimeType = "image/png", type = "image") => ({ type, mimeType, data });

  test.each([
    "shot()",
    "console.log(shot())",
    "Buffer.from(shot()[1].data, 'base64')",
    "({ url: 'data:image/png;base64,' + shot()[1].data })",
    "display(Buffer.from(shot()[1].data, 'base64'))",
  ])("come beside the text, with their real type: %s", async (code) => {
    const shot = giving([{ type: "text", text: "A page" }, block(PNG, "image/jpeg")]);
    const { text, images } = await exec(await open({ tools: { shot } }), code);
    expect(images).toEqual([{ mimeType: "image/png", data: PNG }]);
    expect(text).toContain("[image 1]");
    expect(text).not.toContain(PNG.slice(0, 10));
  });

  test.each([
    ["damaged", block(PNG.slice(0, 60))],
    ["too large", block(png(8001, 1))],
    ["too large", block(png(2000, 2000, 0))],
    ["not a PNG", block(btoa("BM bitmap"), "image/bmp")],
    ["audio/wav", block(btoa("RIFF sound"), "audio/wav", "audio")],
  ])("go to a file if a provider would refuse them: %s", async (cause, given) => {
    const space = await open({ tools: { shot: giving([given]) } });
    const { text, images } = await exec(space, "shot()");
    expect(images).toEqual([]);
    expect(text).toContain(cause);
    expect(text).not.toContain(given.data.slice(0, 12));
    expect(Buffer.from(await space.files.readBytes(pathIn(text))).toString("base64")).toBe(given.data);
  });

  test("include a plot, while a table is shown once", async () => {
    const code =
      "import pandas, matplotlib.pyplot as plt\ntable = pandas.DataFrame({'n': [4711]})\ntable.plot()\nplt.show()";
    const space = await open({ limits: { timeout: 60_000 } });
    expect(await exec(space, code, "python")).toMatchObject({ text: "[image 1]", images: [{ mimeType: "image/png" }] });
    for (const shown of ["table", "display(table)"])
      expect((await exec(space, shown, "python")).text.match(/4711/g)).toHaveLength(1);
    const rich = "class Rich:\n    def _repr_markdown_(self): return '# Sales'\nRich()";
    expect((await exec(space, rich, "python")).text).toBe("# Sales");
    expect((await exec(space, "table.plot()", "python")).text).toBe("[image 1]");
    expect((await exec(space, "table[table.n < 0]", "python")).text).toContain("Columns: [n]");
  });

  test("and other binary data are found in base64 as commands write it", async () => {
    const sound = Buffer.from(Array.from({ length: 3000 }, (_, at) => at * 7));
    const space = await open({ files: { "a.png": Buffer.from(png(30, 30, 0), "base64"), sound } });
    const wrapped = await exec(space, "base64 a.png; echo done", "bash");
    expect(wrapped).toMatchObject({ text: "[image 1]\ndone", images: [{ data: png(30, 30, 0) }] });
    const { text } = await exec(space, "base64 -w0 sound", "bash");
    expect(text.length).toBeLessThan(200);
    expect(Buffer.from(await space.files.readBytes(pathIn(text)))).toEqual(sound);
    expect((await exec(space, "'ACGT'.repeat(500)")).text).toBe("ACGT".repeat(500));
  });

  test("are limited in number", async () => {
    const shots = giving(Array.from({ length: 10 }, (_, at) => block(png(at + 1, 1))));
    const { text, images } = await exec(await open({ tools: { shots } }), "shots()");
    expect(images).toHaveLength(8);
    expect(text.match(/saved in/g)).toHaveLength(2);
  });

  test.each([
    ["image/jpeg", "ffd8 ffe0 0004 0000 ffc0 000b 08 0003 0004 01 011100 ffd9"],
    ["image/gif", "474946383961 0400 0300 000000 3b"],
    ["image/webp", "52494646 16000000 57454250 56503858 0a000000 00000000 030000 020000"],
    ["image/webp", "52494646 12000000 57454250 5650384c 06000000 2f 03800000 00"],
    ["image/webp", "52494646 16000000 57454250 56503820 0a000000 000000 9d012a 0400 0300"],
  ])("have their size read from the header of %s", (mimeType, hex) => {
    const bytes = Buffer.from(hex.replaceAll(" ", ""), "hex");
    expect(readPicture(bytes)).toEqual({ mimeType, isWhole: true, width: 4, height: 3 });
    const isRefused = (length) => !readPicture(bytes.subarray(0, length))?.isWhole;
    fc.assert(fc.property(fc.nat(bytes.length - 1), isRefused), { seed: 1 });
  });
});

describe("skills", () => {
  const skill = { name: "double_price", description: "Twice the price", language: null, tags: null };

  test.each([
    ["typescript", "export const twice = (seats: number) => 2 * price(seats).euros;"],
    ["python", "def twice(seats):\n    return 2 * price(seats)['euros']"],
  ])("are saved, found and used as the answer says, in %s", async (language, code) => {
    const space = await open({ tools: { price } });
    expect(await textOf(space, "save_skill", { ...skill, code: `\`\`\`${language}\n${code}\n\`\`\`` })).toMatch(
      /^Saved/,
    );
    expect(await textOf(space, "list_skills")).toContain("Twice the price");
    expect(await textOf(space, "load_skill", { name: skill.name })).toContain(code);
    const [usage] = /(?:from|import) .*/.exec(await textOf(space, "search_skills", { keyword: "twice" }));
    expect((await exec(space, `${usage}\ntwice(1)`, language)).text).toBe("24");
  });

  test("with only instructions are given as they are", async () => {
    const skills = folder();
    mkdirSync(`${skills}/house-style`);
    writeFileSync(
      `${skills}/house-style/SKILL.md`,
      "---\nname: house-style\ndescription: How we write\n---\nBe brief.",
    );
    expect(await textOf(await open({ skills }), "load_skill", { name: "house-style" })).toContain("Be brief.");
  });

  test("keep what was written by hand after a save, say where their files are, and name a broken one", async () => {
    const skills = folder();
    for (const name of ["forms", "broken"]) mkdirSync(`${skills}/${name}`);
    writeFileSync(`${skills}/forms/SKILL.md`, "---\nname: forms\ndescription: Fills forms\n---\nSee fields.md.");
    writeFileSync(`${skills}/forms/fields.md`, "name, date");
    writeFileSync(`${skills}/broken/SKILL.md`, "no front matter");
    const space = await open({ skills });
    for (const _ of ["foreign", "saved"]) {
      const text = await textOf(space, "load_skill", { name: "forms" });
      expect(text).toContain("See fields.md.");
      const [path] = /load_skill\S+path/.exec(text);
      expect((await exec(space, `read_file(${path} + "/fields.md")`)).text).toContain("name, date");
      await space.skills.save({ name: "forms", code: "export const one = 1;" });
    }
    expect(await textOf(space, "list_skills")).toMatch(/^forms: .*broken\/SKILL.md cannot be used/s);
  });

  test.each(["output", "strict", undefined])("hold no token of personal data, with pii %s", async (pii) => {
    const space = await open({ pii });
    const save = (fields) => textOf(space, "save_skill", { name: "mail", code: "1", ...fields });
    for (const fields of [{ code: 'export const to = "[EMAIL_1]";' }, { description: "Writes to [EMAIL_1]" }])
      expect(await save(fields)).toMatch(pii ? /holds \[EMAIL_1\].*as a parameter/s : /^Saved/);
    expect(await save({ code: "const ROW_1 = 0; export const rows = [ROW_1];" })).toMatch(/^Saved/);
  });

  test.each(["deny", "ask", "allow"])("follow the policy: %s", async (rule) => {
    const space = await open({ policy: { tools: { [rule]: ["save_skill"] } } });
    await space.toolkit().call("save_skill", { ...skill, code: "export const one = 1;" });
    expect(await space.skills.list()).toHaveLength(rule === "allow" ? 1 : 0);
    expect(space.toolkit().tools.some(({ name }) => name === "save_skill")).toBe(rule === "allow");
  });
});

test.each(["output", "strict", undefined])("with pii %s, answers hold personal data only if it is off", async (pii) => {
  const email = "orders@example.com";
  const space = await open({ pii, tools: { owner: giving(email) } });
  await space.skills.save({ name: "mail", description: `Writes to ${email}`, code: `export const to = "${email}";` });
  const large = await exec(space, "Array(5000).fill(owner())");
  const texts = [
    large.text,
    await space.files.read(pathIn(large.text)),
    (await exec(space, "throw new Error(owner())")).text,
    (await exec(space, "display({ to: owner() })")).text,
    await textOf(space, "list_skills"),
    await textOf(space, "load_skill", { name: "mail" }),
  ];
  for (const text of texts) expect([text.includes(email), text.includes("[EMAIL_1]")]).toEqual([!pii, !!pii]);
});
