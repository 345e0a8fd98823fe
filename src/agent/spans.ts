// The spans of a turn, of its requests to the model, and of what the model asks for. They never carry messages: only
// a space can hide its secrets and personal data, and a prompt has not passed one.

import { errorClass } from "../protocol/error-class.ts";
import type { Run } from "../protocol/run.ts";
import { Activity, isTracing, type Opening, STATUS, toolOpening } from "../telemetry/activity.ts";
import type { Attributes } from "../telemetry/api.ts";
import type { Step } from "./ai-types.ts";
import type { Settings } from "./options.ts";
import type { AgentResponse } from "./turn.ts";

type Outcome = { attributes: Attributes; errorType?: string };

/** By the start of the AI SDK's name, where the conventions have another. */
const PROVIDERS = Object.entries({
  "amazon-bedrock": "aws.bedrock",
  azure: "azure.ai.openai",
  "google.vertex": "gcp.vertex_ai",
  google: "gcp.gemini",
  mistral: "mistral_ai",
  vertex: "gcp.vertex_ai",
  xai: "x_ai",
});

function errorTypeOf(error: unknown): string {
  const { lastError, statusCode, name } = Object(error);
  if (lastError) return errorTypeOf(lastError);
  return Number.isInteger(statusCode) ? `${statusCode}` : (errorClass(name) ?? "_OTHER");
}

function traced<Value>(open: () => Opening, work: () => Promise<Value>, read: (value: Value) => Outcome) {
  if (!isTracing()) return work();
  const activity = new Activity(open());
  const working = activity.within(work);
  const end = ({ attributes, errorType: type }: Outcome): void => activity.end(attributes, type ? { type } : undefined);
  void working.then(
    (value) => end(read(value)),
    (error) => end({ attributes: {}, errorType: errorTypeOf(error) }),
  );
  return working;
}

function requestOf(operation: string, { model, maxOutputTokens, temperature }: Settings): Attributes {
  const [provider = "", modelId] =
    typeof model === "string" ? [model.split("/")[0], model] : [model.provider, model.modelId];
  return {
    "gen_ai.operation.name": operation,
    "gen_ai.provider.name": PROVIDERS.find(([start]) => provider.startsWith(start))?.[1] ?? provider.split(".")[0],
    "gen_ai.request.model": modelId,
    "gen_ai.request.max_tokens": maxOutputTokens,
    "gen_ai.request.temperature": temperature,
  };
}

export function traceTurn(settings: Settings, work: () => Promise<AgentResponse>): Promise<AgentResponse> {
  const open = (): Opening => ({
    name: "invoke_agent",
    attributes: {
      ...requestOf("invoke_agent", settings),
      "agent_spaces.agent.mode": settings.mode,
      "agent_spaces.space.id": settings.space.id,
    },
  });
  return traced(open, work, ({ status, usage }) => ({
    attributes: {
      [STATUS]: status,
      "gen_ai.usage.input_tokens": usage.inputTokens,
      "gen_ai.usage.output_tokens": usage.outputTokens,
      "gen_ai.usage.cache_read.input_tokens": usage.cachedInputTokens,
    },
  }));
}

export function traceStep(settings: Settings, isStreamed: boolean, work: () => Promise<Step>): Promise<Step> {
  const open = (): Opening => {
    const attributes: Attributes = { ...requestOf("chat", settings), "gen_ai.request.stream": isStreamed || undefined };
    return { name: `chat ${attributes["gen_ai.request.model"] ?? ""}`.trim(), attributes, isClient: true };
  };
  return traced(open, work, ({ response, finishReason, rawFinishReason, usage }) => ({
    attributes: {
      "gen_ai.response.id": response.id,
      "gen_ai.response.model": response.modelId,
      "gen_ai.response.finish_reasons": [rawFinishReason ?? finishReason],
      "gen_ai.usage.input_tokens": usage.inputTokens,
      "gen_ai.usage.output_tokens": usage.outputTokens,
      "gen_ai.usage.cache_read.input_tokens": usage.inputTokenDetails?.cacheReadTokens,
      "gen_ai.usage.cache_creation.input_tokens": usage.inputTokenDetails?.cacheWriteTokens,
      "gen_ai.usage.reasoning.output_tokens": usage.outputTokenDetails?.reasoningTokens,
    },
  }));
}

/** `judge` says how it went. A run that waits is no failure. */
export function traceTool<Value>(
  [name, callId]: Parameters<typeof toolOpening>,
  work: () => Promise<Value>,
  judge: (value: Value) => { isError: boolean; run?: Run },
): Promise<Value> {
  return traced(
    () => toolOpening(name, callId),
    work,
    (value) => {
      const { isError, run } = judge(value);
      const hasFailed = isError && run?.status !== "waiting";
      return { attributes: { [STATUS]: run?.status }, errorType: hasFailed ? "tool_failed" : undefined };
    },
  );
}
