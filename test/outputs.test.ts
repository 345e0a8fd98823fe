import { readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { tool } from "../src/index.ts";
import { Outputs } from "../src/spaces/runs/outputs.ts";
import { exec, folder, open, PYTHON, python, ROOT, resultOf } from "./support.ts";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
const SVG = '<svg xmlns="http://www.w3.org/2000/svg"></svg>';
const typesOf = ({ outputs }) => outputs.map(({ mimeType }) => mimeType);

/** The outputs of a run that must complete without a warning. */
async function shown(space, code, options = python) {
  const run = await space.run(code, options);
  expect([run.error, run.stderr]).toEqual([undefined, ""]);
  return run.outputs;
}

test("each figure appears once, however it is shown, and never in the next run", async () => {
  const space = await open();
  await shown(space, "import matplotlib\nmatplotlib.use('Agg')\nimport matplotlib.pyplot as plt");
  for (const [code, count] of [
    ["plt.plot([1, 2])", 1],
    ["1", 0],
    ["plt.plot([1]); plt.show(); plt.plot([2]); plt.show(); plt.figure(); plt.show()", 2],
    ["fig, ax = plt.subplots(); display(fig); fig.savefig('a.svg'); fig.show(); fig", 1],
    ["fig, ax = plt.subplots(); display(fig); ax.set_title('changed')", 2],
    ["plt.plot([1]); plt.savefig('b.png'); plt.close()", 0],
  ]) {
    const outputs = await shown(space, code);
    expect(outputs, code).toEqual(Array(count).fill({ mimeType: "image/png", data: expect.stringMatching(/^iVBOR/) }));
    expect(new Set(outputs.map(({ data }) => data)).size).toBe(count);
  }
  expect(await shown(space, "fig")).toMatchObject([{ mimeType: "image/png", isResult: true }]);
  await shown(space, "plt.plot([1]); plt.show(); plt.savefig('c.png')");
  expect(await space.files.readBytes("c.png")).toEqual(await space.files.readBytes("b.png"));

  expect(typesOf(await space.run("plt.plot([1]); 1 / 0", python))).toEqual(["image/png"]);
  const broken = await space.run("plt.title('$\\\\nonsense$'); 5", python);
  expect(broken).toMatchObject({ result: 5, outputs: [], stderr: expect.stringContaining("was not displayed") });
  await space.run("plt.plot([1])\nwhile True: pass", { ...python, timeout: 300 });
  expect(await shown(space, "1")).toEqual([]);
});

test("fresh runs and scripts display too", async () => {
  const plot = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\ndisplay('py')";
  const space = await open({ files: { "plot.py": plot, "show.ts": "display('ts')" } });
  expect(typesOf(await space.run(plot, { ...python, fresh: true }))).toEqual(["text/plain", "image/png"]);
  expect(await shown(space, "display(1)", { fresh: true })).toEqual([{ mimeType: "application/json", data: "1" }]);
  const run = await space.shell("python3 plot.py && bun show.ts");
  expect([run.stderr, ...typesOf(run)]).toEqual(["", "text/plain", "image/png", "text/plain"]);
});

test("a table is bounded text and HTML, and a result keeps its value", async () => {
  const space = await open();
  const run = await space.run("import numpy as np, pandas as pd\npd.DataFrame({'a': np.eye(2) @ [1, 2]})", python);
  expect(run.result).toEqual([{ a: 1 }, { a: 2 }]);
  expect(run.outputs).toEqual([
    { mimeType: "text/plain", data: "     a\n0  1.0\n1  2.0", isResult: true },
    { mimeType: "text/html", data: expect.stringContaining("<td>2.0</td>"), isResult: true, isAlternative: true },
  ]);
  const large = "pd.set_option('display.max_rows', None)\ndisplay(pd.DataFrame(np.ones((100_000, 50))))";
  const [text, html] = await shown(space, large);
  expect(text.data).toContain("[100000 rows x 50 columns]");
  expect(text.data.length + html.data.length).toBeLessThan(20_000);
  expect((await shown(space, "display(pd.Series(['<script>']))"))[1].data).toContain("&lt;script&gt;");
});

test.each([
  ["python", `import base64\npng = base64.b64decode("${PNG}")`],
  ["typescript", `const png = Buffer.from("${PNG}", "base64")`],
])("display in %s tells what it is given", async (language, start) => {
  const space = await open();
  const calls = ["png", `'${SVG}'`, "'<b>é</b>'", "'a < b'", '{"a": [1]}', "'a,b', 'text/csv'", "png, 'audio/wav'"];
  expect(await shown(space, [start, ...calls.map((call) => `display(${call})`)].join("\n"), { language })).toEqual([
    { mimeType: "image/png", data: PNG },
    { mimeType: "image/svg+xml", data: SVG },
    { mimeType: "text/html", data: "<b>é</b>" },
    { mimeType: "text/plain", data: "a < b" },
    { mimeType: "application/json", data: '{"a":[1]}' },
    { mimeType: "text/csv", data: "a,b" },
    { mimeType: "audio/wav", data: PNG },
  ]);
  expect((await space.run("display(png, 'image/jpeg')", { language })).error).toMatchObject({
    message: expect.stringContaining("is not image/jpeg"),
    line: 1,
  });
});

test("objects display themselves as they do in Jupyter", async () => {
  const space = await open();
  const code = `from PIL import Image
class Rich:
    def _repr_html_(self): return "<i>x</i>"
    def _repr_svg_(self): return None
    def _repr_png_(self): return "${PNG}", {}
class Bundle:
    def _repr_mimebundle_(self, include, exclude): return {"application/vnd.x+json": {"a": 1}}
display(Rich(), Image.new("CMYK", (1, 1)), Rich)
Bundle()`;
  expect(await shown(space, code)).toEqual([
    { mimeType: "image/png", data: PNG },
    { mimeType: "text/html", data: "<i>x</i>", isAlternative: true },
    { mimeType: "image/png", data: expect.stringMatching(/^iVBOR/) },
    { mimeType: "text/plain", data: "<class '__main__.Rich'>" },
    { mimeType: "application/vnd.x+json", data: '{"a":1}', isResult: true },
  ]);
  await space.files.write("a.png", Buffer.from(PNG, "base64"));
  expect(await shown(space, "display(Bun.file('a.png'))", {})).toEqual([{ mimeType: "image/png", data: PNG }]);
});

test("a tool or a variable may be named display", async () => {
  const space = await open({ tools: { display: tool({ execute: () => "tool" }) } });
  for (const options of [python, {}]) expect(await resultOf(space, "display()", options)).toBe("tool");
  expect((await space.shell(`python3 -c 'print(display())'; bun -p 'display()'`)).stdout).toBe("tool\ntool\n");
  const plain = await open();
  expect(await resultOf(plain, "const display = 2; display")).toBe(2);
  expect(await resultOf(plain, "display = 2\ndisplay", python)).toBe(2);
});

test("personal data is hidden in text, and a run's outputs are bounded", async () => {
  const code = "display('<b>ann@example.com</b>')";
  const space = await open({ pii: "output" });
  expect((await shown(space, code))[0].data).not.toContain("ann@");
  expect((await shown(await open(), code))[0].data).toContain("ann@");
  const many = await space.run("for (;;) display(1)");
  expect([many.outputs.length, many.error.message]).toEqual([100, expect.stringContaining("at most 100")]);
  const large = await space.run("for (;;) display(new Uint8Array(12 << 20), 'audio/wav')");
  expect([large.outputs.length, large.error.message]).toEqual([2, expect.stringContaining("32 MiB")]);
});

test("a table leaks no personal data that it escapes or cuts", async () => {
  const row = {
    name: "Lee & Sons",
    mail: `${"x ".repeat(42)}bob.smith@example.com`,
    tel: `${"x ".repeat(43)}+1 415 555 2671`,
  };
  const tools = { rows: tool({ execute: () => [{ ...row, other: "a & <b>" }] }) };
  const code = "import pandas\ndisplay(pandas.DataFrame(rows()))";
  const [text, html] = await shown(await open({ tools, pii: { mode: "output", fields: ["name"] } }), code);
  for (const { data } of [text, html]) expect(data).toContain("[NAME_1]");
  expect(text.data + html.data).not.toMatch(/Sons|bob|415/);
  expect(html.data).toContain("a &amp; &lt;b&gt;");
  expect((await shown(await open({ tools }), code))[1].data).toContain("Lee &amp; Sons");
});

test("display loses nothing of what it is given", async () => {
  const space = await open({ files: { "a.png": Buffer.from(PNG, "base64") } });
  const dataOf = async (code, options = {}) => (await shown(space, code, options)).map(({ data }) => data);
  expect(await dataOf("display('Total', 'ten'); display(1, 2); [3, 4].forEach(display)")).toEqual(
    "Total ten 1 2 3 4".split(" "),
  );
  const data = '[["NaN","Bw=="],[1.5]]';
  expect(await dataOf("display([[NaN, Buffer.of(7)], Float64Array.of(1.5)])")).toEqual([data]);
  expect(await dataOf("display([[float('nan'), b'\\7'], [1.5]])", python)).toEqual([data]);
  const bundle = `{ "text/plain": "x", "image/png": "${PNG}" }`;
  expect(await dataOf(`display({ [Symbol.for("Jupyter.display")]: () => (${bundle}) })`)).toEqual([PNG, "x"]);
  expect(await dataOf(`display(${bundle}, raw=True)`, python)).toEqual([PNG, "x"]);
  expect(await dataOf("import pathlib; display(pathlib.Path('a.png'))", python)).toEqual([PNG]);
});

test("what is malformed is refused whole", () => {
  const outputs = new Outputs((text) => text);
  const good = { mimeType: "text/plain", data: "a" };
  const bad = [null, { ...good, mimeType: "../x" }, { ...good, data: 1 }, { mimeType: "audio/wav", data: "a@b" }];
  for (const sent of [null, { forms: [] }, ...bad.map((form) => ({ forms: [good, form] }))])
    expect(() => outputs.add(sent)).toThrow(expect.objectContaining({ code: "invalid_value" }));
  outputs.add({ forms: [good] });
  expect(outputs.list).toEqual([good]);
});

test("the command saves images under new names, and prints text", async () => {
  const cwd = folder();
  writeFileSync(`${cwd}/output-1.png`, "mine");
  symlinkSync("elsewhere", `${cwd}/output-2.png`);
  const code = `display("${PNG}", "image/png"); display({ a: 1 })`;
  const { stdout } = await exec(process.execPath, [`${ROOT}dist/cli/main.js`, "run", "-e", code], { cwd });
  expect(stdout).toBe(`${cwd}/output-3.png\n{"a":1}\n`);
  expect(readFileSync(`${cwd}/output-3.png`, "base64")).toBe(PNG);
  expect([readFileSync(`${cwd}/output-1.png`, "utf8"), readdirSync(cwd).length]).toEqual(["mine", 3]);
});

test("the example turns a CSV into a plot", async () => {
  const env = { ...process.env, TMPDIR: folder({ owner: process.getuid() }) };
  const { stdout } = await exec(process.execPath, ["examples/csv-to-plot.mjs", PYTHON], { env });
  expect(stdout).toMatch(/Coast +4250/);
  expect(readFileSync(/is in (.*)/.exec(stdout)[1], "base64")).toMatch(/^iVBOR/);
});

test("a huge table as the result costs no variables, and columns of one name are all kept", async () => {
  const space = await open();
  const huge = await space.run("import numpy as np, pandas as pd\npd.DataFrame(np.ones((1_000_000, 10)))", python);
  expect([huge.result, huge.variablesLost]).toEqual([expect.stringContaining("too large to return"), undefined]);
  const twins = "pd.DataFrame([[1, 2]], columns=['a', 'a']), pd.DataFrame({('v', 'sum'): [3]})";
  expect((await space.run(twins, python)).result).toEqual([[{ a: 1, "a.1": 2 }], [{ "v sum": 3 }]]);
});
