// Takes a server's questions to the calls that caused them. Spaces of different users share a connection, so a
// question that could belong to more than one space is put to none.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import {
  METHOD_NOT_FOUND,
  ProtocolError,
  ProtocolErrorCode,
  RELATED_TASK_META_KEY,
} from "@modelcontextprotocol/client";
import { isRecord } from "../../protocol/record.ts";
import type { ToolContext } from "../tool.ts";
import { type Answer, readElicitation } from "./elicitation.ts";
import { CALL_KEY } from "./server.ts";

const MAX_QUESTIONS = 100;
/** A server never says when it has stopped working on a cancelled call. */
const CANCELLED_CALL_LIFE = 5 * 60_000;
const POLL_PAUSE = 250;

const NO_CALL = "Nobody can be asked: no call is waiting for this question. Ask while a tool call is in flight.";
const SEVERAL_SPACES =
  "Nobody was asked: several spaces are using this server, and its protocol does not say whose question this is. " +
  "Try again later, or give each space an mcp() source of its own.";

type Fields = Record<string, unknown>;
export type Call = { id: number; context: ToolContext; asked: number };
/** Sends the call again, with these parameters added. */
type Resend = (more?: Fields) => Promise<Fields>;

export class Questions {
  readonly #calls = new Map<unknown, Call>();
  /** Each open question, with the calls in flight that may have caused it. */
  readonly #open = new Map<AbortController, Set<Call>>();
  /** Until when the server may still ask on behalf of a space, which its `metadata` stands for. */
  readonly #cancelled = new Map<object, number>();
  #count = 0;

  begin(context: ToolContext): Call {
    const call = { id: ++this.#count, context, asked: 0 };
    this.#calls.set(call.id, call);
    return call;
  }

  end(call: Call): void {
    this.#calls.delete(call.id);
    if (call.context.abortSignal?.aborted) {
      this.#forgetCancelled();
      this.#cancelled.delete(call.context.metadata); // Keeps the map in order of time.
      this.#cancelled.set(call.context.metadata, performance.now() + CANCELLED_CALL_LIFE);
    }
    if (this.#open.size === 0) return;
    for (const [question, calls] of this.#open) if (calls.delete(call) && calls.size === 0) question.abort();
  }

  withdrawAll(): void {
    for (const question of this.#open.keys()) question.abort();
  }

  /** Up to revision 2025-11-25 a server sends a request of its own. */
  async answerRequest({ method, params }: { method: string; params?: Fields }, signal: AbortSignal): Promise<Answer> {
    if (method !== "elicitation/create") throw new ProtocolError(METHOD_NOT_FOUND, "Method not found");
    const id = Object(params?._meta)[CALL_KEY];
    const calls = [...this.#calls.values()].filter((call) => id === undefined || call.id === id);
    if (calls.length === 0) throw new Error(NO_CALL);
    this.#forgetCancelled();
    const spaces = new Set([...calls.map(({ context }) => context.metadata), ...this.#cancelled.keys()]);
    if (id === undefined && spaces.size > 1) throw new Error(SEVERAL_SPACES);
    const answer = await this.#ask(params, calls, signal);
    const task = Object(params?._meta)[RELATED_TASK_META_KEY];
    return task ? { ...answer, _meta: { [RELATED_TASK_META_KEY]: task } } : answer;
  }

  /** Revision 2025-11-25 may also refuse a call until the user has visited some pages. Any other error stands. */
  async visitPages(error: unknown, call: Call, resend: Resend): Promise<Fields> {
    const needsPages = error instanceof ProtocolError && error.code === ProtocolErrorCode.UrlElicitationRequired;
    const pages: unknown = needsPages && Object(error.data).elicitations;
    if (!Array.isArray(pages) || pages.length === 0) throw error;
    const answers = await this.#askAll(pages, call);
    if (answers.some(({ action }) => action !== "accept")) throw error;
    return resend().catch((next) => this.visitPages(next, call, resend));
  }

  /** The current revision gives its questions as a result, and wants the call again with the answers. */
  async supplyInput(first: Fields, call: Call, resend: Resend): Promise<Fields> {
    let result = first;
    while (result.resultType === "input_required") {
      const requests = Object.entries(result.inputRequests ?? {});
      const questions = requests.map(([, request]) => {
        if (isRecord(request) && request.method === "elicitation/create") return request.params;
        throw new Error("It asked for input other than elicitation, such as sampling or roots, which is not offered.");
      });
      if (requests.length === 0) await sleep(POLL_PAUSE, undefined, { signal: call.context.abortSignal });
      const answers = await this.#askAll(questions, call);
      const inputResponses = Object.fromEntries(requests.map(([key], index) => [key, answers[index]]));
      result = await resend({ ...(requests.length > 0 && { inputResponses }), requestState: result.requestState });
    }
    return result;
  }

  async #askAll(questions: unknown[], call: Call): Promise<Answer[]> {
    this.#allow(call, questions.length);
    return Promise.all(questions.map((params) => this.#ask(params, [call])));
  }

  #allow({ asked }: Call, more: number): void {
    if (asked + more > MAX_QUESTIONS) throw new Error(`One call may ask ${MAX_QUESTIONS} questions. Ask fewer.`);
  }

  /** `calls` are of one space. Servers mostly ask in the order in which they were called. */
  async #ask(params: unknown, calls: Call[], withdrawn?: AbortSignal): Promise<Answer> {
    const call = calls.reduce((best, other) => (other.asked < best.asked ? other : best));
    this.#allow(call, 1);
    call.asked++;
    const { context } = call;
    const open = new AbortController();
    const signal = AbortSignal.any([open.signal, context.abortSignal, ...(withdrawn ? [withdrawn] : [])]);
    this.#open.set(open, new Set(calls));
    try {
      const { question, answer } = await readElicitation(params);
      if (signal.aborted) return { action: "cancel" };
      const aborted = once(signal, "abort").then(() => undefined);
      const verdict = await Promise.race([aborted, context.ask(question, signal)]);
      if (!verdict || signal.aborted) return { action: "cancel" };
      return verdict.approved ? await answer(verdict, context.log) : { action: "decline" };
    } finally {
      this.#open.delete(open);
      open.abort(); // A signal that is listened to is never collected before it has aborted.
    }
  }

  #forgetCancelled(): void {
    for (const [space, until] of this.#cancelled) {
      if (until > performance.now()) return;
      this.#cancelled.delete(space);
    }
  }
}
