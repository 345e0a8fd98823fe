// A turn as the AI SDK's stream of UI message chunks, with the methods that `streamText` has for sending one.
import type { ServerResponse } from "node:http";
import { encodeValue } from "../protocol/values.ts";
import type { Ai, UIMessageChunk, UIMessageStreamOptions } from "./ai-types.ts";
import { loadAi } from "./peer.ts";
import type { AgentResponse } from "./turn.ts";

type UiOptions = Pick<
  UIMessageStreamOptions,
  "originalMessages" | "generateMessageId" | "onFinish" | "onError" | "sendReasoning" | "sendStart" | "sendFinish"
>;
type Init = { status?: number; headers?: Record<string, string> };
type Chunks = AsyncIterable<UIMessageChunk>;

const UI_HEADERS = {
  "content-type": "text/event-stream",
  "cache-control": "no-cache",
  "x-vercel-ai-ui-message-stream": "v1",
  "x-accel-buffering": "no",
};

function streamOf<Value>(values: AsyncIterable<Value>): ReadableStream<Value> {
  const iterator = values[Symbol.asyncIterator]();
  async function pull(controller: ReadableStreamDefaultController<Value>): Promise<void> {
    const { done, value } = await iterator.next();
    if (done) controller.close();
    else controller.enqueue(value);
  }
  return new ReadableStream({ pull }, { highWaterMark: 0 });
}

/** Holds a turn's chunks, so that it goes on with no reader and each reader gets all of it. */
class Recording {
  readonly response: Promise<AgentResponse>;
  readonly #chunks: UIMessageChunk[] = [{ type: "start" }];
  readonly #signal: AbortSignal | undefined;
  readonly #readers: (() => void)[] = [];
  #isOver = false;

  constructor(run: (onChunk: (chunk: UIMessageChunk) => void) => Promise<AgentResponse>, signal?: AbortSignal) {
    const wake = (): void => {
      for (const reader of this.#readers.splice(0)) reader();
    };
    const end = (): void => {
      this.#isOver = true;
      wake();
    };
    this.#signal = signal;
    this.response = run((chunk) => {
      this.#chunks.push(chunk);
      wake();
    });
    this.response.then(end, end);
  }

  /** A provider's error may tell a browser too much, so by default it gets no details. */
  async *ui({ onError = () => "An error occurred." }: UiOptions = {}): Chunks {
    yield* this.#replay();
    try {
      const { status, approvals, usage } = await this.response;
      // Chunks are sent as JSON, which has no bigint.
      if (status === "waiting") yield { type: "data-approvals", data: JSON.parse(encodeValue(approvals).json) };
      yield {
        type: "finish",
        finishReason: status === "completed" ? "stop" : "other",
        messageMetadata: { status, usage },
      };
    } catch (error) {
      yield this.#signal?.aborted ? { type: "abort" } : { type: "error", errorText: onError(error) };
    }
  }

  async *text(): AsyncIterable<string> {
    let [hasBegun, gap] = [false, ""];
    for await (const chunk of this.#replay()) {
      if (chunk.type === "text-start" && hasBegun) gap = "\n\n";
      if (chunk.type !== "text-delta") continue;
      yield gap + chunk.delta;
      [hasBegun, gap] = [true, ""];
    }
    await this.response;
  }

  async *#replay(): Chunks {
    for (let at = 0; at < this.#chunks.length || !this.#isOver; ) {
      const chunk = this.#chunks[at];
      if (chunk) {
        at++;
        yield { ...chunk };
      } else await new Promise<void>((resolve) => this.#readers.push(resolve));
    }
  }
}

type Views = {
  /** What `respondFull` gives. */
  readonly response: Promise<AgentResponse>;
  readonly text: Promise<string>;
  readonly textStream: ReadableStream<string>;
  toUIMessageStream(options?: UiOptions): ReadableStream<UIMessageChunk>;
  toUIMessageStreamResponse(options?: UiOptions & Init): Response;
  toTextStreamResponse(options?: Init): Response;
  pipeUIMessageStreamToResponse(response: ServerResponse, options?: UiOptions & Init): Promise<void>;
};

export type AgentStream = ReadableStream<UIMessageChunk> & Views;

/** Not a subclass: to name `ReadableStream` while this file loads would make Node load its web streams. */
export function streamTurn(...turn: ConstructorParameters<typeof Recording>): AgentStream {
  const recording = new Recording(...turn);
  const views: Views = {
    response: recording.response,
    get text() {
      return recording.response.then(({ text }) => text);
    },
    get textStream() {
      return streamOf(recording.text());
    },
    toUIMessageStream: (options) => uiStream(recording, options),
    toUIMessageStreamResponse({ status, headers, ...options } = {}) {
      const events = withAi((ai) => uiStream(recording, options).pipeThrough(new ai.JsonToSseTransformStream()));
      return responseOf(events, { status, headers: { ...UI_HEADERS, ...headers } });
    },
    toTextStreamResponse: ({ status, headers } = {}) =>
      responseOf(views.textStream, { status, headers: { "content-type": "text/plain; charset=utf-8", ...headers } }),
    async pipeUIMessageStreamToResponse(response, { status, headers, ...options } = {}) {
      (await loadAi()).pipeUIMessageStreamToResponse({
        response,
        status,
        headers,
        stream: uiStream(recording, options),
      });
    },
  };
  return Object.defineProperties(streamOf(recording.ui()), Object.getOwnPropertyDescriptors(views)) as AgentStream;
}

function uiStream(recording: Recording, options: UiOptions = {}): ReadableStream<UIMessageChunk> {
  const { originalMessages, generateMessageId: generateId, onFinish, onError } = options;
  const { sendReasoning = true, sendStart = true, sendFinish = true } = options;
  const isSent = ({ type }: UIMessageChunk): boolean =>
    type === "start" ? sendStart : type === "finish" ? sendFinish : sendReasoning || !type.startsWith("reasoning");
  return withAi((ai) =>
    ai.createUIMessageStream({
      ...{ originalMessages, generateId, onFinish, onError },
      execute: async ({ writer }) => {
        for await (const chunk of recording.ui(options)) if (isSent(chunk)) writer.write(chunk);
      },
    }),
  );
}

/** A stream that is there at once, though `ai` may have yet to load. */
function withAi<Value>(make: (ai: Ai) => ReadableStream<Value>): ReadableStream<Value> {
  async function* values(): AsyncIterable<Value> {
    yield* make(await loadAi());
  }
  return streamOf(values());
}

const responseOf = (text: ReadableStream<string>, init: Init): Response =>
  new Response(text.pipeThrough(new TextEncoderStream()), init);
