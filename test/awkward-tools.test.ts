import { expect, test } from "vitest";
import { tool } from "../src/index.ts";
import { open, python, resultOf } from "./support.ts";

test.each([
  ["add-row", "add_row"],
  ["add_row", "add-row"],
])("a name that is an identifier means itself, when %s is listed before %s", async (...names) => {
  const sheet = Object.fromEntries(names.map((name) => [name, tool({ execute: () => name })]));
  const space = await open({ tools: { sheet } });
  expect(await resultOf(space, "[sheet.add_row(), sheet.add_row_2()]")).toEqual(["add_row", "add-row"]);
});

test("fields that may be null or anything are declared and checked, and a wrong one can be caught", async () => {
  const properties = { size: { anyOf: [{ type: "integer" }, { type: "null" }] }, note: {}, qty: { type: "number" } };
  const seen = [];
  const order = tool({ inputSchema: { type: "object", properties }, execute: (input) => seen.push(input) });
  const space = await open({ tools: { order } });
  expect(await space.tools.declarations("typescript")).toMatch(/size\?: number\|null, note\?: unknown/);
  const caught = [
    await resultOf(space, "try { order({ qty: 'two' }) } catch (error) { error.message }"),
    await resultOf(space, "try: order(qty='two')\nexcept Exception as error: result = str(error)", python),
  ];
  expect(caught).toEqual(Array(2).fill(expect.stringMatching(/order: qty: must be number/)));
  await resultOf(space, "order({ size: null, note: [1] })");
  expect(seen).toEqual([{ size: null, note: [1] }]);
});
