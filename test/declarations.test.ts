import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { findBun } from "../src/backends/bubblewrap/programs.ts";
import {
  checkerDeclarations,
  declarations,
  declarationsInTurn,
  signature,
} from "../src/tools/declarations/declarations.ts";
import { ObservedType } from "../src/tools/observed-type.ts";
import { exec, folder, PYTHON, ROOT } from "./support.ts";

const string = { type: "string" };
const number = { type: "number" };
const ref = (name) => ({ $ref: `#/$defs/${name}` });
const object = (properties, required = Object.keys(properties)) => ({ type: "object", properties, required });
const list = (items) => ({ type: "array", items });
const tool = (identifier, input, more) => ({ identifier, description: "", input, ...more });
const returning = (output, name = "f") => tool(name, object({}), { output });
const range = (length, make) => Array.from({ length }, (_, index) => make(index));
const typescript = (...tools) => declarations(tools, "typescript");
const python = (...tools) => declarations(tools, "python");

const listIssues = tool(
  "github.list_issues",
  object(
    {
      owner: { ...string, description: "Who owns it" },
      state: { enum: ["open", "closed"] },
      limit: { type: "integer", default: 30, maximum: 100 },
    },
    ["owner", "limit"],
  ),
  { description: "Lists issues.\r\n\r\n  Newest first.", output: list(object({ id: number, body: string }, ["id"])) },
);

/** Counts the parts of a schema, and the visits to them: each visit looks for `allOf`. */
function watched(schema) {
  const seen = { parts: 0, visits: 0 };
  const parts = new Set([schema]);
  for (const part of parts) {
    for (const inner of Object.values(part)) if (typeof inner === "object") parts.add(inner);
    if (Array.isArray(part)) continue;
    const { allOf } = part;
    Object.defineProperty(part, "allOf", { get: () => ++seen.visits && allOf, configurable: true });
    seen.parts++;
  }
  return [schema, seen];
}

function write(files) {
  const cwd = folder();
  for (const [name, text] of Object.entries(files)) writeFileSync(`${cwd}/${name}`, text);
  return (program, ...args) => exec(program, args, { cwd });
}

/** Each text is followed by one error, which a directive in a description would hide. */
async function expectToCompile(tools) {
  const run = write({
    "model.ts": `${typescript(...tools)}const wrong: number = "";`,
    "checker.ts": checkerDeclarations(tools),
    "model.py": `${python(...tools)}wrong: int = ""\n`,
  });
  const tsc = (file) => run(`${ROOT}node_modules/.bin/tsc`, "--strict", "--noEmit", "--lib", "es2023", file);
  const [model, checker, cpython, pyright] = await Promise.all([
    tsc("model.ts"),
    tsc("checker.ts"),
    run(PYTHON, "-W", "error", "model.py"),
    run(`${ROOT}node_modules/.bin/pyright`, "--outputjson", "model.py"),
  ]);
  expect(model.stdout).toMatch(/^[^\n]*'string' is not assignable to type 'number'.\n$/);
  expect(checker).toEqual({ code: 0, stdout: "", stderr: "" });
  expect(cpython).toEqual({ code: 0, stdout: "", stderr: "" });
  const errors = JSON.parse(pyright.stdout).generalDiagnostics.filter(({ severity }) => severity === "error");
  expect(errors.map(({ message }) => message)).toEqual([expect.stringContaining(`"Literal['']" is not assignable`)]);
}

describe("declarations", () => {
  test("shows a tool in TypeScript", () => {
    expect(typescript(listIssues)).toBe(`declare const github: {
// Lists issues.
// Newest first.
list_issues(input: {
 owner: string // Who owns it
 state?: "open"|"closed"
 limit?: number // <=100. Default 30
}): {id: number, body?: string}[]
}
`);
  });

  test("shows a tool in Python", () => {
    expect(python(listIssues)).toBe(`from __future__ import annotations
from typing import TYPE_CHECKING, Literal, TypedDict
if TYPE_CHECKING: from typing_extensions import NotRequired
class github:
 @staticmethod
 def list_issues(
 owner: str, # Who owns it
 state: Literal["open","closed"]=...,
 limit: int=30 # <=100
)->list[ListIssuesResult]: """Lists issues.
Newest first.""";...
class ListIssuesResult(TypedDict):
 id: float
 body: NotRequired[str]
`);
  });

  test("Python takes one dict where a field cannot be a keyword", () => {
    const text = python(tool("send", object({ from: string, "per-page": number })));
    expect(text).toContain("def send(input: SendInput, /)");
    expect(text).toContain(`"from": 'str',\n "per-page": 'float',`);
  });

  const forms = [
    [{ type: ["string", "null"] }, "string|null", "str|None"],
    [{ anyOf: [string, { nullable: true }] }, "string|null", "str|None"],
    [{ ...string, nullable: true }, "string|null", "str|None"],
    [list({ anyOf: [{ type: "integer" }, { type: "null" }] }), "(number|null)[]", "list[int|None]"],
    [{ anyOf: [{ not: {} }, string, false] }, "string", "str"],
    [{ ...string, oneOf: [{ const: "a" }, { const: "b" }] }, '"a"|"b"', 'Literal["a","b"]'],
    [{ enum: [1, true, null] }, "1|true|null", "Literal[1,True]|None"],
    [{ prefixItems: [string, number], minItems: 1 }, "[string, number?]", "list[str|float]"],
    [{ items: [string], additionalItems: number }, "[string, ...number[]]", "list[str|float]"],
    [{ additionalProperties: number }, "Record<string, number>", "dict[str, float]"],
    [{ patternProperties: { "^x": string } }, "Record<string, string>", "dict[str, str]"],
    [{ format: "binary" }, "Uint8Array|string", "bytes|str"],
    [{ allOf: [object({ a: string }), object({ b: number }, [])] }, "{a: string, b?: number}", "FResult"],
    [{ allOf: [number, { type: "integer" }] }, "number", "int"],
    [
      { ...object({ a: string }), oneOf: [object({ b: number }), object({ c: number })] },
      "{a: string, b: number}|{a: string, c: number}",
      "FResult|FResult2",
    ],
    [list(true), "unknown[]", "list[Any]"],
    [list(false), "never[]", "list[NoReturn]"],
    [{ $ref: "file:///nowhere.json" }, "unknown", "Any"],
    [{ $ref: "#/constructor" }, "unknown", "Any"],
    [{ type: 7, enum: "x", anyOf: {}, description: [] }, "unknown", "Any"],
  ];
  test.each(forms)("reads %j", (schema, inTypeScript, inPython) => {
    expect(typescript(returning(schema))).toBe(`declare function f(): ${inTypeScript}\n`);
    expect(python(returning(schema))).toContain(`def f()->${inPython}: ...`);
  });

  const folderOf = (leaf) => ({
    ...ref("Folder"),
    $defs: { Folder: object({ file: ref("File"), children: list(ref("Folder")) }), File: leaf },
  });
  const inFolder = (name, leaf) => returning({ ...list(ref("Folder")), $defs: folderOf(leaf).$defs }, name);

  test("names recursive types, prints equal ones once, and keeps others apart", () => {
    const text = typescript(
      inFolder("a", string),
      inFolder("b", number),
      inFolder("c", { ...number }),
      inFolder("d", string),
    );
    expect(text).toBe(`declare function a(): Folder[]
declare function b(): Folder2[]
declare function c(): Folder2[]
declare function d(): Folder[]
type Folder = {file: File, children: Folder[]}
type Folder2 = {file: File2, children: Folder2[]}
type File = string
type File2 = number
`);
  });

  test("a subtype that includes its parent's choice is not chosen again", () => {
    const pet = { ...object({ name: string }), oneOf: [ref("Cat")] };
    const $defs = { Pet: pet, Cat: { allOf: [ref("Pet"), object({ lives: number })] } };
    expect(typescript(returning({ ...list(ref("Cat")), $defs }))).toContain("type Cat = {lives: number, name: string}");
  });

  test("loses no description, default or enum, wherever it is", () => {
    let count = 0;
    const noted = (schema) => ({ ...schema, description: `about${++count}.`, default: `fallback${count}.` });
    const schema = noted({
      ...object({
        items: noted(list(noted({ oneOf: [noted({ const: "one" }), noted(object({ a: noted(string) }))] }))),
        pair: noted({ prefixItems: [noted(string)], items: noted(number) }),
        named: noted({ allOf: [noted(ref("Named"))] }),
        odd: noted({ enum: [0.25, { key: "two" }] }),
        map: noted({ additionalProperties: noted(string), propertyNames: { enum: ["three"] } }),
      }),
      additionalProperties: noted(string),
      $defs: { Named: noted({ enum: ["four"] }) },
    });
    const facts = [
      ...range(count, (n) => [`about${n + 1}.`, `fallback${n + 1}.`]).flat(),
      "0.25",
      "one",
      "two",
      "three",
      "four",
    ];
    for (const print of [typescript, python])
      for (const text of [print(tool("f", schema)), print(returning(schema))])
        expect(facts.filter((fact) => !text.includes(fact))).toEqual([]);
  });

  test("marks a result as observed, and shows what JSON lacks", () => {
    const type = new ObservedType();
    type.add({
      at: new Date(),
      data: new Uint8Array(1),
      id: 1n,
      tags: new Set(["a"]),
      index: new Map([[1, "a"]]),
      ok: true,
    });
    const observed = { ...returning(type.schema), observed: true };
    expect(typescript(observed)).toContain(
      "{at: Date, data: Uint8Array, id: bigint, tags: Set<string>, index: Map<number, string>, ok: boolean}",
    );
    expect(python(observed)).toContain(
      "at: datetime\n data: bytes\n id: int\n tags: set[str]\n index: dict[float, str]",
    );
    for (const print of [typescript, python]) {
      expect(print(observed)).toContain("observed");
      expect(print(returning(type.schema))).not.toContain("observed");
    }
  });

  const awkward = [
    "@ts-nocheck",
    "@ts-expect-error",
    '/ <reference path="missing.ts" />',
    "type: ignore",
    "pyright: strict",
    "a # type: ignore",
    "coding: none",
    "*/ x(",
    '""" + x(',
    '"',
    '""',
    "'",
    "\\",
    '\\"',
    "\\N{",
    "a\rx(",
    "a\nx(",
    "a\u2028x(",
    "a\u2029x(",
    "a\u0085x(",
    "a\fx(",
    "\0",
    "\ud800",
    "`${x(",
    "",
    "from",
    "__proto__",
    "__a",
    "constructor",
    "new",
    "self",
    "fields",
    "str",
    "list",
    "Any",
    "é",
    "1",
  ];

  test("no text breaks out, and no name clashes", { timeout: 60_000 }, async () => {
    const texts = awkward.flatMap((text, index) => {
      const field = { enum: [text, "b"], description: text, default: text };
      const schema = {
        ...object({ [text]: field, other: list(string), named: ref("A") }, []),
        description: text,
        additionalProperties: field,
        $defs: { A: field },
      };
      return [`f${index}`, `space.f${index}`].map((name) => tool(name, schema, { description: text, output: schema }));
    });
    const libraries = `${ROOT}node_modules/@typescript/typescript-linux-${process.arch}/lib`;
    const globals = readdirSync(libraries)
      .filter((file) => /^lib\.(es5|es201|es202[0-3]|decorators)/.test(file))
      .flatMap((file) => [
        ...readFileSync(`${libraries}/${file}`, "utf8").matchAll(
          /^(?:declare )?(?:interface|type|var|namespace) (\w+)/gm,
        ),
      ])
      .map(([, name]) => name);
    expect(globals).toContain("Record");
    const names = [...globals, "None", "Literal", "Returned", "Shadow", "3d", "日本"];
    const clashing = {
      ...object(Object.fromEntries(names.map((name) => [name, ref(name)]))),
      $defs: Object.fromEntries(names.map((name) => [name, list(string)])),
    };
    const cyclic = object({ name: string });
    cyclic.properties.parent = cyclic;
    const $defs = {
      A: { anyOf: [ref("B"), string] },
      B: { anyOf: [ref("A"), number] },
      C: ref("C"),
      D: { additionalProperties: ref("D") },
    };
    await expectToCompile([
      ...texts,
      ...forms.map(([schema], index) => tool(`form${index}`, schema, { output: schema })),
      ...["Any", "Literal", "TypedDict", "NotRequired", "Shadow", "datetime"].map((name) =>
        returning({ "x-native": "date" }, name),
      ),
      ...["list", "dict", "str", "staticmethod", "int", "last"].map((name) =>
        returning(list({ additionalProperties: { type: "integer" } }), `hiding.${name}`),
      ),
      tool("clashing", clashing, { output: clashing }),
      tool("cyclic", cyclic),
      returning(object({ from: { $ref: "#" } }, []), "typing"),
      tool("circular", { ...object({ a: ref("A"), c: ref("C"), d: ref("D"), root: { $ref: "#" } }), $defs }),
    ]);
  });

  test("any schema, however wrong, gives declarations that compile", { timeout: 60_000 }, async () => {
    const { schema } = fc.letrec((tie) => {
      const some = fc.array(tie("schema"), { maxLength: 3 });
      const names = fc.constantFrom("a", "b", "from", "list");
      const keywords = {
        type: fc.subarray(["object", "array", "string", "integer", "number", "null"], { maxLength: 2 }),
        properties: fc.dictionary(names, tie("schema")),
        required: fc.array(names),
        $ref: fc.constantFrom("#", "#/$defs/A", "#/$defs/B", "#/properties/a"),
        enum: fc.array(fc.jsonValue({ maxDepth: 1 }), { maxLength: 3 }),
        description: fc.constantFrom(...awkward),
        ...Object.fromEntries(["anyOf", "oneOf", "allOf", "prefixItems"].map((name) => [name, some])),
        ...Object.fromEntries(["items", "additionalProperties", "else"].map((name) => [name, tie("schema")])),
        ...Object.fromEntries(
          ["default", "const", "nullable", "minItems"].map((name) => [name, fc.jsonValue({ maxDepth: 1 })]),
        ),
      };
      const junk = fc.jsonValue({ maxDepth: 1 });
      const entry = fc.oneof(
        ...Object.entries(keywords).map(([name, value]) => fc.tuple(fc.constant(name), value)),
        fc.tuple(fc.constantFrom(...Object.keys(keywords)), junk),
      );
      const whole = { weight: 9, arbitrary: fc.array(entry, { minLength: 1, maxLength: 3 }).map(Object.fromEntries) };
      return {
        schema: fc.oneof(
          { maxDepth: 4, depthSize: "xlarge" },
          fc.constantFrom(string, number, true, false, null),
          whole,
        ),
      };
    });
    const tools = fc.sample(fc.tuple(schema, schema, schema), { seed: 1, numRuns: 400 }).map(([root, A, B], index) => {
      const whole = { ...root, $defs: { A, B } };
      return tool(`f${index}`, whole, { output: whole });
    });
    for (const each of tools) expect(signature(each)).toMatch(/^.{1,400}$/);
    await expectToCompile(tools);
  });

  const nest = (depth, wrap) => range(depth, () => wrap).reduce((inner, each) => each(inner), { enum: ["bottom"] });
  const own = { ...number }; // Watching changes it.
  const chain = (length, link) => ({
    ...object({ a: ref("T0") }),
    $defs: Object.fromEntries(
      range(length + 1, (n) => [`T${n}`, n < length ? link(ref(`T${n + 1}`)) : { enum: ["bottom"] }]),
    ),
  });
  test.each([
    ["deep", () => nest(10_000, (a) => object({ a }))],
    ["deep in unions", () => nest(10_000, (a) => ({ anyOf: [list(a), own] }))],
    ["shared by identity", () => nest(200, (a) => object({ a, b: a }))],
    ["shared by reference", () => chain(5_000, (a) => object({ a, b: a }))],
    ["shared in allOf", () => chain(200, (a) => ({ allOf: [a, { ...a }] }))],
    [
      "full of choices",
      () => ({
        allOf: range(100, (n) => ({ oneOf: [object({ [`a${n}`]: { enum: ["bottom"] } }), object({ b: own })] })),
      }),
    ],
    ["wide", () => object(Object.fromEntries(range(20_000, (n) => [`field${n}`, { enum: ["bottom"] }])))],
  ])("a schema that is %s takes bounded work and text", (_, make) => {
    const [schema, seen] = watched(make());
    const large = tool("f", schema);
    for (const text of [typescript(large), python(large), checkerDeclarations([large])]) {
      expect(text).toContain("bottom");
      expect(text.length).toBeLessThan(2_000_000);
    }
    expect(signature(large).length).toBeLessThanOrEqual(400);
    // Four readings, each of which may come to a part a few times.
    expect(seen.visits).toBeLessThan(4 * 4 * Math.max(seen.parts, 2500));
  });

  test.each(["typescript", "python"])(
    "in turn, a type is declared once and no name has two meanings (%s)",
    (language) => {
      const taking = (name, Item) => tool(name, { ...object({ item: ref("Item") }), $defs: { Item } });
      const tools = [
        taking("a", object({ x: string })),
        taking("b", object({ x: string })),
        taking("c", object({ y: number })),
      ];
      const texts = declarationsInTurn(tools, language);
      expect(texts.map((text) => text.match(/(?<=^type |^class )\w+/gm))).toEqual([["Item"], null, ["Item2"]]);
      expect(texts[0]).toBe(declarations([tools[0]], language));
      expect(texts[1]).toMatch(/^(?:def|declare function) b\(.*item: Item\b.*\n$/);
    },
  );
});

describe("signature", () => {
  test("is one line without comments", () => {
    expect(signature(listIssues)).toBe(
      'github.list_issues({ owner: string, state?: "open" | "closed", limit?: number })',
    );
    expect(signature(returning(string))).toBe("f()");
  });

  test("spells out named types", () => {
    const input = {
      ...object({ tags: list(ref("Tag")) }),
      $defs: { Tag: { anyOf: [string, object({ parent: ref("Tag") })] } },
    };
    expect(signature(tool("f", input))).toBe("f({ tags: (string | { parent: … })[] })");
  });

  test("gives up detail before fields, and optional fields before required ones", () => {
    const colour = { enum: range(200, (n) => `colour${n}`) };
    expect(signature(tool("f", object({ colour, last: string })))).toMatch(/"colour11" \| …, last: string }\)$/);
    const wide = object(Object.fromEntries(range(100, (n) => [`field${n}`, string])), ["field99"]);
    expect(signature(tool("f", wide))).toMatch(/^f\({ field99: string, field0\?: string, .*string, … }\)$/);
  });
});

describe.each([true, false])("the checker, with strict %s", (strict) => {
  const type = new ObservedType();
  type.add({ total: 1, next: null, tags: [], items: [{ title: "a", id: 1 }] });
  const tools = [
    listIssues,
    tool("move", object({ from: string, to: { enum: ["b"] }, tags: list(string) }, ["from", "to"])),
    tool("late", object({ first: string, second: number }, ["second"])),
    tool("optional", object({ name: string }, [])),
    tool("anything", {}),
    returning({ type: "null" }, "nothing"),
    returning({ type: "boolean" }, "isBlocked"),
    returning({ ...object({ name: string }), nullable: true }, "find"),
    { ...returning(type.schema, "seen"), observed: true },
  ];

  async function errorsOf(program) {
    const compilerOptions = { strict, lib: ["es2023"], types: [], module: "esnext", target: "es2023" };
    const files = { "tools.d.ts": checkerDeclarations(tools), "main.ts": `${program}\nexport {};` };
    const { stdout, stderr } = await write({ ...files, "tsconfig.json": JSON.stringify({ compilerOptions }) })(
      findBun(),
      "check",
    );
    return (stdout + stderr).split("\n").filter((line) => line.includes("error TS"));
  }

  test("accepts every way of calling", async () => {
    const program = `
      github.list_issues({ owner: "a" }).map((issue) => issue.id + 1).sort();
      (await github.list_issues("a", "open", 5))[0].body?.length;
      github.list_issues("a").then((issues) => issues.length);
      const [issues, blocked] = await Promise.all([github.list_issues("a"), isBlocked()]);
      issues.push({ id: 1 });
      const tags = ["a"] as const;
      move({ from: "a", to: "b", tags }).any.thing; move("a", "b"); move("a", "b", tags);
      late(undefined, 1); late({ second: 1 });
      optional(); optional({}); optional("a");
      anything(); anything(1, 2); anything({ a: 1 });
      await nothing(); nothing().then(() => 1);
      if (isBlocked() || isBlocked() === blocked) {}
      if (find()) find()?.name.length;
      (await find())?.name.length;
      seen().next.cursor; seen().tags[0].name; (await seen()).total.toUpperCase();
      seen().items.map((item) => item.title * 2);`;
    expect(await errorsOf(program)).toEqual([]);
  });

  test("reports each mistake briefly, on its line", async () => {
    const mistakes = [
      ["github.list_issues({ owner: 1 })", "Type 'number' is not assignable to type 'string'."],
      ['github.list_issues({ owner: "a", limt: 1 })', "Did you mean to write 'limit'?"],
      ['github.list_issues({ owner: "a", state: "shut" })', `Type '"shut"' is not assignable`],
      ["github.list_issues()", "Expected 1-3 arguments"],
      ['github.list_issue("a")', "Did you mean 'list_issues'?"],
      ['(await github.list_issues("a"))[0].bodyy', "Did you mean 'body'?"],
      ['move({ from: "a", to: "c" })', `Type '"c"' is not assignable to type '"b"'.`],
      ['move({ from: "a" })', "'to'"],
      ['move("a")', "Argument of type 'string' is not assignable"],
      ['move("a", 1)', `'1' is not assignable to parameter of type '"b"'.`],
      ["seen().items[0].titel", "Did you mean 'title'?"],
      ["(await seen()).totl", "Did you mean 'total'?"],
    ];
    const errors = await errorsOf(mistakes.map(([code]) => `${code};`).join("\n"));
    expect(errors).toEqual(mistakes.map(([, message]) => expect.stringContaining(message)));
    for (const [index, error] of errors.entries()) expect(error).toContain(`main.ts(${index + 1},`);
  });
});
