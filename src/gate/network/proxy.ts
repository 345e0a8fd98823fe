// A space's only way out: an HTTP proxy that serves any stream. It reads plain HTTP, and TLS to a secret's host;
// all other TLS passes through untouched.
import { createServer, IncomingMessage, type Server, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { createSecureContext, TLSSocket } from "node:tls";
import { messageOf } from "../../protocol/errors.ts";
import type { RequestEvent } from "../../protocol/history.ts";
import { isLoopback, isSameHost, parseTarget, type Target } from "../../protocol/host-rule.ts";
import { InOrder } from "../../protocol/in-order.ts";
import type { Secrets } from "../shield/secrets.ts";
import { beginAnswer } from "./answer.ts";
import { Authority } from "./authority.ts";
import { Client, IDLE_TIME, join } from "./client.ts";
import { Dialer, type Route, type World } from "./dialer.ts";
import { wantsWebSocket } from "./headers.ts";
import { type Opening, peekOpening } from "./opening.ts";
import { Reporter } from "./reporter.ts";
import { ask } from "./request.ts";
import { RequestSecrets } from "./request-secrets.ts";
import { Refusal, type Rules } from "./rules.ts";
import { hostTrust } from "./trust.ts";

export type ProxyParts = {
  rules: Rules;
  secrets: Secrets | undefined;
  record(event: RequestEvent): void;
  notify(text: string): void;
  world?: World;
};

const MAX_HEAD_BYTES = 32 * 1024;
/** A client that says nothing for this long may be waiting for the server to speak first. */
const GREETING_TIME = 250;
const DECODER_ERROR = /^(?:Z_|ERR__ERROR_)/;

let authority: Authority | undefined;

function ownAuthority(): Authority {
  authority ??= new Authority();
  return authority;
}

const newEvent = (method = ""): RequestEvent => ({ type: "request", method, host: "", port: 0, allowed: true });

/** An offer of any protocol but WebSocket is passed over. Node would give up the connection, and the body with it. */
class GuestRequest extends IncomingMessage {
  get upgrade(): boolean {
    return this.method === "CONNECT" || wantsWebSocket(this);
  }

  set upgrade(_: boolean) {}
}

/** It never listens, and is only handed streams. Each `Client` keeps its own time. */
function createParser(): Server {
  const options = { maxHeaderSize: MAX_HEAD_BYTES, keepAliveTimeout: 0, requireHostHeader: false };
  // A header past the count would be dropped, though it may have said how long the body is.
  const settings = { maxHeadersCount: 0, httpAllowHalfOpen: true };
  return Object.assign(createServer({ ...options, IncomingMessage: GuestRequest }), settings);
}

export class NetworkProxy {
  readonly #rules: Rules;
  readonly #dialer: Dialer;
  readonly #secrets: RequestSecrets | undefined;
  readonly #reporter: Reporter;
  readonly #clients = new WeakMap<Duplex, Client>();
  readonly #server = createParser();
  readonly #turns = new InOrder();

  constructor({ rules, secrets, record, notify, world }: ProxyParts) {
    this.#rules = rules;
    this.#dialer = new Dialer(rules, world);
    this.#secrets = secrets?.all.length ? new RequestSecrets(secrets) : undefined;
    this.#reporter = new Reporter(record, notify);
    const onRequest = (incoming: IncomingMessage, outgoing: ServerResponse): void =>
      this.#inTurn(incoming.socket, (client) => this.#forward(client, incoming, outgoing));
    // Whether a body is wanted is for its server to say.
    this.#server.on("request", onRequest).on("checkContinue", onRequest).on("checkExpectation", onRequest);
    this.#server.on("upgrade", (incoming: IncomingMessage, stream: Duplex, early: Buffer) => {
      stream.pause().unshift(early);
      this.#inTurn(stream, (client) => this.#upgrade(client, incoming));
    });
    this.#server.on("connect", ({ url = "" }: IncomingMessage, stream: Duplex, early: Buffer) => {
      stream.pause().unshift(early);
      this.#inTurn(stream, (client) => this.#connect(client, stream, url, true));
    });
  }

  /** What the guest must trust, as PEM. */
  certificates(): string {
    return hostTrust(process.env).bundle + (this.#secrets ? ownAuthority().certificate : "");
  }

  /** Serves a proxy's client, or with `to`, one that believes it is connected there. Closing the stream ends it all. */
  serve(stream: Duplex, to?: string): void {
    stream.allowHalfOpen = true;
    const client = new Client(stream);
    this.#clients.set(stream, client);
    if (to === undefined) this.#readRequests(stream);
    else this.#inTurn(stream, () => this.#connect(client, stream, to, false));
  }

  #readRequests(stream: Duplex): void {
    this.#server.emit("connection", stream);
    stream.resume();
  }

  /** One request begins in each turn of the event loop, so a flood of them leaves the host free for all else. */
  #inTurn(stream: Duplex, serve: (client: Client) => Promise<void>): void {
    const client = this.#clients.get(stream) as Client;
    client.enqueue(async () => {
      await this.#turns.add(() => nextTurn());
      await serve(client);
    });
  }

  async #forward(client: Client, incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    // The parser drops what comes right after a request that offers another protocol.
    if (incoming.headers.upgrade !== undefined) outgoing.shouldKeepAlive = false;
    const event = newEvent(incoming.method);
    const exchange = { client, incoming, outgoing, event, dialer: this.#dialer, secrets: this.#secrets };
    let answer: IncomingMessage | undefined;
    let sendBody: () => Promise<void>;
    try {
      answer = await ask(exchange, () => this.#reporter.begin(event));
      sendBody = beginAnswer(exchange, answer);
    } catch (error) {
      answer?.destroy();
      const { status, message } = this.#fail(event, error, client.signal.aborted || incoming.socket.readableEnded);
      outgoing.writeHead(status, message, { "Content-Type": "text/plain" }).end(`${message}\n`);
      return;
    }
    event.status = answer.statusCode;
    await sendBody().catch((error) => {
      if (DECODER_ERROR.test(error.code))
        this.#reporter.failed(
          event,
          `The answer of ${event.host} cannot be decompressed to be checked for secrets. Send "Accept-Encoding: identity".`,
          false,
        );
      client.destroy();
    });
  }

  /** The server has let go of the stream, so this is its last request. */
  async #upgrade(client: Client, incoming: IncomingMessage): Promise<void> {
    const outgoing = new ServerResponse(incoming);
    outgoing.assignSocket(incoming.socket);
    incoming.socket.on("drain", () => outgoing.emit("drain"));
    outgoing.once("finish", () => incoming.socket.end(() => client.destroy()));
    await this.#forward(client, incoming, outgoing);
  }

  /** `wasAsked`: by a CONNECT request, which wants an answer. */
  async #connect(client: Client, stream: Duplex, authority: string, wasAsked: boolean): Promise<void> {
    const event = newEvent("CONNECT");
    let owesAnswer = wasAsked;
    try {
      const target = parseTarget(authority);
      if (!target || client.tunnel) throw new Refusal("CONNECT takes a valid host and port, once on a connection.");
      Object.assign(event, target);
      const route = await this.#dialer.route(target, "https");
      if (wasAsked) stream.write("HTTP/1.1 200 OK\r\n\r\n");
      owesAnswer = false;
      await this.#open(client, stream, route, event);
    } catch (error) {
      const { status, message } = this.#fail(event, error, client.signal.aborted);
      const answer = `HTTP/1.1 ${status} ${message}\r\nContent-Length: ${message.length + 1}\r\n\r\n${message}\n`;
      stream.resume().end(owesAnswer ? answer : "", () => client.destroy());
    }
  }

  async #open(client: Client, stream: Duplex, route: Route, event: RequestEvent): Promise<void> {
    const { target } = route;
    // What a secret's host says must be masked, and so must be readable.
    const hasSecrets = Boolean(this.#secrets?.for(target).length);
    const takesAnything = this.#rules.require(target).isPortNamed && !hasSecrets;
    const opening = await peekOpening(stream, takesAnything ? GREETING_TIME : IDLE_TIME);
    if (stream.destroyed || stream.readableEnded || (!opening && !takesAnything)) {
      this.#reporter.failed(event, "The program sent no request.", true);
      return client.destroy();
    }
    checkOpening(opening, target, takesAnything);
    client.tunnel = { ...target, isSecure: opening?.kind === "tls" };
    if (opening?.kind === "http") return this.#readRequests(stream);
    if (hasSecrets) return this.#intercept(client, stream, target, event);
    this.#reporter.begin(event);
    await join(stream, await this.#dialer.tunnel(route, client.signal));
  }

  #intercept(client: Client, stream: Duplex, { host, port }: Target, event: RequestEvent): void {
    const names = isLoopback(host) ? [...new Set([host, "localhost", "127.0.0.1", "[::1]"])] : [host];
    const secureContext = createSecureContext(ownAuthority().issue(names));
    const secured = new TLSSocket(stream, { isServer: true, secureContext, ALPNProtocols: ["http/1.1"] });
    const reason = `The program gave up TLS to ${host}:${port}, a secret's host. It must trust the file in $SSL_CERT_FILE.`;
    const onDistrust = (): void => this.#reporter.failed(event, reason, false);
    secured.once("close", onDistrust).once("secure", () => secured.off("close", onDistrust));
    secured.on("error", () => client.destroy()).on("close", () => client.destroy());
    client.signal.addEventListener("abort", () => secured.destroy());
    this.#clients.set(secured, client);
    this.#readRequests(secured);
  }

  #fail(event: RequestEvent, error: unknown, hasGone: boolean): { status: number; message: string } {
    const allowed = !(error instanceof Refusal);
    const cause = messageOf(error);
    const text = allowed ? `The request to ${event.host}:${event.port} failed: ${cause}.` : cause;
    // It goes into a status line, and may quote a server.
    const message = (this.#secrets?.mask(text) ?? text).replace(/[^ -~]+/g, " ").slice(0, 1000);
    event.allowed = allowed;
    this.#reporter.failed(event, message, allowed && hasGone);
    return { status: allowed ? 502 : 403, message };
  }
}

function checkOpening(opening: Opening | undefined, { host, port }: Target, takesAnything: boolean): void {
  if (opening?.kind === "http") return;
  if (opening?.kind === "tls") {
    const named = opening.serverName === undefined ? host : parseTarget(opening.serverName, port)?.host;
    if (named !== undefined && isSameHost(named, host)) return;
    throw new Refusal(`A TLS connection to ${host}:${port} names another server. Connect to that server by its name.`);
  }
  if (takesAnything && opening?.kind !== "unreadable") return;
  throw new Refusal(
    `A connection to ${host}:${port} is neither HTTP nor TLS. Other protocols need "${host}:${port}" in policy.network.allow, and cannot go to a secret's host.`,
  );
}
