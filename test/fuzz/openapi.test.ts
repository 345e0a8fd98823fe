// Documents, and the encodings of a request.
import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { declarations } from "../../src/tools/declarations/declarations.ts";
import { Entry } from "../../src/tools/entry.ts";
import { parseText } from "../../src/tools/openapi/parse-document.ts";
import { fixture, load, operation } from "../openapi/support.ts";

const text = fc.oneof(fc.string(), fc.string({ unit: "binary" }));

test("JSON and YAML are read as other libraries wrote them", async () => {
  const property = fc.asyncProperty(fc.jsonValue({ maxDepth: 3 }), async (given) => {
    const value = JSON.parse(JSON.stringify({ a: given }).replaceAll("__proto__", "proto"));
    expect(await parseText(JSON.stringify(value), "a.json")).toEqual(value);
    expect(await parseText(stringify(value), "a.yaml")).toEqual(value);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

const placesIn = (holder) =>
  Object.entries(holder).flatMap(([key, value]) => [
    [holder, key],
    ...(Object(value) === value ? placesIn(value) : []),
  ]);

test.each(["library.yaml", "archive.json"])("%s with any part replaced gives tools or says why not", async (name) => {
  const original = parse(readFileSync(fixture(name), "utf8"), { merge: true });
  const refs = ["#", "#/paths", "#a", "%", "//[", 5].map(($ref) => ({ $ref }));
  const junk = fc.constantFrom(undefined, null, true, -1, "", "body", "{", [], [null], [[]], {}, { a: null }, ...refs);
  const property = fc.asyncProperty(
    fc.array(fc.tuple(fc.noBias(fc.nat()), junk), { minLength: 1, maxLength: 3 }),
    async (changes) => {
      const spec = structuredClone(original);
      const places = placesIn(spec);
      for (const [at, value] of changes) Reflect.set(...places[at % places.length], structuredClone(value));
      const { tools = [], problems } = await load({ spec }).catch((error) => {
        expect(error.code).toBe("invalid_config");
        return { problems: [error.message] };
      });
      expect(problems.join()).not.toMatch(/Cannot read prop|is not a function|not iterable|Cannot convert|call stack/);
      const entries = [...tools].map(([, tool], n) => new Entry(`f${n}`, `f${n}`, tool, "source"));
      expect(declarations(entries, "typescript").match(/^declare function/gm) ?? []).toHaveLength(entries.length);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test.each(["application/x-www-form-urlencoded", "multipart/form-data"])(
  "any text reaches the server as itself, in a path, a query, a cookie and %s",
  async (type) => {
    const parameters = ["path", "query", "cookie"].map((place) => ({ name: place, in: place }));
    const { send } = await operation({ parameters, requestBody: { content: { [type]: {} } } }, { path: "/x/a{path}b" });
    const property = fc.asyncProperty(text, async (given) => {
      const value = `<${given}>`;
      const { url, headers, bytes } = await send({ path: value, query: value, cookie: value, body: { field: value } });
      const { pathname, searchParams } = new URL(url, "http://localhost");
      expect(pathname.split("/").map(decodeURIComponent)).toEqual(["", "x", `a${value}b`]);
      expect([...searchParams]).toEqual([["query", value]]);
      expect(headers.cookie.split(/[;=]/).map(decodeURIComponent)).toEqual(["cookie", value]);
      expect([...(await new Response(bytes, { headers }).formData())]).toEqual([["field", value]]);
    });
    await fc.assert(property, { seed: 1, numRuns: 60 });
  },
);
