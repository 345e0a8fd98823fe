// The loop: ask the model, do what it asks, and tell it what came of that.
import { z } from "zod";
import type { Decisions } from "../protocol/approvals.ts";
import { SpaceError } from "../protocol/errors.ts";
import { suggest } from "../protocol/nearest.ts";
import { parse } from "../protocol/parse.ts";
import type { Run } from "../protocol/run.ts";
import type { Ai } from "./ai-types.ts";
import { Conversation } from "./conversation.ts";
import { askModel, isContextFull, type Reply, refusesChoice, refusesImages, refusesReasoning } from "./model.ts";
import type { Settings, ToolChoice, TurnOptions } from "./options.ts";
import { loadAi } from "./peer.ts";
import { protocolMode } from "./protocol-mode.ts";
import { fitEvent } from "./set-aside.ts";
import { traceTurn } from "./spans.ts";
import { toolsMode } from "./tools-mode.ts";
import { type AgentResponse, type Choice, type Listeners, type Mode, Turn } from "./turn.ts";

const MAX_FAULTS = 4;
const AUTO: Choice = { type: "auto" };
const RESUMED = "The run that waited for approval has been decided. Its result above is now up to date.";

export class Loop {
  readonly conversation: Conversation;
  readonly #ai: Ai;
  readonly #settings: Settings;
  readonly #mode: Mode;
  /** The turn that an error broke off after its first step. The same request continues it. */
  #broken: { request: string; turn: Turn } | undefined;

  static async open(settings: Settings): Promise<Loop> {
    const ai = await loadAi();
    parse(
      z.array(ai.modelMessageSchema),
      settings.messages,
      "messages (give an agent's own, or the AI SDK's ModelMessages)",
    );
    return new Loop(ai, settings);
  }

  private constructor(ai: Ai, settings: Settings) {
    this.conversation = new Conversation(settings.space, settings.messages, settings.contextTokens);
    this.#ai = ai;
    this.#settings = settings;
    this.#mode = settings.mode === "protocol" ? protocolMode(settings.space) : toolsMode(ai, settings);
  }

  /** A `reminder` is said in place of a prompt that the model has had. After an error, the prompt continues either. */
  respond(prompt: string, options: TurnOptions & Listeners, reminder?: string): Promise<AgentResponse> {
    return traceTurn(this.#settings, () => this.#respond(prompt, options, reminder));
  }

  /** Decides what a run waits for, or else goes on from where the last turn stopped. */
  resume(decisions: Decisions | undefined, listeners: Listeners): Promise<AgentResponse> {
    return traceTurn(this.#settings, () => this.#resume(decisions, listeners));
  }

  async #respond(
    prompt: string,
    { toolChoice, files = [], ...listeners }: TurnOptions & Listeners,
    reminder?: string,
  ): Promise<AgentResponse> {
    const choice = this.#choiceOf(toolChoice);
    const request = JSON.stringify([prompt, files]);
    const broken = this.#broken;
    if (broken?.request === request) return this.#finish(request, broken.turn, listeners);
    const { space } = this.#settings;
    const reads = reminder ? [] : files.map((path) => ({ type: "readFile" as const, path }));
    const read = reads.length > 0 ? await space.apply(reads) : [];
    const events = await Promise.all(read.map((event) => fitEvent(space, event)));
    this.conversation.add({ message: this.#mode.opening((reminder ?? prompt) + this.#hint(choice), events) });
    const turn = new Turn();
    turn.choice = choice;
    const { length } = this.conversation.messages;
    return this.#finish(request, turn, listeners).finally(() => {
      if (this.conversation.messages.length > length) return;
      // It led to nothing, and one that was refused would have the next refused too.
      this.conversation.removeLast();
      this.#broken = broken;
    });
  }

  async #resume(decisions: Decisions | undefined, listeners: Listeners): Promise<AgentResponse> {
    const request = JSON.stringify(decisions ?? null);
    const broken = this.#broken;
    if (broken && (!decisions || broken.request === request))
      return this.#finish(broken.request, broken.turn, listeners);
    const turn = new Turn();
    turn.listeners = listeners;
    if (decisions) return this.#finish(request, turn, listeners, await this.#decide(decisions, turn));
    if (this.conversation.isWaiting)
      throw new SpaceError(
        "invalid_options",
        "A run waits for approval. Give resume its decisions: { [approval.id]: true }.",
      );
    if (!["user", "tool"].includes(this.conversation.messages.at(-1)?.role ?? ""))
      throw new SpaceError("invalid_options", "There is no turn to continue. Call respond with a prompt.");
    return this.#finish(request, turn, listeners);
  }

  /** Gives the run if it waits again. */
  async #decide(decisions: Decisions, turn: Turn): Promise<Run | undefined> {
    const { conversation } = this;
    const named = (await this.#settings.space.approvals()).find(({ id }) => Object.hasOwn(decisions, id));
    const old = conversation.waiting.findLast(({ runId }) => !named || named.runId === runId);
    if (!old) throw new SpaceError("approval_not_found", "No run of this conversation waits for those decisions.");
    const result = await this.#mode.resume(old.message, old.runId, decisions, turn);
    conversation.replace(old.at, result);
    const hasMovedOn = conversation.messages.slice(old.at + 1).some(({ role }) => role === "assistant");
    if (hasMovedOn && !result.waiting) conversation.add({ message: this.#mode.opening(RESUMED, []) });
    return result.waiting;
  }

  #choiceOf(given: ToolChoice = "auto"): Choice {
    if (given === "auto" || given === "none" || given === "required") return { type: given };
    const toolName = typeof given === "string" ? given : "name" in given ? given.name : given.toolName;
    const names = Object.keys(this.#mode.tools ?? {});
    if (names.includes(toolName)) return { type: "tool", toolName };
    const advice = suggest(toolName, ["auto", "none", "required", ...names]);
    throw new SpaceError("invalid_options", `Invalid toolChoice: "${toolName}" is not known. ${advice}`);
  }

  /** The choice in words, since some models cannot be forced. */
  #hint(choice: Choice): string {
    const { tools } = this.#mode;
    if (choice.type === "tool") return `\n\nBegin by calling ${choice.toolName}.`;
    if (choice.type === "required")
      return `\n\nBegin with ${tools ? "a tool call" : "an operation other than message"}.`;
    return choice.type === "none" && !tools ? "\n\nAnswer with a message and no other operation." : "";
  }

  async #finish(request: string, turn: Turn, listeners: Listeners, waiting?: Run): Promise<AgentResponse> {
    turn.listeners = listeners;
    turn.faults = [];
    this.#broken = undefined;
    try {
      return waiting ? waitFor(turn, waiting, "") : await this.#steps(turn);
    } catch (error) {
      listeners.signal?.throwIfAborted();
      this.#broken = { request, turn };
      throw error;
    }
  }

  async #steps(turn: Turn): Promise<AgentResponse> {
    const { conversation } = this;
    const { signal, onChunk } = turn.listeners;
    const { maxSteps } = this.#settings;
    let text = "";
    for (let step = 0; step < maxSteps; step++) {
      signal?.throwIfAborted();
      await conversation.keepWithinLimit();
      onChunk?.({ type: "start-step" });
      const reply = await this.#ask(turn);
      const first = turn.items.length;
      turn.count(reply.usage);
      for (const part of reply.content)
        if (part.type === "reasoning" || (part.type === "text" && part.text && this.#mode.tools))
          turn.add({ type: part.type, text: part.text }, true);
      // A refusal may stop a reply in the middle of a program.
      const results = reply.finishReason === "content-filter" ? [] : await this.#mode.act(reply, turn);
      // Together, so that whoever reads the conversation never finds a call without its result.
      if (reply.message) conversation.add({ message: reply.message });
      conversation.report(reply.usage);
      for (const result of results) conversation.add(result);
      onChunk?.({ type: "finish-step" });

      const said = turn.items.slice(first).flatMap((item) => (item.type === "text" ? item.text : []));
      text = said.join(this.#mode.tools ? "" : "\n") || text;
      if (results.length === 0) {
        const shortfall = shortfallOf(reply);
        return shortfall ? stop(turn, "incomplete", text, shortfall) : responseOf(turn, "completed", text);
      }
      signal?.throwIfAborted();
      const waiting = results.find((result) => result.waiting)?.waiting;
      if (waiting) return waitFor(turn, waiting, text);
      if (turn.faults.length >= MAX_FAULTS) {
        const problem = `${MAX_FAULTS} replies of the model in a row could not be used. The last: ${turn.faults.at(-1)}`;
        throw new SpaceError("invalid_operations", problem);
      }
    }
    return stop(turn, "max_steps", text, `Stopped at the limit of ${maxSteps} steps, before the model had answered.`);
  }

  async #ask(turn: Turn): Promise<Reply> {
    const { conversation } = this;
    // Forced at every step, a model could never answer.
    let choice = turn.steps === 0 || turn.choice.type === "none" ? turn.choice : AUTO;
    for (;;) {
      try {
        const request = { ai: this.#ai, settings: this.#settings, mode: this.#mode, ...turn.listeners };
        const reply = await askModel({ ...request, messages: conversation.messages, choice });
        if (!isContextFull(reply.rawFinishReason) || !(await conversation.makeRoom())) return reply;
      } catch (error) {
        if (choice.type !== "auto" && refusesChoice(error)) choice = AUTO;
        else if (!(await this.#mend(error))) throw error;
      }
    }
  }

  /** Takes out what the provider refuses, and would refuse in each later request. False if there is no such thing. */
  async #mend(error: unknown): Promise<boolean> {
    if (isContextFull(error)) return this.conversation.makeRoom();
    if (refusesImages(error)) return this.conversation.moveImages();
    return refusesReasoning(error) && this.conversation.dropReasoning();
  }
}

function responseOf(turn: Turn, status: AgentResponse["status"], text: string): AgentResponse {
  return { status, text, items: turn.items, runs: turn.runs, approvals: [], usage: turn.usage };
}

function stop(turn: Turn, status: AgentResponse["status"], text: string, reason: string): AgentResponse {
  turn.announce({ type: "text", text: `[${reason}]` });
  return responseOf(turn, status, `${text}${text && "\n\n"}[${reason}]`);
}

function waitFor(turn: Turn, { approvals }: Run, text: string): AgentResponse {
  const tools = [...new Set(approvals.map(({ tool }) => tool))].join(", ");
  return { ...stop(turn, "waiting", text, `Waiting for approval of ${tools}.`), approvals };
}

/** Why a last reply is no whole answer, if it is not. */
function shortfallOf({ finishReason, rawFinishReason, message }: Reply): string | undefined {
  if (finishReason === "content-filter") return "The model or its provider refused to answer.";
  if (finishReason === "length") return `The provider cut the answer short: ${rawFinishReason ?? finishReason}.`;
  // The provider gave no reason, which is "other" in version 6 of the SDK, and "interrupted" in 7.
  if (/other|interrupted/.test(finishReason) && !rawFinishReason) return "The model's reply broke off.";
  return message ? undefined : "The model's reply was empty.";
}
