// An agent's methods. They check their input and take turns; the loop, and `ai` with it, loads at the first.
import { posix } from "node:path";
import { type Decisions, decisionsSchema } from "../protocol/approvals.ts";
import { SpaceError } from "../protocol/errors.ts";
import { parse } from "../protocol/parse.ts";
import type { Run } from "../protocol/run.ts";
import type { ModelMessage } from "./ai-types.ts";
import type { Loop } from "./loop.ts";
import {
  type AgentOptions,
  agentOptions,
  promptSchema,
  type ResumeOptions,
  resumeOptions,
  type Settings,
  type TurnOptions,
  turnOptions,
} from "./options.ts";
import { type AgentStream, streamTurn } from "./stream.ts";
import type { AgentItem, AgentResponse, Listeners } from "./turn.ts";

export type Analysis = { code: string; executionResult: Run; analysis: string };

export class Agent {
  readonly #settings: Settings;
  #loop: Loop | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(options: AgentOptions) {
    this.#settings = parse(agentOptions, options, "agent options") as Settings;
  }

  /** The conversation so far. It can be stored as JSON, and given to a new agent as `messages`. */
  get messages(): ModelMessage[] {
    return [...(this.#loop?.conversation ?? this.#settings).messages];
  }

  async respond(prompt: string, options?: TurnOptions): Promise<string> {
    return (await this.#respond(prompt, options)).text;
  }

  respondFull(prompt: string, options?: TurnOptions): Promise<AgentResponse> {
    return this.#respond(prompt, options);
  }

  stream(prompt: string, options?: TurnOptions): AgentStream {
    return streamTurn((onChunk) => this.#respond(prompt, options, onChunk), options?.signal);
  }

  /** Continues a turn: with `decisions` one that waits for approval, and without them one that stopped early. */
  resume(decisions?: Decisions, options?: ResumeOptions): Promise<AgentResponse> {
    return this.#resume(decisions, options);
  }

  resumeStream(decisions?: Decisions, options?: ResumeOptions): AgentStream {
    return streamTurn((onChunk) => this.#resume(decisions, options, onChunk), options?.signal);
  }

  /** Has the model do `task` in code, and answer `question` from the result. */
  async executeAndAnalyze(task: string, question: string, options: TurnOptions = {}): Promise<Analysis> {
    const prompt = `${parse(promptSchema, task, "task")}\n\nRun code to do that. Then answer from its result: ${parse(promptSchema, question, "question")}`;
    const given = parse(turnOptions, options, "options");
    return this.#inTurn(given.signal, async (loop) => {
      const first = { toolChoice: "required", ...given };
      let response = await loop.respond(prompt, first);
      if (response.runs.length === 0 && response.status === "completed")
        response = await loop.respond(
          prompt,
          { ...first, toolChoice: "required" },
          "You ran no code. Run it, then answer.",
        );
      const executionResult = response.runs.at(-1);
      if (!executionResult) throw new SpaceError("tool_failed", `The model ran no code. It said: ${response.text}`);
      return { code: codeOf(response.items, executionResult), executionResult, analysis: response.text };
    });
  }

  async #respond(prompt: string, options: TurnOptions = {}, onChunk?: Listeners["onChunk"]): Promise<AgentResponse> {
    parse(promptSchema, prompt, "prompt");
    const given = parse(turnOptions, options, "options");
    return this.#inTurn(given.signal, (loop) => loop.respond(prompt, { ...given, onChunk }));
  }

  async #resume(
    decisions?: Decisions,
    options: ResumeOptions = {},
    onChunk?: Listeners["onChunk"],
  ): Promise<AgentResponse> {
    parse(decisionsSchema.optional(), decisions, "decisions");
    const given = parse(resumeOptions, options, "options");
    return this.#inTurn(given.signal, (loop) => loop.resume(decisions, { ...given, onChunk }));
  }

  /** There is one conversation, so turns go one after another. One that is aborted while it waits rejects at once. */
  #inTurn<Value>(signal: AbortSignal | undefined, work: (loop: Loop) => Promise<Value>): Promise<Value> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const leave = (): void => reject(signal?.reason);
      signal?.addEventListener("abort", leave, { once: true });
      const begin = async (): Promise<Value> => {
        signal?.removeEventListener("abort", leave);
        this.#loop ??= await (await import("./loop.ts")).Loop.open(this.#settings);
        signal?.throwIfAborted();
        return work(this.#loop);
      };
      this.#queue = this.#queue.then(begin).then(resolve, reject);
    });
  }
}

const pathOf = (name: string): string => posix.resolve("/workspace", name);

/** The program behind a run. In protocol mode that is the file which the command names, if the model wrote it. */
function codeOf(items: AgentItem[], run: Run): string {
  const end = items.findIndex((item) => item.type === "tool-result" && item.run === run);
  const calls = items.slice(0, end).filter((item) => item.type === "tool-call");
  const own = calls.findLastIndex(({ id }) => id === Object(items[end]).id);
  const inputs = calls.slice(0, own + 1).map(({ input }) => input);
  const last = inputs.at(-1);
  if (typeof last === "string") return last;
  const { code, command = "" } = Object(last);
  const words: string[] = command.split(/[\s"';]/);
  const file = inputs
    .map(Object)
    .findLast(({ path, content }) => content !== undefined && words.some((word) => pathOf(word) === pathOf(path)));
  return code ?? file?.content ?? command;
}
