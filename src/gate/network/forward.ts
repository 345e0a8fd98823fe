// Passes one HTTP request on, and its answer back. Both are written anew, and a redirect is an answer like any other.
import { type ClientRequest, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import type { RequestEvent } from "../../protocol/history.ts";
import { isLoopback, isSameHost, parseTarget, type Target } from "../../protocol/host-rule.ts";
import { type Client, join } from "./client.ts";
import type { Dialer, Route } from "./dialer.ts";
import { type Header, headersOf, listIn, without } from "./headers.ts";
import type { RequestSecrets } from "./request-secrets.ts";
import { Refusal } from "./rules.ts";
import { canPour, pour } from "./server-socket.ts";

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
const DOWNLOAD_BYTES = 4 * 1024 * 1024;
const WEBSOCKET: Header[] = [
  ["Connection", "Upgrade"],
  ["Upgrade", "websocket"],
];

const wantsUpgrade = ({ headers }: IncomingMessage): boolean =>
  headers.upgrade !== undefined && listIn(headers.connection).includes("upgrade");

const wantsWebSocket = (incoming: IncomingMessage): boolean =>
  wantsUpgrade(incoming) && incoming.headers.upgrade?.toLowerCase() === "websocket";

/** The tunnel, the URL and the Host header must all name the same place. */
function destinationOf({ client: { tunnel }, incoming: { url = "", headers }, event }: Exchange): Destination {
  const [, scheme, inUrl, rest = url] = /^(https?):\/\/([^/?#]*)(.*)$/is.exec(url) ?? [];
  const isSecure = tunnel?.isSecure ?? scheme?.toLowerCase() === "https";
  const defaultPort = isSecure ? 443 : 80;
  const first = tunnel ?? parseTarget(inUrl ?? "", defaultPort);
  if (!first) throw new Refusal("The proxy takes http: and https: URLs with a valid host and no user name.");
  const path = rest.startsWith("/") || url === "*" ? rest : `/${rest}`;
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
  if (hasBody && wantsUpgrade(incoming))
    throw new Refusal("A request with a body cannot ask for an upgrade. Use HTTP/1.1.");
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
  const dial = (): Promise<Socket> =>
    to.isSecure ? dialer.secure(route, to.host, client.signal) : dialer.firstHop(route, client.signal);
  const sent: ClientRequest = request({
    agent: client.agentFor(`${scheme}://${to.authority}`, dial),
    method: event.method,
    path: parent ? `http://${to.authority}${to.path}` : to.path,
    headers: [...requestHeaders(exchange, to, route), ...Object.entries(parent?.headers ?? {})].flat(),
    maxHeaderSize: MAX_ANSWER_HEAD,
  });
  onSending();
  return new Promise((resolve, reject) => {
    sent.on("socket", (socket) => socket.unref()).on("response", resolve);
    sent.on("close", () => {
      incoming.unpipe(sent).resume(); // Many clients read no answer until they have sent all.
      reject(new Error("it closed the connection"));
    });
    sent.on("error", (error) => {
      // A kept connection had gone stale. Clients know to try again when theirs does the same.
      if (sent.reusedSocket) client.destroy();
      reject(error);
    });
    sent.once("response", ({ socket }) => {
      // Once an answer is complete, Node no longer says when the rest of an upload may follow.
      const onDrain = (): boolean => sent.emit("drain");
      socket.on("drain", onDrain);
      sent.once("close", () => socket.off("drain", onDrain));
    });
    if (!wantsWebSocket(incoming)) return void incoming.pipe(sent);
    sent.end().on("upgrade", (answer, socket, early) => {
      socket.unshift(early);
      resolve(answer);
    });
  });
}

/** Writes the answer's head, and gives the function that sends the rest. */
export function beginAnswer({ secrets, incoming, outgoing }: Exchange, answer: IncomingMessage): () => Promise<void> {
  const { statusCode = 502, statusMessage = "" } = answer;
  const mask = (text: string): string => secrets?.mask(text) ?? text;
  const headers = headersOf(answer).map(([name, value]): Header => [mask(name), mask(value)]);
  if (statusCode === 101) {
    if (!wantsWebSocket(incoming)) throw new Error("it changed to another protocol unasked");
    const lines = [...headers, ...WEBSOCKET].map(([name, value]) => `${name}: ${value}\r\n`);
    incoming.socket.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join("")}\r\n`, "latin1");
    return () => join(incoming.socket, answer.socket);
  }
  const hasBody = incoming.method !== "HEAD" && statusCode !== 204 && statusCode !== 304;
  const filters = secrets && hasBody ? secrets.bodyFilters(answer) : [];
  const kept = filters.length > 0 ? without(headers, ["content-length", "content-encoding"]) : headers;
  // Node reads a Content-Disposition that follows the length as UTF-8, and `flushHeaders` writes all of them so.
  const isLength = ([name]: Header): number => Number(name.toLowerCase() === "content-length");
  outgoing.writeHead(statusCode, mask(statusMessage), kept.sort((a, b) => isLength(a) - isLength(b)).flat());
  if (answer.readableLength === 0 && !answer.complete) outgoing.write("", "latin1");
  const length = Number(answer.headers["content-length"]);
  const isDownload = hasBody && !secrets && length >= DOWNLOAD_BYTES && canPour(answer.socket, incoming.socket);
  return () => (isDownload ? download(answer, outgoing, length) : pipeline([answer, ...filters, outgoing]));
}

/** Takes the rest of a body past the parser, which copies all that it sees. That spends the server's connection. */
async function download(answer: IncomingMessage, outgoing: ServerResponse, length: number): Promise<void> {
  const { socket } = answer;
  while (socket.read() !== null); // What has arrived already goes by the parser.
  const begun: Buffer = answer.read() ?? Buffer.alloc(0);
  outgoing.write(begun);
  const isWhole = begun.length >= length || (await pour(socket, outgoing, length - begun.length));
  socket.destroy();
  if (!isWhole) throw new Error("The server broke off.");
  outgoing.end();
}
