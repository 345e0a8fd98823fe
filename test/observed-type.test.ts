import { Ajv2020 } from "ajv/dist/2020.js";
import fc from "fast-check";
import { expect, test } from "vitest";
import { declarations } from "../src/tools/declarations/declarations.ts";
import { ObservedType } from "../src/tools/observed-type.ts";

function learn(values, publicText) {
  const type = new ObservedType(publicText);
  for (const value of values) type.add(value);
  return type;
}

function show({ schema }) {
  const tool = { identifier: "f", description: "", input: { properties: {} }, output: schema };
  return declarations([tool], "typescript").replace("declare function f(): ", "").trim();
}

const range = (length, make) => Array.from({ length }, (_, index) => make(index));

test.each([
  [
    [
      { id: 1, name: "a" },
      { id: 2, email: "b" },
    ],
    "{id: number, name?: string, email?: string}",
  ],
  [[{ id: 1 }, { id: undefined }], "{id?: number}"],
  [[{ id: 1 }, {}], "{id?: number}"],
  [[{ next: null }, { next: "a" }], "{next: string|null}"],
  [[[]], "unknown[]"],
  [[[], [1], ["a"]], "(string|number)[]"],
  [[undefined], "null"],
  [[[{ station: "Lyon", hour: 8 }]], "{station: string, hour: number}[]"],
  [[{ wingspan: 3, plumage: "red" }], "{wingspan: number, plumage: string}"],
  [[{ width: 3, height: 5 }], "{width: number, height: number}"],
  [[{ firstName: "a", last_name: "b", nickname: "c" }], "{firstName: string, last_name: string, nickname: string}"],
  [[{ "content-type": "a" }], '{"content-type": string}'],
  [[new Float32Array(2)], "number[]"],
  [[Buffer.from("a")], "Uint8Array"],
  [[new Error("a")], "{name: string, message: string}"],
  [[{ url: new URL("file:///a") }], "{url: unknown}"],
])("learns from %o", (values, expected) => {
  expect(show(learn(values))).toBe(expected);
});

test.each([
  [[{ "ann@example.com": 1 }], "Record<string, number>"],
  [[{ alice: 3, bob: 5 }], "Record<string, number>"],
  [[{ alice: "owner" }], "Record<string, string>"],
  [[{ total: 8, alice: 8 }], "Record<string, number>"],
  [[{ alice_account: 1, bob_account: 2 }], "Record<string, number>"],
  [[{ alice: { age: 3 }, bob: null }], "Record<string, {age: number}|null>"],
  [
    [{ "2024-01-05": [1], "/home/ann": "a", U024BE7LH: 1, "Ann Lee": 1, 42: 1 }],
    "Record<string, number[]|string|number>",
  ],
  [[{ "ann@example.com": 1, bob: "a" }], "Record<string, string|number>"],
  [[{ total: 2, alice: { age: 3 }, bob: { age: 4 } }], "{total: number, [key: string]: {age: number}|unknown}"],
  [[{ count_by_tag: { error: 1, warning: 2 } }], "{count_by_tag: Record<string, number>}"],
  [
    [
      { alice: 1, bob: "a" },
      { carol: 1, dan: "a" },
    ],
    "Record<string, string|number>",
  ],
])("keeps no key of %j that is data", (values, expected) => {
  expect(show(learn(values))).toBe(expected);
});

test("a word that the tool itself uses is no secret", () => {
  expect(show(learn([{ widgets: [1] }]))).toBe("Record<string, number[]>");
  expect(show(learn([{ widgets: [1] }], "getWidget"))).toBe("{widgets: number[]}");
});

test("the schema is the same object until the type changes", () => {
  const type = new ObservedType();
  expect(type.schema).toBeUndefined();
  type.add({ id: 1, tags: ["a"], scores: { ann: 1 } });
  const { schema } = type;
  type.add({ tags: [], id: 2, scores: { bob: 2 } });
  expect(type.schema).toBe(schema);
  type.add({ id: 3, scores: {} });
  expect(type.schema).not.toBe(schema);
  expect(schema.required).toEqual(["id", "tags", "scores"]);
});

test("survives cycles, depth and getters that throw", () => {
  const cyclic = { id: 1 };
  cyclic.parent = cyclic;
  expect(show(learn([cyclic]))).toBe("{id: number, parent: unknown}");
  expect(show(learn([range(100_000, () => 0).reduce((inner) => [inner], 1)]))).toBe(`unknown${"[]".repeat(8)}`);
  const data = Object.defineProperty({}, "id", { enumerable: true, get: () => JSON.parse("{") });
  expect(show(learn([{ ok: true, data }]))).toBe("{ok: boolean, data: unknown}");
});

test("reads little of a large result, and keeps little", () => {
  let reads = 0;
  const counted = (target) =>
    new Proxy(target, {
      get: (_, key) => ++reads && target[key],
      ownKeys: () => Object.keys(target).filter(() => ++reads),
    });
  const rows = counted(range(100_000, (id) => ({ id })));
  const users = counted(Object.fromEntries(range(10_000, (id) => [`user${id}`, id])));
  const type = learn([{ rows, users }]);
  reads = 0;
  type.add({ rows, users });
  expect(reads).toBeLessThan(100);
  expect(show(type)).toBe("{rows: {id: number}[], users: Record<string, number>}");
  const tree = range(50, () => 0).reduce((a) => ({ left: a, right: a, top: a, bottom: a, next: a }), 1);
  expect(JSON.stringify(learn([tree]).schema).length).toBeLessThan(50_000);
});

test("the schema allows the small results that it was learned from", () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(1, "a", true, null),
      fc.array(tie("value"), { maxLength: 3 }),
      fc.dictionary(fc.constantFrom("id", "name", "size", "url"), tie("value"), { noNullPrototype: true }),
    ),
  }));
  const ajv = new Ajv2020({ strict: false, code: { optimize: false } });
  const property = fc.property(fc.array(value, { minLength: 1, maxLength: 4 }), (values) => {
    const validate = ajv.compile(learn(values).schema);
    return values.every((each) => validate(each));
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
