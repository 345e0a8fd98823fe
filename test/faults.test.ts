import { describe, expect, onTestFinished, test } from "vitest";
import { tool } from "../src/index.ts";
import { expectUsable, files } from "./faults-support.ts";
import { marker, open, outputOf, processesWith, python, resultOf, runHost } from "./support.ts";

const block = (time) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, time);

/** A slow machine may use up a timeout before the program is under way. Then another space gets a longer one. */
async function timedOut(start, options = {}, isUnderWay = (run, _space) => run.stdout !== "") {
  for (let timeout = 150; ; timeout *= 3) {
    const space = await open({ files, ...options });
    const run = await start(space, timeout);
    if (timeout > 4000 || (await isUnderWay(run, space))) return { space, run, timeout };
    await space.close();
  }
}

describe("a timeout", () => {
  test.each([
    ["typescript", false, "console.log('so far'); for (;;) {}", true],
    ["typescript", false, "console.log('so far'); await new Promise(() => {})", true],
    ["typescript", true, "console.log('so far'); for (;;) {}", undefined],
    ["python", false, "print('so far')\nwhile True: pass", undefined],
    ["python", false, "import asyncio\nprint('so far')\nawait asyncio.sleep(99)", undefined],
    [
      "python",
      false,
      "import time\nonce = ['so far\\n']\nwhile True:\n    try: print(once.pop() if once else '', end=''); time.sleep(9)\n    except: pass",
      true,
    ],
    [
      "python",
      false,
      "import threading\ndef spin():\n    print('so far')\n    while True: pass\nt = threading.Thread(target=spin); t.start(); t.join()",
      true,
    ],
    ["python", true, "print('so far')\nwhile True: pass", undefined],
    ["bash", false, "echo so far; while :; do :; done", undefined],
  ])("stops %s (fresh: %s) %j", async (language, fresh, code, variablesLost) => {
    const { space, run, timeout } = await timedOut((space, timeout) => space.run(code, { language, fresh, timeout }));
    expect(run).toMatchObject({
      status: "timeout",
      exitCode: 124,
      stdout: "so far\n",
      error: { message: expect.stringContaining(`${timeout} ms`) },
    });
    expect(run.variablesLost).toBe(variablesLost);
    expect(run.error.message.includes("variables")).toBe(Boolean(variablesLost));
    // Nothing is left spinning: only this command's own processes are in the running state.
    const running =
      "cat /proc/[0-9]*/task/*/stat | grep -v -e '(cat)' -e '(grep)' -e '(bash)' | grep -c ') R ' || true";
    await expect.poll(() => outputOf(space, running)).toBe("0\n");
    await expectUsable(space);
    expect(await space.run("1", { language: language === "bash" ? "python" : language, fresh })).not.toHaveProperty(
      "variablesLost",
    );
  });

  test("keeps Python's variables, and says where it was", async () => {
    const code = "kept = 1\nimport time\nprint('so far'); time.sleep(99)";
    const { space, run } = await timedOut((space, timeout) => space.run(code, { ...python, timeout }));
    expect(run.error.line).toBe(3);
    expect(await resultOf(space, "kept", python)).toBe(1);
  });

  test.each([
    [
      "bash",
      (n) => `setsid sleep ${n} & (env -i sleep ${n} &) ; env -i setsid sleep ${n} & echo; sleep ${n}; touch late`,
    ],
    [
      "python",
      (n) =>
        `import subprocess\nsubprocess.Popen(["sleep", "${n}"], start_new_session=True)\nsubprocess.run("echo; sleep ${n}; touch late", shell=True)`,
    ],
    [
      "typescript",
      (n) => `Bun.spawn(["setsid", "sleep", "${n}"]); await Bun.$\`sh -c "echo; sleep ${n}; touch late"\``,
    ],
  ])("in %s ends the run's whole process tree, and no earlier run's", async (language, program) => {
    const [earlier, mine] = [marker(), marker()];
    const { space, run } = await timedOut(async (space, timeout) => {
      await space.shell(`sleep ${earlier} &`);
      return space.run(program(mine), { language, timeout });
    });
    expect(run).toMatchObject({ status: "timeout", stdout: "\n" });
    await expect.poll(() => processesWith(mine)).toEqual([]);
    expect(processesWith(earlier)).toHaveLength(1);
    expect(await space.files.list()).toEqual(["kept.txt"]);
  });

  test.each(["typescript", "python"])("aborts a tool that hangs, in %s, and other spaces go on", async (language) => {
    let signal;
    const hang = tool({
      execute: (_, context) => {
        signal = context.abortSignal;
        return new Promise(() => {});
      },
    });
    const other = await open();
    const start = async (space, timeout) =>
      (await Promise.all([space.run("hang()", { language, timeout }), resultOf(other, "1")]))[0];
    const { space, run } = await timedOut(start, { tools: { hang } }, () => signal);
    expect(run).toMatchObject({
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
    const first = space.run("a = 1");
    const controller = new AbortController();
    const [queued] = await Promise.all([space.run("a = 2", { signal: controller.signal }), controller.abort()]);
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
    await space.shell(`while kill -9 ${await resultOf(space, "a = 1; process.pid")}; do sleep 0.01; done`);
    expect(await space.run("typeof a")).toMatchObject({
      result: "undefined",
      variablesLost: true,
      stderr: expect.stringContaining("variables"),
    });
  });

  test.each(["kill -9 -1", "kill -9 $PPID; sleep 99", "kill -STOP -1; kill -USR1 1; sleep 99"])(
    "with its supervisor, by %j",
    async (command) => {
      const space = await open({ files });
      await space.run("a = 1");
      expect((await space.shell(command)).status).toBe("failed");
      expect(await space.run("typeof a")).toMatchObject({ result: "undefined", variablesLost: true });
      await expectUsable(space);
    },
  );

  test("with a supervisor that was stopped, and so confirms no timeout", async () => {
    const start = async (space, timeout) => {
      await space.run("a = 1");
      return space.shell("kill -STOP $PPID; : > stopped; sleep 99", { timeout });
    };
    const { space, run } = await timedOut(start, {}, async (_, space) =>
      (await space.files.list()).includes("stopped"),
    );
    expect(run.status).toBe("timeout");
    expect(await space.run("typeof a")).toMatchObject({ result: "undefined", variablesLost: true });
    await expectUsable(space);
  });
});

test("a supervisor is not given up because the host itself was blocked", async () => {
  const space = await open();
  await space.run("a = 1");
  const killing = (await space.spawn("sleep 99")).kill();
  block(1100);
  await killing;
  expect(await resultOf(space, "a")).toBe(1);
});

test("the run after a restart is not killed by it, even on a busy host", async () => {
  const space = await open();
  const busy = setInterval(() => block(20), 1);
  onTestFinished(() => clearInterval(busy));
  for (let round = 0; round < 4; round++) {
    await space.shell("kill -9 $PPID");
    expect(await outputOf(space, "sleep 0.1; echo hi")).toBe("hi\n");
  }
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

  test("does not pile up in the host", async () => {
    const { stdout } = await runHost(`
      const space = await createSpace();
      await space.shell("head -c 1M /dev/zero");
      const before = process.resourceUsage().maxRSS;
      const { exitCode } = await space.shell("head -c 300M /dev/zero");
      console.log(JSON.stringify([exitCode, (process.resourceUsage().maxRSS - before) / 1024]));`);
    const [exitCode, grownMib] = JSON.parse(stdout);
    expect(exitCode).toBe(0);
    // What waits for the collector.
    expect(grownMib).toBeLessThan(100);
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
    expect(
      await outputOf(space, `(until [ -e go ]; do sleep 0.01; done; echo more; exec sleep ${id}) & echo ready`),
    ).toBe("ready\n");
    await space.files.write("go", "");
    await expect.poll(() => processesWith(`sleep\0${id}`)).toHaveLength(1);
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
