// The configuration file, its variables, and the command's own small formats.
import { writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { quote } from "../../src/cli/quote.ts";
import { ConfigFile } from "../../src/config/config-file.ts";
import { loadConfig } from "../../src/config/load-config.ts";
import { expand } from "../../src/config/variables.ts";
import { folder } from "../support.ts";

const options = { seed: 1, numRuns: 300 };
const pieces = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 12 });
const key = fc.constantFrom(
  ...`mcpServers servers mcp openapi inputs mounts env policy secrets skills limits files a spec command args url type
  envFile cwd headers oauth source target value id default tools network allow constructor`.split(/\s+/),
);
const text = pieces("${", "}", "env:", "input:", ":-", "PATH", "a", "/", "\0", "http://", "\ud800", "stdio");
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    text,
    fc.constantFrom(null, true, -1, 1e308),
    fc.array(tie("value"), { maxLength: 2 }),
    tie("object"),
  ),
  object: fc.dictionary(key, tie("value"), { maxKeys: 3 }),
}));
const entry = fc.dictionary(key, value, { maxKeys: 2 });
const config = fc.oneof(
  entry,
  fc.tuple(entry, text).map(([rest, command]) => ({ mcpServers: { a: { command, ...rest } } })),
  fc.tuple(entry, text).map(([rest, url]) => ({ servers: { a: { url, ...rest } } })),
  fc.tuple(entry, text).map(([rest, spec]) => ({ openapi: { a: { spec, ...rest } } })),
);

async function expectReadOrPlaced(file, content) {
  writeFileSync(file, content);
  const error = await loadConfig(file).then(
    () => undefined,
    (thrown) => thrown,
  );
  if (error) expect(error).toMatchObject({ code: "invalid_config", message: expect.stringMatching(/, line \d+/) });
}

test("any configuration is read, or refused with its line", async () => {
  const file = `${folder()}/agent-spaces.json`;
  const cut = fc.tuple(config, fc.nat(60), pieces("", "{", "]", '"', ",", "/*", "\\", "\n")).map(([whole, at, put]) => {
    const json = JSON.stringify(whole);
    return json.slice(0, at) + put + json.slice(at);
  });
  const contents = fc.oneof(
    config.map((whole) => JSON.stringify(whole, null, 1)),
    cut,
  );
  await fc.assert(
    fc.asyncProperty(contents, (content) => expectReadOrPlaced(file, content)),
    { ...options, numRuns: 600 },
  );
});

test.each([100, 1500, 2500, 4000, 100_000])("so is one that is nested %i deep", (depth) =>
  expectReadOrPlaced(`${folder()}/a.json`, `{"policy":${"[".repeat(depth)}${"]".repeat(depth)}}`),
);

test("plain JSON means what it does to JSON.parse", () => {
  const json = fc.json().filter((given) => !given.includes("__proto__"));
  fc.assert(
    fc.property(json, (given) => void expect(new ConfigFile("a", given).value).toEqual(JSON.parse(given))),
    options,
  );
});

test("a variable's value stays text", () => {
  const scope = { file: new ConfigFile("a", "{}"), workspace: "/", inputs: [] };
  const property = fc.property(pieces("${", "}", "PATH", "$&", "$1", "\\", "é"), (held) => {
    const inputs = [{ id: "unset-anywhere", default: held }];
    expect(expand({ a: ["<${input:unset-anywhere}>"] }, { ...scope, inputs }, [])).toEqual({ a: [`<${held}>`] });
  });
  fc.assert(property, options);
});

test("quoted text has its margin on every line, and no control code", () => {
  const property = fc.property(
    fc.array(pieces("\n", "\r", "\x1b[2J", "\u202e", "\u2028", "語", "a".repeat(70))),
    (parts) => {
      for (const line of quote(parts.join("")).shown.split("\n").slice(0, -1))
        expect(line).toMatch(/^ {2}\| [^\p{C}\p{Zl}]*$/u);
    },
  );
  fc.assert(property, options);
});
