import { expect, test } from "vitest";
import { declarations } from "../src/tools/declarations/declarations.ts";
import { Entry } from "../src/tools/entry.ts";
import { documentOf, fixture, json, load, operation, ref } from "./openapi/support.ts";

const taking = (schema, layout) => operation({ requestBody: json(schema), responses: { 200: json(schema) } }, layout);
const string = { type: "string" };

test("a tool has only the definitions that it reaches, by their names", async () => {
  const { tools } = await load({ spec: fixture("library.yaml") });
  const { inputSchema, outputSchema } = tools.get("putShelf");
  expect(inputSchema).toMatchObject({ required: ["code", "body"], properties: { body: { $ref: "#/$defs/Shelf" } } });
  expect(Object.keys(inputSchema.$defs)).toEqual(["Shelf"]);
  expect(inputSchema.$defs.Shelf.properties.shelves.items).toEqual({ $ref: "#/$defs/Shelf" });
  expect([inputSchema.$defs.Shelf.required, outputSchema.$defs.Shelf.required]).toEqual([["code"], ["id", "code"]]);
  expect(tools.get("getShelf").inputSchema.$defs).toBeUndefined();
  expect(tools.get("delete_shelves_by_code").outputSchema).toEqual({ type: "null" });
});

const schemas = {
  Name: string,
  Id: { type: "integer", readOnly: true },
  Stored: { properties: { id: ref("Id") } },
  "a/b «c»": string,
  Pet: { required: ["kind"], oneOf: [ref("Cat"), ref("Dog")] },
  Cat: { allOf: [ref("Pet"), { required: ["lives"] }] },
  Dog: { allOf: [ref("Pet"), { required: ["tricks"] }] },
};

test.each([
  ["nullable", { type: "string", enum: ["a"], nullable: true }, [null, "a"], ["b"]],
  ["nullable allOf", { allOf: [ref("Name")], nullable: true }, [null, "a"], [1]],
  ["x-nullable $ref", { ...ref("Name"), "x-nullable": true, maxLength: 0 }, [null, "a"], [1]],
  ["null as an alternative", { anyOf: [string, { nullable: true }] }, [null, "a"], [1]],
  ["exclusive bounds", { minimum: 0, exclusiveMinimum: true, maximum: 1, exclusiveMaximum: false }, [1], [0, 2]],
  ["readOnly by allOf", { allOf: [ref("Stored"), { required: ["id", "a"] }] }, [{ a: 1 }], [{ id: 1 }]],
  ["overlapping oneOf", { oneOf: [string, { type: "string", minLength: 1 }] }, ["a"], [1]],
  ["a parent that lists its children", { allOf: [ref("Pet")] }, [{ kind: 1, lives: 9 }], [{ lives: 9 }, { kind: 1 }]],
  ["a pattern of another dialect", { type: "string", pattern: "^\\_(?i)a" }, ["_A"], [1]],
  ["a pattern", { pattern: "^a" }, ["a"], ["b"]],
  ["cents", { type: "number", multipleOf: 0.01 }, [19.99], ["1"]],
  ["an unquoted enum", { type: "string", enum: [1, true] }, ["1", "true"], ["2"]],
  ["a tuple", { items: [string] }, [["a"]], [[1]]],
  ["misplaced keywords", { id: "x", properties: { nullable: { ...string, required: true } } }, [{}], [{ nullable: 1 }]],
  ["an escaped name", ref("a~1b%20«c»"), ["a"], [1]],
  ["a pointer into a component", ref("Stored/properties/id"), [1], ["a"]],
])("%s", async (_, schema, right, wrong) => {
  const { op, problems } = await taking(schema, { schemas });
  expect(problems).toEqual([]);
  for (const body of right) await op({ body });
  for (const body of wrong) await expect(op({ body })).rejects.toMatchObject({ code: "invalid_arguments" });
});

test("3.1 keeps what stands beside a $ref, and knows bytes by their media type", async () => {
  const properties = { a: { ...ref("Name"), maxLength: 1 }, b: { type: "string", contentMediaType: "image/png" } };
  const { op } = await taking({ type: ["object", "null"], properties }, { schemas, openapi: "3.1.0" });
  await op({ body: { a: "a", b: new Uint8Array(1) } });
  await expect(op({ body: { a: "aa" } })).rejects.toThrow("body.a");
});

test("the output is any of the successful replies", async () => {
  const responses = { 200: json(string), 201: json({ ...string }), 204: {}, 404: json({ $ref: "#/nowhere" }) };
  expect((await operation({ responses })).tool.outputSchema).toEqual({ anyOf: [string, { type: "null" }] });
});

test.each([
  [{ A: ref("B"), B: { allOf: [ref("A")] } }, "is defined only by itself"],
  [
    { A: { items: ref("B") }, B: { items: ref("C") } },
    '"#/components/schemas/C" at #/components/schemas/B/items points',
  ],
  [{ A: { properties: { a: "string" } } }, "#/components/schemas/A/properties/a must be a schema"],
  [{ A: Array.from({ length: 20_000 }).reduce((items) => ({ items }), string) }, "nests schemas over 100 deep"],
])("a schema that cannot work is reported (%#)", async (schemas, problem) => {
  expect((await taking(ref("A"), { schemas })).problems).toEqual([expect.stringContaining(problem)]);
});

test("objects that hold themselves, or one another many times over, give a small acyclic schema", async () => {
  const node = { type: "object", properties: { name: string } };
  node.properties.next = node;
  const doubled = Array.from({ length: 60 }).reduce((inner) => ({ properties: { a: inner, b: inner } }), node);
  expect(JSON.stringify((await taking(doubled)).tool.inputSchema).length).toBeLessThan(100_000);
  await expect((await taking(node)).op({ body: { next: { next: { name: 1 } } } })).rejects.toThrow("next.next.name");
});

/** Operations that each reach every schema, and a count of how often the schemas were read. */
function ring(size) {
  const numbers = [...Array(size).keys()];
  const seen = { reads: 0 };
  const link = (n) => ({
    type: "object",
    get properties() {
      seen.reads++;
      return { [`n${n}`]: string, next: ref(`S${(n + 1) % size}`) };
    },
  });
  const paths = Object.fromEntries(numbers.map((n) => [`/p${n}`, { put: { requestBody: json(ref(`S${n}`)) } }]));
  return { seen, spec: documentOf({}, { paths, schemas: Object.fromEntries(numbers.map((n) => [`S${n}`, link(n)])) }) };
}

test("5,000 operations that each reach 5,000 schemas load with as much work for each as 50, and can be called", async () => {
  const [small, large] = [ring(50), ring(5000)];
  await load({ spec: small.spec });
  const { tools, call } = await load({ spec: large.spec });
  expect(large.seen.reads).toBe(100 * small.seen.reads);
  expect([tools.size, Object.keys(tools.get("put_p7").inputSchema.$defs).length]).toEqual([5000, 41]);
  await expect(call("put_p7", { body: { next: 1 } })).rejects.toThrow("body.next: must be object");
});

test("the declarations of a whole API have each of its schemas once", async () => {
  const { tools } = await load({ spec: ring(300).spec });
  const entries = [...tools].map(([name, tool]) => new Entry(name, name, tool, "source"));
  expect(declarations(entries, "typescript").match(/^type S\d+ = {n\d+\?: string, next\?: S\d+}$|^type/gm)).toEqual(
    entries.map((_, n) => `type S${n} = {n${n}?: string, next?: S${(n + 1) % 300}}`),
  );
  expect(declarations(entries, "python").match(/^class /gm)).toHaveLength(300);
});
