// A tool's input as an HTTP request. Whatever the code passes stays within the place that it was meant for.
import { SpaceError } from "../../protocol/errors.ts";
import { HEADER_VALUE } from "../http/headers.ts";
import { fieldOf } from "../json-pointer.ts";
import { formPairs } from "./body.ts";
import type { Credentials } from "./credentials.ts";
import type { HttpRequest } from "./http.ts";
import { type Input, PLACEHOLDER } from "./inputs.ts";
import { isFormType } from "./media-types.ts";
import type { Parameter } from "./operation.ts";
import { type Pair, percentEncode, queryEncoder, toPairs, toText, verbatim, writePairs } from "./styles.ts";

export type Endpoint = { method: string; path: string; server: URL; inputs: Input[]; accept: string };

const refuse = (problem: string): SpaceError => new SpaceError("invalid_arguments", problem);

function fillPath(template: string, values: Map<string, string>): string {
  const fill = (segment: string): string => {
    const filled = segment.replace(PLACEHOLDER, (_, name: string) => {
      const value = values.get(name);
      if (!value) throw refuse(`${name} cannot be empty, since it is a part of the path.`);
      return value;
    });
    // A slash is sent as %2F, but some proxies decode that before they resolve dots.
    if (filled !== segment && /(^|%2F|%5C)\.\.?($|%2F|%5C|%3B)/.test(filled))
      throw refuse(`${segment} cannot be or hold "." or ".." as a step, since it is a part of the path.`);
    return filled;
  };
  return template.split("/").map(fill).join("/");
}

function pairsOf({ key, name, place, style, content }: Parameter & { key: string }, value: unknown): Pair[] {
  if (place === "querystring" && content) return formPairs(value, content, key);
  if (place === "query") return toPairs(name, value, style, queryEncoder(style));
  if (style.style !== "cookie") return toPairs(name, value, style, percentEncode);
  return toPairs(name, value, style, (text) => {
    if (/^[!-~]*$/.test(text) && !/[,;]/.test(text)) return text;
    throw refuse(`${key} is a cookie, so it must be ASCII with no space, comma or semicolon. Percent-encode those.`);
  });
}

export function buildRequest(endpoint: Endpoint, given: unknown, credentials: Credentials): HttpRequest {
  const { method, server, inputs, accept } = endpoint;
  const headers = new Headers({ accept });
  const inPath = new Map<string, string>();
  const pairs = { query: [] as string[][], cookie: [] as string[][] };
  let body: Uint8Array | undefined;
  for (const input of inputs) {
    const own = fieldOf(given, input.key);
    if (input.place === "body") {
      if (own === undefined) continue;
      const { type, bytes } = input.writer.write(own);
      headers.set("content-type", type);
      body = bytes;
      continue;
    }
    const { key, name, place, style, content, fallback } = input;
    const value = own ?? fallback;
    if (value === undefined) continue;
    if (place === "path") inPath.set(name, toText(name, value, style, percentEncode));
    else if (place === "header") {
      const text = toText(name, value, style, verbatim);
      if (!HEADER_VALUE.test(text)) throw refuse(`${key} is a header, so it must be one line of Latin-1 text.`);
      headers.set(name, text);
    } else if (place === "querystring" && !(content && isFormType(content.type))) {
      pairs.query.push([toText(name, value, style, percentEncode)]);
    } else {
      const written = pairsOf(input, value);
      const where = place === "cookie" ? place : "query";
      // An object's keys become names, and so could stand in for a credential.
      const taken = written.find(([field]) => credentials.owns(where, field));
      if (taken) throw refuse(`${key} cannot hold "${taken[0]}", which the host sets.`);
      pairs[where].push(writePairs(written));
    }
  }
  const cookies = pairs.cookie.flat().join("; ");
  if (cookies) headers.set("cookie", cookies);
  // Some documents tell operations on one path apart by a fixed query or a fragment.
  const [path = "", fixedQuery = ""] = endpoint.path.replace(/#.*/s, "").split("?");
  const url = new URL(server);
  url.pathname = server.pathname.replace(/\/$/, "") + fillPath(path, inPath);
  url.search = [server.search.slice(1), fillPath(fixedQuery, inPath), ...pairs.query.flat()].filter(Boolean).join("&");
  return { method, url, headers, body };
}
