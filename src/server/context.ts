// What every door knows of a request.
import type { HttpBindings } from "@hono/node-server";
import type { Context, Hono } from "hono";
import type { Caller } from "./keyring.ts";

/** One request and its response, as Node has them. `caller` and `fault` are for the log. */
export type Exchange = HttpBindings & { caller?: Caller; fault?: unknown };

export type App = Hono<{ Bindings: Exchange }>;
export type RequestContext = Context<{ Bindings: Exchange }>;

export const bearerOf = ({ incoming }: Exchange): string | undefined =>
  /^bearer +(\S+)$/i.exec(incoming.headers.authorization ?? "")?.[1];
