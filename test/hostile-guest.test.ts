// Guest code can open the host's socket itself and send anything.
import { expect, test } from "vitest";
import { z } from "zod";
import { tool } from "../src/index.ts";
import { deferred } from "../src/protocol/deadline.ts";
import { open, python, resultOf } from "./support.ts";

const RAW = `
import json, os, random, socket, struct, time
def frame(head, body=b"", kind=2):
    head = head if isinstance(head, bytes) else json.dumps(head).encode()
    return struct.pack("<IIB", len(head), len(body), kind) + head + body
def connect(role="program"):
    s = socket.socket(socket.AF_UNIX); s.connect("/opt/space/host.sock"); s.sendall(frame({"type": "hello", "role": role}))
    return s
def call(name, body, kind=2):
    s = connect(); s.sendall(frame({"type": "call", "id": 1, "name": name}, body, kind))
    return json.loads(s.recv(struct.unpack("<IIB", s.recv(9))[0])).get("error")
`;

async function attack(code, limits) {
  const calls = [];
  const tools = {
    note: tool({ execute: (input) => calls.push(input) }),
    big: tool({ execute: () => (calls.push(0) ? "x".repeat(2 ** 20) : "") }),
  };
  const space = await open({ tools, limits });
  const run = await space.run(`${RAW}\n${code}`, python);
  expect(await resultOf(await open(), "1")).toBe(1);
  expect({}.polluted).toBeUndefined();
  return { space, run, calls };
}

test.each([
  ["a huge frame", `connect().sendall(struct.pack("<IIB", 2, 2**32 - 1, 2))`],
  ["a huge head", `connect().sendall(struct.pack("<IIB", 2**31, 0, 2))`],
  ["random bytes", "random.seed(1); connect().sendall(random.randbytes(4096))"],
  [
    "a head that is no message",
    `connect().sendall(frame(b'{"__proto__": {"polluted": 1, "type": "names", "id": 1}}'))`,
  ],
  ["a deep head", `connect().sendall(frame(b"[" * 8000 + b"]" * 8000))`],
  ["a message of another role", `connect().sendall(frame({"type": "output", "process": 1, "stream": "stdout"}))`],
  ["a second supervisor", `s = connect("supervisor")`],
  [
    "many unfinished frames",
    `held = [connect() for _ in range(9)]\nfor s in held: s.sendall(struct.pack("<IIB", 2, 2**26, 2))`,
  ],
])("%s ends the space, and nothing else", async (_, code) => {
  const { space, run } = await attack(`${code}\ntime.sleep(99)`);
  expect(run).toMatchObject({ status: "failed", error: { message: expect.stringContaining("broke the protocol") } });
  await expect(space.run("1")).rejects.toMatchObject({ code: "space_failed" });
});

test("a call that is not granted or not well formed runs no tool", async () => {
  const { run, calls } = await attack(`[
    call("constructor", b"[[]]"), call("toString", b"[[]]"), call("__proto__", b"[[]]"),
    call("note", b"{}"), call("note", b"[[], 5]"), call("note", b"[[{"), call("note", b"[" * 100000 + b"]" * 100000),
    call("note", b'[[{"\\\\u005f_proto__": {"polluted": 1}}]]'), call("note", b'[[{"$type": "map", "value": [1]}]]', 3),
  ]`);
  expect(run.result).toEqual([
    ...Array(3).fill("unknown_tool"),
    "invalid_arguments",
    "invalid_arguments",
    "invalid_value",
    "invalid_value",
    "invalid_arguments",
    "invalid_value",
  ]);
  expect(calls).toEqual([]);
});

test("forged replies and a cut frame settle nothing", async () => {
  const { run } = await attack(`
s = connect()
for n in range(50): s.sendall(frame({"type": "reply", "id": n}, b'{"result": "forged"}'))
s.sendall(frame({"type": "names", "id": 1})[:-3]); s.close(); time.sleep(0.1)
"real"`);
  expect(run.result).toBe("real");
});

test("another space's ids and tools lead nowhere", async () => {
  const [asked, answer] = [deferred(), deferred()];
  const theirs = tool({ execute: () => asked.resolve() ?? answer.promise });
  const other = await open({ tools: { theirs } });
  let id;
  const running = other.run("theirs()", { onStart: (given) => (id = given) });
  await asked.promise;
  const { run } = await attack(`
for process in range(200):
    s = socket.socket(socket.AF_UNIX); s.connect("/opt/space/host.sock")
    s.sendall(frame({"type": "hello", "role": "service", "process": process}) + b"".join(frame({"type": "reply", "id": n}, b'{"result": "forged"}') for n in range(3)))
s.sendall(frame({"type": "call", "id": 1, "name": "note", "run": "${id}"}, b"[[]]")); s.recv(1)
call("theirs", b"[[]]")`);
  answer.resolve("real");
  expect(run).toMatchObject({ result: "unknown_tool", calls: [{ tool: "note" }, { ok: false }] });
  expect(await running).toMatchObject({ result: "real", calls: [{ tool: "theirs" }] });
});

test("a tool's error crosses without the host's stack", async () => {
  const space = await open({ tools: { boom: tool({ execute: () => Promise.reject(new Error("it broke")) }) } });
  const code = `s = connect(); s.sendall(frame({"type": "call", "id": 1, "name": "boom"}, b"[[]]")); s.recv(9); s.recv(9999).decode()`;
  const answer = await resultOf(space, `${RAW}\n${code}`, python);
  expect(answer).toContain("it broke");
  expect(answer).not.toContain("hostile-guest.test");
});

test("a guest that never reads its answers is not given more", async () => {
  const { calls } = await attack(
    `s = connect(); s.sendall(frame({"type": "call", "id": 1, "name": "big"}, b"[[]]") * 500); s.recv(1); time.sleep(0.3)`,
  );
  expect(calls.length).toBeGreaterThan(0);
  expect(calls.length).toBeLessThan(30);
});

test("connections are capped", async () => {
  const { run } = await attack(`
def alive():
    try:
        s = connect(); held.append(s); s.sendall(frame({"type": "names", "id": 1})); return bool(s.recv(1))
    except OSError: return False
held = []
sum(alive() for _ in range(700))`);
  expect(run.result).toBeGreaterThan(256);
  expect(run.result).toBeLessThan(512);
});

test("calls wait their turn however many connections make them", async () => {
  let opened = 0;
  const hold = tool({ execute: () => new Promise(() => opened++) });
  const space = await open({ tools: { hold } });
  const code = `held = [connect() for _ in range(20)]\nfor s in held: s.sendall(frame({"type": "call", "id": 1, "name": "hold"}, b"[[]]") * 100)\nprint("sent"); time.sleep(99)`;
  let isSent = false;
  const running = space.run(`${RAW}\n${code}`, { ...python, onStdout: () => (isSent = true) });
  await expect.poll(() => isSent && opened >= 1024, { timeout: 20_000 }).toBe(true);
  // The host has a turn for what it has not taken.
  await space.shell("true");
  expect(opened).toBe(1024);
  await Promise.all([running, space.close()]);
});

test("a call that names no run counts against the one in progress", async () => {
  const { run, calls } = await attack(`[call("note", b"[[]]") for _ in range(3)]`, { toolCalls: 2 });
  expect([run.result, run.calls.length, calls.length]).toEqual([[null, null, "call_refused"], 2, 2]);
});

test("a module that cannot be rewritten is loaded as it is", async () => {
  const { run } = await attack(`s = connect()
s.sendall(frame({"type": "rewrite", "id": 1, "path": "x" * 16000}, json.dumps("await note();" * 35000).encode()))
len(s.recv(9))`);
  expect(run.result).toBe(9);
});

test("a million wrong items, or a huge key, are refused without being described", async () => {
  const tag = tool({ inputSchema: z.object({ tags: z.array(z.string()) }), execute: () => 1 });
  const space = await open({ tools: { tag } });
  expect((await space.run("tag(Array(1e6).fill(0))")).error.message).toMatch(/tags\[0\]: [^;]*$/);
  expect((await space.run("tag({ ['k'.repeat(17000)]: 1 })")).error.message).toContain("a key of more than");
});

test("a text that makes a schema's pattern backtrack is refused in bounded time", async () => {
  const inputSchema = {
    type: "object",
    properties: { text: { type: "string", pattern: "^(a+)+$" }, constructor: { type: "string" } },
  };
  const space = await open({ tools: { match: tool({ inputSchema, execute: () => 1 }) } });
  expect((await space.run("match('a'.repeat(60) + 'b')")).error.message).toContain("took too long");
  expect(await resultOf(space, "match('aa')")).toBe(1);
});
