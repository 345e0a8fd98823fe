// What a server reads from its clients and its operator.
import fc from "fast-check";
import { expect, test } from "vitest";
import { SpaceError } from "../../src/protocol/errors.ts";
import { parseJson } from "../../src/server/body.ts";
import { writeFamily } from "../../src/server/metrics/exposition.ts";
import { Origins } from "../../src/server/origins.ts";
import { pageFrom, placeOf } from "../../src/server/rest/paging.ts";
import { placeOf as databaseAt } from "../../src/store/postgres.ts";
import { serverForTest, spaceOn } from "../server/support.ts";

const holds = (...property) => fc.assert(fc.property(...property), { seed: 1, numRuns: 500 });
const madeOf = (...units) => fc.string({ unit: fc.constantFrom(...units) });

/** The value, or the code of our own error. Any other is thrown. */
function outcome(work) {
  try {
    return work();
  } catch (error) {
    if (error instanceof SpaceError) return error.code;
    throw error;
  }
}

test("a body is read as JSON.parse reads it, or refused", () => {
  const text = fc.oneof(fc.json(), madeOf(...'[]{}",:\\1 é')).filter(Boolean);
  holds(text, (json) => {
    let expected = "invalid_request";
    try {
      expected = JSON.parse(json);
    } catch {}
    expect(outcome(() => parseJson(Buffer.from(json)))).toEqual(expected);
  });
  holds(fc.uint8Array(), (bytes) => {
    const broken = Buffer.concat([Buffer.from('"'), bytes, Buffer.from([0xff, 0x22])]);
    expect(outcome(() => parseJson(broken))).toBe("invalid_request");
  });
});

test("only a body's nesting counts as depth, whatever its strings hold", () => {
  const levels = fc.array(fc.tuple(fc.boolean(), madeOf(...'[]{}"\\')), { minLength: 124, maxLength: 132 });
  holds(levels, (all) => {
    const value = all.reduce((inner, [isList, text]) => (isList ? [text, inner] : { [text]: inner }), 0);
    expect(outcome(() => parseJson(Buffer.from(JSON.stringify(value))))).toEqual(
      all.length > 128 ? "invalid_request" : value,
    );
  });
});

test("pages give each item once and in order, and a cursor that is made up is refused", () => {
  const place = fc.record({ createdAt: fc.nat(3), id: fc.stringMatching(/^\w{1,3}$/) });
  holds(fc.uniqueArray(place, { selector: ({ id }) => id }), fc.integer({ min: 1, max: 4 }), (all, limit) => {
    const seen = [];
    for (let cursor; cursor !== null; ) {
      const { items, next } = pageFrom(all, { limit, cursor }, (item) => item);
      seen.push(...items);
      cursor = next;
    }
    expect(seen).toEqual(all.toSorted((a, b) => a.createdAt - b.createdAt || (a.id < b.id ? -1 : 1)));
  });
  holds(madeOf(..."019.a_-e\n"), (cursor) => {
    const found = outcome(() => placeOf(cursor));
    if (found !== "invalid_request")
      expect([String(found.createdAt), found.id]).toEqual(cursor.replace(/^0+\B/, "").split("."));
  });
});

test("a Host is taken only if a browser would read it as an allowed name or an address", () => {
  const origins = new Origins(["*.ours.test"], []);
  holds(madeOf("localhost", "a.ours.test", "evil.test", "127.0.0.1", "[::1]", ":80", ...".@/#\\ %"), (host) => {
    if (outcome(() => origins.check({ host })) === "forbidden") return;
    expect(new URL(`http://${host}`).hostname).toMatch(/^(localhost|.+\.ours\.test|[\d.]+|\[::1\])\.?$/);
  });
});

test("no password shows in the database's place, or in the refusal of its URL", () => {
  holds(madeOf("secret", "12", ..."@/?#:=%&"), (password) => {
    let shown;
    try {
      shown = databaseAt(`postgres://ann:${password}@db/spaces`);
    } catch (error) {
      expect(error.code).toBe("invalid_options");
      shown = error.message;
    }
    expect(shown).not.toContain("secret");
  });
});

test("a label stays one value on one line of /metrics", () => {
  holds(madeOf(...'\\"\n{},= n#'), (tool) => {
    const [, , line, rest] = writeFamily({ name: "m", type: "gauge", help: "" }, [
      { value: 1, labels: { tool } },
    ]).split("\n");
    expect([JSON.parse(/^m\{tool=(".*")\} 1$/.exec(line)[1]), rest]).toEqual([tool, ""]);
  });
});

test("no route fails on odd input, but refuses it with a problem", async () => {
  const server = await serverForTest({ args: ["--pool", "0"] });
  const space = await spaceOn(server);
  const { paths } = (await server.call("GET", "/openapi.json")).body;
  const text = fc.constantFrom(
    "",
    "a",
    "../tmp",
    "a/",
    "\0",
    "\ud800",
    "__proto__",
    "-1",
    "1e99",
    "*",
    "x".repeat(5000),
  );
  const odd = fc.oneof(text, fc.constantFrom(null, true, -1, 0, 1.5, 2 ** 53, [], {}, [[]], { $type: "bigint" }));
  const valuesOf = ({ type, properties, required = [], items, enum: names, anyOf, additionalProperties }) => {
    if (anyOf) return fc.oneof(...anyOf.map(valuesOf));
    if (names) return fc.constantFrom(...names);
    if (type === "array") return fc.array(valuesOf(items ?? {}), { maxLength: 2 });
    if (type !== "object") return type === "string" ? text : type === "boolean" ? fc.boolean() : odd;
    if (!properties) return fc.dictionary(text, valuesOf(Object(additionalProperties)), { maxKeys: 2 });
    const fields = Object.entries(properties).map(([name, schema]) => [name, valuesOf(schema)]);
    // Few fields at a time, so that one fault does not hide the next.
    return fc
      .tuple(fc.record(Object.fromEntries(fields)), fc.nat(fields.length))
      .map(([all, chosen]) =>
        Object.fromEntries(Object.entries(all).filter(([name], at) => at === chosen || required.includes(name))),
      );
  };

  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ path, method: method.toUpperCase(), ...operation })),
  );
  for (const { path, method, operationId, parameters = [], requestBody } of operations) {
    if (["deleteSpace", "setExpiry"].includes(operationId)) continue;
    const names = parameters.filter((each) => each.in === "query").map(({ name }) => name);
    const query = names.length > 0 ? fc.dictionary(fc.constantFrom(...names), text, { maxKeys: 1 }) : fc.constant({});
    const schema = requestBody?.content["application/json"]?.schema;
    const samples = fc.tuple(text, query, requestBody ? valuesOf(schema ?? {}) : fc.constant(undefined));
    for (const [part, query, body] of fc.sample(samples, { seed: 1, numRuns: 5 })) {
      const filled = path
        .replace("spaces/{id}", `spaces/${space.id}`)
        .replace(/\{\w+\}/g, `x${encodeURIComponent(part.toWellFormed())}`);
      const response = await server.fetch(`${filled}?${new URLSearchParams(query)}`, {
        method,
        body: JSON.stringify(body),
      });
      const problem = response.ok ? await response.body?.cancel() : await response.json();
      expect
        .soft(
          response.status,
          `${operationId} ${JSON.stringify([part, query, body, problem]).replaceAll(/x{99,}/g, "x…")}`,
        )
        .toBeLessThan(500);
    }
  }
  expect((await space.run("1 + 1")).result).toBe(2);
});
