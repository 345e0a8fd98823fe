// One request to the model. The AI SDK runs no tool and takes no second step here: the loop does.

import { messageOf } from "../protocol/errors.ts";
import type { Ai, LanguageModelMiddleware, ModelMessage, Step } from "./ai-types.ts";
import { placeImages } from "./images.ts";
import type { Settings } from "./options.ts";
import { traceStep } from "./spans.ts";
import type { Choice, Listeners, Mode } from "./turn.ts";

export type Reply = Pick<Step, "content" | "text" | "usage" | "finishReason" | "rawFinishReason"> & {
  /** As it goes back to the model, with its reasoning and signatures. Nothing if it is empty or was refused. */
  message: ModelMessage | undefined;
};

export type Request = { ai: Ai; settings: Settings; mode: Mode; messages: ModelMessage[]; choice: Choice } & Listeners;

/** Too many tokens or bytes for one request. */
const CONTEXT_FULL =
  /context[ _](?:length|window|size|limit)|(?:prompt|input) is too long|request[ _](?:entity )?too[ _]large|maximum (?:number of tokens|prompt length)/i;

function wordsOf(error: unknown): string {
  const { lastError, responseBody = "" } = Object(error);
  return lastError ? wordsOf(lastError) : `${messageOf(error)} ${responseBody}`;
}

export const isContextFull = (error: unknown): boolean => CONTEXT_FULL.test(wordsOf(error));
export const refusesChoice = (error: unknown): boolean => /tool[_ ]choice|forced tool/i.test(wordsOf(error));
/** There are too many, one is damaged, or the model cannot see. */
export const refusesImages = (error: unknown): boolean =>
  Object(error).statusCode === 400 && /image/i.test(wordsOf(error));
/** Claude's reasoning is signed together with all that came before it, and a result may have changed since. */
export const refusesReasoning = (error: unknown): boolean => /Invalid `signature` in `thinking`/.test(wordsOf(error));
/** A model of one's own often has only one of `doGenerate` and `doStream`. */
const lacksMethod = (error: unknown): boolean =>
  /^not implemented|do(?:Generate|Stream) is not a function/i.test(messageOf(error));

/** Unlike the others, Anthropic caches a prompt only when asked to. */
function providerOptionsOf({ model, providerOptions: given }: Settings): ModelMessage["providerOptions"] {
  const cached = { anthropic: { cacheControl: { type: "ephemeral" }, ...given?.anthropic } };
  return {
    ...given,
    ...(Object(model).provider === "anthropic.messages" && cached),
  } as ModelMessage["providerOptions"];
}

function middleware({ ai, mode, choice }: Request): LanguageModelMiddleware {
  return {
    specificationVersion: "v3",
    // Given the choice itself, the SDK would throw away a reply that ignores it.
    transformParams: async ({ params }) => (mode.tools ? { ...params, toolChoice: choice } : params),
    wrapStream: async (call) => {
      try {
        return await call.doStream();
      } catch (error) {
        const simulate = ai.simulateStreamingMiddleware().wrapStream;
        if (simulate && lacksMethod(error)) return simulate(call);
        throw error;
      }
    },
  };
}

function callOf(request: Request) {
  const { ai, settings, mode, messages, signal } = request;
  const { model, maxRetries, maxOutputTokens, temperature } = settings;
  return {
    ...{ model, maxRetries, maxOutputTokens, temperature },
    providerOptions: providerOptionsOf(settings),
    system: [mode.instructions, settings.instructions].filter(Boolean).join("\n\n"),
    tools: mode.tools,
    abortSignal: signal,
    // The SDK checks the whole of a prompt at each call, which gets slow. What prepareStep gives it takes as it is.
    prompt: "-",
    prepareStep: (step) => {
      const resolved = step.model as Parameters<Ai["wrapLanguageModel"]>[0]["model"];
      return {
        model: ai.wrapLanguageModel({ model: resolved, middleware: middleware(request) }),
        messages: placeImages(messages, resolved, settings.images),
      };
    },
  } satisfies Parameters<Ai["generateText"]>[0];
}

async function streamStep(request: Request): Promise<Step | undefined> {
  const { ai, mode, onChunk, signal } = request;
  const result = ai.streamText({ ...callOf(request), onError: () => {} });
  for await (const part of result.fullStream) {
    // An error that follows the status 200 comes as the provider's JSON.
    if (part.type === "error")
      throw part.error instanceof Error ? part.error : new Error(messageOf(part.error), { cause: part.error });
    if (!mode.tools && part.type.startsWith("text")) continue;
    switch (part.type) {
      case "text-start":
      case "text-end":
      case "reasoning-start":
      case "reasoning-end":
        onChunk?.({ type: part.type, id: part.id });
        break;
      case "text-delta":
      case "reasoning-delta":
        onChunk?.({ type: part.type, id: part.id, delta: part.text });
    }
  }
  signal?.throwIfAborted();
  return (await result.steps)[0];
}

function generateStep(request: Request): Promise<Step | undefined> {
  return request.ai.generateText(callOf(request)).then(
    ({ steps }) => steps[0],
    (error) => (lacksMethod(error) ? streamStep(request) : Promise.reject(error)),
  );
}

async function takeStep(request: Request): Promise<Step> {
  const step = await (request.onChunk ? streamStep(request) : generateStep(request));
  if (!step || step.finishReason === "error") throw new Error("The model's reply ended in an error. Try again.");
  return step;
}

export async function askModel(request: Request): Promise<Reply> {
  const step = await traceStep(request.settings, Boolean(request.onChunk), () => takeStep(request));
  const { content, text, usage, finishReason, rawFinishReason } = step;
  // Providers refuse reasoning that nothing follows.
  const isEmpty = !text.trim() && step.toolCalls.length === 0;
  const message =
    isEmpty || finishReason === "content-filter"
      ? undefined
      : step.response.messages.find((one) => one.role === "assistant");
  return { content, text, usage, finishReason, rawFinishReason, message };
}
