import { expect, test } from "vitest";
import { z } from "zod";
import { tool } from "../src/index.ts";
import { open, python, resultOf } from "./support.ts";

const EMAIL = "dana@example.com";
const CARD = "4111 1111 1111 1111";

function systems(needsApproval = false) {
  const sent = [];
  const tools = {
    customers: tool({ execute: (_, { log }) => log(`Found ${EMAIL}`) ?? [{ id: 7, email: EMAIL, card: CARD }] }),
    send: tool({
      inputSchema: z.object({ to: z.email() }),
      needsApproval,
      execute: ({ to }) => sent.push(to) && `Sent to ${to}`,
    }),
    broken: tool({ execute: () => Promise.reject(new Error(`No mailbox ${EMAIL}`)) }),
  };
  return { sent, tools };
}

test.each(["output", "strict"])("in %s mode data flows between tools unseen", async (pii) => {
  const { sent, tools } = systems();
  const space = await open({ tools, pii });
  const first = await space.run("const [one] = customers(); console.error(one.card); send(one.email); one");
  expect(first).toMatchObject({
    result: { id: 7, email: "[EMAIL_1]", card: "[CARD_1]" },
    stdout: "Found [EMAIL_1]\n",
    stderr: "[CARD_1]\n",
  });
  const later = [
    await space.run(`send(to="[EMAIL_1]")`, python),
    await space.shell(`tool send '{"to":"[EMAIL_1]"}'`),
    await space.run(`send("[EMAIL" + "_1]")`),
    await space.run("broken()"),
    await space.run("tools[one.email]()"),
    await space.run("raise ValueError(customers())", python),
  ];
  expect(sent).toEqual(Array(4).fill(EMAIL));
  expect(later[3].error.message).toBe("broken failed: No mailbox [EMAIL_1]");
  expect(await resultOf(space, `customers().filter((row) => row.email === "[EMAIL_1]").length`)).toBe(1);
  const history = await space.history();
  expect(JSON.stringify([later, history])).not.toMatch(/dana|4111 1|1 1111/);
  expect(history).toContainEqual(
    expect.objectContaining({
      type: "tokenization",
      runId: first.id,
      counts: expect.objectContaining({ CARD: expect.any(Number) }),
    }),
  );
  expect(await space.reveal("Mailed [EMAIL_1], not [EMAIL_9].")).toBe(`Mailed ${EMAIL}, not [EMAIL_9].`);
  expect(await (await open({ pii })).reveal("[EMAIL_1]")).toBe("[EMAIL_1]");
});

test("only in strict mode is the data kept from the code, by every way in", async () => {
  const code = `const seen = [customers()[0].email, send("[EMAIL_1]"), "[EMAIL_1]", execute_code("btoa(customers()[0].email)").result];
    try { broken() } catch (error) { seen.push(error.message) }
    write_file("a", "[EMAIL" + "_1]");
    seen.push(await Bun.file("a").text(), await Bun.file("b").text(), atob(seen.splice(3, 1)[0]));
    seen.map((text) => text.includes("@"))`;
  for (const pii of ["output", "strict"]) {
    const space = await open({ tools: systems().tools, pii });
    await space.run("customers()");
    await space.apply([{ type: "createFile", path: "b", content: "[EMAIL_1]" }]);
    expect(await resultOf(space, code)).toEqual(Array(7).fill(pii === "output"));
  }
});

test("a value is found across chunks and at the cut of a long output", async () => {
  const space = await open({ pii: "output", limits: { outputBytes: 200 } });
  const pieces = [];
  const slow = await space.shell("for part in 'to da' na@exam ple.com; do printf \"$part\"; sleep 0.03; done", {
    onStdout: (text) => pieces.push(text),
  });
  expect([slow.stdout, pieces.join("")]).toEqual(["to [EMAIL_1]", "to [EMAIL_1]"]);
  const long = await space.shell(`yes ${EMAIL} | head -1000`);
  expect(long.stdout).toContain("were cut");
  expect(long.stdout).not.toMatch(/dana|example|\.com/);
});

test("a model can read, edit and rewrite a file through its tokens, and the file keeps the data", async () => {
  const space = await open({ pii: "output", files: { "a.csv": `${EMAIL},open\n` } });
  const events = await space.apply([
    { type: "readFile", path: "a.csv" },
    { type: "editFile", path: "a.csv", edits: [{ oldText: "[EMAIL_1],open", newText: "[EMAIL_1],paid" }] },
    { type: "createFile", path: "for [EMAIL_1]", content: "[EMAIL_1]" },
    { type: "shell", command: "cat a.csv; ls" },
    { type: "readFile", path: "missing [EMAIL_1]" },
  ]);
  expect(events.map(({ success }) => success)).toEqual([true, true, true, true, false]);
  expect([events[0].content, events[3].stdout]).toEqual(["[EMAIL_1],open\n", "[EMAIL_1],paid\na.csv\nfor [EMAIL_1]\n"]);
  expect(JSON.stringify(events)).not.toContain("dana");
  expect(await space.files.read("a.csv")).toBe(`${EMAIL},paid\n`);
});

test("a named field is hidden wherever it is printed, and never becomes code", async () => {
  const name = `x"; globalThis.injected = true; "`;
  const got = [];
  const tools = {
    user: tool({ execute: () => ({ fullName: name }) }),
    greet: tool({ execute: ({ who }) => void got.push(who) }),
  };
  const space = await open({ tools, pii: { mode: "output", fields: ["full_name"] } });
  const token = (await space.run("console.log(user().fullName)")).stdout.trim();
  expect(token).toMatch(/^\[\w+\]$/);
  expect(await resultOf(space, `const who = "${token}"; greet({ who }); typeof injected`)).toBe("undefined");
  expect(got).toEqual([name]);
});

test("an index that looks like a token is left alone, and a traceback quotes the code as it was written", async () => {
  const space = await open({ tools: systems().tools, pii: "output" });
  await space.run("customers()");
  expect(await resultOf(space, "EMAIL_1 = 0\n['x'][EMAIL_1]", python)).toBe("x");
  const run = await space.run(`null.x /* ${"-".repeat(178)} [EMAIL_1] */`);
  expect(JSON.stringify(run)).not.toContain("dana");
});

test("in strict mode a tool's echo is hidden again, whatever the code put around the token", async () => {
  const stored = [];
  const tools = {
    user: tool({ execute: () => ({ card: CARD, phone: "5551234567", name: "Zebedee Quux" }) }),
    store: tool({ execute: ({ text }) => stored.push(text) }),
    load: tool({ execute: () => stored.at(-1) }),
  };
  const space = await open({ tools, pii: { mode: "strict", fields: ["name"] } });
  const code = `const seen = [];
    for (const token of Object.values(user()))
      for (const text of [token, "1" + token + "1", "x" + token + token, "order id 7 " + token + " 7", "x".repeat(125) + token])
        seen.push((store({ text }), load()));
    seen.filter((text) => /111|555|4567|Zeb|Quux/.test(text)).map(btoa)`;
  expect(await resultOf(space, code)).toEqual([]);
  expect(stored.at(-1)).toMatch(/xZebedee Quux$/);
});

test("a date under a named field is hidden, and reaches a tool as a date", async () => {
  const born = new Date("1990-05-17");
  const tools = {
    user: tool({ execute: () => ({ born }) }),
    isSame: tool({ execute: (user) => +user.born === +born }),
  };
  const space = await open({ tools, pii: { mode: "strict", fields: ["born"] } });
  expect(await resultOf(space, "[user(), isSame(user())]")).toEqual([{ born: "[BORN_1]" }, true]);
});

test.each(["output", "strict"])("in %s mode a program cannot put personal data in a skill", async (pii) => {
  const space = await open({ tools: systems().tools, pii });
  const save = (value) => space.run(`save_skill("mail", "export const to = " + JSON.stringify(${value}))`);
  expect((await save("customers()[0].email")).error.message).toContain("Take the value as a parameter");
  expect((await save("'nobody'")).status).toBe("completed");
});

test("an approver sees the real value, and the run only its token", async () => {
  const space = await open({ tools: systems(true).tools, pii: "strict" });
  const run = await space.run("send(customers()[0].email)");
  expect(run.approvals[0].input).toEqual({ to: "[EMAIL_1]" });
  expect((await space.approvals())[0].input).toEqual({ to: EMAIL });
  await space.resume(run.id, { [run.approvals[0].id]: { approved: false, reason: `${EMAIL} opted out` } });
  expect(JSON.stringify(await space.history())).not.toContain("dana");
});

test("without the option nothing is tokenized", async () => {
  expect(await resultOf(await open({ tools: systems().tools }), "customers()[0].email")).toBe(EMAIL);
});
