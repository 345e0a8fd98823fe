// The E2B door's two parsers, on bodies that arrive in any pieces.
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { SpaceError } from "../../src/protocol/errors.ts";
import { frame, MESSAGE, messagesIn } from "../../src/server/e2b/frames.ts";
import { filesIn } from "../../src/server/e2b/multipart.ts";

const runs = { seed: 1, numRuns: 300 };
const sizes = fc.array(fc.integer({ min: 1, max: 80 }), { minLength: 1 });
const made = (...units) => fc.string({ unit: fc.constantFrom(...units), minLength: 1 });

async function* inPieces(bytes, sizes) {
  for (let [at, n] = [0, 0]; at < bytes.length; at += sizes[n++ % sizes.length])
    yield bytes.subarray(at, at + sizes[n % sizes.length]);
}

const formats = {
  "Connect frames": {
    values: fc.array(fc.json().map((json) => JSON.parse(JSON.stringify({ value: JSON.parse(json) })))),
    write: (messages) => ({ bytes: Buffer.concat(messages.map((message) => frame(MESSAGE, message))) }),
    async read(pieces) {
      const messages = [];
      for await (const message of messagesIn(pieces)) messages.push(message);
      return messages;
    },
  },
  "a multipart form": {
    values: fc.array(fc.tuple(made("a", "/", '"', "\\", ";", "é", "\n", " "), made("\r\n", "--", "formdata", "😀"))),
    async write(files) {
      const form = new FormData();
      form.append("other", "field");
      for (const [name, content] of files) form.append("file", new Blob([content]), name);
      const encoded = new Response(form);
      return { type: encoded.headers.get("content-type"), bytes: Buffer.from(await encoded.arrayBuffer()) };
    },
    async read(pieces, type) {
      const files = [];
      for await (const { filename, content } of filesIn(type, pieces)) files.push([filename, await text(content)]);
      return files;
    },
  },
};

test.each(Object.entries(formats))("%s can be read back, however they are cut", (_, { values, write, read }) =>
  fc.assert(
    fc.asyncProperty(values, sizes, async (given, sizes) => {
      const { bytes, type } = await write(given);
      expect(await read(inPieces(bytes, sizes), type)).toEqual(given);
    }),
    runs,
  ),
);

test.each(Object.entries(formats))("damage to %s gets our error, if any", async (_, { values, write, read }) => {
  let refused = 0;
  const damage = fc.tuple(fc.nat(), fc.nat(40), fc.uint8Array());
  await fc.assert(
    fc.asyncProperty(values, sizes, damage, async (given, sizes, [place, cut, put]) => {
      const { bytes, type } = await write(given);
      const at = place % (bytes.length + 1);
      const damaged = Buffer.concat([bytes.subarray(0, at), put, bytes.subarray(at + cut)]);
      await read(inPieces(damaged, sizes), type).catch((error) => {
        expect(error).toBeInstanceOf(SpaceError);
        refused++;
      });
    }),
    runs,
  );
  expect(refused).toBeGreaterThan(runs.numRuns / 10);
});
