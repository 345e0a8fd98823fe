// A server at an address: Streamable HTTP, or the SSE transport that came before it.
import {
  type AuthProvider,
  type Client,
  type FetchLike,
  type JSONRPCMessage,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  SSEClientTransport,
  SseError,
  StreamableHTTPClientTransport,
  type StreamableHTTPClientTransportOptions,
  type Transport,
  type TransportSendOptions,
} from "@modelcontextprotocol/client";
import { within } from "../../protocol/deadline.ts";
import { SpaceError } from "../../protocol/errors.ts";
import { hostFetch } from "../http/host-fetch.ts";
import { withRetries } from "../http/retry.ts";
import { unavailable } from "../source.ts";
import { OAuth } from "./oauth.ts";
import type { Fetching, HttpOptions } from "./options.ts";
import type { Secrets } from "./secrets.ts";
import { BROKE_OFF, CALL_KEY, type Handshake, type Server } from "./server.ts";

/** The specification says 404. Servers that follow the SDK's examples say 400, and why. */
export const isSessionRefusal = (error: unknown): boolean =>
  error instanceof SdkHttpError && (error.status === 404 || (error.status === 400 && /session/i.test(error.message)));

type Settings = StreamableHTTPClientTransportOptions & { fetch: FetchLike };

/** For one call. The SDK forgets the last event when a stream that it has resumed ends without another. */
function keepingPlace(fetch: FetchLike): FetchLike {
  let last = "";
  return (address, init) => {
    if (init?.method !== "GET") return fetch(address, init);
    const headers = new Headers(init.headers);
    last = headers.get("last-event-id") ?? last;
    headers.set("last-event-id", last);
    return fetch(address, { ...init, headers });
  };
}

/** The SDK's own waits for ever on a stream that ends unanswered, and leaves open that of a cancelled request. */
class HttpTransport extends StreamableHTTPClientTransport {
  readonly #unanswered = new Map<unknown, AbortController>();
  readonly #url: URL;
  readonly #settings: Settings;

  constructor(url: URL, settings: Settings) {
    super(url, settings);
    this.#url = url;
    this.#settings = settings;
  }

  // A client calls the handler that it finds here before its own.
  override onmessage = (message: JSONRPCMessage): void => {
    if (!("method" in message)) this.#unanswered.delete(message.id);
  };

  override send(message: JSONRPCMessage, options: TransportSendOptions = {}): Promise<void> {
    if (!("method" in message) || options.onRequestStreamEnd) return super.send(message, options);
    if (!("id" in message)) {
      if (message.method === "notifications/cancelled") this.#unanswered.get(message.params?.requestId)?.abort();
      return super.send(message, options);
    }
    const stream = new AbortController();
    const requestSignal = options.requestSignal ?? stream.signal;
    this.#unanswered.set(message.id, stream);
    requestSignal.addEventListener("abort", () => this.#unanswered.delete(message.id));
    // The client only listens for a rejection.
    return new Promise((_, reject) => {
      const fail = (error?: unknown): void => {
        if (this.#unanswered.delete(message.id)) reject(error ?? unavailable(BROKE_OFF));
      };
      const watched = { ...options, requestSignal, onRequestStreamEnd: () => setImmediate(fail) };
      const isSessionCall = this.sessionId && options.relatedRequestId !== undefined;
      (isSessionCall ? this.#sendApart(message, watched) : super.send(message, watched)).catch(fail);
    });
  }

  override close(): Promise<void> {
    for (const stream of this.#unanswered.values()) stream.abort();
    return super.close();
  }

  /** A request on the stream of a call belongs to that call, but a transport does not say where a message came from. */
  async #sendApart(message: JSONRPCMessage, options: TransportSendOptions): Promise<void> {
    const { sessionId, protocolVersion } = this;
    const fetch = keepingPlace(this.#settings.fetch);
    const apart = new StreamableHTTPClientTransport(this.#url, {
      ...this.#settings,
      fetch,
      sessionId,
      protocolVersion,
    });
    apart.onmessage = (received) => {
      if ("method" in received && "id" in received)
        received.params = {
          ...received.params,
          _meta: { ...received.params?._meta, [CALL_KEY]: options.relatedRequestId },
        };
      this.onmessage(received);
    };
    await apart.start();
    await apart.send(message, options);
  }
}

export class HttpServer implements Server {
  readonly #url: URL;
  readonly #kind: HttpOptions["transport"];
  readonly #oauth: OAuth | undefined;
  readonly #settings: { fetch: FetchLike; authProvider?: AuthProvider };
  #transport: Transport | undefined;

  constructor({ url, headers = {}, transport, oauth, fetch = hostFetch }: HttpOptions & Fetching, secrets: Secrets) {
    this.#url = new URL(url);
    this.#kind = transport;
    // Not the SDK's `requestInit`, whose headers it also sends to any authorization server that it is pointed at.
    const withHeaders: FetchLike = withRetries((address, init) => {
      const isOwn = [this.#url.origin, `https://${this.#url.host}`].includes(new URL(address).origin);
      const all = new Headers(isOwn ? headers : {});
      for (const [name, value] of new Headers(init?.headers)) all.set(name, value);
      return fetch(address, { ...init, headers: all });
    });
    const given = oauth === undefined && !new Headers(headers).has("authorization") ? {} : oauth || undefined;
    if (given && !given.provider) this.#oauth = new OAuth(this.#url, given, secrets);
    this.#settings = {
      fetch: this.#oauth?.wrap(withHeaders) ?? withHeaders,
      authProvider: given?.provider as AuthProvider | undefined,
    };
  }

  get waitedAt(): number | undefined {
    return this.#oauth?.waitedAt;
  }

  async connect(handshake: Handshake): Promise<Client> {
    if (this.#kind === "sse") return this.#connectSse(handshake);
    try {
      return await this.#connectStreamable(handshake);
    } catch (error) {
      if (this.#kind || !(error instanceof SdkHttpError && [400, 404, 405].includes(error.status))) throw error;
      return this.#connectSse(handshake).catch((second) => {
        throw second instanceof SseError ? error : second;
      });
    }
  }

  async close(): Promise<void> {
    const transport = this.#transport;
    this.#oauth?.close();
    // A courtesy: a server must also cope with clients that vanish.
    if (transport instanceof HttpTransport) await within(1000, transport.terminateSession(), Error).catch(() => {});
    await transport?.close();
  }

  async #connectStreamable(handshake: Handshake, mode: "auto" | "legacy" = "auto"): Promise<Client> {
    this.#transport = new HttpTransport(this.#url, {
      ...this.#settings,
      reconnectionScheduler: (reconnect, delay) => void setTimeout(reconnect, delay).unref(),
    });
    try {
      return await handshake(this.#transport, mode);
    } catch (error) {
      if (!(error instanceof SdkError && error.code === SdkErrorCode.EraNegotiationFailed)) throw error;
      if (error.cause instanceof SpaceError || mode === "legacy") throw error.cause ?? error;
      // An old server may crash on a question that it does not know.
      return this.#connectStreamable(handshake, "legacy");
    }
  }

  #connectSse(handshake: Handshake): Promise<Client> {
    const transport = new SSEClientTransport(this.#url, this.#settings);
    this.#transport = transport;
    // The session ends with its stream. Left alone, the SDK would open another and skip the handshake.
    transport.onerror = (error) => {
      if (!(error instanceof SseError)) return;
      queueMicrotask(() => transport.close()); // After it has set the timer for that, which closing clears.
    };
    return new Promise((resolve, reject) => {
      // The SDK never settles a start that is closed before the server has named its endpoint.
      transport.onclose = () => setImmediate(reject, unavailable(BROKE_OFF));
      handshake(transport, "legacy").then(resolve, reject);
    });
  }
}
