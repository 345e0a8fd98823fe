// Where an operation's requests go.
import { isRecord } from "../../protocol/record.ts";
import { fieldOf } from "../json-pointer.ts";
import { type Document, type Part, partOf } from "./document.ts";
import { type Fields, isWeb, type OpenApiOptions } from "./options.ts";

/** `holder` is the object that names it. */
type Server = { address: string; holder: object; at: string };

function swaggerServer(document: Document, operation: Part<Fields>): Server {
  const { value: root } = document.root;
  const found = document.urlOf(root);
  const schemes = [operation.value.schemes ?? root.schemes ?? []].flat();
  const own = found.protocol === "http:" ? "http" : "https";
  const scheme = [own, "https", "http"].find((name) => schemes.includes(name)) ?? own;
  const path = String(root.basePath ?? "").replace(/^\/*/, "/");
  return { address: root.host ? `${scheme}://${root.host}${path}` : path, holder: root, at: "#/host" };
}

function firstServer(document: Document, levels: Part<Fields>[]): Server {
  const servers = levels.map((level) => partOf(partOf(level, "servers"), 0));
  const { value, at } = servers.find(({ value }) => isRecord(value)) ?? { value: {}, at: "#/servers" };
  const address = String(fieldOf(value, "url") ?? "/").replace(/\{([^{}]*)\}/g, (whole, name: string) =>
    String(fieldOf(fieldOf(fieldOf(value, "variables"), name), "default") ?? whole),
  );
  return { address, holder: (value as object) ?? document.root.value, at };
}

/**
 * The URL that an operation's path is added to, if anything gives one. `levels` are the operation and its path.
 * Throws if a document from the network would choose where the credentials go.
 */
export function findServer(
  document: Document,
  levels: Part<Fields>[],
  { spec, baseUrl }: OpenApiOptions,
  hasCredentials: boolean,
): URL | undefined {
  const { address, holder, at } =
    document.version === "2.0"
      ? swaggerServer(document, levels[0] ?? document.root)
      : firstServer(document, [...levels, document.root]);
  const isComplete = !address.includes("{");
  if (baseUrl) {
    const url = new URL(baseUrl);
    // The document gives only a path and the user only a host, so both are needed.
    if (url.pathname === "/" && isComplete && /^\/(?!\/)/.test(address)) url.pathname = address;
    return url;
  }
  const found = document.urlOf(holder);
  const base = isWeb(found) ? found.href : undefined;
  const absolute = base ? address : address.replace(/^\/\//, "https://");
  const url = isComplete && URL.canParse(absolute, base) ? new URL(absolute, base) : undefined;
  if (!url || !isWeb(url)) return undefined;
  if (!base || !hasCredentials || (spec instanceof URL && spec.origin === url.origin)) return url;
  throw new Error(
    `${at} would send your headers and query to ${url.origin}, which you did not name. To allow that, set baseUrl to "${url.origin}${url.pathname}"`,
  );
}
