import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { tool } from "../src/index.ts";
import { FrameReader, FrameWriter } from "../src/protocol/frames.ts";
import { decodeValue, encodeValue } from "../src/protocol/values.ts";
import { open, python, resultOf } from "./support.ts";

const seeded = { seed: 2027, numRuns: 300 };

const { value: anyValue } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(
      fc.string({ unit: "binary" }),
      fc.double().filter((n) => !Object.is(n, -0)),
      fc.boolean(),
      fc.constant(null),
      fc.bigInt(),
      fc.date({ noInvalidDate: true }),
      fc.uint8Array(),
    ),
    fc.array(tie("value"), { maxLength: 4 }),
    fc.array(tie("value"), { maxLength: 3 }).map((items) => new Set(items)),
    fc.array(fc.tuple(tie("value"), tie("value")), { maxLength: 3 }).map((entries) => new Map(entries)),
    fc.dictionary(fc.oneof(fc.string(), fc.constantFrom("$type", "value", "__proto__")), tie("value"), {
      maxKeys: 4,
      noNullPrototype: true,
    }),
  ),
}));

test("any value survives encoding", () => {
  fc.assert(
    fc.property(anyValue, (value) => void expect(decodeValue(encodeValue(value, true))).toEqual(value)),
    seeded,
  );
});

test("frames survive being cut anywhere", () => {
  const property = fc.property(
    fc.array(anyValue, { maxLength: 4 }),
    fc.integer({ min: 1, max: 40 }),
    (values, size) => {
      const writer = new FrameWriter();
      for (const [id, value] of values.entries()) writer.add({ id }, value);
      const stream = writer.take();
      const reader = new FrameReader();
      const frames = [];
      for (let at = 0; at < stream.length; at += size) frames.push(...reader.push(stream.subarray(at, at + size)));
      expect(frames.map((frame) => [JSON.parse(frame.head).id, frame.value()])).toEqual([...values.entries()]);
    },
  );
  fc.assert(property, seeded);
});

const SPECIAL = {
  bytes: new Uint8Array([0, 200, 255]),
  big: 2n ** 70n,
  date: new Date("2027-01-02T03:04:05.678Z"),
  set: new Set([1]),
  numbers: [Number.NaN, Infinity, -Infinity, 0.1, 2 ** 60],
  map: new Map([[1.5, "a"]]),
  lookalike: { $type: "date", value: "no" },
  text: "☃\u{1F600}\ud800\0",
};

const tools = {
  special: tool({ execute: () => SPECIAL }),
  echo: tool({ execute: (input) => input }),
  cyclic: tool({
    execute: () => {
      const node = {};
      return Object.assign(node, { node });
    },
  }),
};

describe.each(["typescript", "python"])("in %s", (language) => {
  test("what JSON lacks goes in, out to a tool and back unchanged", async () => {
    expect(await resultOf(await open({ tools }), "echo(special())", { language })).toEqual(SPECIAL);
  });

  test("a cycle in a result is named", async () => {
    expect(await resultOf(await open({ tools }), "cyclic()", { language })).toEqual({ node: "[Circular]" });
  });

  test("a key named __proto__ does not reach a tool", async () => {
    const parse = language === "python" ? "__import__('json').loads" : "JSON.parse";
    const run = await (await open({ tools })).run(`echo(${parse}('{"a": {"__proto__": {"admin": true}}}'))`, {
      language,
    });
    expect(run.error.message).toContain("__proto__");
  });
});

test("TypeScript's values", async () => {
  const space = await open({ tools });
  const code = `class P { x = 1 }; const loop = []; loop.push(loop); console.log({ id: 2n ** 70n });
    [special().bytes instanceof Uint8Array, Buffer.from("a"), new Float32Array([1]), new P(), new URL("http://a.test"), /a/g, new RangeError("r"), undefined, loop, Math.max, new WeakMap(), new Date(NaN)]`;
  const run = await space.run(code);
  expect(run.stdout).toContain("1180591620717411303424n");
  expect(run.result).toEqual([
    true,
    new Uint8Array([97]),
    [1],
    { x: 1 },
    "http://a.test/",
    "/a/g",
    { name: "RangeError", message: "r" },
    undefined,
    ["[Circular]"],
    "[Function: max]",
    "[WeakMap]",
    "[Invalid Date]",
  ]);
  expect((await space.run("echo({ loop })")).error.message).toContain("[Circular] cannot be sent to a tool");
});

test("Python's values", async () => {
  const space = await open({ tools });
  const code = `
import collections, dataclasses, datetime, decimal, enum, pathlib
@dataclasses.dataclass
class P: x: int
class E(enum.Enum): A = "a"
loop = []; loop.append(loop)
[[type(v).__name__ for v in special().values()], (1, 2), {1: "a"}, {1: "a", "1": "b"}, collections.Counter("aa"), {"k": 1}.keys(), P(1), E.A,
 decimal.Decimal("0.10"), pathlib.Path("/a"), datetime.date(2027, 1, 2), datetime.datetime(2027, 1, 2), -2**53, loop, len]`;
  expect(await resultOf(space, code, python)).toEqual([
    ["bytes", "int", "datetime", "set", "list", "dict", "dict", "str"],
    [1, 2],
    { 1: "a" },
    new Map([
      [1, "a"],
      ["1", "b"],
    ]),
    { a: 2 },
    ["k"],
    { x: 1 },
    "a",
    "0.10",
    "/a",
    "2027-01-02",
    new Date("2027-01-02T00:00Z"),
    -(2n ** 53n),
    ["[Circular]"],
    "<built-in function len>",
  ]);
  expect((await space.run("echo(f=len)", python)).error.message).toContain("cannot be sent to a tool");
});

test("numpy's and pandas' values", async () => {
  const code = `
import numpy as np, pandas as pd
frame = pd.DataFrame({"k": ["a", "a", "b"], "v": [1, 2, np.nan]})
[np.int64(3), np.float32(0.5), np.bool_(True), np.uint64(2**63), np.arange(4).reshape(2, 2), np.datetime64("2027-01-02T00:00:00.000000000"),
 {np.int64(1): np.str_("a")}, frame.tail(1), frame.groupby("k").sum(), frame.k.value_counts(), pd.Timestamp("2027-01-02"), pd.NaT]`;
  const day = new Date("2027-01-02T00:00Z");
  expect(await resultOf(await open(), code, python)).toEqual([
    3,
    0.5,
    true,
    2n ** 63n,
    [
      [0, 1],
      [2, 3],
    ],
    day,
    { 1: "a" },
    [{ k: "b", v: Number.NaN }],
    [
      { k: "a", v: 3 },
      { k: "b", v: 0 },
    ],
    { a: 2, b: 1 },
    day,
    "NaT",
  ]);
});

test.each([
  ["typescript", "let v = []; for (let i = 0; i < 100000; i++) v = [v]; v", /nested more than 200/],
  ["python", "v = []\nfor i in range(1000): v = [v]\nv", /nested more than 200/],
  ["typescript", "'x'.repeat(65 * 2 ** 20)", /at most 64 MiB/],
  ["python", "'x' * 65 * 2 ** 20", /at most 64 MiB/],
  ["typescript", "Array(2_100_000).fill({})", /more than 2000000 lists and objects/],
])("a result past a limit fails its run and keeps the variables (%s, %#)", async (language, code, message) => {
  const space = await open();
  expect((await space.run(`kept = 1\n${code}`, { language })).error.message).toMatch(message);
  expect(await resultOf(space, "kept", { language })).toBe(1);
});
