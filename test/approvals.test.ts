import { tool as sdkTool } from "ai";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { executeCode, tool } from "../src/index.ts";
import { RunClock } from "../src/spaces/runs/run-clock.ts";
import { open, outputOf, python, resultOf, runHost, sleep } from "./support.ts";

/** `mail` needs no approval and `pay` does. `done` lists what really ran. */
function bank(needsApproval = true) {
  const done = [];
  const note = (name) => (input) => done.push([name, input]) && `${name} ok`;
  const tools = {
    mail: tool({ inputSchema: z.object({ to: z.string().default("all") }), execute: note("mail") }),
    pay: tool({ inputSchema: z.object({ amount: z.number() }), needsApproval, execute: note("pay") }),
    slow: tool({ inputSchema: z.object({ ms: z.number() }), execute: ({ ms }) => sleep(ms).then(() => ms) }),
  };
  return { done, tools };
}
const all = (approvals, decision) => Object.fromEntries(approvals.map(({ id }) => [id, decision]));

const PROGRAMS = {
  typescript: `mail(); console.log("before"); const paid = pay({ amount: 5 }); console.log("after", paid)`,
  python: `mail()\nprint("before")\npaid = pay(amount=5)\nprint("after", paid)`,
  bash: `tool mail >/dev/null; echo before; echo after $(tool pay '{"amount":5}' | tr -d '"')`,
};

describe.each(Object.entries(PROGRAMS))("in %s", (language, code) => {
  test("a run comes back waiting, and goes on from there with nothing run twice", async () => {
    const { done, tools } = bank();
    const space = await open({ tools });
    let streamed = "";
    const waiting = await space.run(code, { language, onStdout: (text) => (streamed += text) });
    expect(waiting).toMatchObject({ status: "waiting", exitCode: null, stdout: "before\n" });
    expect(waiting.calls).toMatchObject([{ tool: "mail", ok: true }]);
    const approval = {
      id: expect.any(String),
      spaceId: space.id,
      runId: waiting.id,
      tool: "pay",
      input: { amount: 5 },
    };
    expect(waiting.approvals).toEqual([approval]);
    expect(await space.approvals()).toEqual(waiting.approvals);
    expect(done).toHaveLength(1);

    const run = await space.resume(waiting.id, all(waiting.approvals, true));
    expect(run).toMatchObject({ id: waiting.id, status: "completed", stdout: "before\nafter pay ok\n", approvals: [] });
    expect(streamed).toBe(run.stdout);
    expect(run.calls.map((call) => call.tool)).toEqual(["mail", "pay"]);
    expect(done).toEqual([
      ["mail", { to: "all" }],
      ["pay", { amount: 5 }],
    ]);
    expect(await space.approvals()).toEqual([]);
  });

  test("the wait for onApproval is not charged to the timeout", async () => {
    const { done, tools } = bank();
    const space = await open({ tools, onApproval: (asked) => sleep(1300).then(() => all(asked, true)) });
    await space.run(language === "bash" ? "true" : "1", { language });
    const run = await space.run(code, { language, timeout: 1000 });
    expect(run).toMatchObject({ status: "completed", stdout: "before\nafter pay ok\n" });
    expect(done).toHaveLength(2);
  });

  test("cancelling a waiting run denies its approval", async () => {
    const { done, tools } = bank();
    const space = await open({ tools });
    const controller = new AbortController();
    const waiting = await space.run(code, { language, signal: controller.signal });
    controller.abort();
    await expect(space.resume(waiting.id, all(waiting.approvals, true))).rejects.toMatchObject({
      code: "approval_not_found",
    });
    expect((await space.resume(waiting.id, {})).status).toBe("cancelled");
    expect(done).toHaveLength(1);
    const next = await space.run(language === "bash" ? "true" : "1", { language });
    expect([next.status, next.ranFresh]).toEqual(["completed", undefined]);
  });
});

test.each([
  ["typescript", "await Promise.all(Array.from({ length: 50 }, (_, amount) => pay({ amount })))"],
  ["typescript", "await Promise.all(Array.from({ length: 50 }, async (_, n) => pay({ amount: await slow(n * 5) })))"],
  ["python", "import asyncio\nawait asyncio.gather(*[pay.aio(amount=n) for n in range(50)])"],
  ["python", "from concurrent.futures import ThreadPoolExecutor\nlist(ThreadPoolExecutor(50).map(pay, range(50)))"],
  ["bash", `for n in {1..50}; do tool pay $n & done; wait`],
])("fifty concurrent calls are one question (%s, %#)", async (language, code) => {
  const { done, tools } = bank();
  const onApproval = vi.fn(() => true);
  const space = await open({ tools, onApproval, limits: { processes: 1024 } });
  await resultOf(space, code, { language });
  expect(onApproval.mock.calls.map(([asked]) => asked.length)).toEqual([50]);
  expect(done).toHaveLength(50);
});

test("a denial is an error that the code can catch, with its reason", async () => {
  const { done, tools } = bank();
  const space = await open({ tools, onApproval: (asked) => all(asked, { approved: false, reason: "Over budget." }) });
  const expected = ["call_denied", "The call to pay was denied, and did not run. Over budget."];
  expect(await resultOf(space, "try { pay(1) } catch (e) { result = [e.code, e.message] }")).toEqual(expected);
  expect(await resultOf(space, "try: pay(1)\nexcept ToolError as e: result = [e.code, str(e)]", python)).toEqual(
    expected,
  );
  expect(done).toEqual([]);
});

test.each([
  ["throws", () => Promise.reject(new Error("no terminal")), /onApproval failed: no terminal/],
  ["answers nothing", () => undefined, /Invalid decisions/],
  ["leaves one out", () => ({}), /gave no decision/],
  ["answers with a text", (asked) => all(asked, "no"), /true, false or/],
  ["names an unknown approval", (asked) => ({ ...all(asked, true), other: true }), /no pending approval "other"/],
])("a handler that %s denies", async (_, onApproval, reason) => {
  const { done, tools } = bank();
  const run = await (await open({ tools, onApproval })).run("pay(1)");
  expect(run.error.message).toMatch(reason);
  expect(done).toEqual([]);
});

test("needsApproval may be a function of the checked input, also on an AI SDK tool", async () => {
  const { done, tools } = bank(async ({ amount }) =>
    amount === 13 ? Promise.reject(new Error("unlucky")) : amount > 100,
  );
  const wire = sdkTool({ inputSchema: z.object({}), needsApproval: true, execute: () => done.push("wire") });
  const space = await open({ tools: { ...tools, wire }, onApproval: () => false });
  const attempt =
    "[() => pay(5), () => pay(500), () => pay(13), () => pay('x'), () => wire()].map((call) => { try { return call() } catch (e) { return e.code } })";
  expect(await resultOf(space, attempt)).toEqual([
    "pay ok",
    "call_denied",
    "call_denied",
    "invalid_arguments",
    "call_denied",
  ]);
  expect(done).toEqual([["pay", { amount: 5 }]]);
});

test("policy.tools.ask asks for tools by glob, and deny wins", async () => {
  const { tools } = bank(false);
  const onApproval = vi.fn(() => true);
  const space = await open({
    tools: { bank: tools },
    onApproval,
    policy: { tools: { ask: ["bank.*a*"], deny: ["bank.pay"] } },
  });
  const run = await space.run("bank.slow(1); bank.mail(); bank.pay(1)");
  expect(run.error.message).toContain("not allowed by policy.tools");
  expect(onApproval.mock.calls.map(([[{ tool }]]) => tool)).toEqual(["bank.mail"]);
});

test("what was approved is what runs, whatever the code or the approver does to it meanwhile", async () => {
  const { done, tools } = bank();
  const space = await open({ tools });
  const waiting = await space.run(
    "const order = { amount: 5 }; const paying = pay(order); order.amount = 500; await paying",
  );
  waiting.approvals[0].input.amount = 7;
  (await space.approvals())[0].input.amount = 8;
  expect((await space.approvals())[0].input).toEqual({ amount: 5 });
  await space.resume(waiting.id, all(waiting.approvals, true));
  expect(done).toEqual([["pay", { amount: 5 }]]);
});

test("a bad decision changes nothing, a partial one leaves the rest, and none counts twice", async () => {
  const { done, tools } = bank();
  const [space, other] = [await open({ tools }), await open({ tools })];
  const { id, approvals } = await space.run("(await Promise.allSettled([pay(1), pay(2)])).map((one) => one.status)");
  const second = await space.shell("tool pay 3");
  const [first, last] = approvals;
  const notFound = { code: "approval_not_found" };
  await expect(space.resume(id, { [first.id]: true, unknown: true })).rejects.toMatchObject(notFound);
  await expect(space.resume(id, all(second.approvals, true))).rejects.toMatchObject(notFound);
  await expect(other.resume(id, all(approvals, true))).rejects.toMatchObject(notFound);
  await expect(space.resume(id, { [first.id]: true, [last.id]: "yes" })).rejects.toMatchObject({
    code: "invalid_options",
  });
  expect(await space.approvals()).toHaveLength(3);
  expect(done).toEqual([]);

  expect(await space.resume(id, { [first.id]: true })).toMatchObject({ status: "waiting", approvals: [last] });
  await expect(space.resume(id, { [first.id]: true })).rejects.toMatchObject(notFound);
  expect((await space.resume(id, { [last.id]: false })).result).toEqual(["fulfilled", "rejected"]);
  expect(done).toEqual([["pay", { amount: 1 }]]);
});

test("a run can wait again, and the time that it did use still counts", async () => {
  const space = await open({ tools: bank().tools });
  let run = await space.run("for (;;) { Bun.sleepSync(400); pay(1) }", { timeout: 1000 });
  let waits = 0;
  for (; run.status === "waiting" && waits < 5; waits++) run = await space.resume(run.id, all(run.approvals, true));
  expect(run.status).toBe("timeout");
  expect(waits).toBeLessThanOrEqual(2);
});

test("a clock whose time is up tells so, though it is stopped again before any timer could fire", () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const onLate = vi.fn();
  const clock = new RunClock(500, onLate, false);
  const refuseAfter = (ms) => {
    clock.stop();
    vi.advanceTimersByTime(ms);
    clock.start(true);
  };
  clock.start();
  for (let calls = 0; calls < 49; calls++) refuseAfter(10);
  expect(onLate).not.toHaveBeenCalled();
  for (let calls = 0; calls < 2; calls++) refuseAfter(10);
  expect(onLate).toHaveBeenCalledOnce();
});

test.each([
  ["typescript", "for (;;) try { pay(1) } catch {}"],
  ["python", "while True:\n  try: pay(1)\n  except ToolError: pass"],
])("a program that keeps retrying a denied call times out (%s)", async (language, code) => {
  const space = await open({ tools: bank().tools, onApproval: () => false });
  const run = await space.run(code, { language, timeout: 500 });
  expect(run.status).toBe("timeout");
  expect(run.calls.length).toBeLessThan(40);
});

test("resuming with an aborted signal runs nothing", async () => {
  const { done, tools } = bank();
  const space = await open({ tools });
  const { id, approvals } = await space.run("pay(1)");
  expect((await space.resume(id, all(approvals, true), { signal: AbortSignal.abort() })).status).toBe("cancelled");
  expect(done).toEqual([]);
});

test("an input that a schema made opaque is shown as it was sent, and a long one stays on record", async () => {
  const inputSchema = z.object({ amount: z.number().transform((amount) => () => amount), memo: z.string() });
  const space = await open({ tools: { pay: tool({ inputSchema, needsApproval: true, execute: () => 1 }) } });
  const { id, approvals } = await space.run("pay({ amount: 5, memo: 'x'.repeat(3000) })");
  expect(approvals[0].input.amount).toBe(5);
  await space.resume(id, all(approvals, true));
  const [decision, call] = await space.history();
  expect(decision.input).toEqual(approvals[0].input);
  expect(call.input).toMatch(/^\[\[{"amount":5,"memo":"x+…$/);
});

test("the whole program stops while it waits, and other work does not", async () => {
  const space = await open({ tools: bank().tools });
  await space.shell("while :; do echo >> other; sleep 0.02; done &");
  const code = `Bun.spawn(["bash", "-c", "while :; do echo >> own; sleep 0.02; done"]).unref(); await Bun.sleep(100); await pay(1)`;
  const waiting = await space.run(code);
  const sizes = async () => (await outputOf(space, "sleep 0.15; stat -c %s own other")).split("\n").map(Number);
  const before = await sizes();
  // Stopping another run stops and continues every process.
  expect((await space.shell("sleep 9", { timeout: 50 })).status).toBe("timeout");
  const during = await sizes();
  expect(during[0]).toBe(before[0]);
  expect(during[1]).toBeGreaterThan(before[1]);
  await space.resume(waiting.id, all(waiting.approvals, true));
  expect((await sizes())[0]).toBeGreaterThan(before[0]);
});

test("later runs go ahead, fresh where the waiting run holds the variables", async () => {
  const space = await open({ tools: bank().tools });
  await space.run("const kept = 1");
  await space.run("kept = 2", python);
  const [waiting, queued] = await Promise.all([space.run("pay(1); kept"), space.run("typeof kept")]);
  for (const run of [queued, await space.run("typeof kept")]) {
    expect(run).toMatchObject({ result: "undefined", ranFresh: true, stderr: expect.stringContaining("ran fresh") });
  }
  expect(await resultOf(space, "kept", python)).toBe(2);
  const crowd = await Promise.all(Array.from({ length: 9 }, () => space.run("pay(1)", { ...python, fresh: true })));
  expect(crowd.map(({ status }) => status)).toEqual(Array(9).fill("waiting"));
  expect((await space.resume(waiting.id, all(waiting.approvals, true))).result).toBe(1);
  expect(await resultOf(space, "kept")).toBe(1);
});

test.each(["another run's", "its own"])("a process that is born as a run stops goes on (%s)", async (whose) => {
  const { tools, done } = bank();
  const space = await open({ tools });
  // With this many mappings, it spends its time inside fork.
  const forker = `import mmap, os
held = [mmap.mmap(-1, 1) for _ in range(55000)]
while not os.path.exists("enough"):
  os.waitpid(os.fork() or os._exit(0), 0)
  open("forked", "w").close()`;
  await space.files.write("forker.py", forker);
  const asking = `for i in $(seq 8); do
      until rm forked 2>&-; do sleep 0.01; done
      tool pay '{"amount": 1}'; rm -f forked
    done; touch enough; wait`;
  const [forking, timeout] = ["python3 forker.py", 20_000];
  const other = whose !== "its own" && space.shell(forking, { timeout });
  let run = await space.shell(other ? asking : `${forking} & ${asking}`, { timeout });
  while (run.status === "waiting") run = await space.resume(run.id, all(run.approvals, true));
  expect([run.status, (await (other || run)).status]).toEqual(["completed", "completed"]);
  expect(done).toHaveLength(8);
});

test("thousands of waiting calls do not hold up other runs, and past the bound they are refused", async () => {
  const space = await open({ tools: bank().tools });
  const code =
    "(await Promise.allSettled(Array.from({ length: 10_005 }, () => pay(1)))).filter((one) => one.reason?.code === 'call_refused').length";
  const waiting = await space.run(code);
  expect(waiting.approvals).toHaveLength(10_000);
  expect(await outputOf(space, "tool mail")).toBe('"mail ok"\n');
  expect((await space.resume(waiting.id, all(waiting.approvals, true))).result).toBe(5);
});

test("a handler may use the space that is asking", async () => {
  const space = await open({ tools: bank().tools, onApproval: async () => (await space.run("1 + 1")).result === 2 });
  expect(await resultOf(space, "pay(1)")).toBe("pay ok");
});

test("a call inside execute_code asks in the outer run's name", async () => {
  const space = await open({ tools: bank().tools, limits: { timeout: 1500 } });
  const waiting = await space.run(`execute_code("pay(1)", "python").result`);
  expect(waiting.approvals).toMatchObject([{ runId: waiting.id, tool: "pay" }]);
  await sleep(1600);
  expect((await space.resume(waiting.id, all(waiting.approvals, true))).result).toBe("pay ok");
});

test("a background process can ask after its run has ended", async () => {
  const { done, tools } = bank();
  const space = await open({ tools });
  const run = await space.shell("(sleep 0.2; tool pay 1 > paid) &");
  await expect.poll(() => space.approvals()).toMatchObject([{ runId: run.id }]);
  expect((await space.resume(run.id, all(await space.approvals(), true))).status).toBe("completed");
  await expect.poll(() => space.files.read("paid")).toBe('"pay ok"\n');
  expect(done).toHaveLength(1);
});

test("an unanswered approval expires as a denial", async () => {
  const { done, tools } = bank();
  const limits = { approvalTimeout: 400 };
  const space = await open({ tools, limits });
  const waiting = await space.run("try { pay(1) } catch (e) { result = e.message }");
  await expect.poll(() => space.history(), { timeout: 5000 }).toContainEqual(expect.objectContaining({ type: "run" }));
  await expect(space.resume(waiting.id, all(waiting.approvals, true))).rejects.toThrow(/expired/);
  expect((await space.resume(waiting.id, {})).result).toContain("Nobody answered within 400 ms");

  const late = await open({
    tools,
    limits,
    onApproval: (_, { signal }) => new Promise((resolve) => (signal.onabort = () => resolve(true))),
  });
  expect((await late.run("pay(1)")).error.message).toContain("Nobody answered");
  expect(done).toEqual([]);
});

test("closing a space denies what is pending", async () => {
  const { done, tools } = bank();
  let approve;
  const space = await open({ tools, onApproval: () => new Promise((resolve) => (approve = resolve)) });
  const running = space.run("try { pay(1) } catch { mail() }");
  await expect.poll(() => approve).toBeDefined();
  await space.close();
  approve(true);
  expect((await running).status).toBe("cancelled");
  expect(await space.approvals()).toEqual([]);
  expect(await space.history()).toContainEqual(
    expect.objectContaining({ type: "decision", approved: false, by: "abort" }),
  );
  expect(done).toEqual([]);
});

test("a running tool's own question reaches the user in the same way", async () => {
  const question = { message: "Which seat?", schema: { type: "object", properties: { seat: { type: "string" } } } };
  const book = tool({ execute: async (_, { ask }) => (await ask(question)).content });
  const space = await open({ tools: { book } });
  const { id, approvals } = await space.run("book({ train: 8 })");
  expect(approvals).toMatchObject([{ tool: "book", input: { train: 8 }, question }]);
  const run = await space.resume(id, all(approvals, { approved: true, content: { seat: "4A" } }));
  expect(run.result).toEqual({ seat: "4A" });
});

test("a shell operation that waits gives its run, and what follows it is not run", async () => {
  const space = await open({ tools: bank().tools });
  const [event, next] = await space.apply([
    { type: "shell", command: "tool pay 1" },
    { type: "createFile", path: "receipt", content: "paid" },
  ]);
  expect(event).toMatchObject({ success: false, exitCode: null, approvals: [{ tool: "pay", runId: event.id }] });
  expect(next).toMatchObject({ success: false, error: expect.stringContaining("waits for approval") });
  expect((await space.resume(event.id, all(event.approvals, true))).stdout).toBe('"pay ok"\n');
});

test("executeCode has no space to resume, so without a handler it denies and says why", async () => {
  const { done, tools } = bank();
  expect((await executeCode("pay(1)", { tools })).error.message).toContain("Give executeCode an onApproval");
  expect(done).toEqual([]);
});

test("a waiting run does not keep the host alive", async () => {
  const program = `const space = await createSpace({ tools: { pay: tool({ needsApproval: true, execute: () => 1 }) } });
    console.log((await space.run("pay()")).status)`;
  expect(await runHost(program)).toEqual({ code: 0, stdout: "waiting\n", stderr: "" });
});
