// SKILL.md against another YAML library, and the readers of code against Python and bash themselves.
import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { readBash } from "../../src/skills/code/bash.ts";
import { readPython } from "../../src/skills/code/python.ts";
import { readManifest, writeManifest } from "../../src/skills/manifest.ts";
import { exec, PYTHON } from "../support.ts";

const madeOf = (pieces, maxLength = 12) =>
  fc.array(fc.constantFrom(...pieces), { maxLength, size: "max" }).map((parts) => parts.join(""));
const YAML = [
  "---",
  "\n",
  "\r",
  " ",
  ": ",
  "#",
  '"',
  "'",
  "\\",
  "- ",
  "&a",
  "*a",
  "!",
  "[",
  "{",
  "|",
  "\0",
  "\x85",
  "\u2028",
  "é",
  "1",
];

test("a description comes back from SKILL.md as it was, for us and for others", () => {
  const property = fc.property(fc.oneof(madeOf(YAML), fc.string({ unit: "binary" })), (given) => {
    const skill = { name: "a", description: `a${given}b`, tags: [], version: 1, script: "a.ts" };
    const text = writeManifest({ ...skill, usage: given, language: "bash", signatures: [given], tools: [] });
    expect(readManifest(text, "a")).toMatchObject(skill);
    expect(parse(text.split("---")[1]).description).toBe(skill.description);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("any front matter is read, or refused with the cause", () => {
  const property = fc.property(
    madeOf([...YAML, "\ndescription: ", "\nname: ", "\nmetadata: ", "\ntags: "]),
    (given) => {
      let manifest;
      try {
        manifest = readManifest(`---\n${given}\n---\n`, "a");
      } catch ({ message }) {
        return void expect(message).toMatch(/^it must begin|^its front matter/);
      }
      expect(manifest.description).toMatch(/\S/);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("whatever Python parses is accepted, with the functions that Python finds in it", async () => {
  const pieces = [
    ..."\n\n\n ()[]{}:;,#\\'\"xx=",
    '"""',
    'f"{',
    '}"',
    'r"',
    "\n  ",
    "def f():",
    "class C:",
    "if x:",
    "pass",
    "lambda:",
    "x",
    "\ndef g(a='):'): 0\n",
  ];
  const samples = fc.sample(madeOf(pieces, 7), { seed: 1, numRuns: 5000 });
  const program = `import ast, inspect, json, sys, argparse, dataclasses, tokenize
def names(code):
    try: body = ast.parse(code).body
    except SyntaxError: return None
    return [node.name for node in body if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)) and node.name[0] != "_"]
codes = json.load(sys.stdin) + [inspect.getsource(module) for module in (argparse, dataclasses, tokenize)]
print(json.dumps([[code, names(code)] for code in codes]))`;
  const judged = JSON.parse((await exec(PYTHON, ["-c", program], { input: JSON.stringify(samples) })).stdout);
  const read = (code) => {
    try {
      return readPython(code).exports;
    } catch (error) {
      return error.code;
    }
  };
  expect(judged.filter(([, names]) => names?.length > 0).length).toBeGreaterThan(50);
  for (const [code, names] of judged) {
    if (names) expect(read(code), code.slice(0, 200)).toEqual(names);
    else expect(read(code), code.slice(0, 200)).not.toBeUndefined();
  }
});

test("the tools found in a script are those that bash calls", async () => {
  const forms = [
    (inner) => `: "$(${inner}\n)"`,
    (inner) => `( ${inner}\n)`,
    (inner) => `{ ${inner}\n}`,
    (inner) => `if ${inner}\nthen :; fi`,
    (inner) => `true && ${inner}`,
    (inner) => `${inner}\n# tool no\n: 'tool no' "tool no; \\$(tool no)" a#b \\; tool no`,
    (inner) => `: <<'END'\n$(tool no)\nEND\n${inner}`,
    (inner) => `: <<END\ntool no $(tool doc)\nEND\n${inner}`,
    (inner) => `: $((1 << 2)) <<< 'x'; ${inner}`,
    (inner) => `case x in x) ${inner}\n;; esac`,
  ];
  const call = fc.constantFrom("tool a", "A=1 tool 'b' {}", 'tool \\\n "c" 2>&1', ": `tool d`");
  const script = fc.tuple(call, fc.array(fc.constantFrom(...forms), { maxLength: 3 }));
  const scripts = fc
    .sample(script, { seed: 1, numRuns: 150 })
    .map(([inner, wraps]) => wraps.reduce((code, wrap) => wrap(code), inner));
  const input = `exec 3>&1; tool() { printf '%s ' "$1" >&3; }\n${scripts.join("\necho\n")}`;
  const { stdout, stderr } = await exec("bash", [], { input });
  expect(stderr).toBe("");
  for (const [at, line] of stdout.split("\n").entries()) {
    const found = readBash(scripts[at]).references.map(({ path }) => path[1]);
    expect(found.sort(), scripts[at]).toEqual(line.trim().split(" ").sort());
  }
});

test("any text is read as a script", () => {
  const property = fc.property(madeOf([..."\n ()`$\\'\"#;", "$(", "<<A", "A", "tool a"], 40), (code) =>
    readBash(code).references.every(({ path }) => path[0] === "tools" && path[1] !== ""),
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});
