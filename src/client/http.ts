// Requests to the server: its key, its problems as errors, and another try where that is safe.

import { z } from "zod";
import { toBase64 } from "../protocol/base64.ts";
import { type ErrorCode, messageOf, SpaceError } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import { parse } from "../protocol/parse.ts";
import { fromWire } from "../protocol/values.ts";
import { traceFields } from "../telemetry/api.ts";
import { wellFormed } from "../toolkit/shorten.ts";

export type Query = Record<string, string | number | boolean | undefined>;

export type Call = {
  query?: Query;
  json?: unknown;
  body?: string | Uint8Array | ReadableStream<Uint8Array>;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** It is tried once, and a failure to arrive is thrown at once. */
  isSingle?: boolean;
  /** Its reply has no tagged values. */
  isPlain?: boolean;
};

/** Takes a successful response. If it fails with anything but a `SpaceError`, the request is sent again. */
type Read<Value> = (response: Response) => Promise<Value>;

export type HttpOptions = { apiKey: string; retryFor: number; fetch?: typeof fetch };

/** The server did nothing, and says when to come back. */
const BUSY = [429, 503];
/** A proxy could not reach the server, or lost it; or a connection that had lain unused timed out as the request left. */
const LOST = [408, 502, 503, 504];
const NEVER_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "ConnectionRefused"];

export const pause = (milliseconds: number): Promise<void> =>
  new Promise((resolve) => setTimeout(resolve, milliseconds));

/** With it the server does a thing once, however often it is asked. */
export const onceOnly = (): { "idempotency-key": string } => ({ "idempotency-key": newId("request") });

/** An id or a name as one part of a path. A URL has no way to write `.`, `..` or nothing there, and none is a name. */
export const segment = (text: string, subject: string): string =>
  encodeURIComponent(wellFormed(parse(z.string(), text, subject)).replace(/^\.{0,2}$/, '"$&"'));

/** Bytes as a request's JSON has them. */
export const asContent = (content: string | Uint8Array): string | { base64: string } =>
  typeof content === "string" ? content : { base64: toBase64(content) };

const wasNeverSent = (error: unknown): boolean =>
  NEVER_SENT.includes(Object(Object(error).cause).code ?? Object(error).code);

async function problemOf(response: Response): Promise<SpaceError | undefined> {
  const { code, detail } = Object(await response.json().catch(() => {})); // A proxy's own page is no problem of ours.
  return typeof code === "string" && typeof detail === "string" ? new SpaceError(code as ErrorCode, detail) : undefined;
}

/** The routes under one path. */
export class Api {
  readonly #http: Http;
  readonly #base: string;
  readonly #explain: (error: unknown) => unknown;

  constructor(http: Http, base = "", explain = (error: unknown) => error) {
    this.#http = http;
    this.#base = base;
    this.#explain = explain;
  }

  json<Value>(method: string, path: string, call: Call = {}): Promise<Value> {
    return this.send(method, path, call, async (response) => {
      const text = await response.text();
      return (text === "" ? undefined : call.isPlain ? JSON.parse(text) : fromWire(text)) as Value;
    });
  }

  /** A POST that must not happen twice. */
  once<Value>(path: string, json?: unknown, call: Call = {}): Promise<Value> {
    return this.json("POST", path, { ...call, json, headers: onceOnly() });
  }

  /** All pages of a list, up to so many items. */
  async items<Item>(path: string, call: Call = {}, most = Infinity): Promise<Item[]> {
    const all: Item[] = [];
    for (let cursor: string | null | undefined; cursor !== null && all.length < most; ) {
      const query: Query = { ...call.query, limit: Math.min(1000, most - all.length), ...(cursor && { cursor }) };
      const { items, next } = await this.json<{ items: Item[]; next: string | null }>("GET", path, { ...call, query });
      for (const item of items) all.push(item);
      cursor = next;
    }
    return all;
  }

  send<Value>(method: string, path: string, call: Call, read: Read<Value>): Promise<Value> {
    return this.#http
      .send(method, this.#base + path, call, read)
      .catch((error) => Promise.reject(this.#explain(error)));
  }

  lost(cause: unknown): SpaceError {
    return this.#http.lost(cause);
  }
}

export class Http {
  readonly #url: string;
  readonly #options: HttpOptions;
  /** A server that has never answered is not waited for: its address is probably wrong. */
  #hasAnswered = false;
  #isClosed = false;
  readonly #open = new Set<AbortController>();

  constructor(url: URL, options: HttpOptions) {
    this.#url = url.origin + url.pathname.replace(/(\/v1)?\/*$/, "");
    this.#options = options;
  }

  async send<Value>(method: string, path: string, call: Call, read: Read<Value>): Promise<Value> {
    const body = call.json === undefined ? call.body : JSON.stringify(call.json);
    const headers: Record<string, string> = {
      ...traceFields(),
      authorization: `Bearer ${this.#options.apiKey}`,
      ...call.headers,
    };
    if (typeof body === "string") headers["content-type"] = "application/json";
    const search = new URLSearchParams();
    for (const [name, value] of Object.entries(call.query ?? {})) if (value !== undefined) search.set(name, `${value}`);
    const url = `${this.#url}/v1${path}${search.size > 0 ? `?${search}` : ""}`;
    let deadline: number | undefined;
    for (let tries = 0; ; tries++) {
      let wait = Math.min(1000, 20 * 2 ** tries) * (0.5 + Math.random());
      let failure: SpaceError;
      try {
        return await this.#try(url, { method, headers, body }, call.signal, read);
      } catch (error) {
        this.requireOpen();
        call.signal?.throwIfAborted();
        if (error instanceof SpaceError) throw error;
        failure = error instanceof Busy ? error.problem : this.lost(error);
        if (error instanceof Busy) wait += error.retryAfter;
        else if (!this.#hasAnswered && wasNeverSent(error)) throw failure;
      }
      deadline ??= performance.now() + this.#options.retryFor;
      if (call.isSingle || performance.now() + wait > deadline) throw failure;
      await pause(wait);
    }
  }

  lost(cause: unknown): SpaceError {
    const problem = `The connection to ${this.#url} failed: ${messageOf(Object(cause).cause ?? cause)}.`;
    return new SpaceError("connection_failed", problem, "Check the address, and that agent-spaces serve runs there.");
  }

  requireOpen(): void {
    if (this.#isClosed) throw new SpaceError("space_closed", "This connection is closed. Make another with connect().");
  }

  /** Breaks off what is under way. */
  close(): void {
    this.#isClosed = true;
    for (const controller of this.#open) controller.abort();
  }

  async #try<Value>(
    url: string,
    request: Pick<Call, "body" | "headers"> & { method: string },
    signal: AbortSignal | undefined,
    read: Read<Value>,
  ): Promise<Value> {
    this.requireOpen();
    signal?.throwIfAborted();
    const controller = new AbortController();
    const abort = (): void => controller.abort();
    signal?.addEventListener("abort", abort);
    this.#open.add(controller);
    try {
      // To follow a redirect, fetch would keep a copy of all that it uploads.
      const init = { ...request, signal: controller.signal, redirect: "error", window: null, duplex: "half" } as const;
      const response = await (this.#options.fetch ?? fetch)(url, init as RequestInit);
      this.#hasAnswered = true;
      if (response.ok) return await read(response);
      const { status, headers } = response;
      const problem = await problemOf(response);
      const foreign = new Error(`it answered with the status ${status}`);
      const seconds = Number(headers.get("retry-after") ?? Number.NaN);
      // A quota of spaces does not pass with time.
      if (BUSY.includes(status) && seconds >= 0 && problem?.code !== "quota_exceeded")
        throw new Busy(problem ?? this.lost(foreign), seconds * 1000);
      throw problem ?? (LOST.includes(status) ? foreign : this.lost(foreign));
    } finally {
      this.#open.delete(controller);
      signal?.removeEventListener("abort", abort);
    }
  }
}

class Busy {
  readonly problem: SpaceError;
  readonly retryAfter: number;

  constructor(problem: SpaceError, retryAfter: number) {
    this.problem = problem;
    this.retryAfter = retryAfter;
  }
}
