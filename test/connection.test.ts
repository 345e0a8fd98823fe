import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { FrameWriter } from "../src/protocol/frames.ts";
import { Budget } from "../src/spaces/guest/budget.ts";
import { Connection } from "../src/spaces/guest/connection.ts";

test("an answer counts even if its connection closes while the sandbox waits for its turn", async () => {
  const [stream, budget, frames] = [new PassThrough(), new Budget(), new FrameWriter()];
  stream.write = () => true;
  const answer = new Connection(stream, budget, () => {}).request({ type: "run", run: "" });
  budget.spend(100);
  frames.add({ type: "reply", id: 0 }, 42);
  stream.emit("data", frames.take());
  stream.destroy();
  expect(await answer).toBe(42);
});

test("an unknown or repeated id settles nothing", async () => {
  const [stream, frames] = [new PassThrough(), new FrameWriter()];
  stream.write = () => true;
  const connection = new Connection(stream, new Budget(), expect.fail);
  const answers = [0, 1].map(() => connection.request({ type: "run", run: "" }));
  for (const [index, id] of [7, 0, 0, 1].entries()) frames.add({ type: "reply", id }, index);
  stream.emit("data", frames.take());
  expect(await Promise.all(answers)).toEqual([1, 3]);
});
