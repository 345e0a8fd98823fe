// An agent's methods. They check their input and take turns; the loop, and `ai` with it, loads at the first.
import type { ModelMessage } from "ai";
import { type Decisions, decisionsSchema } from "../protocol/approvals.ts";
import { SpaceError } from "../protocol/errors.ts";
import { parse } from "../protocol/parse.ts";
import type { Run } from "../protocol/run.ts";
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
import { AgentStream } from "./stream.ts";
import type { AgentItem, AgentResponse, Listeners } from "./turn.ts";

export type Analysis = { code: string; executionResult: Run; analysis: string };

export class Agent {
  readonly #settings: Settings;
  #loop: Loop | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(options: AgentOptions) {
    this.#settings = parse(agentOptions, options, "agent options");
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
    return new AgentStream((onChunk) => this.#respond(prompt, options, onChunk), options?.signal);
  }

  /** Continues a turn: with `decisions` one that waits for approval, and without them one that stopped early. */
  resume(decisions?: Decisions, options?: ResumeOptions): Promise<AgentResponse> {
    return this.#resume(decisions, options);
  }

  resumeStream(decisions?: Decisions, options?: ResumeOptions): AgentStream {
    return new AgentStream((onChunk) => this.#resume(decisions, options, onChunk), options?.signal);
  }

  /** Has the model do `task` in code, and answer `question` from the result. */
  async executeAndAnalyze(task: string, question: string, options: TurnOptions = {}): Promise<Analysis> {
    const prompt = `${parse(promptSchema, task, "task")}\n\nRun code to do that. Then answer from its result: ${parse(promptSchema, question, "question")}`;
    const given = parse(turnOptions, options, "options");
    return this.#inTurn(given.signal, async (loop) => {
      let response = await loop.respond(prompt, { toolChoice: "required", ...given });
      if (response.runs.length === 0 && response.status === "completed")
        response = await loop.respond("You ran no code. Run it, then answer.", {
          ...given,
          toolChoice: "required",
          files: [],
        });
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

/** The program behind a run. In protocol mode that is the file which the command names, if the model wrote it. */
function codeOf(items: AgentItem[], run: Run): string {
  const earlier = items.slice(
    0,
    items.findIndex((item) => item.type === "tool-result" && item.run === run),
  );
  const inputs = earlier.flatMap((item) => (item.type === "tool-call" ? [item.input] : []));
  const last = inputs.at(-1);
  if (typeof last === "string") return last;
  const { code, command = "" } = Object(last);
  const file = inputs.map(Object).findLast(({ path }) => command.split(/[\s"';]/).includes(path));
  return code ?? file?.content ?? command;
}
