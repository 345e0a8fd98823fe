// What can happen to a space, each with what the docs promise of it. `it` is the space's story, from main.mjs.
import { deepStrictEqual as equal, match, ok, rejects } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "agent-spaces";
import { allPids, lineOf, readProc } from "./census.mjs";
import { KEY } from "./server.mjs";

/** The same programs in each language. */
export const PROGRAMS = {
  typescript: {
    print: (text) => `console.log("${text}")`,
    act: (tool, how) => `console.log(JSON.stringify(${tool}({ how: "${how}" })))`,
    shell: (command) => `await Bun.spawn(["bash", "-c", ${JSON.stringify(command)}], { stdout: "inherit" }).exited`,
    get: (url) => `console.log(await (await fetch("${url}")).text())`,
    wait: "await Bun.sleep(1e6)",
    spin: "for (;;);",
    die: "process.kill(process.pid, 9)",
    hog: "for (const all = []; ; ) all.push(Buffer.alloc(2 ** 22, 1))",
  },
  python: {
    print: (text) => `print("${text}")`,
    act: (tool, how) => `print('"' + ${tool}(how="${how}") + '"')`,
    shell: (command) => `import os; os.system(${JSON.stringify(command)})`,
    get: (url) => `import urllib.request; print(urllib.request.urlopen("${url}").read().decode())`,
    wait: "import time; time.sleep(1e3)",
    spin: "while True: pass",
    die: "import os; os.kill(os.getpid(), 9)",
    hog: "all = [b'x' * 2**22 for _ in range(10**6)]",
  },
  bash: {
    print: (text) => `echo ${text}`,
    act: (tool, how) => `tool ${tool} '{"how": "${how}"}'`,
    shell: (command) => command,
    get: (url) => `curl -s ${url}; echo`,
    wait: "sleep 1000",
    spin: "while :; do :; done",
    die: "kill -9 $$",
    hog: "tail /dev/zero",
  },
};

function has(run, expected) {
  const actual = Object.fromEntries(Object.keys(expected).map((key) => [key, run[key]]));
  equal(actual, expected, `Expected ${JSON.stringify(expected)}, and got ${JSON.stringify(run)}`);
  return run;
}

const COMPLETED = { status: "completed", exitCode: 0 };
const TIMED_OUT = { status: "timeout", exitCode: 124 };
const CANCELLED = { status: "cancelled", exitCode: 130 };
export const GONE = { code: /^space_(?:closed|not_found|failed)$/ };

/** The story's deadline ends a wait that is in vain. */
async function until(check) {
  for (;;) {
    const found = await check();
    if (found) return found;
    await sleep(20);
  }
}

/** It still runs code, and has its files. */
async function goesOn(it, expected = {}) {
  has(await it.run(it.program.print(it.word)), { ...COMPLETED, stdout: `${it.word}\n`, ...expected });
  if (it.hasFiles) equal(await it.space.files.read("kept"), it.word);
}

/** A program that does not end, in one of three ways. */
const endless = (it) => it.pick([it.program.wait, it.program.spin, it.act("hang")]);

/** What a run gives that meets the end of its space, which can come before its own start. */
const cutShort = (running, expected) =>
  running.then(
    (run) => has(run, expected),
    (error) => match(String(error.code), GONE.code, error),
  );

async function waitsForApproval(it) {
  const run = has(await it.run(it.act("ask")), { status: "waiting", exitCode: null });
  equal(run.approvals.length, 1);
  return run;
}

/** With its files in memory the space has ended. In a data folder it starts again. */
async function losesItsSandbox(it, running, cause) {
  match(has(await running, { status: "failed" }).error.message, cause);
  if (it.door.hasData) return goesOn(it, { variablesLost: true });
  await rejects(it.run(it.program.print(1)), { code: "space_failed" });
}

const isSdk = (door) => door.name !== "http";

/**
 * `weight` is how often it is drawn, and `fits` says through which doors. `options` are added to the space's, and
 * `calls` are those that its tool must have had.
 */
export const EPISODES = {
  "a tool answers": {
    weight: 8,
    calls: ["well"],
    async play(it) {
      const { calls } = has(await it.run(it.act("well")), { ...COMPLETED, stdout: '"did well"\n' });
      has(calls[0], { tool: it.door.tool, ok: true });
    },
  },
  "a tool fails": {
    weight: 8,
    calls: ["fail"],
    async play(it) {
      const { error, stderr, calls } = has(await it.run(it.act("fail")), { status: "failed", exitCode: 1 });
      match(error.message + stderr, /out of order/);
      has(calls[0], { ok: false });
      await goesOn(it, { variablesLost: undefined });
    },
  },
  "a run times out": {
    weight: 12,
    async play(it) {
      has(await it.run(endless(it), { timeout: 1 + it.upTo(150) }), TIMED_OUT);
      await goesOn(it);
    },
  },
  "a run is cancelled at any moment": {
    weight: 8,
    fits: isSdk,
    async play(it) {
      has(await it.run(endless(it), { signal: AbortSignal.timeout(it.upTo(100)) }), CANCELLED);
      await goesOn(it);
    },
  },
  "a run is cancelled while its tool hangs": {
    weight: 4,
    fits: isSdk,
    calls: ["hang"],
    async play(it) {
      let id;
      const running = it.run(it.act("hang"), { onStart: (given) => (id = given) });
      await until(() => id && it.calls.length > 0);
      has(await it.space.cancel(id), CANCELLED);
      has(has(await running, CANCELLED).calls[0], { ok: false });
    },
  },
  "a kernel is killed": {
    weight: 8,
    async play(it) {
      const variablesLost = (it.language !== "bash" && !it.fresh) || undefined;
      const run = await it.run(`${it.program.print("so far")}\n${it.program.die}`);
      has(run, { status: "failed", exitCode: 137, stdout: "so far\n", variablesLost });
      await goesOn(it, { variablesLost: undefined });
    },
  },
  "the supervisor is killed": {
    weight: 6,
    async play(it) {
      const run = await it.run(it.program.shell("kill -9 -1; sleep 1000"));
      has(has(run, { status: "failed", exitCode: 137 }).error, { name: "KilledError" });
      await goesOn(it);
    },
  },
  "the supervisor is stopped": {
    weight: 1,
    fits: isSdk,
    async play(it) {
      const stop = `kill -STOP $(grep -l 'supervisor[.]cjs' /proc/[0-9]*/cmdline | cut -d/ -f3); sleep 1000`;
      has(await it.run(it.program.shell(stop), { timeout: 500 }), TIMED_OUT);
      await goesOn(it);
    },
  },
  "a program takes too much memory": {
    weight: 0.5,
    options: () => ({ limits: { memoryMb: 128 } }),
    async play(it) {
      has(has(await it.run(it.program.hog), { status: "failed" }).error, { name: "MemoryLimitError" });
      await goesOn(it);
    },
  },
  "the sandbox is killed from outside": {
    weight: 1,
    async play(it) {
      const mark = `1000.${process.pid}0${it.number}`;
      const running = it.run(it.program.shell(`sleep ${mark}`));
      const line = lineOf(await until(() => allPids().find((pid) => readProc(pid, "cmdline") === `sleep\0${mark}\0`)));
      ok(line.includes(it.door.pid));
      // Bubblewrap, or the sandbox's process 1.
      process.kill(line[line.indexOf(it.door.pid) - it.pick([1, 2])], "SIGKILL");
      await losesItsSandbox(it, running, /sandbox was killed/);
    },
  },
  "a program breaks the protocol": {
    weight: 1,
    async play(it) {
      const code = `import socket, time; s = socket.socket(1); s.connect("/opt/space/host.sock"); s.send(b"x" * 99); time.sleep(1e3)`;
      await losesItsSandbox(it, it.space.run(code, { language: "python" }), /broke the protocol/);
    },
  },
  "the space is closed in mid-run": {
    weight: 12,
    async play(it) {
      const ends = [cutShort(it.run(endless(it)), CANCELLED)];
      if (it.pick([true, false])) ends.push(cutShort(it.space.run("sleep 1000", { language: "bash" }), CANCELLED));
      await Promise.all([...ends, sleep(it.upTo(100)).then(it.close)]);
    },
  },
  "the space is closed with all kinds of work open": {
    weight: 3,
    fits: isSdk,
    async play({ space, close, upTo }) {
      const [process, watch] = await Promise.all([space.spawn("setsid sleep 1000 & cat"), space.files.watch()]);
      await space.expose(8000);
      const writing = space.files.write("big", new Uint8Array(2 ** 21)).catch(({ code }) => match(code, GONE.code));
      const watching = (async () => {
        for await (const event of watch) ok(event.path.startsWith("/workspace/"));
      })();
      await Promise.all([cutShort(process.wait(), CANCELLED), writing, watching, sleep(upTo(20)).then(close)]);
    },
  },
  "the space expires in mid-run": {
    weight: 2,
    async play(it) {
      await Promise.all([cutShort(it.run(endless(it)), CANCELLED), it.space.expireAfter(1 + it.upTo(150))]);
      it.close = () => {};
    },
  },
  "the space is put to sleep in mid-run": {
    weight: 2,
    fits: (door) => door.hasData && isSdk(door),
    async play(it) {
      const running = it.run(it.act("hang"));
      await until(() => it.calls.length > 0);
      await it.space.sleep();
      has(await running, { status: "interrupted" });
      await goesOn(it, { variablesLost: true });
    },
  },
  "an approval is given": {
    weight: 2,
    calls: ["ask"],
    async play(it) {
      const { id, approvals } = await waitsForApproval(it);
      has(await it.space.resume(id, { [approvals[0].id]: true }), { ...COMPLETED, stdout: '"did ask"\n' });
    },
  },
  "an approval is never answered": {
    weight: 6,
    calls: [],
    async play(it) {
      const { id } = await waitsForApproval(it);
      if (it.door.hasData && it.pick([true, false])) await it.space.sleep();
      if (it.pick([true, false])) return;
      has(await it.space.cancel(id), CANCELLED);
      equal(await it.space.approvals(), []);
    },
  },
  "an approval expires": {
    weight: 3,
    fits: isSdk,
    calls: [],
    options: (it) => ({ limits: { approvalTimeout: 1 + it.upTo(400) }, onApproval: () => new Promise(() => {}) }),
    async play(it) {
      has(has(await it.run(it.act("ask")), { status: "failed" }).calls[0], { ok: false });
      equal(await it.space.approvals(), []);
    },
  },
  "a download completes, or never does": {
    weight: 3,
    options: (it) => ({ policy: { network: { allow: [it.origin] } } }),
    async play(it) {
      const download = (path, options) => it.run(it.program.get(`http://${it.origin}/${path}`), options);
      has(await download(it.word), { ...COMPLETED, stdout: `/${it.word}\n` });
      if (it.pick([true, false])) has(await download("endless", { timeout: 1 + it.upTo(100) }), TIMED_OUT);
      else await Promise.all([cutShort(download("endless"), CANCELLED), sleep(it.upTo(100)).then(it.close)]);
    },
  },
  "a mount is written, and the run killed": {
    weight: 4,
    fits: (door) => door.pid === process.pid,
    options: (it) => ({ mounts: [{ source: it.mounted, target: "/mnt", writable: true }] }),
    async play(it) {
      has(await it.run(it.program.shell(`echo ${it.word} > /mnt/${it.word}; kill -9 -1; sleep 1000`)), {
        status: "failed",
      });
      const run = await it.run(it.program.shell(`cat /mnt/${it.word}; rm /mnt/${it.word}`));
      has(run, { ...COMPLETED, stdout: `${it.word}\n` });
    },
  },
  "a client's connections break": {
    weight: 12,
    fits: (door) => door.name === "connect",
    calls: ["first", "second"],
    async play(it) {
      const { relay } = it;
      const client = connect(relay.url, { apiKey: KEY });
      try {
        const space = await client.get(it.space.id, { tools: it.tools });
        let heard = "";
        const running = space.run(`${it.act("first")}\n${it.act("second")}`, {
          language: it.language,
          onStdout: (text) => (heard += text),
        });
        for (let cuts = 0; cuts < 3; cuts++) await sleep(it.upTo(60)).then(relay.cut);
        has(await running, { ...COMPLETED, stdout: '"did first"\n"did second"\n' });
        equal(heard, '"did first"\n"did second"\n');
      } finally {
        await client.close();
      }
    },
  },
  "a client vanishes while it serves a call": {
    weight: 6,
    fits: (door) => door.name === "connect",
    calls: ["hang"],
    async play(it) {
      const { relay } = it;
      const client = connect(relay.url, { apiKey: KEY, retryFor: 100 });
      const space = await client.get(it.space.id, { tools: it.tools });
      const running = space.run(it.act("hang"), { language: it.language });
      await until(() => it.calls.length > 0);
      relay.isDown = true;
      relay.cut();
      await rejects(running, { code: "connection_failed" }).finally(async () => {
        await client.close();
        relay.isDown = false;
      });
    },
  },
  "a client leaves a run's stream": {
    weight: 12,
    fits: (door) => door.name === "http",
    async play({ space, program, language, act, pick }) {
      const hangs = pick([true, false]);
      const body = JSON.stringify({
        code: `${program.shell("sleep 0.05")}\n${act(hangs ? "hang" : "well")}`,
        language,
      });
      const response = await space.send("POST", "/runs", { body, headers: { accept: "text/event-stream" } });
      let [text, id] = ["", undefined];
      for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
        text += chunk;
        id = /"(run_\w+)"/.exec(text)?.[1];
        if (id) break;
      }
      if (hangs) return has(await space.cancel(id), CANCELLED);
      await until(async () => (await space.getRun(id)).status !== "running");
      has(await space.getRun(id), { ...COMPLETED, stdout: '"did well"\n' });
    },
  },
  "an upload breaks off": {
    weight: 6,
    fits: (door) => door.name === "http",
    options: (it) => ({ files: { kept: it.word } }),
    async play(it) {
      const body = new ReadableStream({ start: (controller) => controller.enqueue(new Uint8Array(2 ** 21)) });
      const signal = AbortSignal.timeout(it.upTo(100));
      await rejects(it.space.send("PUT", "/files/kept", { body, signal, duplex: "half" }), { name: "TimeoutError" });
      await goesOn(it);
    },
  },
  "a client leaves while its space is made, and asks again": {
    weight: 6,
    fits: (door) => door.name === "http",
    async create({ door, word, upTo }, options) {
      const headers = { "idempotency-key": word };
      await door.spaces.create(options, { headers, signal: AbortSignal.timeout(upTo(30)) }).catch(() => {});
      return door.spaces.create(options, { headers });
    },
    play: goesOn,
  },
};
