// A `tools/call` from its request to its result, through however many questions lie between.
import { randomUUID } from "node:crypto";
import type {
  CallToolRequest,
  CallToolResult,
  ClientCapabilities,
  InputRequiredResult,
  ServerContext,
} from "@modelcontextprotocol/server";
import type { Decisions } from "../../protocol/approvals.ts";
import { messageOf } from "../../protocol/errors.ts";
import type { Space } from "../../spaces/space.ts";
import type { Answer } from "../../toolkit/toolkit.ts";
import { Parked } from "./parked.ts";
import { reportProgress } from "./progress.ts";
import { deny, type Elicitation, toDecisions, toQuestions } from "./questions.ts";

export type Client = { era: "legacy" | "modern"; capabilities: ClientCapabilities | undefined };

/** What lasts from one request of a call to the next. */
type Call = { space: Space; controller: AbortController; notice: string; rounds: number };
type Waiting = { call: Call; runId: string; questions: Elicitation[]; denied: Decisions };
type Result = CallToolResult | InputRequiredResult;

/** After as many, the official client gives up on a call, and the model would not learn what had run. */
const MAX_ROUNDS = 10;

const TOO_MANY_ROUNDS = `One call can ask the user ${MAX_ROUNDS} times. Go on in another, and make calls together (Promise.all, asyncio.gather) so that they are one question.`;
const REPLACED = "The space had ended, so this ran in a new one. Earlier variables and workspace files are gone.\n\n";
const STALE =
  "This answer belongs to no open question: it came too late, or was used before. The code was not run again. " +
  "What it did before it asked has been done, so check that before you repeat it.";

const failure = (text: string): CallToolResult => ({ content: [{ type: "text", text }], isError: true });

function toResult({ text, images, isError }: Answer, notice: string): CallToolResult {
  const blocks = images.map(({ mimeType, data }) => ({ type: "image" as const, mimeType, data }));
  return { content: [{ type: "text", text: notice + text }, ...blocks], isError };
}

export class Calls {
  readonly #space: () => Promise<Space>;
  readonly #answerTime: number;
  readonly #parked: Parked<Waiting>;
  #spaceId: string | undefined;

  constructor(space: () => Promise<Space>, answerTime: number) {
    this.#space = space;
    this.#answerTime = answerTime;
    this.#parked = new Parked(answerTime);
  }

  /** Never rejects: a client shows a protocol error to nobody, whereas a model can pass on a cause and its fix. */
  async answer({ params }: CallToolRequest, context: ServerContext, client: Client): Promise<Result> {
    const { mcpReq } = context;
    const { onStdout, stop } = reportProgress(context);
    let call: Call | undefined;
    const cancel = (): void => call?.controller.abort();
    mcpReq.signal.addEventListener("abort", cancel);
    try {
      const state = mcpReq.requestState();
      const isRepeat = state !== undefined || mcpReq.inputResponses !== undefined;
      const waiting = isRepeat ? await this.#parked.take(state, context) : undefined;
      if (isRepeat && !waiting) return failure(STALE);
      call = waiting?.call ?? (await this.#begin());
      if (mcpReq.signal.aborted) cancel();
      const options = { signal: call.controller.signal, onStdout };
      const resume = async (asked: Waiting, answers: Decisions[]): Promise<Answer> =>
        asked.call.space.toolkit().resume(asked.runId, await stillOpen(asked, answers), options);

      let answer = waiting
        ? await resume(
            waiting,
            waiting.questions.map((question, key) => toDecisions(question, mcpReq.inputResponses?.[key])),
          )
        : await call.space.toolkit().call(params.name, params.arguments ?? {}, options);
      while (answer.run?.status === "waiting") {
        const asked = await questionsOf(call, answer.run.id, client);
        if (client.era === "modern" && asked.questions.length > 0) return await this.#askByResult(asked);
        answer = await resume(asked, await Promise.all(asked.questions.map((one) => this.#askByRequest(one, context))));
      }
      return toResult(answer, call.notice);
    } catch (error) {
      cancel();
      return failure(messageOf(error));
    } finally {
      // The end of a request that only asked must not end the run.
      mcpReq.signal.removeEventListener("abort", cancel);
      stop();
    }
  }

  async #begin(): Promise<Call> {
    const space = await this.#space();
    const isReplaced = this.#spaceId !== undefined && this.#spaceId !== space.id;
    this.#spaceId = space.id;
    return { space, controller: new AbortController(), notice: isReplaced ? REPLACED : "", rounds: 0 };
  }

  async #askByResult(waiting: Waiting): Promise<InputRequiredResult> {
    const { call, questions } = waiting;
    call.rounds++;
    const requests = questions.map(({ params }, key) => [key, { method: "elicitation/create", params }]);
    const requestState = await this.#parked.park(waiting, () => call.controller.abort());
    return { resultType: "input_required", inputRequests: Object.fromEntries(requests), requestState };
  }

  /** Up to revision 2025-11-25. The SDK could do this for a result that asks, but would not say when that fails. */
  #askByRequest(question: Elicitation, { mcpReq }: ServerContext): Promise<Decisions> {
    const params = { ...question.params, ...(question.params.mode === "url" && { elicitationId: randomUUID() }) };
    return mcpReq
      .send({ method: "elicitation/create", params }, { signal: mcpReq.signal, timeout: this.#answerTime })
      .then(
        (answer) => toDecisions(question, answer),
        (error) => deny(question.ids, `The user could not be asked: ${messageOf(error)}`),
      );
  }
}

async function questionsOf(call: Call, runId: string, { capabilities }: Client): Promise<Waiting> {
  // Not the run's own list, which is for the model and hides personal data.
  const approvals = (await call.space.approvals()).filter((approval) => approval.runId === runId);
  if (call.rounds < MAX_ROUNDS) return { call, runId, ...toQuestions(approvals, capabilities) };
  const ids = approvals.map(({ id }) => id);
  return { call, runId, questions: [], denied: deny(ids, TOO_MANY_ROUNDS) };
}

/** A question may have been withdrawn while the user thought about it. */
async function stillOpen({ call, denied }: Waiting, answers: Decisions[]): Promise<Decisions> {
  const open = new Set(call.controller.signal.aborted ? [] : (await call.space.approvals()).map(({ id }) => id));
  return Object.fromEntries([denied, ...answers].flatMap(Object.entries).filter(([id]) => open.has(id)));
}
