import { messageOf } from "../../protocol/errors.ts";
import type { Fetch } from "../http/host-fetch.ts";
import { withRetries } from "../http/retry.ts";
import type { Credentials } from "./credentials.ts";
import { isWeb } from "./options.ts";

export type HttpRequest = { method: string; url: URL; headers: Headers; body?: Uint8Array };

/** `url` is where the redirects ended. Past the limit of size, `bytes` is only the start. */
export type HttpReply = { status: number; url: URL; headers: Headers; bytes: Buffer; isCut: boolean };

/** Only the origin `home` is sent the credentials. */
export type Sender = {
  credentials: Credentials;
  home: string | undefined;
  signal: AbortSignal;
  maxBytes: number;
  fetch: Fetch;
};

const REDIRECTS = [301, 302, 303, 307, 308];
const MAX_REDIRECTS = 10;

export const isSuccess = ({ status }: HttpReply): boolean => status >= 200 && status < 300;

async function readBody(response: Response, maxBytes: number): Promise<Pick<HttpReply, "bytes" | "isCut">> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > maxBytes) break;
  }
  return { bytes: Buffer.concat(chunks), isCut: size > maxBytes };
}

function redirect(request: HttpRequest, status: number, target: URL, credentials: Credentials): HttpRequest {
  if (!isWeb(target)) throw new Error("it redirects to an address that is not HTTP");
  const next = { ...request, url: credentials.removeFrom(target), headers: new Headers(request.headers) };
  if (target.origin !== request.url.origin) {
    if (credentials.appearsOnlyIn(next.url, request.url))
      throw new Error(`it redirects to ${target.origin}, with a credential in the address`);
    next.headers = new Headers([...request.headers].filter(([name]) => /^(accept|content-type|range)$/.test(name)));
  }
  if (status === 303 ? request.method === "HEAD" : status > 303 || request.method !== "POST") return next;
  next.headers.delete("content-type");
  return { ...next, method: "GET", body: undefined };
}

async function follow(first: HttpRequest, { credentials, home, signal, maxBytes, fetch }: Sender): Promise<HttpReply> {
  let request = first;
  let isHome = true;
  for (let count = 0; count <= MAX_REDIRECTS; count++) {
    const { method, body } = request;
    if (request.url.username || request.url.password) throw new Error("its URL holds a password. Put that in headers");
    isHome &&= request.url.origin === home;
    const [url, headers] = isHome ? credentials.addTo(request.url, request.headers) : [request.url, request.headers];
    // A part of a compressed body could not be read.
    if (!headers.has("range")) headers.set("accept-encoding", "gzip, br");
    const response = await withRetries(fetch)(url, { method, headers, body, signal });
    const { status } = response;
    const location = response.headers.get("location");
    if (location === null || !REDIRECTS.includes(status))
      return { status, url: request.url, headers: response.headers, ...(await readBody(response, maxBytes)) };
    await response.body?.cancel();
    request = redirect(request, status, new URL(location, request.url), credentials);
  }
  throw new Error(`it redirects more than ${MAX_REDIRECTS} times`);
}

/** What it throws holds no credential, and no cause that might. */
export async function send(request: HttpRequest, sender: Sender): Promise<HttpReply> {
  const keepHostAlive = setInterval(() => {}, 2 ** 30);
  try {
    return await follow(request, sender);
  } catch (error) {
    const { signal, credentials } = sender;
    throw new Error(credentials.hide(messageOf(signal.aborted ? signal.reason : error).replace(/\.$/, "")));
  } finally {
    clearInterval(keepHostAlive);
  }
}
