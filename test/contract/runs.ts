import { expect, test } from "vitest";
import { outputOf, python, resultOf } from "../support.ts";
import { codeOf, VALUES } from "./support.ts";

export function runs({ open }) {
  test("runs keep variables, and values survive", async () => {
    const space = await open({ env: { WHO: "ann" } });
    await resultOf(space, "let n = 41");
    expect(await resultOf(space, "[n + 1, process.env.WHO]")).toEqual([42, "ann"]);
    expect(await resultOf(space, "typeof n", { fresh: true })).toBe("undefined");
    expect(await resultOf(space, "2 ** 70", python)).toBe(2n ** 70n);
    const code = `({ at: new Date(5), bytes: new Uint8Array([0, 255]), big: 2n ** 70n, map: new Map([[1, new Set(["a"])]]), odd: { $type: "date", value: 1 } })`;
    expect(await resultOf(space, code)).toEqual(VALUES);
    const failed = await space.run("\nthrow new RangeError('no')");
    expect(failed).toMatchObject({ status: "failed", exitCode: 1, error: { name: "RangeError", line: 2 } });
    expect(await space.getRun(failed.id)).toMatchObject({ id: failed.id, status: "failed" });
    expect(await codeOf(space.getRun(".."))).toBe("run_not_found");
    expect(await codeOf(space.run("1", { langauge: "python" }))).toBe("invalid_options");
    expect(
      await outputOf(space, "pwd; echo $A; od -An -tx1", {
        cwd: "/tmp",
        env: { A: "b" },
        stdin: new Uint8Array([255]),
      }),
    ).toBe("/tmp\nb\n ff\n");
  });

  test("output is streamed, and a signal, cancel, a timeout or a listener's fault ends a run", async () => {
    const space = await open();
    const heard = [];
    const controller = new AbortController();
    const run = await space.shell("echo é; read -t 0.05; echo b >&2; sleep 20", {
      signal: controller.signal,
      onStart: (id) => heard.push(id),
      onStdout: (text) => heard.push(text),
      onStderr: (text) => heard.push(text) && controller.abort(),
    });
    expect(run).toMatchObject({ status: "cancelled", exitCode: 130, stdout: "é\n", stderr: "b\n" });
    expect(heard).toEqual([run.id, "é\n", "b\n"]);
    expect((await space.shell("touch ran", { signal: AbortSignal.abort() })).status).toBe("cancelled");
    expect(await space.files.list()).toEqual([]);
    expect((await space.shell("sleep 20", { onStart: (id) => setTimeout(() => space.cancel(id)) })).status).toBe(
      "cancelled",
    );
    expect((await space.shell("sleep 20", { timeout: 50 })).status).toBe("timeout");
    const onStdout = () => {
      throw new Error("full");
    };
    expect(await space.shell("echo a; sleep 20", { onStdout })).toMatchObject({
      status: "failed",
      error: { name: "ListenerError" },
    });
  });

  test("contexts have their own variables", async () => {
    const space = await open();
    expect(await space.contexts.create("a/b", { cwd: "/tmp" })).toEqual({
      name: "a/b",
      language: "typescript",
      cwd: "/tmp",
    });
    await resultOf(space, "let x = 1", { context: "a/b" });
    expect(await resultOf(space, "[x, process.cwd()]", { context: "a/b" })).toEqual([1, "/tmp"]);
    expect([
      await space.contexts.reset("a/b"),
      await space.contexts.remove("a/b"),
      await space.contexts.remove("a/b"),
    ]).toEqual([true, true, false]);
    expect(await space.contexts.list()).toEqual([]);
  });

  test("operations give events", async () => {
    const space = await open();
    const seen = [];
    const text = '```json\n[{"type":"createFile","path":"a","content":"hi"},{"type":"shell","command":"cat a"},]\n```';
    expect(await space.apply(text, { onRun: (run) => seen.push(run.stdout) })).toEqual([
      { type: "createFile", path: "a", success: true },
      { type: "shell", success: true, exitCode: 0, stdout: "hi", stderr: "" },
    ]);
    expect(seen).toEqual(["hi"]);
    expect(await codeOf(space.apply([{ type: "launch" }]))).toBe("invalid_operations");
    expect(await space.apply([{ type: "deleteFile", path: "a" }], { signal: AbortSignal.abort() })).toMatchObject([
      { success: false },
    ]);
  });

  test("a spawned process takes input, gives output and can be killed", async () => {
    const space = await open();
    const bytes = [];
    const cat = await space.spawn(["cat"], { stdin: "a", onData: (piece) => bytes.push(...piece) });
    void cat.write(new Uint8Array([255]));
    await cat.write("b");
    await cat.end();
    expect((await cat.wait()).status).toBe("completed");
    expect(bytes).toEqual([97, 255, 98]);
    expect(await codeOf(cat.write("late"))).toBe("run_not_found");

    const { pid } = await space.spawn("while read; do stty size; done", { pty: { cols: 80, rows: 24 } });
    const [terminal] = await space.processes();
    expect(terminal).toMatchObject({ pid, hasPty: true, cwd: "/workspace" });
    let text = "";
    terminal.listen({ onStdout: (piece) => (text += piece) });
    await terminal.resize({ cols: 100, rows: 30 });
    await terminal.write("\n");
    await expect.poll(() => text).toContain("30 100");
    await terminal.kill("SIGTERM");
    expect((await terminal.ended).status).toBe("failed");
    expect(terminal.signal).toBe("SIGTERM");
  });

  test("a server in the space is exposed", async () => {
    const space = await open();
    await space.spawn(["bun", "-e", "Bun.serve({ port: 3000, fetch: () => new Response('hello') })"]);
    expect(await (await fetch(await space.expose(3000))).text()).toBe("hello");
  });
}
