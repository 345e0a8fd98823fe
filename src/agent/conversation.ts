// The messages of an agent, and the room that they take.
import type { LanguageModelUsage, ModelMessage } from "ai";
import type { Space } from "../spaces/interface.ts";
import { hasImages } from "./images.ts";
import { setAside } from "./set-aside.ts";
import type { Result } from "./turn.ts";

const CHARACTERS_A_TOKEN = 4;
const IMAGE = "-".repeat(1500 * CHARACTERS_A_TOKEN);

function estimate(message: ModelMessage): number {
  const json = JSON.stringify(message.content, (key, value) => (key === "data" || key === "image" ? IMAGE : value));
  return json.length / CHARACTERS_A_TOKEN;
}

const sum = (messages: ModelMessage[]): number => messages.reduce((total, message) => total + estimate(message), 0);

/** The mark is in the message, so that a stored conversation can be resumed. Providers skip options that are not theirs. */
const marked = ({ message, waiting }: Result): ModelMessage =>
  waiting ? { ...message, providerOptions: { agentSpaces: { waiting: waiting.id } } } : message;

export class Conversation {
  readonly messages: ModelMessage[];
  readonly #space: Space;
  #limit: number;
  /** The size that the provider last reported, and an estimate of what has changed since. */
  #tokens: number;
  /** The size after room was last made. */
  #floor = 0;

  constructor(space: Space, messages: ModelMessage[], limit: number) {
    this.messages = [...messages];
    this.#space = space;
    this.#limit = limit;
    this.#tokens = sum(messages);
  }

  /** The results that tell of a run that waits for approval. */
  get waiting(): { runId: string; at: number; message: ModelMessage }[] {
    return this.messages.flatMap((message, at) => {
      const runId = message.providerOptions?.agentSpaces?.waiting;
      return typeof runId === "string" ? { runId, at, message } : [];
    });
  }

  /** Whether the model's last reply led to such a run. */
  get isWaiting(): boolean {
    return this.waiting.some(({ at }) => at >= this.#seen);
  }

  add(result: Result): void {
    this.messages.push(marked(result));
    this.#tokens += estimate(result.message);
  }

  removeLast(): void {
    this.#tokens -= sum(this.messages.splice(-1));
  }

  replace(at: number, result: Result): void {
    this.#tokens += estimate(result.message) - sum(this.messages.splice(at, 1, marked(result)));
  }

  report({ inputTokens, outputTokens = 0 }: LanguageModelUsage): void {
    if (inputTokens) this.#tokens = inputTokens + outputTokens;
  }

  /** Moves much at once and seldom, since each move spoils the provider's cache of the prompt. */
  async keepWithinLimit(): Promise<void> {
    if (this.#tokens <= Math.max(this.#limit, this.#floor + this.#limit / 4)) return;
    await this.#setAside(this.#seen, this.#limit / 2);
  }

  /** After the provider has refused the prompt's length. False if there is nothing left to move. */
  async makeRoom(): Promise<boolean> {
    const refused = this.#tokens;
    const hasMoved = await this.#setAside(this.#seen, -Infinity);
    // One huge result says little of where the limit is.
    if (hasMoved) this.#limit = Math.min(this.#limit, refused * 0.8);
    return hasMoved || this.#setAside(this.messages.length, -Infinity);
  }

  /** Those that the model has seen, or else the rest. False if there is none left to move. */
  async moveImages(): Promise<boolean> {
    const move = (end: number): Promise<boolean> => this.#setAside(end, -Infinity, hasImages);
    return (await move(this.#seen)) || move(this.messages.length);
  }

  /** False if there was none. */
  dropReasoning(): boolean {
    const before = this.#tokens;
    for (const [at, message] of this.messages.entries()) {
      if (message.role !== "assistant" || typeof message.content === "string") continue;
      this.replace(at, {
        message: { ...message, content: message.content.filter(({ type }) => type !== "reasoning") },
      });
    }
    return this.#tokens < before;
  }

  /** How many of the messages the model has read. */
  get #seen(): number {
    return this.messages.findLastIndex(({ role }) => role === "assistant") + 1;
  }

  async #setAside(end: number, target: number, isChosen = (_: ModelMessage): boolean => true): Promise<boolean> {
    const before = this.#tokens;
    for (const [at, message] of this.messages.slice(0, end).entries()) {
      if (this.#tokens <= target) break;
      if (message.providerOptions?.agentSpaces || !isChosen(message)) continue;
      // What cannot be saved, as on a full disk, stays in the conversation.
      const short = await setAside(this.#space, message).catch(() => message);
      if (estimate(short) < estimate(message)) this.replace(at, { message: short });
    }
    this.#floor = this.#tokens;
    return this.#tokens < before;
  }
}
