// Guest code can open the host's socket itself and send anything.
import { expect, test } from "vitest";
import { z } from "zod";
import { tool } from "../src/index.ts";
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
  const { space, run } = await attack(`${code}\ntime.sleep(5)`);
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

test("a guest that never reads its answers is not given more", async () => {
  const { calls } = await attack(
    `s = connect(); s.sendall(frame({"type": "call", "id": 1, "name": "big"}, b"[[]]") * 500); time.sleep(0.5)`,
  );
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
  const code = `held = [connect() for _ in range(20)]\nfor s in held: s.sendall(frame({"type": "call", "id": 1, "name": "hold"}, b"[[]]") * 100)\ntime.sleep(9)`;
  await space.run(`${RAW}\n${code}`, { ...python, timeout: 700 });
  expect(opened).toBe(1024);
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
