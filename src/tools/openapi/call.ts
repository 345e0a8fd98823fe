// Sends an operation's request, and gives its reply as data.
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import { parseExactly, stringifyExactly } from "../exact-json.ts";
import { ToolFailure } from "../source.ts";
import { isSuccess, type Sender, send } from "./http.ts";
import { isJsonType, isTextType } from "./media-types.ts";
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

export async function call(
  endpoint: Endpoint,
  input: unknown,
  { credentials, fetch }: Pick<Sender, "credentials" | "fetch">,
  signal: AbortSignal,
): Promise<unknown> {
  const { method, path, server, accept } = endpoint;
  const request = buildRequest(endpoint, input, credentials);
  const reply = await send(request, { credentials, home: server.origin, signal, maxBytes: MAX_BYTES, fetch }).catch(
    (error) => {
      throw new SpaceError("tool_failed", `${method} ${path} at ${server.origin} failed: ${messageOf(error)}.`);
    },
  );
  const { status, bytes, isCut } = reply;
  const type = reply.contentType ?? accept.split(",")[0] ?? "";
  if (!isSuccess(reply)) {
    // Never bytes, in which a credential could not be hidden.
    const text = decodeText(bytes, type);
    const body = text ? credentials.hideWithin(jsonOrText(text)) : null;
    const quoted = typeof body === "string" ? body : stringifyExactly(body);
    const said = body === null ? "." : `: ${quoted}`;
    throw new ToolFailure(`${method} ${path} answered ${status}${said}`, { status, body }, { mayAbridge: true });
  }
  if (isCut) {
    const problem = `${method} ${path} answered ${status}, but with more than 32 MiB.`;
    throw new SpaceError("tool_failed", `${problem} Ask for less at a time.`);
  }
  if (bytes.length === 0) return null;
  if (!isTextType(type)) return new Uint8Array(bytes);
  const text = credentials.hideInResult(decodeText(bytes, type));
  return isJsonType(type) ? jsonOrText(text) : text;
}
