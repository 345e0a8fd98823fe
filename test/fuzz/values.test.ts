import fc from "fast-check";
import { expect, test } from "vitest";
import { SpaceError, tool } from "../../src/index.ts";
import { withoutFence } from "../../src/protocol/fence.ts";
import { escapeRegExp, globMatcher } from "../../src/protocol/glob.ts";
import { decodeValue } from "../../src/protocol/values.ts";
import { readOperations } from "../../src/spaces/api/operations-text.ts";
import { open, python, resultOf } from "../support.ts";

const seed = 9;
const textOf = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 12 }).map((parts) => parts.join(""));

/** Fails unless the action gives a value or one of our errors with this code. */
function endsWell(code, action) {
  try {
    action();
  } catch (error) {
    if (!(error instanceof SpaceError)) throw error;
    expect(error.code).toBe(code);
  }
}

test("a value comes back from Python and from TypeScript as it went", async () => {
  const key = fc
    .oneof(fc.string({ unit: "binary" }), fc.constantFrom("$type", "value"))
    .filter((k) => k !== "__proto__");
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom(null, true, false, "\ud800"),
      fc.string({ unit: "binary" }),
      fc.double().map((number) => number + 0),
      fc.bigInt({ min: 2n ** 53n }),
      fc.uint8Array(),
      fc.date({ min: new Date("0002-01-01"), max: new Date("9998-12-31"), noInvalidDate: true }),
      fc.array(fc.integer()).map((items) => new Set(items)),
      fc.array(tie("value"), { maxLength: 4 }),
      fc.dictionary(key, tie("value"), { maxKeys: 4, noNullPrototype: true }),
    ),
  }));
  const values = fc.sample(value, { seed, numRuns: 1500 });
  const space = await open({ tools: { all: tool({ execute: () => values }) } });
  expect(await resultOf(space, "tools.all()")).toEqual(values);
  expect(await resultOf(space, "tools.all()", python)).toEqual(values);
});

test("any tags are read, or refused as an invalid value", () => {
  const { tagged } = fc.letrec((tie) => ({
    tagged: fc.record({
      $type: fc.oneof(fc.constantFrom("number", "bigint", "date", "bytes", "set", "map", "object"), fc.jsonValue()),
      value: fc.oneof({ maxDepth: 2 }, fc.string(), fc.jsonValue(), fc.array(tie("tagged"), { maxLength: 3 })),
    }),
  }));
  const read = (value) => endsWell("invalid_value", () => decodeValue({ json: JSON.stringify(value), tagged: true }));
  fc.assert(fc.property(tagged, read), { seed, numRuns: 2000 });
});

test("any text gives operations, or is refused as invalid ones", () => {
  const operation = ['{"type":"shell","command":"ls"}', '{"type":', '{"type":{"toString":1}}', '{"operations":'];
  const text = textOf(...operation, ...'[[[]]{},,:\n"', "null", "```json\n", "```", "/*", "*/", "//", "Here: ");
  const read = (written) => endsWell("invalid_operations", () => readOperations(written));
  fc.assert(fc.property(text, read), { seed, numRuns: 5000 });
});

test("a pattern matches what its regular expression does", () => {
  const agrees = (pattern, name) => {
    const expression = new RegExp(`^${pattern.split("*").map(escapeRegExp).join(".*")}$`);
    expect(globMatcher([pattern])(name)).toBe(expression.test(name));
  };
  fc.assert(fc.property(textOf(..."ab.**"), textOf(..."aab."), agrees), { seed, numRuns: 3000 });
});

test("a fence comes off whatever is in it", () => {
  const comesOff = (fence, code) => withoutFence(`${fence}ts\n${code}\n${fence}\n`) === `${code}\n`;
  fc.assert(fc.property(fc.constantFrom("```", "````", "~~~"), textOf("```", ..."`~\n a"), comesOff), { seed });
});
