// Sends an operation's request, and gives its reply as data.
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import { parseExactly, stringifyExactly } from "../exact-json.ts";
import { retryAfterOf } from "../http/retry.ts";
import { ToolFailure } from "../source.ts";
import type { Credentials } from "./credentials.ts";
import { isSuccess, type Sender, send } from "./http.ts";
import { isJsonType, isTextType } from "./media-types.ts";
import type { OpenApiOptions } from "./options.ts";
import { buildRequest, type Endpoint } from "./request.ts";

// As base64, this still fits in one message to a space.
const MAX_BYTES = 32 * 1024 * 1024;

function decodeText(bytes: Buffer, type: string): string {
  try {
    return new TextDecoder(/;\s*charset="?([\w-]+)/i.exec(type)?.[1]).decode(bytes);
  } catch {
    return bytes.toString(); // The server named a charset that does not exist.
  }
}

function jsonOrText(text: string): unknown {
  try {
    return parseExactly(text);
  } catch {
    return text; // The operation has run, so the code should see what the server said.
  }
}

function dataOf(bytes: Buffer, type: string, credentials: Credentials): unknown {
  if (bytes.length === 0) return null;
  if (!isTextType(type)) return new Uint8Array(bytes);
  const text = credentials.hideInResult(decodeText(bytes, type));
  return isJsonType(type) ? jsonOrText(text) : text;
}

export async function call(
  endpoint: Endpoint,
  input: unknown,
  { credentials, fetch, options }: Pick<Sender, "credentials" | "fetch"> & { options: OpenApiOptions },
  signal: AbortSignal,
): Promise<unknown> {
  const { method, path, server, accept } = endpoint;
  const request = buildRequest(endpoint, input, credentials);
  const reply = await send(request, { credentials, home: server.origin, signal, maxBytes: MAX_BYTES, fetch }).catch(
    (error) => {
      throw new SpaceError("tool_failed", `${method} ${path} at ${server.origin} failed: ${messageOf(error)}.`);
    },
  );
  const { status, headers, bytes, isCut } = reply;
  const type = headers.get("content-type") ?? accept.split(",")[0] ?? "";
  if (!isSuccess(reply)) {
    // Never bytes, in which a credential could not be hidden.
    const text = decodeText(bytes, type);
    const body = text ? credentials.hideWithin(jsonOrText(text)) : null;
    const quoted = typeof body === "string" ? body : stringifyExactly(body);
    const said = body === null ? "." : `: ${quoted}`;
    const retryAfter = retryAfterOf(headers);
    const [when, more] = retryAfter === undefined ? [""] : [` (retry after ${retryAfter} s)`, { retryAfter }];
    const message = `${method} ${path} answered ${status}${when}${said}`;
    throw new ToolFailure(message, { status, body, ...more }, { mayAbridge: true });
  }
  if (isCut) {
    const problem = `${method} ${path} answered ${status}, but with more than 32 MiB.`;
    throw new SpaceError("tool_failed", `${problem} Ask for less at a time.`);
  }
  const body = dataOf(bytes, type, credentials);
  if (!options.responseHeaders) return body;
  const wanted = [...headers].filter(([name]) => options.responseHeaders?.includes(name));
  return { body, headers: Object.fromEntries(wanted.map(([name, value]) => [name, credentials.hideInResult(value)])) };
}
