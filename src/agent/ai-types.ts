// The types of `ai`, for the files that the package's own declarations reach. Where that optional peer is not
// installed they become `any`, and the rest still type-checks. Only a comment of this form is kept in a .d.ts.
// biome-ignore-all lint/suspicious/noTsIgnore: there is an error only without the package

/** @ts-ignore */
import type * as ai from "ai";

export type Ai = typeof ai;
export type LanguageModel = ai.LanguageModel;
export type LanguageModelMiddleware = ai.LanguageModelMiddleware;
export type LanguageModelUsage = ai.LanguageModelUsage;
export type ModelMessage = ai.ModelMessage;
export type Step = ai.StepResult<ToolSet>;
export type ToolSet = ai.ToolSet;
export type UIMessageChunk = ai.UIMessageChunk;
export type UIMessageStreamOptions = ai.UIMessageStreamOptions<ai.UIMessage>;
