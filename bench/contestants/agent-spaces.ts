import { z } from "zod";
import { createSpaces, tool } from "../../dist/index.js";
import { python } from "../machine.ts";
import { timed } from "../timed.ts";
import { tools as functions } from "../tools.ts";
import { isNewEachTime, type Program, type Runner, type Sample, type Start } from "../types.ts";

type Space = Awaited<ReturnType<ReturnType<typeof createSpaces>["create"]>>;
type Run = Awaited<ReturnType<Space["run"]>>;

const tools = {
  add: tool({
    description: "Adds two numbers",
    inputSchema: z.object({ a: z.number(), b: z.number() }),
    execute: functions.add,
  }),
  slowEcho: tool({
    description: "Returns the value after 20 ms",
    inputSchema: z.object({ value: z.number() }),
    execute: functions.slowEcho,
  }),
  getTrips: tool({
    description: "Today's trips",
    inputSchema: z.object({ station: z.string() }),
    execute: functions.getTrips,
  }),
};

export const start: Start = async (setting, language): Promise<Runner> => {
  const spaces = createSpaces(setting === "pooled" || setting === "whole" ? { python } : { pool: 0, python });
  const close = (): Promise<void> => spaces.close();

  async function answerIn(space: Space, { body, answer }: Program): Promise<unknown> {
    if (setting === "shell") return completed(await space.shell(body)).stdout;
    return completed(await space.run(`${body}\n${answer}`, { language, fresh: setting === "fresh" })).result;
  }

  async function runInNewSpace(program: Program): Promise<Sample> {
    const started = performance.now();
    const space = await spaces.create({ tools });
    const answer = await answerIn(space, program);
    const answered = performance.now();
    if (setting !== "kept") await space.close();
    return { answer, milliseconds: (setting === "whole" ? performance.now() : answered) - started };
  }

  if (isNewEachTime(setting)) return { run: runInNewSpace, close };
  const space = await spaces.create({ tools });
  return { run: (program) => timed(() => answerIn(space, program)), close };
};

function completed(run: Run): Run {
  if (run.status === "completed") return run;
  throw new Error(`The run ended as "${run.status}": ${JSON.stringify(run.error)}\n${run.stderr}`);
}
