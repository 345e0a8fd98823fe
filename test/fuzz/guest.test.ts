// Whatever a guest sends on any of its connections, each use of its space ends, as a value or a SpaceError.
// FUZZ_RUNS and FUZZ_SEED make it a longer or another search.
import { mkdtempSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { tmpdir } from "node:os";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { createSpaces, SpaceError, tool } from "../../src/index.ts";
import { encode, fakePlan } from "./guest.ts";

const next = vi.hoisted(() => ({ plan: undefined }));
vi.mock("../../src/backends/choose.ts", () => ({
  chooseBackend: () => ({ plan: async () => next.plan, removeDisks: async () => {} }),
}));
vi.mock("node:timers/promises", async (original) => ({
  ...(await original()),
  setTimeout: (time) => new Promise((resolve) => setTimeout(resolve, time)),
}));

const noted = [];
const inputSchema = { type: "object", properties: { n: { type: "number" } }, required: ["n"] };
const tools = { note: tool({ inputSchema, execute: (input) => noted.push(input) }) };
const data = mkdtempSync(`${tmpdir()}/spaces-test-`);
const [inMemory, lasting] = [createSpaces({ pool: 0 }), createSpaces({ pool: 0, data })];
afterAll(() => Promise.all([inMemory.close(), lasting.close()]).finally(() => rmSync(data, { recursive: true })));

/** Each with what it gives when the guest is honest, and the options of its space. */
const USES = {
  "a kernel that calls": [(space) => space.run("asks"), { result: [1], calls: Array(3).fill({ ok: true }) }],
  "a kernel behind masks and approvals": [
    async (space) =>
      (await Promise.all([space.run("asks"), space.toolkit().call("execute_code", { code: "fails" })]))[0],
    { result: [1], calls: Array(3).fill({ ok: true }) },
    {
      pii: "strict",
      secrets: { KEY: { value: "a-secret-value", tools: ["note"] } },
      policy: { tools: { ask: ["note"] } },
      onApproval: () => true,
    },
  ],
  "a kernel that fails": [(space) => space.run("fails"), { error: { name: "NameError" } }],
  "a kernel that hangs": [(space) => space.run("hangs", { language: "python" }), { status: "timeout" }],
  "a fresh kernel": [
    (space) => space.run("1", { fresh: true }).then(() => space.run("1", { fresh: true })),
    { result: [1] },
  ],
  "a command that calls": [(space) => space.shell("asks"), { status: "completed", outputs: [{ isResult: true }] }],
  "a process": [
    async (space) => {
      const process = await space.spawn("waits", { pty: { cols: 1, rows: 1 } });
      // Input may wait for as long as its process lives.
      await Promise.all([process.write("in"), process.resize({ cols: 2, rows: 2 }).then(() => process.kill())]);
      return process.wait();
    },
    { exitCode: 137, stderr: "started" },
  ],
  "a port": [async (space) => (await space.connect(80)).destroy(), { destroyed: true }],
  "the proxy": [
    async (space) => {
      await space.shell("GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\nContent-Length: 1\r\n\r\nx");
      return space.shell("CONNECT a.test:443 HTTP/1.1\r\n\r\n");
    },
    { status: "completed", stderr: expect.stringContaining("may not reach a.test:443") },
  ],
  "a network": [(space) => space.run("1"), { result: [1] }, { policy: { network: { allow: ["b.test"] } } }],
  "the file service": [
    async ({ files }) => [
      await files.write("a", "text"),
      await files.read("missing").catch((error) => (error.code === "file_not_found" ? "" : Promise.reject(error))),
      ...(await Promise.all([files.read("a"), files.list(), files.stat("a"), files.entries(), files.grep("t")])),
    ],
    [undefined, "", "text", ["a", "b/"], { size: 1 }, [{ size: 1 }], [{ line: 1 }]],
  ],
  "a watch and a snapshot": [
    async (space, spaces) => {
      const watch = await space.files.watch();
      await spaces.deleteSnapshot(await space.snapshot());
      // An event may never come.
      return (await Promise.all([watch.next(), space.run("1").then(() => space.close())]))[0];
    },
    { value: { type: "create" } },
  ],
};

/** Lets the host's clock jump whenever nothing moves, so that its deadlines cost no time. */
async function toEnd(promise, traffic) {
  let isOver = false;
  const ending = promise.finally(() => (isOver = true));
  ending.catch(() => {}); // It is returned.
  for (const start = Date.now(); !isOver; ) {
    const before = traffic.moves;
    for (let turn = 0; turn < 3; turn++) await new Promise(setImmediate);
    const isOnDisk = process.getActiveResourcesInfo().some((kind) => /^(?:FSReq|CloseReq)/.test(kind));
    if (isOver || isOnDisk || traffic.moves > before) continue;
    await vi.dynamicImportSettled();
    if (Date.now() - start > 600_000) throw new Error("It hangs.");
    if (vi.getTimerCount() > 0) vi.advanceTimersToNextTimer();
    else vi.advanceTimersByTime(60_000);
  }
  return ending;
}

/** `changes` are by the number of the frame that they apply to. */
async function visit([use, , options], spaces, isContainer, changes = new Map(), sent = []) {
  const traffic = { moves: 0, streams: [] };
  const tamper = (frame, write) => {
    const change = changes.get(sent.push(frame) - 1);
    for (const each of change?.(frame) ?? [frame]) write(each && (each.raw ?? encode(each)));
  };
  next.plan = fakePlan({ isContainer, tamper, traffic });
  const useSpace = async () => {
    const space = await spaces.create({ tools, ...options });
    const outcome = await use(space, spaces).finally(() => space.close());
    await Promise.all([space.history(), spaces.stats()]);
    return outcome;
  };
  const expectAllClosed = () => expect(traffic.streams.filter(({ destroyed }) => !destroyed).length).toBe(0);
  return toEnd(useSpace().finally(expectAllClosed), traffic);
}

const NO_PRIMITIVE = { toString: 1, valueOf: 1 };
const tagged = ($type, value) => ({ $type, value });
const junk = fc.oneof(
  fc.constantFrom(undefined, null, true, false, 0, 1, -1, 0.5, 255, 2 ** 53, 1e308, "", "\0", "\ud800", [], {}, [[]]),
  fc.constantFrom(
    "__proto__",
    "constructor",
    "x".repeat(2000),
    "x".repeat(17_000),
    JSON.parse('{"__proto__": {"bad": 1}}'),
  ),
  fc.constantFrom(
    NO_PRIMITIVE,
    { toJSON: 1, length: 2 ** 32, constructor: null },
    JSON.parse(`${"[".repeat(500)}${"]".repeat(500)}`),
    ...[tagged("bigint", "9"), tagged("number", "NaN"), tagged("date", "never"), tagged("bytes", "AA==")],
    ...[tagged("set", [1]), tagged("map", [[1, 2]]), tagged("object", [["__proto__", { bad: 1 }]]), tagged("other", 1)],
  ),
  fc.jsonValue({ maxDepth: 2 }),
);

const isBranch = (value) => typeof value === "object" && value !== null && !(value instanceof Uint8Array);

/** The value with `part` at the end of a path, whose steps choose among the keys that are there. */
function graft(value, [step, ...path], part) {
  const keys = isBranch(value) ? Object.keys(value) : [];
  if (step === undefined || keys.length === 0) return part;
  const key = keys[step % keys.length];
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, { [key]: graft(value[key], path, part) });
}

function flip(bytes, at, mask) {
  const copy = Buffer.from(bytes);
  copy[at % copy.length] ^= mask;
  return copy;
}

/** Each gives what is sent in a frame's place. Null closes the connection. */
const CHANGES = {
  head: (frame, { path, part }) => [{ ...frame, head: graft(frame.head, [path[0] ?? 0], part) }],
  body: (frame, { path, part }) => [{ ...frame, body: graft(frame.body, path, part) }],
  "whole body": (frame, { part }) => [{ ...frame, body: part }],
  error: (frame, { part }) => [{ head: { ...frame.head, error: "disk_full" }, body: part }],
  kind: (frame, { number }) => [{ ...frame, kind: number % 5 }],
  "another's fields": (frame, { other }) => [{ ...frame, head: { ...frame.head, ...other.head, id: frame.head?.id } }],
  "another before": (frame, { other }) => [other, frame],
  "another after": (frame, { other }) => [frame, other],
  twice: (frame) => [frame, frame],
  never: () => [],
  close: () => [null],
  "close after": (frame) => [frame, null],
  cut: (frame, { number }, bytes = frame.raw ?? encode(frame)) => [{ raw: bytes.subarray(0, number % bytes.length) }],
  flip: (frame, { number }) => [{ raw: flip(frame.raw ?? encode(frame), number >> 8, number) }],
};

const { FUZZ_RUNS = 10, FUZZ_SEED = 1 } = process.env;

describe.each([
  ["on its own connections", false],
  ["on a container's link", true],
])("a guest that lies %s", (_, isContainer) => {
  const honest = new Map();
  let dialed;

  beforeAll(async () => {
    dialed = vi.spyOn(Socket.prototype, "connect").mockImplementation(() => expect.fail("The host dialled."));
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "Date", "performance"] });
    for (const [name, use] of Object.entries(USES)) {
      honest.set(name, []);
      expect(await visit(use, inMemory, isContainer, undefined, honest.get(name)), name).toMatchObject(use[1]);
      expect(await visit(use, lasting, isContainer), name).toMatchObject(use[1]);
    }
    return () => vi.useRealTimers();
  });

  test.each(Object.keys(USES))("about %s harms only itself", { timeout: 30_000 + 50 * FUZZ_RUNS }, async (name) => {
    const others = [...honest.values()].flat();
    const change = fc.record({
      at: fc.nat(honest.get(name).length - 1),
      how: fc.constantFrom("body", "whole body", ...Object.keys(CHANGES)),
      path: fc.array(fc.nat(9), { maxLength: 4 }),
      part: junk,
      number: fc.nat(2 ** 20),
      other: fc.constantFrom(...others),
    });
    next.plan = fakePlan({ tamper: (frame, write) => write(encode(frame)), traffic: { streams: [] } });
    const neighbour = await toEnd(lasting.create(), {});

    const property = fc.asyncProperty(
      fc.array(change, { minLength: 1, maxLength: 3 }),
      fc.boolean(),
      async (changes, lasts) => {
        const byFrame = new Map(changes.map((change) => [change.at, (frame) => CHANGES[change.how](frame, change)]));
        const ending = await visit(USES[name], lasts ? lasting : inMemory, isContainer, byFrame).catch((error) => {
          if (!(error instanceof SpaceError)) throw error;
        });
        if (ending?.status) expect(ending.exitCode === 0).toBe(ending.status === "completed" && !ending.error);
        for (const input of noted.splice(0)) expect([typeof input.n, input.bad]).toEqual(["number", undefined]);
        expect({}.bad).toBeUndefined();
        expect((await toEnd(neighbour.run("1"), {})).result).toEqual([1]);
      },
    );
    // These find the most, so each of a guest's answers gets them.
    const answers = honest.get(name).flatMap(({ head }, at) => (/^(?:reply|exit)$/.test(head?.type) ? [at] : []));
    const examples = answers.flatMap((at) =>
      ["never", "close", "whole body"].map((how) => [[{ at, how, part: NO_PRIMITIVE }], false]),
    );
    const numRuns = examples.length + Number(FUZZ_RUNS);
    await fc.assert(property, { seed: Number(FUZZ_SEED), examples, numRuns, unbiased: true });
    await toEnd(neighbour.close(), {});
    expect(dialed).not.toHaveBeenCalled();
  });
});
