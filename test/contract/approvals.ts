import { expect, test } from "vitest";
import { z } from "zod";
import { tool } from "../../src/index.ts";
import { resultOf } from "../support.ts";
import { codeOf } from "./support.ts";

const pay = tool({
  inputSchema: z.object({ euros: z.number() }).transform(({ euros }) => ({ cents: euros * 100 })),
  needsApproval: async ({ cents }) => cents > 100,
  execute: ({ cents }) => `paid ${cents}`,
});

export function approvals(subject) {
  const { open } = subject;

  test("a run waits for approval, and keeps its listeners and its signal", async () => {
    const space = await open({ tools: { pay } });
    expect(await resultOf(space, "pay(1)")).toBe("paid 100");
    let heard = "";
    const run = await space.run("console.log('a'); console.log(pay(2))", { onStdout: (text) => (heard += text) });
    expect(run).toMatchObject({
      status: "waiting",
      exitCode: null,
      approvals: [{ tool: "pay", input: { cents: 200 }, spaceId: space.id }],
    });
    expect(await space.approvals()).toEqual(run.approvals);
    expect(await subject.spaces.approvals()).toEqual(run.approvals);
    expect(await codeOf(space.resume(run.id, { other: true }))).toBe("approval_not_found");
    expect(await space.resume(run.id, { [run.approvals[0].id]: true })).toMatchObject({
      status: "completed",
      stdout: "a\npaid 200\n",
    });
    expect(heard).toBe("a\npaid 200\n");

    const controller = new AbortController();
    const { id } = await space.run("pay(3)", { signal: controller.signal });
    controller.abort();
    await expect.poll(async () => (await space.getRun(id)).status).toBe("cancelled");
  });

  test("onApproval decides batches and a tool's own questions, and can be given again", async () => {
    const batches = [];
    const onApproval = (requests) => {
      batches.push(requests.map(({ tool, input, question }) => question?.message ?? [tool, input]));
      return requests[0].question
        ? { approved: true, content: { name: "Ann" } }
        : { [requests[0].id]: true, [requests[1].id]: { approved: false, reason: "Too much." } };
    };
    const send = tool({ needsApproval: true, execute: () => "sent" });
    const greet = tool({ execute: async (_, { ask }) => (await ask({ message: "Who?" })).content.name });
    const space = await open({ tools: { send, greet }, onApproval });
    const both = await resultOf(
      space,
      "await Promise.all([1n, 2n].map((n) => send({ n }).catch((error) => error.message)))",
    );
    expect(both).toEqual(["sent", expect.stringContaining("Too much.")]);
    expect(await resultOf(space, "greet()")).toBe("Ann");
    expect(batches).toEqual([
      [
        ["send", { n: 1n }],
        ["send", { n: 2n }],
      ],
      ["Who?"],
    ]);

    const again = await subject.spaces.get(space.id, { onApproval: () => true });
    expect(await resultOf(again, "send()")).toBe("sent");
    expect(batches).toHaveLength(2);
  });
}
