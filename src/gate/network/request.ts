// Passes a guest's HTTP request on, written anew.
import { type ClientRequest, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { RequestEvent } from "../../protocol/history.ts";
import { isLoopback, isSameHost, parseTarget, type Target } from "../../protocol/host-rule.ts";
import { passInterim } from "./answer.ts";
import { type Client, IDLE_TIME } from "./client.ts";
import type { Dialer, Route } from "./dialer.ts";
import { type Header, hasOtherCoding, headersOf, WEBSOCKET, wantsWebSocket, without } from "./headers.ts";
import type { RequestSecrets } from "./request-secrets.ts";
import { Refusal } from "./rules.ts";

export type Exchange = {
  client: Client;
  dialer: Dialer;
  secrets: RequestSecrets | undefined;
  incoming: IncomingMessage;
  outgoing: ServerResponse;
  /** Filled in as the request proceeds. */
  event: RequestEvent;
};

type Destination = Target & { isSecure: boolean; path: string; authority: string };

const MAX_RECORDED_PATH = 1024;
const MAX_ANSWER_HEAD = 64 * 1024;

/** The tunnel, the URL and the Host header must all name the same place. */
function destinationOf({ client: { tunnel }, incoming: { url = "", headers }, event }: Exchange): Destination {
  const [, scheme, inUrl, rest = url] = /^(https?):\/\/([^/?#]*)(.*)$/is.exec(url) ?? [];
  const isSecure = tunnel?.isSecure ?? scheme?.toLowerCase() === "https";
  const defaultPort = isSecure ? 443 : 80;
  const first = tunnel ?? parseTarget(inUrl ?? "", defaultPort);
  if (!first) throw new Refusal("The proxy takes http: and https: URLs with a valid host and no user name.");
  const isForServer = url === "*" || (rest === "" && event.method === "OPTIONS");
  const path = isForServer ? "*" : rest.replace(/^\/?/, "/");
  Object.assign(event, { host: first.host, port: first.port, path: path.split("?")[0]?.slice(0, MAX_RECORDED_PATH) });
  let { host, port } = first;
  for (const text of [inUrl, headers.host]) {
    const named = text === undefined ? first : parseTarget(text, port);
    if (!named || named.port !== port || !isSameHost(named.host, first.host))
      throw new Refusal(`A request to ${first.host}:${port} names another host. Leave its Host header to the client.`);
    host = named.host;
  }
  return { host, port, isSecure, path, authority: port === defaultPort ? host : `${host}:${port}` };
}

function requestHeaders({ incoming, secrets, event }: Exchange, to: Destination, route: Route): Header[] {
  let headers = without(headersOf(incoming), ["host"]);
  if (secrets) {
    const own = secrets.for(route.target);
    if (own.length > 0 && wantsWebSocket(incoming))
      throw new Refusal(`${to.host} is a secret's host, and a WebSocket's messages cannot be masked. Use HTTP.`);
    const injected = secrets.inject(event.method, headers, to.isSecure || isLoopback(to.host) ? own : []);
    headers = injected.headers;
    if (injected.used.length > 0) event.secrets = injected.used;
  }
  const hasBody = incoming.headers["transfer-encoding"] || Number(incoming.headers["content-length"]) > 0;
  if (hasBody && wantsWebSocket(incoming)) throw new Refusal("A request for a WebSocket cannot have a body.");
  if (hasOtherCoding(incoming)) throw new Refusal("The only Transfer-Encoding is chunked. Use Content-Encoding.");
  if (incoming.headers["transfer-encoding"]) headers.push(["Transfer-Encoding", "chunked"]);
  else if (!incoming.headers["content-length"] && /^P/.test(event.method)) headers.push(["Content-Length", "0"]);
  if (wantsWebSocket(incoming)) headers.push(...WEBSOCKET);
  return [["Host", to.authority], ...headers];
}

/** Sends the request, and gives the head of its answer. */
export async function ask(exchange: Exchange, onSending: () => void): Promise<IncomingMessage> {
  const { client, dialer, incoming, event } = exchange;
  const to = destinationOf(exchange);
  const scheme = to.isSecure ? "https" : "http";
  const route = await dialer.route(client.tunnel ?? to, scheme);
  const parent = to.isSecure ? undefined : route.parent;
  if (parent && event.method === "TRACE")
    throw new Refusal("TRACE cannot go through the host's own proxy, whose answer could show its password.");
  const dial = (): Promise<Socket> =>
    to.isSecure ? dialer.secure(route, to.host, client.signal) : dialer.firstHop(route, client.signal);
  const sent: ClientRequest = request({
    agent: client.agentFor(`${scheme}://${to.authority}`, dial),
    method: event.method,
    path: parent ? `http://${to.authority}${to.path === "*" ? "" : to.path}` : to.path,
    headers: [...requestHeaders(exchange, to, route), ...Object.entries(parent?.headers ?? {})].flat(),
    maxHeaderSize: MAX_ANSWER_HEAD,
  });
  sent.maxHeadersCount = 0;
  onSending();
  return new Promise((resolve, reject) => {
    // A head with `Expect` is sent by itself, in the socket's encoding.
    sent.on("socket", (socket) => socket.unref().setDefaultEncoding("latin1"));
    sent.on("information", (interim) => passInterim(exchange, interim));
    sent.on("close", () => {
      incoming.unpipe(sent).resume(); // Many clients read no answer until they have sent all.
      reject(new Error("it closed the connection"));
    });
    sent.on("error", (error) => {
      // A kept connection had gone stale. Clients know to try again when theirs does the same.
      if (sent.reusedSocket) client.destroy();
      reject(error);
    });
    sent.once("response", (answer) => {
      if (parent && answer.statusCode === 407) return void sent.destroy(new Error("the host's own proxy answered 407"));
      // Once an answer is complete, Node no longer says when the rest of an upload may follow.
      const { socket } = answer;
      const onDrain = (): boolean => sent.emit("drain");
      socket.on("drain", onDrain);
      sent.once("close", () => socket.off("drain", onDrain));
      resolve(answer);
    });
    if (!wantsWebSocket(incoming)) return passOnEnd(exchange, incoming.pipe(sent));
    sent.end().on("upgrade", (answer, socket, early) => {
      socket.unshift(early);
      resolve(answer);
    });
  });
}

/** A program that has stopped sending may still want its answer, or may be gone. Its server decides, but soon. */
function passOnEnd({ client, incoming }: Exchange, sent: ClientRequest): void {
  const passOn = (): unknown => client.hasNoMoreRequests && !sent.destroyed && sent.socket?.setTimeout(IDLE_TIME).end();
  const onEnd = (): void => {
    // The parser reports no fault in the body of a request that offers another protocol.
    if (!incoming.complete) client.destroy();
    else if (sent.writableFinished) passOn();
    else sent.once("finish", passOn);
  };
  const { socket } = incoming;
  if (socket.readableEnded) onEnd();
  socket.once("end", onEnd);
  sent.once("close", () => socket.off("end", onEnd));
}
