import { describe, expect, test, vi } from "vitest";
import { fixture, installed, KINDS, plainServer, serve, source } from "./mcp/support.ts";
import { open } from "./support.ts";

const properties = { name: { type: "string" }, age: { type: "integer", default: 30 } };
const schema = { type: "object", properties, required: ["name"] };
const form = (message = "Who?") => ({ mode: "form", message, requestedSchema: schema });
const page = (url) => ({ mode: "url", message: "Pay", url, elicitationId: "1" });
const never = () => new Promise(() => {});
const ada = () => ({ approved: true, content: { name: "Ada" } });

/** Stands for one space, whose user gives `decide`'s verdicts. */
function caller(server, decide = ada) {
  const [asked, signals, logged, run] = [[], [], [], new AbortController()];
  const ask = async (question, signal) => {
    asked.push(question);
    signals.push(signal);
    return decide(question);
  };
  const context = { abortSignal: run.signal, metadata: {}, log: (line) => logged.push(line), ask };
  const call = async (name, input) => (await server.load()).tools.get(name).execute(input, context);
  return { asked, signals, logged, run, call };
}

async function start(kind) {
  const made = await fixture(kind);
  return { ...made, server: source(made.options) };
}

describe.each(Object.keys(KINDS))("over %s", (kind) => {
  test("verdicts become answers, and only content that fits is sent", async () => {
    const { server } = await start(kind);
    const verdicts = {
      yes: ada(),
      no: { approved: false, content: { name: "Ada" } },
      wrong: { approved: true, content: { name: "Ada", age: "old" } },
      empty: { approved: true },
      Pay: ada(),
    };
    const user = caller(server, ({ message }) => verdicts[message]);
    const questions = [...["yes", "no", "wrong", "empty"].map(form), page("https://pay.example/1")];
    expect(await user.call("ask", { questions })).toEqual([
      { action: "accept", content: { name: "Ada", age: 30 } },
      { action: "decline" },
      { action: "cancel" },
      { action: "cancel" },
      { action: "accept" },
    ]);
    expect(user.asked).toContainEqual({ message: "yes", schema });
    expect(user.asked).toContainEqual({ message: "Pay", url: "https://pay.example/1" });
    expect(user.logged.sort().join()).toMatch(/not sent: age must be integer.*not sent: name is required/);

    for (const [question, cause] of [
      [page("javascript:alert(1)"), /Invalid question: url/],
      [form("x".repeat(70_000)), /65536 characters/],
    ])
      await expect(user.call("ask", { questions: [question] })).rejects.toThrow(cause);
    expect(user.asked).toHaveLength(5);
    await expect(user.call("ask", { questions: Array(101).fill(form()) })).rejects.toThrow(/100 questions/);
  });

  test("a question is withdrawn when its run ends, or its connection", async () => {
    const { server } = await start(kind);
    for (const end of [(user) => user.run.abort(new Error("over")), () => server.close()]) {
      const user = caller(server, never);
      const failed = expect(user.call("ask", { questions: [form()] })).rejects.toThrow(/over|closed/);
      await vi.waitFor(() => expect(user.signals.map(({ aborted }) => aborted)).toEqual([false]), 10_000);
      await end(user);
      await failed;
      expect(user.signals[0].aborted).toBe(true);
      await server.close();
    }
  });
});

test.each(["current stdio", "old HTTP", "current HTTP"])("over %s each space gets its own question", async (kind) => {
  const { server } = await start(kind);
  const users = [0, 1, 2].map((n) => caller(server, () => ({ approved: true, content: { name: `user ${n}` } })));
  const calls = users.map((user, n) => user.call("ask", { questions: [form(`for ${n}`)], after: 150 - n * 50 }));
  expect((await Promise.all(calls)).map(([{ content }]) => content.name)).toEqual(["user 0", "user 1", "user 2"]);
  expect(users.map(({ asked }) => asked.map(({ message }) => message))).toEqual([["for 0"], ["for 1"], ["for 2"]]);
});

test("a question that could be another space's is put to nobody", async () => {
  const { server, count } = await start("old stdio");
  const [one, other] = [caller(server), caller(server)];
  await one.call("stray", { question: form(), after: 100 });
  await vi.waitFor(() => expect(count("Nobody can be asked")).toBe(1), 5000);

  const waiting = other.call("wait", { ms: 20_000 }).catch(() => {});
  await expect(one.call("ask", { questions: [form()] })).rejects.toThrow(/several spaces.*source of its own/);
  // The server may go on with a call that was cancelled.
  other.run.abort();
  await waiting;
  await expect(one.call("ask", { questions: [form()] })).rejects.toThrow(/several spaces/);
  expect([one.asked, other.asked]).toEqual([[], []]);

  await server.close();
  await Promise.all([1, 2, 3].map(() => one.call("ask", { questions: [form()] })));
  await caller(server).call("ask", { questions: [form()] });
  expect(count("accept")).toBe(4);
});

test("a server that gives up or dies withdraws its question, and one whose caller gives up hears cancel", async () => {
  const { server, count } = await start("old stdio");
  const user = caller(server, never);
  await server.load();
  await expect(user.call("ask", { questions: [form()], timeout: 500 })).rejects.toThrow(/timed out/);
  const dying = expect(user.call("ask", { questions: [form()] })).rejects.toThrow(/exited with code 3/);
  await vi.waitFor(() => expect(user.signals.map(({ aborted }) => aborted)).toEqual([true, false]), 5000);
  await Promise.all([dying, user.call("crash").catch(() => {})]);
  expect(user.signals[1].aborted).toBe(true);

  user.call("stray", { question: form(), ms: 20_000 }).catch(() => {});
  await vi.waitFor(() => expect(user.asked).toHaveLength(3), 10_000);
  user.run.abort();
  await vi.waitFor(() => expect(count("cancel")).toBe(1), 5000);
});

test("a server cannot ask for ever", async () => {
  const user = caller((await start("current stdio")).server);
  await expect(user.call("ask", { questions: [form()], again: true })).rejects.toThrow(/100 questions/);
  expect(user.asked).toHaveLength(100);
});

test("a call that is refused until a page is visited is sent again only if the user agrees", async () => {
  let calls = 0;
  const error = { code: -32042, message: "Pay first", data: { elicitations: [page("https://pay.example/")] } };
  const url = await serve((request) => {
    const { id, method } = JSON.parse(request.body || "{}");
    return method === "tools/call" && ++calls < 3 ? [200, { jsonrpc: "2.0", id, error }] : plainServer(request);
  });
  const server = source({ url });
  await expect(caller(server, () => ({ approved: false })).call("echo")).rejects.toThrow("Pay first");
  expect(calls).toBe(1);
  expect(await caller(server).call("echo")).toMatchObject({ method: "tools/call" });
});

test("the server everything has its form filled in", async () => {
  const user = caller(source({ command: process.execPath, args: [installed("server-everything")] }));
  expect(await user.call("trigger-elicitation-request")).toMatch(/Name: Ada[\s\S]*Favorite Integer: 42/);
});

test.each(["old HTTP", "current stdio"])("over %s a run waits for the answer, in its own space", async (kind) => {
  const tools = { shop: (await start(kind)).server };
  const spaces = await Promise.all([open({ tools }), open({ tools })]);
  const runs = await Promise.all(
    spaces.map((space, n) => space.run(`shop.ask({ questions: [${JSON.stringify(form(`${n}`))}] })`)),
  );
  for (const [n, { id, status, approvals }] of runs.entries()) {
    expect([status, approvals]).toMatchObject(["waiting", [{ tool: "shop.ask", question: { message: `${n}` } }]]);
    const { result } = await spaces[n].resume(id, { [approvals[0].id]: { approved: true, content: { name: `${n}` } } });
    expect(result).toEqual([{ action: "accept", content: { name: `${n}`, age: 30 } }]);
  }
});
