// A turn as the AI SDK's stream of UI message chunks, with the methods that `streamText` has for sending one.
import type { ServerResponse } from "node:http";
import type { UIMessage, UIMessageChunk, UIMessageStreamOptions } from "ai";
import { type Ai, loadAi } from "./peer.ts";
import type { AgentResponse } from "./turn.ts";

type UiOptions = Pick<
  UIMessageStreamOptions<UIMessage>,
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

function sourceOf<Value>(values: AsyncIterable<Value>) {
  const iterator = values[Symbol.asyncIterator]();
  return {
    async pull(controller: ReadableStreamDefaultController<Value>): Promise<void> {
      const { done, value } = await iterator.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
  };
}

const streamOf = <Value>(values: AsyncIterable<Value>): ReadableStream<Value> =>
  new ReadableStream(sourceOf(values), { highWaterMark: 0 });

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
      if (status === "waiting") yield { type: "data-approvals", data: approvals };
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

export class AgentStream extends ReadableStream<UIMessageChunk> {
  readonly #recording: Recording;

  constructor(...turn: ConstructorParameters<typeof Recording>) {
    const recording = new Recording(...turn);
    super(sourceOf(recording.ui()), { highWaterMark: 0 });
    this.#recording = recording;
  }

  /** What `respondFull` gives. */
  get response(): Promise<AgentResponse> {
    return this.#recording.response;
  }

  get text(): Promise<string> {
    return this.response.then(({ text }) => text);
  }

  get textStream(): ReadableStream<string> {
    return streamOf(this.#recording.text());
  }

  toUIMessageStream(options: UiOptions = {}): ReadableStream<UIMessageChunk> {
    const { originalMessages, generateMessageId: generateId, onFinish, onError } = options;
    const { sendReasoning = true, sendStart = true, sendFinish = true } = options;
    const isSent = ({ type }: UIMessageChunk): boolean =>
      type === "start" ? sendStart : type === "finish" ? sendFinish : sendReasoning || !type.startsWith("reasoning");
    const chunks = this.#recording.ui(options);
    return withAi((ai) =>
      ai.createUIMessageStream({
        ...{ originalMessages, generateId, onFinish, onError },
        execute: async ({ writer }) => {
          for await (const chunk of chunks) if (isSent(chunk)) writer.write(chunk);
        },
      }),
    );
  }

  toUIMessageStreamResponse({ status, headers, ...options }: UiOptions & Init = {}): Response {
    const events = withAi((ai) => this.toUIMessageStream(options).pipeThrough(new ai.JsonToSseTransformStream()));
    return responseOf(events, { status, headers: { ...UI_HEADERS, ...headers } });
  }

  toTextStreamResponse({ status, headers }: Init = {}): Response {
    return responseOf(this.textStream, {
      status,
      headers: { "content-type": "text/plain; charset=utf-8", ...headers },
    });
  }

  async pipeUIMessageStreamToResponse(response: ServerResponse, options: UiOptions & Init = {}): Promise<void> {
    const { status, headers } = options;
    (await loadAi()).pipeUIMessageStreamToResponse({
      response,
      status,
      headers,
      stream: this.toUIMessageStream(options),
    });
  }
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
