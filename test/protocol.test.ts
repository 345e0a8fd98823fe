import { readFileSync } from "node:fs";
import { Ajv2020 } from "ajv/dist/2020.js";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readOperations } from "../src/spaces/api/operations-text.ts";
import { Output } from "../src/spaces/runs/output.ts";
import { open, ROOT } from "./support.ts";

const ajv = new Ajv2020().addSchema(JSON.parse(readFileSync(`${ROOT}/docs/protocol.schema.json`, "utf8")), "protocol");
const conforms = (kind, list) => ajv.validate(`protocol#/$defs/${kind}`, list);

test("each operation gives its event, as the schema describes", async () => {
  const operations = [
    { type: "message", content: "Starting" },
    { type: "createFile", path: "a/b.txt", content: "one" },
    { type: "editFile", path: "a/b.txt", edits: [{ oldText: "one", newText: "two" }] },
    { type: "readFile", path: "a/b.txt" },
    { type: "readFile", path: "none" },
    { type: "shell", command: "cat a/b.txt; echo no >&2; exit 2" },
    { type: "shell", command: "sleep 9", timeout: 50 },
    { type: "deleteFile", path: "a/b.txt" },
  ];
  const events = await (await open()).apply(operations);
  expect(events).toEqual([
    { type: "createFile", path: "a/b.txt", success: true },
    { type: "editFile", path: "a/b.txt", success: true },
    { type: "readFile", path: "a/b.txt", success: true, content: "two" },
    { type: "readFile", path: "none", success: false, error: expect.stringContaining("does not exist") },
    { type: "shell", success: false, exitCode: 2, stdout: "two", stderr: "no\n", error: expect.stringContaining("2") },
    {
      type: "shell",
      success: false,
      exitCode: 124,
      stdout: "",
      stderr: "",
      error: expect.stringContaining("timed out"),
    },
    { type: "deleteFile", path: "a/b.txt", success: true },
  ]);
  expect([
    conforms("operations", operations),
    conforms("events", [...events, { type: "userMessage", content: "Hi" }]),
  ]).toEqual([true, true]);
  expect([conforms("operations", [{ type: "shell" }]), conforms("events", [{ type: "message", content: "" }])]).toEqual(
    [false, false],
  );
});

test("after a failed file change, nothing more is run", async () => {
  const space = await open({ files: { f: "a" } });
  const events = await space.apply([
    { type: "editFile", path: "f", edits: [{ oldText: "z", newText: "b" }] },
    { type: "shell", command: "touch ran" },
    { type: "deleteFile", path: "f" },
  ]);
  expect(events.map(({ success, error }) => [success, /not run/.test(error)])).toEqual([
    [false, false],
    [false, true],
    [false, true],
  ]);
  expect([conforms("events", events), await space.files.list()]).toEqual([true, ["f"]]);
});

const LIST = '[{ "type": "shell", "command": "echo ```[1]```" }]';

test.each([
  LIST,
  `\uFEFF${LIST}\r\n`,
  `\`\`\`json\n${LIST}\n\`\`\``,
  `I will [first] run it, on [{braces}]:\r\n\r\n\`\`\`JSON\r\n${LIST}\r\n\`\`\`\r\nThat's "all [done].`,
  `Here [1] it is: ${LIST}. Done!`,
  `${LIST}\nThat is all.`,
  `{ "operations": ${LIST} }`,
  '[\n  // list\n  { "type": "shell", /* c */ "command": "echo ```[1]```", },\n]',
])("the list is found in %j", (text) => {
  expect(readOperations(text)).toEqual([{ type: "shell", command: "echo ```[1]```" }]);
});

test.each([
  ["No list here.", /holds no list/],
  ['[{ "type": "shell", "command": "a\nb" }]', /not valid JSON.*line 1/],
  ['[{ "type": "shell", "command": "a" }, { "type": "shell", "comm', /not valid JSON/],
  ['[{ "type": "shell", "command": "a" }\n{ "type": "shell", "command": "b" }]', /comma expected at line 2/],
  [`${LIST}\nand then\n${LIST}`, /more than one list/],
  ['{ "type": "shell", "command": "ls" }', /must be a list/],
  ['[{ "type": "create_file" }]', /Did you mean "createFile"/],
  ['[{ "type": "userMessage", "content": "" }]', /unknown type "userMessage"/],
  ['[{ "type": "readFile", "path": "a" }, { "type": "shell", "comand": "ls" }]', /\[1\].*Did you mean "command"/],
  ["[{}, null]", /unknown type/],
  [`[{"type":${"[".repeat(100_000)}`, /nested too deeply/],
])("bad text %# is refused with the cause", (text, message) => {
  expect(() => readOperations(text)).toThrow(message);
});

test("a bad operation keeps the ones before it from running", async () => {
  const space = await open();
  await expect(space.apply([{ type: "createFile", path: "a", content: "" }, { type: "shell" }])).rejects.toMatchObject({
    code: "invalid_operations",
  });
  expect([await space.files.list(), await space.apply("Nothing to do.\n[]")]).toEqual([[], []]);
});

test("any content survives in any fenced list", () => {
  const property = fc.property(fc.array(fc.string({ unit: fc.constantFrom(...'`[]{}",\n\\/* a☃') })), (contents) => {
    const operations = contents.map((content) => ({ type: "message", content }));
    expect(readOperations(`Sure:\n\`\`\`json\n${JSON.stringify(operations, null, 1)}\n\`\`\`\n`)).toEqual(operations);
  });
  fc.assert(property, { seed: 2027 });
});

test("output keeps a true head and tail, however it arrives", () => {
  const property = fc.property(
    fc.string({ unit: fc.constantFrom("a", "é", "☃", "😀"), maxLength: 60 }),
    fc.integer({ min: 2, max: 80 }),
    fc.integer({ min: 1, max: 50 }),
    (text, limit, size) => {
      const bytes = Buffer.from(text);
      const output = new Output(limit);
      for (let at = 0; at < bytes.length; at += size) output.write(bytes.subarray(at, at + size));
      const [head, cut, tail] = output.end().split(/\n\[\.\.\. (\d+) bytes.*\]\n/);
      if (bytes.length <= limit) expect(head).toBe(text);
      else
        expect([text.startsWith(head), text.endsWith(tail), Buffer.byteLength(head + tail) + Number(cut)]).toEqual([
          true,
          true,
          bytes.length,
        ]);
    },
  );
  fc.assert(property, { seed: 2027, numRuns: 500 });
});

test("apply can be cancelled, and tells of each run", async () => {
  const [controller, runs] = [new AbortController(), []];
  const onRun = (run) => runs.push(run) && controller.abort();
  const operations = [
    { type: "shell", command: "echo a" },
    { type: "createFile", path: "b", content: "" },
  ];
  const events = await (await open()).apply(operations, { signal: controller.signal, onRun });
  expect(events).toMatchObject([{ success: true }, { success: false, error: expect.stringContaining("cancelled") }]);
  expect(runs).toMatchObject([{ stdout: "a\n" }]);
});
