// What the agent's loop adds to a step. The model is scripted and answers at once, and the runs' time is taken off.
import assert from "node:assert";
import { MockLanguageModelV3 } from "ai/test";
import { type AgentOptions, createAgent, createSpaces, type Space } from "../../dist/index.js";
import { type Comparison, type Line, median } from "../comparison.ts";
import { python } from "../machine.ts";

const TARGET = 2;
const WARM_UP = 300;
const SAMPLE = 50;
const LATE = 500;
const CODE = 'print("row " * 50)';

const CALLS = {
  tools: { type: "tool-call", toolName: "execute_code", input: JSON.stringify({ code: CODE, language: "python" }) },
  protocol: { type: "text", text: JSON.stringify([{ type: "shell", command: "printf 'row %.0s' {1..50}" }]) },
} as const;

/** The space, with a count of the time that its runs take. */
function timed(space: Space, clock: { inRuns: number }): Space {
  for (const method of ["run", "shell"] as const) {
    const original = space[method].bind(space);
    space[method] = async (code: string, options?: object) => {
      const start = performance.now();
      return original(code, options).finally(() => {
        clock.inRuns += performance.now() - start;
      });
    };
  }
  return space;
}

/** For each step, the time from one request to the next, less the run between them. */
async function stepsOf(
  options: Pick<AgentOptions, "space" | "maxSteps">,
  mode: keyof typeof CALLS,
  isStreamed: boolean,
  clock: { inRuns: number },
) {
  const moments: number[] = [];
  const model: MockLanguageModelV3 = new MockLanguageModelV3({
    doGenerate: async () => {
      moments.push(performance.now() - clock.inRuns);
      model.doGenerateCalls.length = 0;
      return {
        content: [{ ...CALLS[mode], toolCallId: `call_${moments.length}` }],
        finishReason: { unified: "tool-calls", raw: undefined },
        usage: {
          inputTokens: { total: undefined, noCache: undefined, cacheRead: undefined, cacheWrite: undefined },
          outputTokens: { total: undefined, text: undefined, reasoning: undefined },
        },
        warnings: [],
      };
    },
  });
  const agent = createAgent({ ...options, model, mode });
  const { runs } = await (isStreamed ? agent.stream("Go on.").response : agent.respondFull("Go on."));
  assert.equal(runs.filter(({ stdout }) => stdout.startsWith("row ".repeat(50))).length, options.maxSteps);
  return moments.slice(1).map((moment, at) => moment - (moments[at] ?? 0));
}

async function measure(): Promise<Line[]> {
  await using spaces = createSpaces({ python, pool: 0 });
  const clock = { inRuns: 0 };
  const space = timed(await spaces.create(), clock);
  const lines: Line[] = [];
  for (const [mode, isStreamed] of [
    ["tools", false],
    ["protocol", false],
    ["tools", true],
  ] as const) {
    await stepsOf({ space, maxSteps: WARM_UP }, mode, isStreamed, clock);
    const steps = await stepsOf({ space, maxSteps: LATE }, mode, isStreamed, clock);
    for (const [when, sample] of [
      [`first ${SAMPLE} steps`, steps.slice(0, SAMPLE)],
      [`last ${SAMPLE} of ${LATE} steps`, steps.slice(-SAMPLE)],
    ] as const) {
      const added = median(sample);
      lines.push({
        work: `What the loop adds to a step, with a scripted model (${mode}${isStreamed ? ", streamed" : ""}, ${when})`,
        ours: `${added.toFixed(2)} ms`,
        reference: "none",
        target: `under ${TARGET} ms`,
        met: added < TARGET,
      });
    }
  }
  return lines;
}

export const comparison: Comparison = { name: "agent", measure };
