import { readFile, stat } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import { isSuccess, type Sender, send } from "./http.ts";
import { isWeb } from "./options.ts";
import { parseText } from "./parse-document.ts";

const MAX_BYTES = 64 * 1024 * 1024;
const TOO_LARGE = "it is larger than 64 MiB";

export type Reader = Omit<Sender, "maxBytes">;

/** `url` is where it was found, after any redirects. */
export type Source = { url: URL; value: unknown };

/** Without the query, which may hold a token. */
export function describeLocation(url: URL): string {
  if (url.protocol === "file:" && !url.host && !/%2f/i.test(url.pathname)) return fileURLToPath(url);
  return `${url.protocol}//${url.host}${url.pathname}`;
}

async function readBytes(url: URL, reader: Reader): Promise<{ url: URL; bytes: Uint8Array }> {
  if (!isWeb(url)) {
    const file = await stat(url);
    // A device or a pipe might never end.
    if (!file.isFile()) throw new Error("it is not a file");
    if (file.size > MAX_BYTES) throw new Error(TOO_LARGE);
    return { url, bytes: await readFile(url, { signal: reader.signal }) };
  }
  const headers = new Headers({ accept: "application/json, application/yaml, */*;q=0.5" });
  const reply = await send({ method: "GET", url, headers }, { ...reader, maxBytes: MAX_BYTES });
  if ([401, 403].includes(reply.status) && url.origin !== reader.home)
    throw new Error(`the server answered ${reply.status}. Headers and query are sent only to the origin of baseUrl`);
  if (!isSuccess(reply)) throw new Error(`the server answered ${reply.status}`);
  if (reply.isCut) throw new Error(TOO_LARGE);
  return reply;
}

function decode(bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error("it is not UTF-8 text. Save it as UTF-8");
  }
}

export async function readSource(location: URL, reader: Reader): Promise<Source> {
  const name = `OpenAPI document ${describeLocation(location)}`;
  const { url, bytes } = await readBytes(location, reader).catch((error) => {
    throw new SpaceError("source_unavailable", `Cannot read the ${name}: ${messageOf(error)}.`);
  });
  try {
    const text = decode(bytes);
    if (/^\s*<(!doctype|html)/i.test(text)) throw new Error("it is a web page. Name the JSON or YAML that it shows");
    if (/^\s*```/.test(text)) throw new Error("it begins with a Markdown fence. Take that off");
    return { url, value: await parseText(text, url.pathname) };
  } catch (error) {
    throw new SpaceError("invalid_config", `Invalid ${name}: ${reader.credentials.hide(messageOf(error))}.`);
  }
}
