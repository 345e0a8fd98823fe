// What an MCP server sends: its lines, its definitions and its results.
import { writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { declarations } from "../../src/tools/declarations/declarations.ts";
import { Entry } from "../../src/tools/entry.ts";
import { Listings } from "../../src/tools/mcp/listings.ts";
import { toData } from "../../src/tools/mcp/result.ts";
import { ToolFailure } from "../../src/tools/source.ts";
import { source } from "../mcp/support.ts";
import { folder } from "../support.ts";

const WORDS = `type object string text image result content properties required items $ref # title data uri resource
  x-mcp-header toString valueOf __proto__ jsonrpc 2.0 method id params error ping elicitation/create`.split(/\s+/);
const word = fc.constantFrom(...WORDS);
const { junk } = fc.letrec((tie) => ({
  junk: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(word, fc.constantFrom(null, true, -1, "", "[1]")),
    fc.array(tie("junk"), { maxLength: 3 }),
    fc.dictionary(word, tie("junk"), { maxKeys: 4, noNullPrototype: true }),
  ),
}));
const some = (model) => fc.record(model, { requiredKeys: [], noNullPrototype: true });

test("each definition becomes a tool that can be declared, or a problem", () => {
  const schema = some({ type: fc.oneof(fc.constant("object"), junk), properties: junk, required: junk, title: junk });
  const definition = fc.oneof(
    junk,
    fc.record({ name: word, description: junk, inputSchema: schema, outputSchema: schema }),
  );
  const property = fc.property(definition, (given) => {
    const listings = new Listings(() => {});
    listings.update([given], true);
    const { tools, problems } = listings.latest;
    expect(tools.size + problems.length).toBe(1);
    for (const tool of tools.values())
      expect(declarations([new Entry("f", "f", tool, "source")], "python")).toContain("def f(");
  });
  fc.assert(property, { seed: 1, numRuns: 1500 });
});

test("any result is data, or the tool's failure", () => {
  const block = some({ type: word, text: junk, data: junk, resource: junk });
  const result = some({ content: fc.oneof(junk, fc.array(block)), structuredContent: junk, isError: fc.boolean() });
  const property = fc.property(result, (given) => {
    if (given.isError) expect(() => toData(given, {})).toThrow(ToolFailure);
    else expect(toData(given, {})).not.toBeUndefined();
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("a JSON value in a text block arrives as it is", () => {
  const property = fc.property(fc.array(junk), (value) => {
    expect(toData({ content: [{ type: "text", text: JSON.stringify(value) }] }, {})).toEqual(value);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("an answer is found among any lines, also in a batch and in pieces", async () => {
  const message = some({
    jsonrpc: fc.constant("2.0"),
    id: junk,
    method: junk,
    params: junk,
    result: junk,
    error: junk,
  });
  const line = fc.oneof(
    fc.string({ unit: "binary" }),
    fc.oneof(junk, message, fc.array(message)).map((value) => JSON.stringify(value)),
  );
  const path = `${folder()}/noise`;
  writeFileSync(path, fc.sample(line, { seed: 1, numRuns: 400 }).join("\r\n"));
  const program = `const { readFileSync } = require("fs");
    const results = {
      initialize: { protocolVersion: "2025-03-26", capabilities: {}, serverInfo: { name: "a", version: "1" } },
      "tools/list": { tools: [{ name: "snow", inputSchema: {} }] },
      "tools/call": { content: [{ type: "text", text: "☃" }] },
    };
    require("readline").createInterface(process.stdin).on("line", (line) => {
      const { id, method } = JSON.parse(line);
      if (!results[method]) return;
      const bytes = Buffer.from("\\n" + JSON.stringify([{ jsonrpc: "2.0", id, result: results[method] }]) + "\\n");
      process.stdout.write(Buffer.concat([readFileSync("${path}"), bytes.subarray(0, -9)]));
      setTimeout(() => process.stdout.write(bytes.subarray(-9)), 20);
    });`;
  expect(await source({ command: process.execPath, args: ["-e", program] }).call("snow")).toBe("☃");
});
