import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createSpaces, tool } from "../src/index.ts";
import { folder, marker, open, outputOf, PYTHON, processesWith, python, resultOf, runHost, sleep } from "./support.ts";

const until = (check) => vi.waitFor(check, { timeout: 10_000, interval: 10 });
const digest = (bytes) => createHash("sha256").update(bytes).digest("hex");
const portOf = (url) => Number(new URL(url).port);

/** A process, and a way to wait until it has printed something. */
async function watch(space, command, options) {
  let text = "";
  const child = await space.spawn(command, { ...options, onStdout: (piece) => (text += piece) });
  return { child, sees: (pattern) => until(() => expect(text).toMatch(pattern)) };
}

async function stored(options) {
  const spaces = createSpaces({ python: PYTHON, data: folder({ owner: process.getuid() }), pool: 0 });
  onTestFinished(() => spaces.close());
  return spaces.create(options);
}

describe("spawn", () => {
  test("takes input until end(), outlasts the space's timeout, and is a run", async () => {
    const space = await open({ limits: { timeout: 100 } });
    const { child, sees } = await watch(space, 'echo "$$ $PWD $A"; cat; exit 3', {
      cwd: "/tmp",
      env: { A: "a" },
      stdin: "one ",
    });
    await child.write("two");
    await sees("one two");
    await sleep(200);
    expect(await space.getRun(child.id)).toMatchObject({ status: "running" });
    expect(await space.processes()).toEqual([child]);
    await child.end();
    const stdout = `${child.pid} /tmp a\none two`;
    expect(await child.wait()).toMatchObject({ id: child.id, status: "failed", exitCode: 3, stdout });
    expect(await space.processes()).toEqual([]);
    expect(await space.history()).toMatchObject([{ type: "run", runId: child.id, exitCode: 3 }]);
    await expect(child.write("late")).rejects.toThrow("has ended");
  });

  test("carries bytes both ways uncut, while its Run is cut", async () => {
    const space = await open({ limits: { outputBytes: 1000 } });
    const [sent, pieces] = [randomBytes(5_000_000), []];
    const child = await space.spawn(["cat"]);
    child.listen({ onData: (bytes) => pieces.push(bytes) });
    child.write(sent.subarray(0, 10));
    child.write(sent.subarray(10));
    child.end();
    expect((await child.wait()).stdout).toContain("were cut here");
    expect(digest(Buffer.concat(pieces))).toBe(digest(sent));
  });

  test("a write waits for a reader, and holds up nothing else", async () => {
    const space = await open();
    const child = await space.spawn("until [ -e go ]; do sleep 0.01; done; wc -c");
    const written = vi.fn();
    child.write(Buffer.alloc(2_000_000)).then(written);
    expect(await outputOf(space, "sleep 0.1; echo fine")).toBe("fine\n");
    expect(written).not.toHaveBeenCalled();
    await space.files.write("go", "");
    await child.end();
    expect((await child.wait()).stdout).toBe("2000000\n");
  });

  test("a list stays a list, and a listener added at once misses nothing", async () => {
    const child = await (await open()).spawn(["printf", "%s|", "a b", "$HOME", "it's", "", "*", "; id"]);
    let text = "";
    child.listen({ onStdout: (piece) => (text += piece) });
    await child.wait();
    expect(text).toBe("a b|$HOME|it's||*|; id|");
  });

  test("kill, cancel, a signal and a timeout each end its whole tree, and no other", async () => {
    const space = await open();
    const bystander = await space.spawn("cat");
    const controller = new AbortController();
    for (const [options, stop, expected] of [
      [{}, (child) => child.kill(), { status: "failed", exitCode: 137 }],
      [{}, (child) => child.kill("SIGTERM"), { status: "failed", exitCode: 143 }],
      [{}, (child) => space.cancel(child.id), { status: "cancelled" }],
      [{ signal: controller.signal }, () => controller.abort(), { status: "cancelled" }],
      [{ timeout: 700 }, () => {}, { status: "timeout" }],
    ]) {
      const mark = marker();
      const child = await space.spawn("setsid sleep $M & env -i sleep $M & wait", { ...options, env: { M: mark } });
      await until(() => expect(processesWith(mark)).toHaveLength(2));
      await stop(child);
      expect(await child.wait()).toMatchObject(expected);
      expect(child.signal).toBe(expected.exitCode === 143 ? "SIGTERM" : "SIGKILL");
      await until(() => expect(processesWith(mark)).toEqual([]));
    }
    expect(await space.processes()).toEqual([bystander]);
  });

  test("has a terminal with job control, Ctrl-C and a size, and no TIOCSTI", async () => {
    const space = await open();
    const { child, sees } = await watch(space, ["bash", "--norc", "-i"], { pty: { cols: 91, rows: 17 } });
    await child.write("stty size </dev/tty\n");
    await sees("17 91");
    await child.resize({ cols: 120, rows: 40 });
    await child.write("stty size; sh -c 'echo on$((1+1)); exec sleep 100'\n");
    await sees(/40 120\s+on2/);
    await child.write("\x1a");
    await sees("Stopped");
    // Ending another run stops and continues the space's processes.
    await space.shell("sleep 5", { timeout: 20 });
    await child.write("echo state:$(cut -d' ' -f3 /proc/$(jobs -p)/stat); fg\n");
    await sees(/state:T\s+sh -c/);
    for (let round = 0; round < 10; round++) await space.shell("sleep 5", { timeout: 20 });
    await child.write("\x03");
    await child.write("echo code:$?; python3 -c 'import fcntl; fcntl.ioctl(0, 0x5412, b\"x\")'\n");
    await sees(/code:130[\s\S]*Operation not permitted/);
    await child.write("seq 30000; exit 7\n");
    expect(await child.wait()).toMatchObject({ exitCode: 7, stdout: expect.stringContaining("29999\r\n30000\r\n") });
  });

  test("masks personal data that is split between writes, as bytes too", async () => {
    const command = "printf ada@exam; sleep 0.05; echo ple.com";
    for (const [options, expected] of [
      [{ pii: "output" }, "[EMAIL_1]\n"],
      [{}, "ada@example.com\n"],
    ]) {
      const pieces = [];
      const child = await (await open(options)).spawn(command, { onData: (bytes) => pieces.push(bytes) });
      expect([(await child.wait()).stdout, Buffer.concat(pieces).toString()]).toEqual([expected, expected]);
    }
  });

  test("its tool calls wait for approval", async () => {
    const pay = tool({ description: "Pays.", needsApproval: true, execute: () => "paid" });
    const space = await open({ tools: { pay } });
    const child = await space.spawn("tool pay");
    const waiting = await child.wait();
    expect(waiting).toMatchObject({ status: "waiting", approvals: [{ runId: child.id }] });
    expect((await child.wait()).status).toBe("waiting");
    await space.resume(child.id, { [waiting.approvals[0].id]: true });
    expect(await child.ended).toMatchObject({
      stdout: expect.stringContaining("paid"),
      calls: [{ tool: "pay", ok: true }],
    });
  });

  test("takes no other run's requests or notices", async () => {
    const site = createServer((_, response) => response.end("ok")).listen(0, "127.0.0.1");
    onTestFinished(() => void site.close());
    await once(site, "listening");
    const host = `127.0.0.1:${site.address().port}`;
    const space = await stored({ policy: { network: { allow: [host] } } });
    await space.run("const kept = 1");
    await space.sleep();
    const child = await space.spawn("cat");
    const run = await space.run(`await (await fetch("http://${host}")).text()`);
    expect(run).toMatchObject({ result: "ok", variablesLost: true });
    expect((await space.history()).filter(({ type }) => type === "request")).toMatchObject([{ runId: run.id }]);
    await child.end();
    expect(await child.wait()).toMatchObject({ status: "completed", stderr: "" });
  });

  test("keeps its space awake, and ends when that sleeps or closes", async () => {
    const space = await stored({ sleepAfter: 100 });
    const child = await space.spawn("cat");
    await sleep(400);
    await child.write("still here");
    await space.sleep();
    expect((await child.wait()).status).toBe("interrupted");
    const next = await space.spawn("cat");
    await space.close();
    expect((await next.wait()).status).toBe("cancelled");
  });

  test("keeps the host process alive only while it is waited for", async () => {
    const { code, stdout } = await runHost(`const space = await createSpace();
      await space.spawn("sleep 1000", { timeout: 1e6 });
      await space.expose(8000);
      console.log((await (await space.spawn("sleep 0.3; echo done")).wait()).stdout);`);
    expect({ code, stdout }).toEqual({ code: 0, stdout: "done\n\n" });
  });

  test("is held to the memory limit, also as the first thing that a space runs", async () => {
    const hog = ["python3", "-c", "held = b'a' * 150 * 2**20; input()"];
    const child = await (await open({ limits: { memoryMb: 100 } })).spawn(hog);
    expect((await child.wait()).error).toMatchObject({ name: "MemoryLimitError" });
    const control = await (await open()).spawn(hog, { stdin: "\n" });
    expect((await control.wait()).status).toBe("completed");
  });

  test("refuses bad input, and more than 64", async () => {
    const space = await open();
    await expect(space.spawn("cat", { cwd: "nowhere" })).rejects.toThrow('The cwd "nowhere"');
    await expect(space.spawn([])).rejects.toThrow("a program and its arguments");
    await expect(space.spawn("cat", { signal: AbortSignal.abort() })).rejects.toMatchObject({ name: "AbortError" });
    const [first] = await Promise.all(Array.from({ length: 64 }, () => space.spawn("cat")));
    await expect(space.spawn("cat")).rejects.toThrow("at most 64");
    await expect(first.kill("SIGNOPE")).rejects.toMatchObject({ code: "invalid_options" });
    await expect(first.resize({ cols: 1, rows: 1 })).rejects.toThrow("no terminal");
    await first.kill();
    await space.spawn("cat");
  });
});

describe("expose", () => {
  /** It echoes until the client has finished, and then says goodbye. */
  const echo = (host, port) => [
    "python3",
    "-c",
    `import socket, threading
def serve(client):
    with client:
        while data := client.recv(65536): client.sendall(data)
        client.sendall(b"bye")
server = socket.create_server(("${host}", ${port}), family=${host === "::1" ? 10 : 2})
while True: threading.Thread(target=serve, args=server.accept()[:1]).start()`,
  ];

  test("reaches a server that is still starting, and streams its answer", async () => {
    const space = await open();
    const serve =
      'Bun.serve({ port: 3000, fetch: () => new Response(new ReadableStream({ start: (c) => c.enqueue("first") })) })';
    await space.spawn(["bun", "-e", serve]);
    const url = await space.expose(3000);
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
    expect(await space.expose(3000)).toBe(url);
    const reader = (await fetch(url)).body.getReader();
    expect(Buffer.from((await reader.read()).value).toString()).toBe("first");
    await space.close();
    await expect(reader.read()).rejects.toThrow();
    await expect(fetch(url)).rejects.toThrow();
  });

  test.each(["127.0.0.1", "::1", "0.0.0.0"])("carries any bytes to %s, and each side's end", async (host) => {
    const space = await open();
    await space.spawn(echo(host, 5000));
    const sent = randomBytes(8_000_000);
    const client = connect(portOf(await space.expose(5000)), "127.0.0.1").end(sent);
    const pieces = [];
    await once(
      client.on("data", (piece) => pieces.push(piece)),
      "close",
    );
    expect(digest(Buffer.concat(pieces))).toBe(digest(Buffer.concat([sent, Buffer.from("bye")])));
  });

  test("a client that does not read is not read from", async () => {
    const space = await open();
    await space.spawn(echo("127.0.0.1", 5000));
    const stream = await space.connect(5000);
    const written = vi.fn();
    stream.write(Buffer.alloc(64_000_000), written);
    await outputOf(space, "sleep 0.5");
    expect(written).not.toHaveBeenCalled();
    stream.on("data", () => {});
    await until(() => expect(written).toHaveBeenCalled());
  });

  test("says when nothing listens", async () => {
    const space = await open();
    const response = await fetch(await space.expose(4000));
    expect([response.status, await response.text()]).toEqual([
      502,
      expect.stringContaining("Nothing listens on port 4000"),
    ]);
    await expect(space.connect(4000)).rejects.toMatchObject({ code: "source_unavailable" });
    await expect(space.expose(70_000)).rejects.toMatchObject({ code: "invalid_options" });
  });

  test("bounds its connections, and frees those that close", async () => {
    const space = await open();
    const hold =
      "import socket; s = socket.create_server(('', 5000), backlog=999); kept = [s.accept() for _ in range(999)]";
    await space.spawn(["python3", "-c", hold]);
    (await space.connect(5000)).destroy();
    for (const _ of [1, 2]) {
      await sleep(20);
      const streams = await Promise.all(Array.from({ length: 256 }, () => space.connect(5000)));
      await expect(space.connect(5000)).rejects.toThrow("at most 256");
      await Promise.all(streams.map((stream) => once(stream.destroy(), "close")));
    }
  });

  test("a URL outlasts a sleep, and a connection does not", async () => {
    const space = await stored();
    const url = await space.expose(5000);
    await space.spawn(echo("127.0.0.1", 5000));
    const stream = await space.connect(5000);
    stream.write("unread");
    await once(stream, "readable");
    await space.sleep();
    expect(stream.destroyed).toBe(true);
    await space.spawn("python3 -m http.server 5000");
    expect((await fetch(url)).status).toBe(200);
  });
});

describe.each([
  ["typescript", "globalThis.x ?? 'none'", "process.cwd()", "[process.env.A, process.env.B ?? null]"],
  ["python", "globals().get('x', 'none')", "import os; os.getcwd()", "import os; [os.getenv('A'), os.getenv('B')]"],
])("contexts in %s", (language, readX, readCwd, readEnv) => {
  test("keep variables and folders apart, until reset or removed", async () => {
    const space = await open();
    const run = (code, context) => resultOf(space, code, { language, context });
    await space.contexts.create("b", { language, cwd: "new/folder" });
    for (const [value, context] of [undefined, "a", "b"].entries()) await run(`x = ${value}`, context);
    expect([await run(readX), await run(readX, "a"), await run(readX, "b")]).toEqual([0, 1, 2]);
    expect(await space.contexts.reset("b")).toBe(true);
    expect(await space.run(readX, { language, context: "b" })).toMatchObject({ result: "none", stderr: "" });
    expect([await run(readCwd, "a"), await run(readCwd, "b")]).toEqual(["/workspace", "/workspace/new/folder"]);
    expect([await space.contexts.remove("a"), await space.contexts.remove("a")]).toEqual([true, false]);
    expect(await space.contexts.list()).toEqual([{ name: "b", language, cwd: "/workspace/new/folder" }]);
    expect([await run(readX), await run(readX, "a")]).toEqual([0, "none"]);
  });

  test("env lasts for one run", async () => {
    const space = await open({ env: { A: "space" } });
    for (const fresh of [false, true]) {
      expect(await resultOf(space, readEnv, { language, fresh, env: { A: "run", B: "b" } })).toEqual(["run", "b"]);
      expect(await resultOf(space, readEnv, { language, fresh })).toEqual(["space", null]);
    }
  });
});

test("contexts run side by side, are bounded, and a reset ends a run", async () => {
  const space = await open();
  let hasBegun = false;
  const stuck = space.run("print(1)\nwhile True: pass", { ...python, context: "0", onStdout: () => (hasBegun = true) });
  await until(() => expect(hasBegun).toBe(true));
  for (let name = 1; name < 16; name++) expect(await resultOf(space, `${name}`, { context: `${name}` })).toBe(name);
  await expect(space.run("1", { context: "more" })).rejects.toThrow("at most 16");
  await expect(space.run("1", { context: "1", fresh: true })).rejects.toMatchObject({ code: "invalid_options" });
  await space.contexts.reset("0");
  expect(await stuck).toMatchObject({ status: "failed", variablesLost: true });
});
