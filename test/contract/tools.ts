import { jsonSchema } from "ai";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { codeTools } from "../../src/agent/sdks/anthropic.ts";
import { mcp, ToolFailure, tool } from "../../src/index.ts";
import { outputOf, python, resultOf, serverScript } from "../support.ts";
import { codeOf, VALUES } from "./support.ts";

const caught = (call) => `try { ${call} } catch (error) { return { ...error, message: error.message } }`;
const add = tool({
  description: "Adds two numbers",
  inputSchema: z.object({ a: z.number(), b: z.number().default(1) }),
  execute: ({ a, b }) => a + b,
});

export function tools({ open }) {
  test("tools get checked inputs and their context, and values survive both ways", async () => {
    const refuse = () => ({ success: false, error: new Error("never") });
    const space = await open({
      metadata: { user: "u1" },
      tools: {
        add,
        values: tool({ execute: () => VALUES }),
        host: tool({
          inputSchema: z.object({
            url: z
              .string()
              .refine(async (url) => url.includes(":"), "needs a scheme")
              .transform((url) => new URL(url)),
          }),
          execute: ({ url }) => url.hostname,
        }),
        plain: tool({
          inputSchema: { type: "object", properties: { n: { type: "integer", default: 7 } } },
          execute: ({ n }) => n,
        }),
        wrapped: { inputSchema: jsonSchema({ type: "object" }, { validate: refuse }), execute: () => 1 },
        group: {
          echo: tool({ execute: (input) => input }),
          who: tool({
            execute: (_, { log, metadata, toolCallId }) => log("asked") ?? [metadata.user, typeof toolCallId],
          }),
          steps: tool({
            async *execute() {
              yield* [1, 2];
            },
          }),
          fail: tool({ execute: () => Promise.reject(new ToolFailure("Gone", { status: 404 })) }),
        },
      },
    });
    expect(
      await resultOf(space, "[add(1, 2), add({ a: 1 }), host('https://example.com/x'), plain(), group.steps()]"),
    ).toEqual([3, 2, "example.com", 7, 2]);
    expect(await resultOf(space, "add(a=1, b=None)", python)).toBe(2);
    expect(await resultOf(space, "group.echo(values())")).toEqual(VALUES);
    expect(await space.run("group.who()")).toMatchObject({
      result: ["u1", "string"],
      stdout: "asked\n",
      calls: [{ tool: "group.who", ok: true }],
    });
    expect(await resultOf(space, caught("host('x')"))).toMatchObject({
      code: "invalid_arguments",
      message: expect.stringContaining("url: needs a scheme"),
    });
    expect((await resultOf(space, caught("plain('x')"))).code).toBe("invalid_arguments");
    expect((await resultOf(space, caught("wrapped({})"))).message).toContain("never");
    expect(await resultOf(space, caught("group.fail()"))).toMatchObject({ message: "Gone", status: 404 });
    expect(await outputOf(space, `tool add '{"a":2}'`)).toBe("3\n");
    expect(await codeOf(open({ tools: { bad: {} } }))).toBe("invalid_tool");
  });

  test("a tool is aborted with its run, and a background process can call one", async () => {
    const seen = [];
    let hasHung = false;
    const space = await open({
      tools: {
        hang: tool({
          execute: (_, { abortSignal }) =>
            new Promise(() => {
              hasHung = true;
              abortSignal.addEventListener("abort", () => seen.push("aborted"));
            }),
        }),
        note: tool({ execute: () => seen.push("noted") }),
      },
    });
    // A slow start may use up the time before the call is made.
    for (let timeout = 400; !hasHung; timeout *= 2) {
      expect((await space.run("hang()", { timeout })).status).toBe("timeout");
    }
    await expect.poll(() => seen).toEqual(["aborted"]);
    await space.shell("(sleep 0.2; tool note) >/dev/null 2>&1 &");
    await expect.poll(() => seen).toEqual(["aborted", "noted"]);
  });

  test("an MCP server's tools are there, and one that is down is reported", async () => {
    const [everything, down] = [
      mcp({ command: process.execPath, args: [serverScript("everything")] }),
      mcp({ command: "/bin/false" }),
    ];
    onTestFinished(() => everything.close());
    const space = await open({ tools: { everything, down } });
    expect(await resultOf(space, "everything.echo({ message: 'hi' })")).toBe("Echo: hi");
    expect(await space.tools.identifier("everything.get-sum")).toBe("everything.get_sum");
    expect(await space.tools.problems()).toEqual([expect.stringContaining('"down" are unavailable')]);
    expect((await resultOf(space, caught("down.any()"))).code).toBe("source_unavailable");
  });

  test("tools are searched and declared, and the toolkit is at hand", async () => {
    const embedded = [];
    const embed = (texts) => texts.map((text) => new Float32Array([embedded.push(text) && 1, 0]));
    const space = await open({ tools: { add }, embed });
    expect(await space.tools.search("numbers", { detail: "name-only" })).toEqual(["add"]);
    expect(embedded).toContain("numbers");
    expect(await space.tools.declarations("python")).toContain("def add(");
    expect(await codeOf(space.tools.identifier("sub"))).toBe("unknown_tool");
    expect(space.toolkit().instructions).toContain("add(");
    expect(await space.toolkit().call("execute_code", { code: "add(40, 2)" })).toMatchObject({
      text: expect.stringContaining("42"),
      isError: false,
    });
    expect(codeTools(space).map(({ name }) => name)).toContain("execute_code");
  });

  test("skills are saved, found, used and deleted", async () => {
    const { skills, ...space } = await open({ tools: { add } }).then((made) => ({
      skills: made.skills,
      run: made.run.bind(made),
    }));
    const saved = await skills.save({
      name: "twice",
      description: "Doubles a number",
      code: "export const twice = (a: number) => add(a, a);",
    });
    expect(saved).toMatchObject({ tools: ["add"], status: "ok", version: 1 });
    expect(await resultOf(space, `${saved.usage}\ntwice(4)`)).toBe(8);
    expect(await skills.search("doubles")).toMatchObject([{ name: "twice" }]);
    expect(await skills.list()).toMatchObject([{ name: "twice" }]);
    expect((await skills.load("twice", { version: 1 })).code).toContain("add(a, a)");
    expect(await skills.problems()).toEqual([]);
    await skills.delete("twice");
    expect(await codeOf(skills.load("twice"))).toBe("skill_not_found");
    expect(await codeOf(skills.save({ name: "empty", code: "" }))).toBe("invalid_skill");
  });

  test("personal data and secrets reach tools, and nobody else", async () => {
    const got = [];
    const space = await open({
      pii: { mode: "strict", patterns: { badge: /emp-\d+\/x/i } },
      secrets: { KEY: { value: "sk-very-secret-1", tools: ["send"] } },
      tools: { lookUp: tool({ execute: () => "EMP-12/X" }), send: tool({ execute: (input) => void got.push(input) }) },
    });
    const [badge, key] = await resultOf(space, "const all = [lookUp(), process.env.KEY]; send({ all }); all");
    expect(got).toEqual([{ all: ["EMP-12/X", "sk-very-secret-1"] }]);
    expect(`${badge}${key}${JSON.stringify(await space.history())}`).not.toMatch(/EMP-12|very-secret/);
    expect(await space.reveal(badge)).toBe("EMP-12/X");
  });

  test("history has every call, in pages", async () => {
    const space = await open({ tools: { add } });
    const { id } = await space.run("await Promise.all(Array.from({ length: 1001 }, (_, a) => add({ a })))");
    await space.run("1");
    const all = await space.history();
    expect(all.filter(({ type }) => type === "call")).toHaveLength(1001);
    expect(await space.history({ limit: 2 })).toEqual(all.slice(-2));
    expect(await space.history({ limit: 1_000_000 })).toEqual(all);
    expect(await space.history({ after: all[0].id, limit: 2 })).toEqual(all.slice(1, 3));
    expect(await space.history({ runId: id })).toEqual(all.slice(0, -1));
  });
}
