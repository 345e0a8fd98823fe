import fc from "fast-check";
import { expect, test } from "vitest";
import { FrameReader, FrameWriter } from "../../src/protocol/frames.ts";
import { HeadReader } from "../../src/spaces/guest/head-reader.ts";

const settings = { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: 10 * Number(process.env.FUZZ_RUNS ?? 40) };
const LIMIT = 40;

/** The format as its definition reads, on a whole stream. */
function framesIn(bytes) {
  if (bytes.length < 9) return [];
  const [head, body] = [bytes.readUInt32LE(0), bytes.readUInt32LE(4)];
  if (head > LIMIT || body > LIMIT) return ["refused"];
  const end = 9 + head + body;
  if (bytes.length < end) return [];
  return [
    [bytes.toString("utf8", 9, 9 + head), bytes.toString("hex", 9 + head, end)],
    ...framesIn(bytes.subarray(end)),
  ];
}

test("any bytes, however they are cut, give the frames that they hold, and each length is checked once", () => {
  const prefix = fc.tuple(fc.nat(LIMIT + 1), fc.nat(LIMIT + 1), fc.nat(255));
  const whole = fc
    .tuple(prefix, fc.uint8Array({ minLength: 2 * LIMIT + 2, maxLength: 2 * LIMIT + 2 }))
    .map(([[head, body, kind], rest]) => [head, 0, 0, 0, body, 0, 0, 0, kind, ...rest.subarray(0, head + body)]);
  const stream = fc.array(fc.oneof({ arbitrary: whole, weight: 9 }, fc.array(fc.nat(255))));
  const property = fc.property(stream, fc.array(fc.nat(30)), (parts, sizes) => {
    let bytes = Buffer.from(parts.flat());
    const [expected, frames] = [framesIn(bytes), []];
    let admitted = 0;
    const reader = new FrameReader((head, body) => {
      if (head > LIMIT || body > LIMIT) throw new RangeError("refused");
      admitted++;
    });
    const feed = () => {
      for (const size of [...sizes, Infinity]) {
        frames.push(...reader.push(bytes.subarray(0, size)));
        bytes = bytes.subarray(size);
      }
    };
    if (expected.at(-1) === "refused") expect(feed).toThrow("refused");
    else feed();
    const found = frames.map(({ head, body }) => [head, body.toString("hex")]);
    // A refusal takes the frames of its chunk with it.
    expect(found).toEqual(expected.at(-1) === "refused" ? expected.slice(0, found.length) : expected);
    expect([0, 1]).toContain(admitted - expected.filter(Array.isArray).length);
  });
  fc.assert(property, settings);
}, 300_000);

test("what a writer has given is not changed by what it is given later", () => {
  const text = fc.tuple(fc.constantFrom("a", "é", "☃", "😀"), fc.constantFrom(0, 1, 1023, 1024, 5400, 17_000));
  const property = fc.property(fc.array(fc.tuple(text, fc.boolean())), (steps) => {
    const [writer, taken] = [new FrameWriter(), []];
    const values = steps.map(([[letter, count], isTaken]) => {
      writer.add({ letter }, letter.repeat(count));
      if (isTaken) taken.push(writer.take());
      return letter.repeat(count);
    });
    const frames = new FrameReader().push(Buffer.concat([...taken, writer.take()]));
    expect(frames.map((frame) => frame.value())).toEqual(values);
  });
  fc.assert(property, settings);
}, 300_000);

test("a head that resembles the last one is read as it would be alone", () => {
  const id = fc.constantFrom("0", "7", "007", "-1", "1.5", "1e2", "9".repeat(15), "9".repeat(17));
  const call = '"type":"call","name":"a"';
  const rest = fc.constantFrom(
    call,
    `${call},"run":"r"`,
    `${call},"skill":"s"`,
    `${call},"id":3`,
    '"type":"names"',
    "",
  );
  const outcomeOf = (read) => {
    try {
      return read();
    } catch {
      return "refused";
    }
  };
  const property = fc.property(fc.array(fc.tuple(id, rest)), (heads) => {
    const reader = new HeadReader();
    for (const head of heads.map(([id, rest]) => `{"id":${id},${rest}}`))
      expect(outcomeOf(() => reader.read(head))).toEqual(outcomeOf(() => new HeadReader().read(head)));
  });
  fc.assert(property, settings);
}, 300_000);
