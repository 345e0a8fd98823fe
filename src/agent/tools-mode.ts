// The modes in which the model calls tools: the toolkit's, or `code_exec` alone.
import type { JSONSchema7, ModelMessage, ToolResultPart, ToolSet, TypedToolCall } from "ai";
import { messageOf } from "../protocol/errors.ts";
import type { Run } from "../protocol/run.ts";
import { type Answer, CODE_EXEC } from "../toolkit/toolkit.ts";
import type { Ai } from "./ai-types.ts";
import type { Settings } from "./options.ts";
import { outputOf } from "./sdks/ai-output.ts";
import { CUT_OFF } from "./sdks/common.ts";
import { traceTool } from "./spans.ts";
import { ifWaiting, type Mode, type Result, reasonToStop, type Turn } from "./turn.ts";

const failure = (text: string): Answer => ({ text: `Error: ${text}`, isError: true, images: [] });

function record(turn: Turn, toolCallId: string, toolName: string, answer: Answer): Result {
  turn.add({ type: "tool-result", id: toolCallId, name: toolName, ...answer });
  const content = [{ type: "tool-result" as const, toolCallId, toolName, output: outputOf(answer) }];
  return { message: { role: "tool", content }, waiting: ifWaiting(answer.run) };
}

const speaksResponses = ({ model }: Settings): boolean => /^(?:openai|azure)\.responses$/.test(Object(model).provider);

function codeExec(ai: Ai, settings: Settings): ToolSet {
  const description = "Runs Python in the space.";
  // Other providers drop a freeform tool with no more than a warning.
  if (speaksResponses(settings)) {
    const args = { name: CODE_EXEC, description };
    return { [CODE_EXEC]: { type: "provider", id: "openai.custom", args, inputSchema: ai.jsonSchema({}) } };
  }
  const schema: JSONSchema7 = {
    type: "object",
    properties: { code: { type: "string" } },
    required: ["code"],
    additionalProperties: false,
  };
  return { [CODE_EXEC]: { description, inputSchema: ai.jsonSchema(schema) } };
}

export function toolsMode(ai: Ai, settings: Settings): Mode {
  const toolkit = settings.space.toolkit();
  const isFreeform = settings.mode === "code_exec";
  // Left unsaid, that API makes optional arguments required. Others warn if it is said.
  const strict = speaksResponses(settings) ? false : undefined;
  const tools: ToolSet = isFreeform
    ? codeExec(ai, settings)
    : Object.fromEntries(
        toolkit.tools.map(({ name, description, inputSchema }) => [
          name,
          { description, strict, inputSchema: ai.jsonSchema(structuredClone(inputSchema)) },
        ]),
      );

  async function answer({ toolName, input, invalid }: TypedToolCall<ToolSet>, turn: Turn): Promise<Answer> {
    if (isFreeform && toolName !== CODE_EXEC)
      return failure(`No tool is named "${toolName}". Other functions are called from Python, in ${CODE_EXEC}.`);
    // The input is then the broken JSON itself, which must not run as a program.
    if (invalid && toolName === CODE_EXEC) return failure('The arguments are not JSON. Give {"code": "..."}.');
    return toolkit.call(toolName, input, { signal: turn.listeners.signal });
  }

  /** A model may name any tool. */
  const traced = (name: string, callId: string, work: () => Promise<Answer>): Promise<Answer> =>
    traceTool([Object.hasOwn(tools, name) ? name : undefined, callId], work, (given) => given);

  return {
    instructions: isFreeform ? toolkit.briefing.pythonInstructions : toolkit.instructions,
    tools,

    opening(prompt, files): ModelMessage {
      const texts = files.length > 0 ? [JSON.stringify(files), prompt] : [prompt];
      return { role: "user", content: texts.map((text) => ({ type: "text", text })) };
    },

    async act({ content, finishReason }, turn) {
      const results: Result[] = [];
      let waiting: Run | undefined;
      // One at a time: a later program may use what an earlier one made.
      for (const call of content) {
        if (call.type !== "tool-call" || call.providerExecuted) continue;
        turn.add({ type: "tool-call", id: call.toolCallId, name: call.toolName, input: call.input });
        const reason = reasonToStop(turn, waiting);
        const skipped = finishReason === "length" ? CUT_OFF : reason && failure(reason);
        const work = (): Promise<Answer> => answer(call, turn).catch((error) => failure(messageOf(error)));
        const given = skipped || (await traced(call.toolName, call.toolCallId, work));
        results.push(record(turn, call.toolCallId, call.toolName, given));
        waiting ??= ifWaiting(given.run);
      }
      return results;
    },

    async resume(message, runId, decisions, turn) {
      const { toolCallId, toolName } = message.content[0] as ToolResultPart;
      const { signal } = turn.listeners;
      const given = await traced(toolName, toolCallId, () => toolkit.resume(runId, decisions, { signal }));
      turn.announce({ type: "tool-call", id: toolCallId, name: toolName, input: { resumed: runId } });
      return record(turn, toolCallId, toolName, given);
    },
  };
}
