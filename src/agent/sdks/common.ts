// What the SDKs' shapes of the toolkit share.
import { z } from "zod";
import { functionSchema } from "../../protocol/fields.ts";
import type { Answer, CallOptions, Toolkit, ToolkitTool } from "../../toolkit/toolkit.ts";

export type HasToolkit = { toolkit(): Toolkit };

export const commonOptions = z.strictObject({
  /** `false` leaves them out of the tool's description, for those who put them in the system prompt. */
  instructions: z.boolean().optional(),
  onStdout: functionSchema<(text: string) => void>().optional(),
  /** Sees each answer with its `run`: to show a plot, or to ask a person about a run that waits. */
  onAnswer: functionSchema<(answer: Answer) => unknown>().optional(),
});

export type CodeToolsOptions = z.input<typeof commonOptions>;

/** `except` names the caller's own tools, whose calls it answers itself. */
export type AnswerOptions = Pick<CallOptions, "signal"> & { except?: string[] };

export type Call = { id: string; name: string; input: unknown };

export function toolsOf({ tools, instructions }: Toolkit, options: CodeToolsOptions): ToolkitTool[] {
  if (options.instructions === false) return tools;
  return tools.map((tool) =>
    tool.name === "execute_code" ? { ...tool, description: `${tool.description}\n${instructions}` } : tool,
  );
}

export async function callTool(
  toolkit: Toolkit,
  { name, input }: Omit<Call, "id">,
  { onStdout, onAnswer }: CodeToolsOptions,
  signal: AbortSignal | undefined,
): Promise<Answer> {
  const answer = await toolkit.call(name, input, { signal, onStdout });
  await onAnswer?.(answer);
  return answer;
}

export const CUT_OFF: Answer = {
  text: "Error: This was not run, because the reply was cut short. If it reached its length limit, write less at a time.",
  isError: true,
  images: [],
};

/** In order, since a program may use the variables of the one before. A reply that was cut off may hold half a program. */
export async function answerCalls<Each extends Call>(
  toolkit: Toolkit,
  { calls, isCutOff }: { calls: Each[]; isCutOff: boolean },
  options: CodeToolsOptions,
  { signal, except = [] }: AnswerOptions = {},
): Promise<(Each & Answer)[]> {
  const answered: (Each & Answer)[] = [];
  for (const call of calls.filter(({ name }) => !except.includes(name))) {
    const answer = isCutOff ? CUT_OFF : await callTool(toolkit, call, options, signal);
    answered.push({ ...call, ...answer });
  }
  return answered;
}

/** The method is hidden, so that the list still compares, clones and prints as plain data. */
export const withAnswer = <Tool, Method>(tools: Tool[], answer: Method): Tool[] & { answer: Method } =>
  Object.defineProperty(tools, "answer", { value: answer }) as Tool[] & { answer: Method };

export const IMAGES_FOLLOW = "The images from the tool results above, in order:";
