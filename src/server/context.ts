// What every door knows of a request.
import type { HttpBindings } from "@hono/node-server";
import type { Context, Hono } from "hono";
import type { Caller } from "./keyring.ts";

/** One request and its response, as Node has them. */
export type Exchange = HttpBindings & {
  caller?: Caller;
  /** For the log. */
  fault?: unknown;
  /** The replica that it was passed on to. */
  replica?: string;
  /** It has no work to finish, so a server that is stopping does not wait for it. */
  onlyListens?: boolean;
};

export type App = Hono<{ Bindings: Exchange }>;
export type RequestContext = Context<{ Bindings: Exchange }>;

export const bearerOf = ({ incoming }: Exchange): string | undefined =>
  /^bearer +(\S+)$/i.exec(incoming.headers.authorization ?? "")?.[1];
