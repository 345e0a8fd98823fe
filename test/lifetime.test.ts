import { existsSync, readdirSync, readFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { findCgroupRoots } from "../src/backends/bubblewrap/cgroups.ts";
import { diagnose } from "../src/backends/bubblewrap/diagnose.ts";
import { findBun } from "../src/backends/bubblewrap/programs.ts";
import { locate } from "../src/backends/enforce/cgroup-counts.ts";
import { createSpaces, executeCode, SpaceError, status, tool } from "../src/index.ts";
import { folder, marker, open, outputOf, PYTHON, processesWith, python, resultOf, runHost } from "./support.ts";

const cgroupsOf = (pid) =>
  Object.values(findCgroupRoots()).flatMap(({ folder }) =>
    readdirSync(folder).filter((name) => new RegExp(`^agent-spaces-\\d+-${pid}-`).test(name)),
  );

function manager(options) {
  const spaces = createSpaces({ python: PYTHON, ...options });
  onTestFinished(() => spaces.close());
  return spaces;
}

describe.each([
  ["Node", undefined],
  ["Bun", [findBun()]],
])("a host on %s", (_, runtime) => {
  test("runs all three languages, exits by itself with spaces open, and leaves nothing", async () => {
    const [TMPDIR, id] = [folder(), marker()];
    const program = `
      const inputSchema = { type: "object", properties: { n: { type: "number" } } };
      const space = await createSpace({ tools: { double: tool({ inputSchema, execute: ({ n }) => n * 2 }) }, files: { f: "x" } });
      const runs = [await space.run("await Promise.all([1, 2].map(double))"), await space.run("double(3)", { language: "python" }),
        await space.shell("tool double 4; cat f; setsid sleep ${id} &"), await space.run("for (;;);", { timeout: 100 }), await executeCode("5")];
      console.log(JSON.stringify([process.pid, ...runs.map((run) => run.error?.name ?? run.result ?? run.stdout)]));`;
    const { code, stdout, stderr } = await runHost(program, { env: { TMPDIR }, runtime });
    expect([code, stderr]).toEqual([0, ""]);
    const [pid, ...answers] = JSON.parse(stdout);
    expect(answers).toEqual([[2, 4], 6, "8\nx", "TimeoutError", 5]);
    expect([readdirSync(TMPDIR), cgroupsOf(pid)]).toEqual([[], []]);
    await expect.poll(() => processesWith(id)).toEqual([]);
  });

  test("that is killed takes its guests along, and the next start removes what it left", async () => {
    const [TMPDIR, source, id] = [folder(), folder(), marker()];
    const program = `
      const space = await createSpace({ mounts: [{ source: "${source}", target: "/workspace", writable: true }] });
      await space.shell("setsid sleep ${id} &");
      fs.writeSync(1, String(process.pid));
      await space.shell("echo; kill -STOP $PPID; sleep ${id}", { onStdout: () => process.kill(process.pid, "SIGKILL"), timeout: 200 });
      process.kill(process.pid, "SIGKILL");`;
    const { code, stdout: pid } = await runHost(program, { env: { TMPDIR }, runtime });
    expect([code, pid]).toEqual([null, expect.stringMatching(/^\d+$/)]);
    await expect.poll(() => processesWith(id)).toEqual([]);
    expect(readdirSync(TMPDIR)).toHaveLength(1);
    await runHost("await executeCode('1')", { env: { TMPDIR }, runtime });
    expect([readdirSync(TMPDIR), readdirSync(source), cgroupsOf(pid)]).toEqual([[], [], []]);
  });
});

describe("the pool", () => {
  test("is on by default, refills, and gives each space its own tools, variables and files", async () => {
    const spaces = manager();
    for (const name of ["a", "b", "c"]) {
      await expect.poll(async () => (await spaces.stats()).warm).toBe(2);
      const space = await spaces.create({ env: { NAME: name }, tools: { [name]: tool({ execute: () => name }) } });
      expect((await spaces.stats()).warm).toBe(1);
      expect(
        await resultOf(space, `[process.env.NAME, ${name}(), Object.keys(tools).includes("a"), typeof mine]`),
      ).toEqual([name, name, name === "a", "undefined"]);
      expect(await resultOf(space, `import os; [os.environ["NAME"], ${name}(), os.listdir()]`, python)).toEqual([
        name,
        name,
        [],
      ]);
      await space.run("mine = await Bun.write('mine', 'x')");
      await space.close();
    }
  });

  test("refills while the space that took from it stays open", async () => {
    const spaces = manager();
    const warm = async () => (await spaces.stats()).warm;
    await expect.poll(warm).toBe(2);
    await spaces.create();
    expect(await warm()).toBe(1);
    await expect.poll(warm).toBe(2);
  });

  test("does not serve a space whose limits or start-up variables differ", async () => {
    const spaces = manager();
    await expect.poll(async () => (await spaces.stats()).warm).toBe(2);
    const space = await spaces.create({
      limits: { diskMb: 3 },
      env: { PYTHONPATH: "/workspace/lib", TZ: "Asia/Tokyo" },
      files: { "lib/mine.py": "n = 1" },
    });
    expect(await outputOf(space, "df --output=size -m . | tail -1 | xargs")).toBe("3\n");
    expect([
      await resultOf(space, "import mine; mine.n", python),
      await resultOf(space, "new Date(0).getHours()"),
    ]).toEqual([1, 9]);
  });

  test("passes over a warm sandbox that has died", async () => {
    const before = new Set(processesWith("/opt/space/init.sh"));
    const spaces = manager();
    await expect.poll(async () => (await spaces.stats()).warm).toBe(2);
    const isMine = (pid) =>
      !before.has(pid) && readFileSync(`/proc/${pid}/status`, "utf8").includes(`PPid:\t${process.pid}\n`);
    for (const pid of processesWith("/opt/space/init.sh").filter(isMine)) process.kill(Number(pid), "SIGKILL");
    await expect.poll(async () => (await spaces.stats()).warm).toBe(0);
    expect(await resultOf(await spaces.create(), "1")).toBe(1);
  });
});

test("Spaces finds, lists, caps and closes its spaces, and leaks no descriptor", async () => {
  await (await open()).close();
  const spaces = manager({ pool: 0, maxSpaces: 12 });
  const descriptors = () => readdirSync("/proc/self/fd").length;
  await new Promise((resolve) => setTimeout(resolve, 300));
  const before = descriptors();
  const all = await Promise.all(
    Array.from({ length: 12 }, (_, n) => spaces.create({ metadata: { odd: String(n % 2) } })),
  );
  await expect(spaces.create()).rejects.toMatchObject({ code: "too_many_spaces" });
  expect(await Promise.all(all.map((space, n) => resultOf(space, `${n}`)))).toEqual([...all.keys()]);
  expect([await spaces.get(all[3].id), (await spaces.list({ metadata: { odd: "1" } })).length]).toEqual([all[3], 6]);
  await all[3][Symbol.asyncDispose]();
  await expect(spaces.get(all[3].id)).rejects.toMatchObject({ code: "space_not_found" });
  await spaces.close();
  await expect(spaces.create()).rejects.toBeInstanceOf(SpaceError);
  await expect.poll(descriptors).toBeLessThanOrEqual(before);
});

test("executeCode takes run and space options together", async () => {
  expect(await executeCode("open('f').read()", { language: "python", files: { f: "x" }, timeout: 9000 })).toMatchObject(
    { result: "x" },
  );
  await expect(executeCode("1", { langauge: "python" })).rejects.toThrow('Did you mean "language"');
});

test.each([
  [{ limit: {} }, /"limit" is not known. Did you mean "limits"/],
  [{ limits: { memoryMB: 64 } }, /limits: "memoryMB" is not known. Did you mean "memoryMb"/],
  [{ limits: { timeout: -1 } }, /limits\.timeout/],
  [{ mounts: [{ source: ".", target: "a", writeable: true }] }, /mounts\[0\].*"writable"/],
  [{ env: { PORT: 80 } }, /env\.PORT.*string/],
  [{ env: { "A=B": "" } }, /cannot be empty, or hold =/],
  [{ files: { a: 1 } }, /files\.a: expected text/],
])("the options %j are refused", async (options, message) => {
  await expect(open(options)).rejects.toMatchObject({
    code: "invalid_options",
    message: expect.stringMatching(message),
  });
});

test("a run's options are checked too", async () => {
  const space = await open();
  await expect(space.run("1", { language: "pyton" })).rejects.toThrow('Did you mean "python"');
  await expect(space.run(undefined)).rejects.toThrow("must be a string");
  await expect(space.shell("a\0b")).rejects.toThrow("NUL");
});

test("status says how each limit is enforced, and a limit that cannot be is refused", async () => {
  const { available, backend, checks } = await status();
  expect([available, backend]).toEqual([true, "bubblewrap"]);
  const details = Object.fromEntries(checks.map(({ name, detail }) => [name, detail]));
  const roots = findCgroupRoots();
  expect(details.memory).toMatch(roots.memory ? /^cgroup/ : /^no cgroup: a watchdog/);
  expect(details.processes).toMatch(roots.pids ? /^cgroup/ : /rlimit/);
  const halfCpu = await open({ limits: { cpus: 0.5 } }).catch((error) => error);
  expect(halfCpu.code).toBe(roots.cpu ? undefined : "limit_unenforceable");
  expect(existsSync(/at (.*)/.exec(details.python)[1])).toBe(true);
});

test.each([
  [
    "4:memory:/a/b\n0::/",
    "1 2 0:3 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory",
    { folder: "/sys/fs/cgroup/memory/a/b", version: 1 },
  ],
  [
    "4:memory:/docker/x",
    "1 2 0:3 /docker/x /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory",
    { folder: "/sys/fs/cgroup/memory", version: 1 },
  ],
  [
    "0::/user.slice/s.scope",
    "1 2 0:3 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw",
    { folder: "/sys/fs/cgroup/user.slice/s.scope", version: 2 },
  ],
  ["0::/a b", "1 2 0:3 / /my\\040cgroups rw - cgroup2 cgroup2 rw", { folder: "/my cgroups/a b", version: 2 }],
  // In a cgroup namespace: the machine's whole hierarchy is mounted, or the process lies outside.
  ["0::/", "1 2 0:3 /../.. /sys/fs/cgroup rw - cgroup2 cgroup2 rw", undefined],
  ["0::/../other", "1 2 0:3 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw", undefined],
  ["0::/elsewhere", "1 2 0:3 /mine /sys/fs/cgroup rw - cgroup2 cgroup2 rw", undefined],
])("the host's own cgroup is found from %j", (membership, mountinfo, expected) => {
  expect(locate("memory", membership, mountinfo)).toEqual(expected);
});

test.each([
  ["Exceeded maximum number of arguments 9000", /Name fewer programs/],
  ["Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded (ENOSPC)", /Close some/],
])("bubblewrap's limit %j has its own fix", (complaint, fix) => {
  expect(diagnose(`bwrap: ${complaint}`, "bwrap", { read: () => "", inContainer: false }).fix).toMatch(fix);
});

test("a burst starts one sandbox in each turn of the event loop, and no more than it and the pool need", async () => {
  const program = `
    const { ChildProcess } = await import("node:child_process");
    const [spawn, turns] = [ChildProcess.prototype.spawn, []];
    let turn = 0;
    ChildProcess.prototype.spawn = function (options) {
      if (options.args.some((word) => word.endsWith("init.sh"))) turns.push(turn);
      return spawn.call(this, options);
    };
    const count = () => setImmediate(() => count(turn++)).unref();
    const spaces = createSpaces({ pool: 1 });
    await spaces.create();
    count();
    await Promise.all(Array.from({ length: 12 }, () => spaces.create()));
    await spaces.close();
    console.log(JSON.stringify(turns.slice(1)));`;
  const turns = JSON.parse((await runHost(program)).stdout);
  expect(new Set(turns).size).toBe(turns.length);
  expect(turns.length).toBeOneOf([12, 13]);
});

test("the guest's Python is compiled in the background", async () => {
  const space = await open();
  const count = (ending) =>
    space.shell(`find /opt/space/python -name '*.${ending}' | wc -l`).then(({ stdout }) => stdout);
  await expect.poll(() => count("pyc"), { timeout: 20_000 }).toBe(await count("py"));
  const code = "import agent_spaces.wire as wire; wire.__loader__.get_code(wire.__name__).co_filename";
  expect((await space.run(code, { language: "python" })).result).toBe("/opt/space/python/agent_spaces/wire.py");
});

test("spaces start under a low limit on open files, and from worker threads at once", async () => {
  const inWorker =
    "import('agent-spaces').then(async ({ executeCode }) => console.log((await executeCode('1')).result))";
  const program = `import { Worker } from "node:worker_threads"; for (const _ of [1, 2]) new Worker(${JSON.stringify(inWorker)}, { eval: true });`;
  expect(await runHost(program, { before: "ulimit -n 1024" })).toEqual({ code: 0, stdout: "1\n1\n", stderr: "" });
});
