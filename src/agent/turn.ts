// What one prompt leads to, and what a mode must do for it.

import type { Approval, Decisions } from "../protocol/approvals.ts";
import type { SpaceEvent } from "../protocol/operations.ts";
import type { Run } from "../protocol/run.ts";
import type { Answer } from "../toolkit/toolkit.ts";
import type { LanguageModelUsage, ModelMessage, ToolSet, UIMessageChunk } from "./ai-types.ts";
import type { Reply } from "./model.ts";

export type AgentItem =
  | { type: "reasoning" | "text"; text: string }
  | { type: "tool-call"; id: string; name: string; input: unknown }
  | ({ type: "tool-result"; id: string; name: string } & Answer);

export type Usage = Record<`${"input" | "output" | "total" | "cachedInput" | "reasoning"}Tokens`, number>;

export type AgentResponse = {
  /** Unless it is "completed", `text` ends by saying what happened. */
  status: "completed" | "waiting" | "max_steps" | "incomplete";
  text: string;
  items: AgentItem[];
  runs: Run[];
  approvals: Approval[];
  usage: Usage;
};

export type Listeners = { signal?: AbortSignal; onItem?(item: AgentItem): void; onChunk?(chunk: UIMessageChunk): void };

export type Choice = { type: "auto" | "none" | "required" } | { type: "tool"; toolName: string };

export class Turn {
  readonly items: AgentItem[] = [];
  readonly usage: Usage = { inputTokens: 0, outputTokens: 0, totalTokens: 0, cachedInputTokens: 0, reasoningTokens: 0 };
  choice: Choice = { type: "auto" };
  listeners: Listeners = {};
  steps = 0;
  /** What was wrong with the latest replies, if they could not be used. */
  faults: string[] = [];

  get runs(): Run[] {
    return this.items.flatMap((item) => (item.type === "tool-result" && item.run) || []);
  }

  /** `isStreamed`: the stream has had it already, piece by piece. */
  add(item: AgentItem, isStreamed = false): void {
    this.items.push(item);
    if (!isStreamed) this.announce(item);
    try {
      this.listeners.onItem?.(item);
    } catch (error) {
      // Thrown from here, it would part a call from its result.
      process.emitWarning(`onItem threw: ${error}`);
    }
  }

  /** Tells the stream alone. */
  announce(item: AgentItem): void {
    const { onChunk } = this.listeners;
    if (onChunk) for (const chunk of chunksOf(item, `item-${this.items.length}`)) onChunk(chunk);
  }

  count({ inputTokens = 0, outputTokens = 0, inputTokenDetails, outputTokenDetails }: LanguageModelUsage): void {
    this.steps++;
    this.usage.inputTokens += inputTokens;
    this.usage.outputTokens += outputTokens;
    this.usage.totalTokens += inputTokens + outputTokens;
    this.usage.cachedInputTokens += inputTokenDetails?.cacheReadTokens ?? 0;
    this.usage.reasoningTokens += outputTokenDetails?.reasoningTokens ?? 0;
  }
}

function chunksOf(item: AgentItem, id: string): UIMessageChunk[] {
  if (item.type === "tool-call")
    return [{ type: "tool-input-available", toolCallId: item.id, toolName: item.name, input: item.input }];
  if (item.type === "tool-result")
    return item.isError && item.run?.status !== "waiting"
      ? [{ type: "tool-output-error", toolCallId: item.id, errorText: item.text }]
      : [{ type: "tool-output-available", toolCallId: item.id, output: { text: item.text, images: item.images } }];
  return [
    { type: `${item.type}-start`, id },
    { type: `${item.type}-delta`, id, delta: item.text },
    { type: `${item.type}-end`, id },
  ];
}

/** A message of results, with the run in it that waits for approval. */
export type Result = { message: ModelMessage; waiting?: Run };

/** How a model asks for work, and how it is answered. */
export type Mode = {
  instructions: string;
  /** With none, the model's text is operations, and not for the user. */
  tools?: ToolSet;
  opening(prompt: string, files: SpaceEvent[]): ModelMessage;
  /** Does what the reply asks for. There are no results if it is the answer. Never rejects. */
  act(reply: Reply, turn: Turn): Promise<Result[]>;
  /** Continues the run that `message` reports as waiting, and gives the message's replacement. */
  resume(message: ModelMessage, runId: string, decisions: Decisions, turn: Turn): Promise<Result>;
};

/** Why the rest of a reply's work is left undone. */
export function reasonToStop(turn: Turn, earlier: Run | undefined): string | undefined {
  if (turn.listeners.signal?.aborted) return "This was not run, because the user stopped the turn.";
  if (turn.choice.type === "none") return "This was not run: answer in words this time.";
  return earlier && "This was not run, because an earlier run waits for approval.";
}

export const ifWaiting = (run: Run | undefined): Run | undefined => (run?.status === "waiting" ? run : undefined);
