import { parse } from "@babel/parser";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { tool } from "../../src/index.ts";
import { rewriteModule, rewriteRun, SourceError } from "../../src/rewrite/program.ts";
import { open } from "../support.ts";

const seed = 9;
const isTool = (name) => name === "twice";
const AsyncFunction = (async () => {}).constructor;

const { expression, statement } = fc.letrec((tie) => {
  const [value, inner] = [tie("expression"), tie("statement")];
  const of = (write, ...parts) => fc.tuple(...parts).map((texts) => write(...texts));
  return {
    expression: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom("1", "7", "a", "b", "out.length"),
      of((x) => `(await twice(${x}))`, value),
      of((x) => `(await twice(${x}).then((n) => n + 1))`, value),
      of((x) => `(await (0, twice)(${x}))`, value),
      of((x) => `(await tools?.twice?.(${x}))`, value),
      of((x) => `(await helper(${x}))`, value),
      of((x) => `(await ({ p: twice(${x}) }).p)`, value),
      of((x, y) => `(await Promise.all([${x}, ${y}].map((n) => twice(n))))[1]`, value, value),
      of((x, y) => `(await Promise.all([twice(${x}), twice(${y})])).at(0)`, value, value),
      of((x, y) => `(${x} > 3 ? ${y} : 0)`, value, value),
      of((x, y) => `(${x},\n${y})`, value, value),
      of((x, y) => `(${x} + ${y})`, value, value),
    ),
    // Each "@" becomes a new name.
    statement: fc.oneof(
      { maxDepth: 2 },
      of((x) => `out.push(${x})`, value),
      of((x) => `a = ${x}`, value),
      of((x) => `b += ${x}`, value),
      of((x) => `const @ = ${x}\nout.push(@)`, value),
      of((x) => `const @ = twice(${x})\nout.push(await @)`, value),
      of((x) => `let { n: @, ...@_ } = { n: ${x}, m: 2 }, @2\nout.push(@, @_, @2 ?? 0)`, value),
      of((x) => `var [@ = ${x}] = []\nout.push(@)`, value),
      of((x) => `out.push(await @())\nasync function @() { return ${x} }`, value),
      of((x) => `class @ { async m() { return ${x} } }\nout.push(await new @().m())`, value),
      of((x) => `const @ = []\n@.push(twice(${x}))\nfor await (const n of @) out.push(n)`, value),
      of((x, s) => `if (${x} > 2) { ${s} } else out.push("no")`, value, inner),
      of((s) => `for (var i@ = 0; i@ < 2; i@++) { ${s.replaceAll("@", "@x")} }`, inner),
      of((s) => `try { ${s} } finally { out.push("end") }`, inner),
    ),
  };
});

const ending = fc.constantFrom("\n", ";", ";\n", " // note\n", "\n\n");
const program = fc
  .tuple(fc.array(fc.tuple(statement, ending), { maxLength: 5 }), expression)
  .map(([statements, last]) => {
    const body = statements.map(([text, end], at) => text.replaceAll("@", `v${at}`) + end).join("");
    return `let out = [], a = 2, b = 3\nconst helper = (n) => twice(n)\n${body}out.push(${last})\n`;
  });

test("a rewritten program gives what the engine gives for it as written", async () => {
  const space = await open({
    tools: { twice: tool({ inputSchema: z.object({ n: z.number() }), execute: ({ n }) => n * 2 }) },
  });
  const twice = async (n) => n * 2;
  await fc.assert(
    fc.asyncProperty(program, async (code) => {
      const { result, error } = await space.run(`${code}out`);
      expect(error).toBeUndefined();
      expect(result).toEqual(await new AsyncFunction("twice", "tools", `${code}return out`)(twice, { twice }));
    }),
    { seed, numRuns: 120 },
  );
});

const PIECES = [
  ...'( ) { } [ ] < > , ; : . ?. ... = => ! ? ` ${ " / * @ # \n'.split(" "),
  ..."const let var using class function async await return import export default from as type enum".split(" "),
  ..."namespace declare abstract new if else try catch for of a b twice tools result process then 1".split(" "),
];
const SAMPLES = [
  'import a, { b as c, type D } from "m"\nexport const e: D = await twice<number>(c)!\nexport default e',
  "export abstract class A<T> { #x = twice(1); static { a = 1 } }\nexport const enum E { a }\n{ a, b: 2 }",
  "namespace N { export const a = 1; export namespace M { export function f() {} } }\ndeclare let z: 1\nimport.meta.url",
  "await using r = await twice(1)\nexport default async function () { try { return twice(2) } catch {} }",
];

/** Programs with a few pieces put in or taken out, of which a good part can still be read. */
const damaged = fc
  .tuple(
    fc.oneof(program, fc.constantFrom(...SAMPLES)),
    fc.array(fc.tuple(fc.nat(), fc.nat(2), fc.constantFrom("", ...PIECES)), { maxLength: 2 }),
  )
  .map(([code, changes]) => {
    const words = code.split(/(?=[ \n])/);
    for (const [at, removed, piece] of changes) words.splice(at % words.length, removed, ` ${piece}`);
    return words.join("");
  });

test("any text is refused with a SourceError, or becomes a function whose lines have not moved", () => {
  const lines = (text) => text.split("\n").length;
  let read = 0;
  fc.assert(
    fc.property(fc.oneof(damaged, damaged, fc.string({ unit: "binary" })), (text) => {
      expect(lines(rewriteModule(text, "a.ts", isTool) ?? text)).toBe(lines(text));
      let code: string;
      try {
        ({ code } = rewriteRun(text, isTool));
      } catch (error) {
        if (error instanceof SourceError) return;
        throw error;
      }
      read++;
      // The function's end takes a line, and so does a last block that is read as an object.
      expect([1, 2]).toContain(lines(code) - lines(text));
      const options = {
        plugins: ["typescript", "decorators-legacy"],
        errorRecovery: true,
        allowImportExportEverywhere: true,
      };
      expect(parse(`(${code})`, options).program.body).toMatchObject([{ expression: { type: "FunctionExpression" } }]);
    }),
    { seed, numRuns: 1000, examples: [["namespace function f() {}"], ["export abstract ;"]] },
  );
  expect(read).toBeGreaterThan(200);
});
