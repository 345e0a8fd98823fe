// A route is described once. Its checks, and its part of the OpenAPI document, follow from that.
import type { z } from "zod";
import type { RequestContext } from "../context.ts";
import type { Caller } from "../keyring.ts";

export type RouteSpec<Body extends z.ZodType = z.ZodType, Query extends z.ZodObject = z.ZodObject> = {
  method: "GET" | "POST" | "PUT" | "DELETE";
  /** As hono reads it: `/v1/spaces/:id/files/:path{.*}`. */
  path: string;
  /** The `operationId`, which names its tool. */
  name: string;
  summary: string;
  /** Of a JSON body. None sent counts as `{}`. */
  body?: Body;
  /** The media type of a body that the handler reads itself, from `c.env.incoming`. */
  consumes?: string;
  /** Its values arrive as text, so coerce them. An unknown parameter is refused if this is strict, or left out. */
  query?: Query;
  /** Of the JSON reply, for the document only. */
  response?: z.ZodType;
  /** Other media types that the reply may have. */
  produces?: string[];
  /** By default 200, or 204 if the handler returns nothing. */
  status?: number;
};

export type Call<Body = unknown, Query = unknown> = {
  c: RequestContext;
  caller: Caller;
  body: Body;
  query: Query;
  /** A parameter of the path, decoded. */
  param(name: string): string;
  /**
   * Stores a note, such as a run's id, under the request's `Idempotency-Key`, if it has one. A repeat then goes to the
   * route's `replay`, even while the first is being answered or after a restart. Without a note, it gets the first JSON reply.
   */
  remember(note: string): void;
};

/** Gives a `Response`, or else a value that is sent as JSON. A `SpaceError` that it throws becomes a problem. */
type Handler<Body, Query> = (call: Call<Body, Query>) => unknown;
type Replay<Body, Query> = (call: Call<Body, Query>, note: string) => unknown;

export type Route = RouteSpec & { handle: Handler<unknown, unknown>; replay: Replay<unknown, unknown> | undefined };

export function route<Body extends z.ZodType, Query extends z.ZodObject>(
  spec: RouteSpec<Body, Query>,
  handle: Handler<z.output<Body>, z.output<Query>>,
  replay?: Replay<z.output<Body>, z.output<Query>>,
): Route {
  return { ...spec, handle, replay } as Route;
}

export function toResponse(value: unknown, status?: number): Response {
  if (value instanceof Response) return value;
  if (value === undefined) return new Response(null, { status: 204 });
  return new Response(JSON.stringify(value), { status, headers: { "content-type": "application/json" } });
}
