// The configured headers and query values: all are treated as secret, since nothing says which ones are.
import { isRecord } from "../../protocol/record.ts";
import type { OpenApiOptions } from "./options.ts";
import { percentEncode } from "./styles.ts";

const HIDDEN = "[hidden]";
// Hiding a value such as "1" would garble every message, and protect nothing.
const SHORTEST_SECRET = 4;

const CREDENTIAL_NAME = /auth|key|token|secret|passw|cookie/i;

const cookiesIn = (header: string): string[] => header.split(/;\s*/).filter(Boolean);

/** A server may quote a value whole, or only its token or password. */
function secretsIn(header: string, value: string): string[] {
  if (header === "cookie") return cookiesIn(value).map((cookie) => cookie.slice(cookie.indexOf("=") + 1));
  const [, scheme, token = ""] = /^(\S+) +(.+)$/.exec(value) ?? [];
  if (scheme?.toLowerCase() !== "basic") return [value, token];
  const [user = "", ...rest] = Buffer.from(token, "base64").toString().split(":");
  return [value, token, rest.join(":") || user];
}

export class Credentials {
  readonly #headers: Headers;
  readonly #query: [name: string, value: string][];
  readonly #names: Set<string>;
  readonly #secrets: string[];
  readonly #certain: string[];

  constructor({ headers = {}, query = {} }: Pick<OpenApiOptions, "headers" | "query">) {
    this.#headers = new Headers(headers);
    this.#query = Object.entries(query);
    const cookies = cookiesIn(this.#headers.get("cookie") ?? "");
    const names = [
      ...Object.keys(headers).map((name) => `header ${name}`),
      ...Object.keys(query).map((name) => `query ${name}`),
      ...cookies.map((cookie) => `cookie ${cookie.split("=")[0]}`),
    ];
    this.#names = new Set(names.map((name) => name.toLowerCase()));
    this.#secrets = [...[...this.#headers].flatMap((header) => secretsIn(...header)), ...Object.values(query)]
      .filter((secret) => secret.length >= SHORTEST_SECRET)
      .flatMap((secret) => [secret, percentEncode(secret), new URLSearchParams({ "": secret }).toString().slice(1)])
      .sort((a, b) => b.length - a.length);
    this.#certain = [...this.#headers, ...this.#query]
      .filter(([name]) => CREDENTIAL_NAME.test(name))
      .flatMap((pair) => secretsIn(...pair))
      .filter((secret) => secret.length >= 2 * SHORTEST_SECRET)
      .flatMap((secret) => [secret, secret.replaceAll("/", "\\/")]);
  }

  get exist(): boolean {
    return this.#names.size > 0;
  }

  /** Whether this name is the host's to set. Many servers read `key[]` as `key`, and ignore case. */
  owns(place: string, name: string): boolean {
    return [name, name.split("[")[0]].some((form) => this.#names.has(`${place} ${form}`.toLowerCase()));
  }

  /** Copies of a request's address and headers, with the credentials in them. */
  addTo(address: URL, given: Headers): [URL, Headers] {
    const url = this.removeFrom(address);
    const pairs = this.#query.map((pair) => pair.map(percentEncode).join("="));
    url.search = [url.search.slice(1), ...pairs].filter(Boolean).join("&");
    const headers = new Headers(given);
    for (const [name, value] of this.#headers) {
      if (name === "cookie" && given.has(name)) headers.set(name, `${value}; ${given.get(name)}`);
      // A body's own type stays: a multipart one holds the boundary.
      else if (name !== "content-type" || !given.has(name)) headers.set(name, value);
    }
    return [url, headers];
  }

  /** A redirect often repeats the query that it was asked with. */
  removeFrom(address: URL): URL {
    const url = new URL(address);
    const isOurs = (pair: string): boolean =>
      this.#query.some(([name, value]) => new URLSearchParams(pair).get(name) === value);
    url.search = url.search
      .slice(1)
      .split("&")
      .filter((pair) => !isOurs(pair))
      .join("&");
    return url;
  }

  /** What `before` holds too was written by the code, and so is no secret from it. */
  appearsOnlyIn(url: URL, before: URL): boolean {
    return this.#secrets.some((secret) => url.href.includes(secret) && !before.href.includes(secret));
  }

  /** For results, where a value may be honest data: what is named like a credential, and a link's `key=value`. */
  hideInResult(result: string): string {
    const text = this.#certain.reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), result);
    return this.#query
      .filter(([, value]) => value.length >= SHORTEST_SECRET)
      .map(([name, value]) => [`${percentEncode(name)}=`, percentEncode(value)])
      .reduce((rest, [start, value]) => rest.replaceAll(`${start}${value}`, `${start}${HIDDEN}`), text);
  }

  hide(text: string): string {
    return this.#secrets.reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), text);
  }

  /** Works on parsed JSON, because its text can escape a character in several ways. */
  hideWithin(value: unknown, depth = 0): unknown {
    if (depth > 100) return HIDDEN;
    if (Array.isArray(value)) return value.map((item) => this.hideWithin(item, depth + 1));
    if (isRecord(value)) {
      const entries = Object.entries(value).map(([key, item]) => [this.hide(key), this.hideWithin(item, depth + 1)]);
      return Object.fromEntries(entries);
    }
    if (typeof value === "string") return this.hide(value);
    return typeof value !== "boolean" && this.#secrets.includes(String(value)) ? HIDDEN : value;
  }
}
