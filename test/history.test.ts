import { expect, test } from "vitest";
import { tool } from "../src/index.ts";
import { open, python } from "./support.ts";

const tools = {
  echo: tool({ execute: (input) => input }),
  pay: tool({ needsApproval: true, execute: () => "paid" }),
  wipe: tool({ execute: () => "wiped" }),
};

test("every run, call and decision is an event, in order", async () => {
  const space = await open({ tools, onApproval: () => true, policy: { tools: { deny: ["wipe"] } } });
  const started = Date.now();
  const code = "echo(n=1)\npay({'amount': 5})\nwipe()";
  const { id: runId } = await space.run(code, python);
  const shell = await space.shell("exit 3");
  const history = await space.history();
  expect(history).toMatchObject([
    { type: "call", runId, tool: "echo", ok: true, input: { n: 1 } },
    { type: "decision", runId, tool: "pay", approved: true, by: "onApproval", input: { amount: 5 } },
    { type: "call", runId, tool: "pay", ok: true },
    { type: "call", runId, tool: "wipe", ok: false, error: { code: "call_denied" } },
    { type: "run", runId, language: "python", code, status: "failed", error: { name: "ToolError" } },
    { type: "run", runId: shell.id, language: "bash", code: "exit 3", exitCode: 3 },
  ]);
  for (const { time } of history) expect(time).toBeGreaterThanOrEqual(started);
  history[3].error.code = "changed";
  await space.close();
  expect((await space.history())[3].error.code).toBe("call_denied");
});

test("it is bounded, says what it dropped, and a flood of calls does not push out a decision", async () => {
  const space = await open({ tools, onApproval: () => false, limits: { toolCalls: 6000 } });
  await space.run("pay()");
  await space.run(
    `for (let n = 0; n < 6100; n++) try { echo({ text: "x".repeat(n === 5999 ? 1e6 : 2000) }) } catch {} // ${"y".repeat(1e6)}`,
  );
  const history = await space.history();
  const calls = history.filter(({ type }) => type === "call");
  expect(history[0]).toMatchObject({ type: "dropped", of: "call", count: 6101 - calls.length });
  expect(calls.at(-1).error.code).toBe("call_refused");
  expect(history.filter(({ type }) => type === "decision")).toHaveLength(1);
  expect(JSON.stringify(history).length).toBeLessThan(4.5 * 2 ** 20);
});
