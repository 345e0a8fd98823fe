// A server's stream of events, as its client reads it.
import { EventEmitter } from "node:events";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { Reading } from "../../src/client/follow.ts";
import { Feed } from "../../src/server/rest/space/feed.ts";

// A connection that brought nothing is followed by a pause.
vi.mock("../../src/client/http.ts", async (original) => ({ ...(await original()), pause: async () => {} }));

const text = fc.string({
  unit: fc.constantFrom("data: ", "event: done", "id: 9", "😀", "\ud800", ..."\n\r\u2028:a\0"),
});
const event = fc.record({ name: fc.constantFrom("stdout", "stderr", "change"), text });

test("events arrive once and in order, however their bytes are split and their connections cut", async () => {
  const sizes = fc.tuple(fc.integer({ min: 1, max: 40 }), fc.array(fc.nat(300), { maxLength: 3 }));
  const property = fc.asyncProperty(fc.array(event), text, sizes, async (events, last, [piece, cuts]) => {
    const feed = new Feed();
    for (const { name, text } of events) {
      if (name === "change") feed.push(name, { text });
      else feed.write(name, text);
      feed.mark();
    }
    feed.endWith(Promise.resolve(last));
    await feed.outcome;

    const heard = [];
    const reading = new Reading((name, { text }) => heard.push({ name, text }));
    const send = async (_method, _path, { headers }, read) => {
      const exchange = { incoming: { headers }, outgoing: new EventEmitter() };
      const all = new Uint8Array(await feed.respond(exchange, new AbortController().signal).arrayBuffer());
      const bytes = all.subarray(0, cuts.pop());
      const pieces = Array.from({ length: Math.ceil(bytes.length / piece) }, (_, at) =>
        bytes.subarray(at * piece, (at + 1) * piece),
      );
      await read(new Response(ReadableStream.from(pieces)));
    };
    expect([await reading.toEnd({ send }, "key"), heard]).toEqual([last, events]);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});
