import { describe, expect, onTestFinished, test } from "vitest";
import { tool } from "../src/index.ts";
import { marker, open, outputOf, processesWith, python, resultOf, sleep } from "./support.ts";

const files = { "kept.txt": "kept" };

async function expectUsable(space) {
  expect(await outputOf(space, "cat kept.txt | cat")).toBe("kept");
  expect(await resultOf(space, "1 + 1")).toBe(2);
  expect(await resultOf(space, "1 + 1", python)).toBe(2);
  expect(await space.files.read("kept.txt")).toBe("kept");
}

describe("a timeout", () => {
  test.each([
    ["typescript", false, "console.log('so far'); for (;;) {}", true],
    ["typescript", false, "console.log('so far'); await new Promise(() => {})", true],
    ["typescript", true, "console.log('so far'); for (;;) {}", undefined],
    ["python", false, "print('so far')\nwhile True: pass", undefined],
    ["python", false, "print('so far')\nimport asyncio\nawait asyncio.sleep(99)", undefined],
    ["python", false, "print('so far')\nimport time\nwhile True:\n    try: time.sleep(9)\n    except: pass", true],
    [
      "python",
      false,
      "print('so far')\nimport threading\nt = threading.Thread(target=exec, args=['while True: pass']); t.start(); t.join()",
      true,
    ],
    ["python", true, "print('so far')\nwhile True: pass", undefined],
    ["bash", false, "echo so far; while :; do :; done", undefined],
  ])("stops %s (fresh: %s) %j", async (language, fresh, code, variablesLost) => {
    const space = await open({ files });
    const run = await space.run(code, { language, fresh, timeout: 500 });
    expect(run).toMatchObject({
      status: "timeout",
      exitCode: 124,
      stdout: "so far\n",
      error: { message: expect.stringContaining("500 ms") },
    });
    expect(run.variablesLost).toBe(variablesLost);
    expect(run.error.message.includes("variables")).toBe(Boolean(variablesLost));
    // Nothing is left spinning: only this command's own processes are in the running state.
    expect(
      await outputOf(
        space,
        "sleep 0.1; cat /proc/[0-9]*/task/*/stat | grep -v -e '(cat)' -e '(grep)' -e '(bash)' | grep -c ') R ' || true",
      ),
    ).toBe("0\n");
    await expectUsable(space);
    expect(await space.run("1", { language: language === "bash" ? "python" : language, fresh })).not.toHaveProperty(
      "variablesLost",
    );
  });

  test("keeps Python's variables, and says where it was", async () => {
    const space = await open({ limits: { timeout: 300 } });
    expect((await space.run("kept = 1\nimport time\ntime.sleep(99)", python)).error.line).toBe(3);
    expect(await resultOf(space, "kept", python)).toBe(1);
  });

  test.each([
    ["bash", (n) => `setsid sleep ${n} & (env -i sleep ${n} &) ; env -i setsid sleep ${n} & sleep ${n}; touch late`],
    [
      "python",
      (n) =>
        `import subprocess\nsubprocess.Popen(["sleep", "${n}"], start_new_session=True)\nsubprocess.run("sleep ${n}; touch late", shell=True)`,
    ],
    ["typescript", (n) => `Bun.spawn(["setsid", "sleep", "${n}"]); await Bun.$\`sh -c "sleep ${n}; touch late"\``],
  ])("in %s ends the run's whole process tree, and no earlier run's", async (language, program) => {
    const space = await open();
    const [earlier, mine] = [marker(), marker()];
    await space.shell(`sleep ${earlier} &`);
    expect((await space.run(program(mine), { language, timeout: 500 })).status).toBe("timeout");
    await expect.poll(() => processesWith(mine)).toEqual([]);
    expect(processesWith(earlier)).toHaveLength(1);
    expect(await space.files.list()).toEqual([]);
  });

  test.each(["typescript", "python"])("aborts a tool that hangs, in %s, and other spaces go on", async (language) => {
    let signal;
    const hang = tool({
      execute: (_, context) => {
        signal = context.abortSignal;
        return new Promise(() => {});
      },
    });
    const [space, other] = [await open({ tools: { hang }, files }), await open()];
    const hanging = space.run("hang()", { language, timeout: 500 });
    expect(await resultOf(other, "1")).toBe(1);
    expect(await hanging).toMatchObject({
      status: "timeout",
      calls: [{ tool: "hang", ok: false }],
      error: { message: expect.stringContaining("the tool hang") },
    });
    expect(signal.aborted).toBe(true);
    await expectUsable(space);
  });
});

describe("cancelling", () => {
  test.each([
    ["typescript", "console.log('go'); for (;;) {}"],
    ["python", "print('go')\nwhile True: pass"],
    ["bash", "echo go; sleep 99"],
  ])("stops %s", async (language, code) => {
    const space = await open({ files });
    const controller = new AbortController();
    const run = await space.run(code, { language, signal: controller.signal, onStdout: () => controller.abort() });
    expect(run).toMatchObject({ status: "cancelled", exitCode: 130 });
    await expectUsable(space);
  });

  test("a run that has not begun runs nothing and harms nothing", async () => {
    const space = await open();
    const first = space.run("await Bun.sleep(200); a = 1");
    const queued = await space.run("a = 2", { signal: AbortSignal.timeout(20) });
    const aborted = await space.shell("touch ran", { signal: AbortSignal.abort() });
    expect([queued.status, aborted.status, (await first).status]).toEqual(["cancelled", "cancelled", "completed"]);
    expect([await resultOf(space, "a"), await space.files.list()]).toEqual([1, []]);
  });

  test("closing the space cancels its runs and ends its processes", async () => {
    const space = await open();
    const id = marker();
    const runs = [
      space.run("for (;;) {}"),
      space.run("1"),
      space.run("while True: pass", python),
      space.shell(`sleep ${id}`),
    ];
    await expect.poll(() => processesWith(id)).not.toEqual([]);
    await space.close();
    expect(processesWith(id)).toEqual([]);
    expect((await Promise.all(runs)).map(({ status }) => status)).toEqual(Array(4).fill("cancelled"));
    const uses = await Promise.allSettled([space.run("1"), space.shell("true"), space.files.list(), space.apply([])]);
    expect(uses.map(({ reason }) => reason?.code)).toEqual(Array(4).fill("space_closed"));
  });

  test("a listener that throws fails its run alone", async () => {
    const space = await open({ files });
    const onStdout = () => {
      throw new Error("mine");
    };
    expect((await space.shell("echo a; sleep 9", { onStdout })).error.message).toBe("onStdout threw: mine");
    await expectUsable(space);
  });
});

describe("a killed kernel", () => {
  test.each([
    ["typescript", "console.log('so far'); process.kill(process.pid, 'SIGKILL')", "SIGKILL"],
    ["python", "print('so far')\nimport ctypes; ctypes.string_at(0)", "SIGSEGV"],
  ])("in %s is reported with what was lost", async (language, code, signal) => {
    const space = await open({ files });
    const run = await space.run(code, { language });
    expect(run).toMatchObject({ status: "failed", stdout: "so far\n", variablesLost: true });
    expect(run.error.message).toMatch(new RegExp(`${signal}.*variables`));
    await expectUsable(space);
  });

  test("between runs is reported by the next", async () => {
    const space = await open();
    await space.shell(`kill -9 ${await resultOf(space, "a = 1; process.pid")}; sleep 0.05`);
    expect(await space.run("typeof a")).toMatchObject({
      result: "undefined",
      variablesLost: true,
      stderr: expect.stringContaining("variables"),
    });
  });

  test.each([
    "kill -9 -1",
    "kill -9 $PPID; sleep 9",
    "kill -STOP $PPID; sleep 9",
    "kill -STOP -1; kill -USR1 1; sleep 9",
  ])("with its supervisor, by %j", async (command) => {
    const space = await open({ files });
    await space.run("a = 1");
    expect((await space.shell(command, { timeout: 300 })).status).toMatch(/failed|timeout/);
    expect(await space.run("typeof a")).toMatchObject({ result: "undefined", variablesLost: true });
    await expectUsable(space);
  });
});

test("the run after a restart is not killed by it, even on a busy host", async () => {
  const space = await open();
  const busy = setInterval(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20), 1);
  onTestFinished(() => clearInterval(busy));
  for (let round = 0; round < 4; round++) {
    await space.shell("kill -9 $PPID");
    expect(await outputOf(space, "sleep 0.1; echo hi")).toBe("hi\n");
  }
});

describe("a limit", () => {
  test.each([
    [
      "typescript",
      "console.log('so far'); const all = []; for (let i = 0; i < 100; i++) all.push(Buffer.alloc(2 ** 23, 1)); 1",
    ],
    ["python", "print('so far')\nall = [b'x' * 2**23 for _ in range(100)]"],
    [
      "python",
      "print('so far')\nimport ctypes, threading, time\nthreading.Timer(0.05, lambda: (b'x' * 2**29, time.sleep(5))).start()\nctypes.CDLL(None).pthread_exit(0)",
    ],
    ["bash", "echo so far; python3 -c \"all = [b'x' * 2**23 for _ in range(100)]\""],
    [
      "bash",
      "echo so far; for n in 1 2 3 4 5 6; do python3 -c \"import time; x = b'x' * 2**26; time.sleep(1)\" & pids+=($!); done; for p in ${pids[@]}; do wait $p || exit; done",
    ],
  ])("on memory stops a hog in %s (%#)", async (language, code) => {
    const space = await open({ files, limits: { memoryMb: 128 } });
    expect(await space.run(code, { language })).toMatchObject({
      status: "failed",
      stdout: "so far\n",
      error: { name: "MemoryLimitError", message: expect.stringContaining("128 MB") },
    });
    await expectUsable(space);
  });

  test("on memory leaves room for files, and counts shared pages once", async () => {
    const space = await open({ limits: { memoryMb: 128, diskMb: 400 } });
    await outputOf(space, "head -c 300M /dev/zero > big");
    const code =
      "import os, time\nx = b'x' * 2**26\nfor _ in range(4):\n    if os.fork() == 0:\n        time.sleep(0.3); os._exit(0)\n[os.wait()[1] for _ in range(4)]";
    expect(await resultOf(space, code, python)).toEqual([0, 0, 0, 0]);
  });

  test.each([
    ["bash", "echo so far; for n in {1..300}; do sleep 20 & done; wait"],
    ["bash", "echo so far; f() { if (($1 < 10)); then f $(($1 + 1)) | f $(($1 + 1)) & sleep 20; fi; }; f 0 &"],
    [
      "python",
      "print('so far')\nimport os, time\nfor _ in range(300):\n    if os.fork() == 0:\n        time.sleep(20); os._exit(0)",
    ],
    ["python", "print('so far')\nimport subprocess\nall = [subprocess.Popen(['sleep', '20']) for _ in range(300)]"],
    ["typescript", "console.log('so far'); for (let i = 0; i < 300; i++) Bun.spawn(['sleep', '20'])"],
  ])("on processes stops a storm in %s (%#)", async (language, code) => {
    const space = await open({ files, limits: { processes: 64 } });
    expect(await space.run(code, { language })).toMatchObject({
      status: "failed",
      stdout: "so far\n",
      error: { message: expect.stringContaining("limits.processes") },
    });
    await expectUsable(space);
  });

  test.each([
    ["typescript", "await Bun.write('big', Buffer.alloc(2 ** 24))"],
    ["python", "open('/tmp/big', 'wb').write(bytes(2**24))"],
    ["bash", "head -c 16M /dev/zero > /dev/shm/big"],
  ])("on disk stops %s, and another space still writes", async (language, code) => {
    const space = await open({ files, limits: { diskMb: 8 } });
    expect((await space.run(code, { language })).error.message).toMatch(/disk is full: its limit is 8 MB/);
    await expectUsable(space);
    await outputOf(await open({ limits: { diskMb: 8 } }), "head -c 7M /dev/zero > big");
  });

  test("on disk also bounds the number of files", async () => {
    const space = await open({ files, limits: { diskMb: 8 } });
    expect((await space.run("for n in range(500_000): open(f'f{n}', 'w').close()", python)).error.message).toContain(
      "too many files",
    );
    await outputOf(space, "find . -name 'f*' -delete");
    await expectUsable(space);
  });

  test("on CPU holds two spinning processes to one core's time", async () => {
    const space = await open({ limits: { cpus: 1 } });
    const spin = "timeout 1 sh -c 'while :; do :; done'";
    const { stderr } = await space.shell(`TIMEFORMAT='%R %U %S'; time (${spin} & ${spin}; wait)`);
    const [real, user, system] = stderr.split(" ").map(Number);
    expect((user + system) / real).toBeLessThan(1.25);
  });
});

describe("output", () => {
  test("past the limit keeps its head and tail, and says what was cut", async () => {
    const space = await open({ files, limits: { outputBytes: 1000 } });
    let streamed = "";
    const flood = space.shell("echo start; yes | head -c 100000000; echo 'FAILED: disk'; exit 3", {
      onStdout: (text) => (streamed += text),
    });
    expect(await space.files.read("kept.txt")).toBe("kept");
    const run = await flood;
    expect(run.exitCode).toBe(3);
    expect(run.stdout).toMatch(/^start\n[y\n]+\[\.\.\. 99999019 bytes of output were cut .*\]\n[y\n]+FAILED: disk\n$/);
    expect(streamed).toBe(run.stdout);
  });

  test("a character that is written a byte at a time stays one", async () => {
    const pieces = [];
    const run = await (await open()).shell("printf '\\xe2'; sleep 0.02; printf '\\x98'; sleep 0.02; printf '\\x83'", {
      onStdout: (text) => pieces.push(text),
    });
    expect([run.stdout, pieces]).toEqual(["☃", ["☃"]]);
  });

  test("a background process that holds it does not hold the run, lives on, and ends with the space", async () => {
    const space = await open();
    const id = marker();
    expect(await outputOf(space, `(sleep 0.3; echo more; touch wrote; exec sleep ${id}) & echo ready`)).toBe("ready\n");
    await sleep(500);
    expect([await space.files.list(), processesWith(id).length]).toEqual([["wrote"], 1]);
    await space.close();
    expect(processesWith(id)).toEqual([]);
  });
});

test.each([
  ["typescript", (n) => [`console.log(${n})`, `console.error(${n})`, "0"]],
  ["python", (n) => [`print(${n})`, `import sys; print(${n}, file=sys.stderr)`, "0"]],
])("in %s, each of many runs gets exactly its own output", async (language, programs) => {
  const space = await open();
  for (let n = 0; n < 900; n++) {
    const kind = (n * 7 + (n >> 2)) % 3;
    const { stdout, stderr } = await space.run(programs(n)[kind], { language, fresh: n % 10 === 0 });
    expect([stdout, stderr]).toEqual([0, 1].map((stream) => (stream === kind ? `${n}\n` : "")));
  }
});
