// Commands, terminals and runCode, through E2B's own SDK.
import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { CommandExitError, InvalidArgumentError, NotFoundError, Sandbox, TimeoutError } from "@e2b/code-interpreter";
import { beforeAll, expect, test } from "vitest";
import { headersFor, output, sandboxForTest, useServer } from "./e2b-support.ts";

const shared = useServer({
  tools: `export default { add: tool({ execute: ({ a, b }) => a + b }), pay: tool({ needsApproval: true, execute: () => "paid" }) };`,
});

let sandbox;
beforeAll(async () => {
  sandbox = await Sandbox.create({ envs: { SHARED: "s" } });
});

const framed = (json, length = Buffer.byteLength(json)) => {
  const head = Buffer.alloc(5);
  head.writeUInt32BE(length, 1);
  return Buffer.concat([head, Buffer.from(json)]);
};

test("a command has its streams, variables, folder and exit code", async () => {
  const streamed = [];
  const onStdout = (piece) => void streamed.push(piece);
  const result = await sandbox.commands.run("echo $SHARED$OWN é; echo no >&2; cat", { envs: { OWN: "o" }, onStdout });
  expect([result, streamed.join("")]).toEqual([{ exitCode: 0, stdout: "so é\n", stderr: "no\n" }, "so é\n"]);
  expect(await output(sandbox, "mkdir ~/sub; echo $HOME $(pwd)")).toBe("/home/user /home/user");
  expect(await output(sandbox, "pwd", { cwd: "~/sub" })).toBe("/home/user/sub");
  expect(await output(sandbox, `tool add '{"a":1,"b":2}'`)).toBe("3");
  expect((await sandbox.commands.run("head -c 5000000 /dev/zero")).stdout).toHaveLength(5_000_000);

  const failure = await sandbox.commands.run("echo half; exit 3").catch((error) => error);
  expect(failure).toBeInstanceOf(CommandExitError);
  expect(failure).toMatchObject({ exitCode: 3, stdout: "half\n", message: "exit status 3" });
  await expect(sandbox.commands.run("true", { cwd: "missing" })).rejects.toThrow(InvalidArgumentError);
});

test("a background command takes input, outlives its stream, and is listed and killed", async () => {
  const first = await sandbox.commands.run("sort", { background: true, stdin: true, cwd: "/tmp" });
  await first.sendStdin("b\n");
  await first.disconnect();
  expect(await sandbox.commands.list()).toEqual([
    { pid: first.pid, cmd: "/bin/bash", args: ["-l", "-c", "sort"], envs: {}, cwd: "/tmp" },
  ]);
  const again = await sandbox.commands.connect(first.pid);
  await again.sendStdin("a\n");
  await again.closeStdin();
  expect((await again.wait()).stdout).toBe("a\nb\n");

  const sleeper = await sandbox.commands.run("sleep 100", { background: true });
  expect([await sleeper.kill(), await sleeper.kill()]).toEqual([true, false]);
  await expect(sleeper.wait()).rejects.toMatchObject({ exitCode: -1, message: expect.stringContaining("SIGKILL") });
  await expect(sandbox.commands.connect(sleeper.pid)).rejects.toThrow(NotFoundError);
});

test("input can come as a stream, which `streamInput` of the newest SDKs sends", async () => {
  const command = await sandbox.commands.run("head -n 2", { background: true, stdin: true });
  const call = request(`${shared.server.url}/process.Process/StreamInput`, {
    method: "POST",
    headers: headersFor(sandbox),
  });
  const line = (text) => ({ data: { input: { stdin: btoa(`${text}\n`) } } });
  for (const message of [{ start: { process: { pid: command.pid } } }, line("a"), { keepalive: {} }, line("b")])
    call.write(framed(JSON.stringify(message)));
  expect((await command.wait()).stdout).toBe("a\nb\n");
  const [response] = await once(call.end(), "response");
  expect(await text(response)).toBe("\0\0\0\0\x02{}\x02\0\0\0\x02{}");
});

test("a command's timeout ends it", async () => {
  await expect(sandbox.commands.run("sleep 100", { timeoutMs: 200 })).rejects.toThrow(TimeoutError);
  await expect.poll(() => sandbox.commands.list()).toEqual([]);
});

test("a terminal takes input and a new size", async () => {
  const screen = [];
  const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData: (bytes) => void screen.push(bytes) });
  await sandbox.pty.resize(terminal.pid, { cols: 100, rows: 30 });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("stty size; pwd; exit\n"));
  expect((await terminal.wait()).exitCode).toBe(0);
  expect(String(Buffer.concat(screen))).toContain("30 100\r\n/home/user\r\n");
});

test("work that a kill cuts short does not pass for a success", async () => {
  const doomed = await sandboxForTest();
  const command = await doomed.commands.run("sleep 100", { background: true });
  const onStdout = () => void doomed.kill();
  const execution = await doomed.runCode("import time; print(1); time.sleep(100)", { onStdout });
  expect(execution.error.value).toMatch(/closed/);
  await expect(command.wait()).rejects.toThrow(/was stopped/);
});

test.each([
  ["no frame", Buffer.alloc(0), /one whole/],
  ["a short frame", framed("{}", 3), /one whole/],
  ["a frame past the limit", framed("{}", 2 ** 31), /larger than/],
  ["two frames", Buffer.concat([framed("{}"), framed("{}")]), /one whole/],
  ["no JSON", framed("{"), /not JSON/],
  ["a wrong type", framed('{"process":{"cmd":1}}'), /process\.cmd/],
  ["deep nesting", framed("[".repeat(100_000)), /nested/],
  ["a body past the limit", Buffer.alloc(17 * 2 ** 20), /larger than/],
])("a stream's request with %s gets a last frame that says so", async (_, body, message) => {
  const url = `${shared.server.url}/process.Process/Start`;
  const reply = Buffer.from(
    await (await fetch(url, { method: "POST", headers: headersFor(sandbox), body })).arrayBuffer(),
  );
  expect([reply[0], reply.readUInt32BE(1)]).toEqual([2, reply.length - 5]);
  expect(JSON.parse(reply.subarray(5)).error).toEqual({
    code: "invalid_argument",
    message: expect.stringMatching(message),
  });
});

test("a client that does not read is given up, not buffered for", async () => {
  const call = request(`${shared.server.url}/process.Process/Start`, { method: "POST", headers: headersFor(sandbox) });
  call.end(framed(JSON.stringify({ process: { cmd: "head", args: ["-c", "100000000", "/dev/zero"] } })));
  const [response] = await once(call, "response");
  await expect.poll(() => sandbox.commands.list(), { timeout: 20_000 }).toEqual([]);
  const reply = await text(response);
  expect(reply.length).toBeLessThan(100_000_000);
  expect(reply.slice(-200)).toMatch(/resource_exhausted.*faster than it was read/);
});

test("runCode keeps variables, streams, counts, and reports errors", async () => {
  const lines = [];
  const first = await sandbox.runCode(
    "import os, sys; x = add(a=1, b=2); print('é😀' * 30000); print('e', file=sys.stderr)",
    {
      onStdout: ({ line }) => void lines.push(line),
    },
  );
  expect([lines.join(""), first.logs.stderr.join("")]).toEqual([`${"é😀".repeat(30000)}\n`, "e\n"]);
  expect(first).toMatchObject({ results: [], error: undefined, executionCount: 1 });
  const second = await sandbox.runCode("f'{x}{os.environ[\"ONCE\"]} ' + os.path.expanduser('~')", {
    envs: { ONCE: "o" },
  });
  expect([second.text, second.executionCount]).toEqual(["3o /home/user", 2]);
  const { error } = await sandbox.runCode("os.environ['ONCE']");
  expect(error).toMatchObject({ name: "KeyError", value: "'ONCE'", traceback: expect.stringContaining("line 1") });
  expect((await sandbox.runCode("pay()")).error).toMatchObject({ name: "ApprovalRequired" });
});

test("a cell's lines have the fields that the Python SDK needs, and no others", async () => {
  const code = `print("hi"); display({"text/x-own": "mine"}, raw=True)`;
  const options = { method: "POST", headers: headersFor(sandbox), body: JSON.stringify({ code }) };
  const reply = await (await fetch(`${shared.server.url}/execute`, options)).text();
  const lines = JSON.parse(`[${reply.trim().replaceAll("\n", ",")}]`);
  expect(lines.find(({ type }) => type === "stdout").timestamp / 1e6 / Date.now()).toBeCloseTo(1, 5);
  expect(lines).toContainEqual({ type: "result", is_main_result: false, extra: { "text/x-own": "mine" } });
});

test("runCode speaks JavaScript, TypeScript and bash, and says what it does not", async () => {
  const own = await sandboxForTest();
  await own.runCode("const n = await Promise.resolve(2)", { language: "js" });
  const { results } = await own.runCode("const m: number = n * 2; ({ m })", { language: "typescript" });
  expect(results).toMatchObject([{ text: "{ m: 4 }", json: { m: 4 }, isMainResult: true }]);
  const { logs, error } = await own.runCode("pwd; exit 2", { language: "bash" });
  expect([logs.stdout.join(""), error.name]).toEqual(["/home/user\n", "ExitError"]);
  await expect(own.runCode("1", { language: "r" })).rejects.toThrow(/"r" is not known/);
});

test("results come as text, data, tables and images", async () => {
  const own = await sandboxForTest();
  const source = `{'a': [1, 0.5, None, True], "it's": 'x"\\'\\n', 's': {b'\\x00\\xff\\\\'}}`;
  const [value] = (await own.runCode(source)).results;
  expect([value.text, value.json.a]).toEqual([source, [1, 0.5, null, true]]);

  const { results } = await own.runCode(`
import pandas as pd
table = pd.DataFrame({"n": [1, 2], "day": pd.to_datetime(["2030-01-01", "2030-01-02"])})
display({"k": 1})
table.n.plot()
table`);
  expect(results.map((each) => each.isMainResult)).toEqual([false, true, false]);
  expect(results[0].json).toEqual({ k: 1 });
  expect(results[1]).toMatchObject({
    text: expect.stringContaining("2030-01-02"),
    html: expect.stringContaining("<table"),
    data: { n: [1, 2], day: ["2030-01-01T00:00:00.000Z", "2030-01-02T00:00:00.000Z"] },
  });
  expect(Buffer.from(results[2].png, "base64").toString("latin1", 1, 4)).toBe("PNG");
});

test("a cell's result is its last expression, as its language shows it", async () => {
  const own = await sandboxForTest();
  expect((await own.runCode("result = 10\n(result / 2, {1: 2})")).text).toBe("(5.0, {1: 2})");
  expect((await own.runCode("result = 1")).results).toEqual([]);
  expect((await own.runCode("const result = 3; result * 2", { language: "js" })).text).toBe("6");
});

test("contexts keep variables apart, restart and go", async () => {
  const own = await sandboxForTest();
  const context = await own.createCodeContext({ cwd: "/home/user/work" });
  expect(context).toEqual({ id: expect.any(String), language: "python", cwd: "/home/user/work" });
  expect(await own.listCodeContexts()).toContainEqual(context);
  await own.runCode("x = 'default'");
  await own.runCode("x = 'own'; open('here', 'w').close()", { context });
  expect([(await own.runCode("x")).text, (await own.runCode("x", { context })).text]).toEqual(["default", "own"]);
  const shell = await own.createCodeContext({ language: "bash", cwd: "work" });
  expect((await own.runCode("ls", { context: shell })).logs.stdout).toEqual(["here\n"]);

  for (const each of [context, { id: "python" }]) {
    await own.restartCodeContext(each);
    expect(await own.runCode("x", { context: each })).toMatchObject({
      error: { name: "NameError" },
      executionCount: 1,
    });
  }
  await own.removeCodeContext(context);
  await expect(own.runCode("x", { context })).rejects.toThrow(NotFoundError);
});

test("a client that hangs up interrupts its cell, and the variables stay", async () => {
  const own = await sandboxForTest();
  await own.runCode("kept = 1");
  await expect(own.runCode("while True: pass", { timeoutMs: 300 })).rejects.toThrow(TimeoutError);
  expect((await own.runCode("kept", { timeoutMs: 10_000 })).text).toBe("1");
});
