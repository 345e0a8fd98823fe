import { expect, onTestFinished, test } from "vitest";
import { tool } from "../../src/index.ts";
import { resultOf } from "../support.ts";
import { codeOf } from "./support.ts";

export function lifetime(subject) {
  const { open } = subject;

  test("spaces are listed, found and closed", async () => {
    const { spaces } = subject;
    const metadata = { user: "a&b", $type: "date" };
    const [space] = [await open({ metadata }), await open()];
    expect((await spaces.list({ metadata: { user: "a&b" } })).map(({ id }) => id)).toEqual([space.id]);
    expect((await spaces.get(space.id)).metadata).toEqual(metadata);
    expect(await space.info()).toMatchObject({ id: space.id, state: "awake", metadata, expiresAt: null });
    expect(await spaces.stats()).toMatchObject({ spaces: 2, awake: 2 });
    const run = await space.shell("echo; sleep 20", { onStdout: () => void space[Symbol.asyncDispose]() });
    expect(run.status).toBe("cancelled");
    await space.close();
    expect(await codeOf(space.run("1"))).toBe("space_closed");
    expect(await space.approvals()).toEqual([]);
    expect(await codeOf(spaces.get(space.id))).toBe("space_not_found");
    expect(await codeOf(spaces.create({ polcy: {} }))).toBe("invalid_options");
  });

  test("snapshots and forks copy the files, and a fork keeps its tools", async () => {
    const { spaces } = subject;
    const named = (name) => ({ tools: { who: tool({ execute: () => name }) } });
    const space = await open({ files: { plan: "A" }, ...named("first") });
    const from = await space.snapshot();
    const fork = await space.fork({ metadata: { $type: "fork" } });
    onTestFinished(() => fork.close());
    await space.files.write("plan", "B");
    expect(await resultOf(await spaces.get(space.id, named("second")), "who()")).toBe("second");
    await space.close();
    expect(await resultOf(fork, "[who(), read_file('plan')]")).toEqual(["first", "A"]);
    expect(fork.metadata).toEqual({ $type: "fork" });
    expect(await (await open({ from })).files.read("plan")).toBe("A");
    expect(await spaces.snapshots()).toMatchObject([{ id: from, spaceId: space.id }]);
    await spaces.deleteSnapshot(from);
    expect(await codeOf(open({ from }))).toBe("snapshot_not_found");
  });

  test("a space sleeps where it can, and expires", async () => {
    const space = await open({ files: { kept: "yes" }, expiresAfter: 600_000 });
    if (subject.canSleep) {
      await space.sleep();
      expect((await space.info()).state).toBe("asleep");
      expect(await space.run("read_file('kept')")).toMatchObject({ result: "yes", variablesLost: true });
    } else expect(await codeOf(space.sleep())).toBe("invalid_options");
    expect((await space.info()).expiresAt).toBeGreaterThan(Date.now());
    await space.expireAfter(null);
    expect((await space.info()).expiresAt).toBeNull();
    await space.expireAfter(1);
    await expect.poll(() => codeOf(space.info())).toBe("space_closed");
  });
}
