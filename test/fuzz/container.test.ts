// What an engine and a steward send, and the addresses that users give.
import { Duplex, PassThrough } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Link } from "../../src/backends/container/link.ts";
import { stdioOf } from "../../src/backends/docker/attached.ts";
import { findEndpoint } from "../../src/backends/docker/endpoint.ts";
import { FrameWriter } from "../../src/protocol/frames.ts";
import { WINDOW } from "../../src/protocol/steward.ts";

const settings = { seed: 1, numRuns: 300 };
const cuts = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

function feed(stream, bytes, sizes) {
  for (let [at, turn] = [0, 0]; at < bytes.length; turn++) {
    const piece = bytes.subarray(at, at + sizes[turn % sizes.length]);
    at += piece.length;
    stream.emit("data", piece);
  }
}

test("Docker's stream gives back stdout and stderr, wherever it is cut", () => {
  const parts = fc.array(fc.tuple(fc.constantFrom(1, 2), fc.string()));
  const property = fc.property(parts, cuts, (written, sizes) => {
    const socket = Object.assign(new PassThrough(), { unref() {} });
    const { stream, complaint } = stdioOf(socket);
    const framed = written.flatMap(([kind, text]) => [
      Buffer.of(kind, 0, 0, 0, 0, 0, 0, text.length),
      Buffer.from(text),
    ]);
    feed(socket, Buffer.concat(framed), sizes);
    const textOf = (wanted) => written.flatMap(([kind, text]) => (kind === wanted ? text : [])).join("");
    expect([String(stream.read() ?? ""), complaint()]).toEqual([textOf(1), textOf(2)]);
  });
  fc.assert(property, settings);
});

test("whatever a steward sends, a connection gets only its own bytes, and a link ends only with a cause", async () => {
  const channel = fc.nat(2);
  const frame = fc.oneof(
    { weight: 6, arbitrary: fc.tuple(fc.record({ type: fc.constant("data"), channel }), fc.uint8Array()) },
    { weight: 6, arbitrary: fc.tuple(fc.record({ type: fc.constantFrom("open", "end", "close"), channel })) },
    fc.tuple(fc.record({ type: fc.constant("credit"), channel, bytes: fc.integer({ min: -1, max: WINDOW }) })),
    fc.tuple(fc.dictionary(fc.constantFrom("type", "channel", "places"), fc.jsonValue())),
  );
  const property = fc.asyncProperty(fc.array(frame), fc.uint8Array(), cuts, async (frames, junk, sizes) => {
    const stream = new Duplex({ read() {}, write: (_, __, done) => done() });
    const [received, causes] = [[], []];
    const link = new Link(stream, {
      onConnection(connection) {
        const bytes = [];
        if (received.push(bytes) === 1) connection.on("data", (chunk) => bytes.push(...chunk));
      },
      onMessage() {},
      onClose: (violation) => causes.push(violation),
    });
    const writer = new FrameWriter();
    writer.add({ type: "open", channel: 0 });
    feed(stream, writer.take(), sizes);
    for (const [head, body] of frames) writer.add(head, body);
    feed(stream, Buffer.concat([writer.take(), junk]), sizes);
    await new Promise(setImmediate);
    const sent = frames.flatMap(([head, body = []]) => (head.channel === 0 ? [...body] : []));
    expect(received[0]).toEqual(sent.slice(0, received[0].length));
    if (!stream.destroyed && !frames.some(([{ type }]) => type === "close")) expect(received[0]).toEqual(sent);
    expect(causes).toEqual(stream.destroyed ? [expect.stringMatching(/\w/)] : []);
    link.destroy();
  });
  await fc.assert(property, settings);
});

test("DOCKER_HOST is a place to connect to, or is refused with a fix", () => {
  const part = fc.constantFrom(
    "unix://",
    "tcp://",
    "ssh://",
    "npipe://",
    "/",
    ":",
    "[::1]",
    "a",
    "80",
    "99999",
    "@",
    " ",
  );
  const property = fc.property(fc.array(part, { minLength: 1, maxLength: 4 }), (parts) => {
    let address;
    try {
      ({ address } = findEndpoint({ DOCKER_HOST: parts.join("") }, []));
    } catch (error) {
      return void expect(error).toMatchObject({
        code: "isolation_unavailable",
        fix: expect.stringContaining("DOCKER_HOST"),
      });
    }
    expect(address.path ?? address.host).toMatch(/./);
  });
  fc.assert(property, settings);
});
