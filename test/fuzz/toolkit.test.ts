// What a model sends to the toolkit, and what a guest's run gives it to describe.
import fc from "fast-check";
import { expect, test } from "vitest";
import { DEFINITIONS, readArguments } from "../../src/toolkit/definitions.ts";
import { describeRun } from "../../src/toolkit/describe-run.ts";
import { readPicture } from "../../src/toolkit/image-formats.ts";
import { PNG } from "../models/images.ts";

const settings = { seed: 1, numRuns: 300 };
const starts = ["\x89PNG\r\n\x1a\n", "GIF89a", "\xff\xd8\xff", "\xff\xd8\xff\xc0", "RIFF\0\0\0\0WEBPVP8"];
const nearImage = fc
  .tuple(
    fc.constantFrom(...starts),
    fc.uint8Array({ size: "medium" }),
    fc.constantFrom("", ";", "\xff\xd9", "IENDabcd"),
  )
  .map(([start, middle, end]) => Buffer.concat([Buffer.from(start, "latin1"), middle, Buffer.from(end, "latin1")]));

test("arguments are read alike as an object and as JSON, or refused with the fields", () => {
  const keys = fc.constantFrom("code", "language", "keyword", "name", "tags", "detail_level", "__proto__");
  const input = fc.oneof(fc.dictionary(keys, fc.oneof(fc.string(), fc.constant("py"), fc.jsonValue())), fc.jsonValue());
  const read = (name, given) => {
    try {
      return readArguments(name, given);
    } catch (error) {
      expect(error).toMatchObject({ code: "invalid_arguments", fix: expect.stringContaining(`${name} takes`) });
    }
  };
  const property = fc.property(fc.constantFrom(...Object.keys(DEFINITIONS)), input, (name, given) => {
    const value = read(name, given);
    if (value && given && typeof given === "object") expect(read(name, JSON.stringify(given))).toEqual(value);
  });
  fc.assert(property, settings);
});

test("any run is described in a short text that providers take, with only images that look whole", async () => {
  const long = fc
    .tuple(fc.string({ unit: "binary", minLength: 1 }), fc.nat(3000))
    .map(([part, times]) => part.repeat(times));
  const encoded = fc.oneof(
    fc.constant(PNG),
    nearImage.map((bytes) => bytes.toString("base64")),
  );
  const text = fc.oneof(long, encoded, fc.constant("\ud83d"));
  const block = fc.record({ type: fc.constantFrom("image", "audio"), mimeType: text, data: text });
  const kinds = { withBigInt: true, withMap: true, withSet: true, withDate: true, maxDepth: 3, key: text };
  const result = fc.anything({ ...kinds, values: [text, block, nearImage, fc.double(), fc.constant(null)] });
  const outputs = fc.array(fc.record({ mimeType: fc.constantFrom("image/png", "text/html", "a/b"), data: text }));
  const property = fc.asyncProperty(fc.record({ result, outputs, stdout: text, stderr: text }), async (run) => {
    const answer = await describeRun({ ...run, status: "completed", calls: [] }, async (name) => `saved in ${name}`);
    expect([answer.text.isWellFormed(), answer.text.trim() !== ""]).toEqual([true, true]);
    expect(answer.text.length).toBeLessThan(42_000);
    expect(answer.images.length).toBeLessThanOrEqual(8);
    for (const { mimeType, data } of answer.images)
      expect(readPicture(Buffer.from(data, "base64"))).toMatchObject({ mimeType, isWhole: true });
  });
  await fc.assert(property, { ...settings, numRuns: 100 });
});
