// What a connection needs of a server, whether that is a process or an address.
import type { Client, Transport } from "@modelcontextprotocol/client";
import { SpaceError } from "../../protocol/errors.ts";

export const BROKE_OFF =
  "The MCP server broke off the connection. A call in flight may have run, and was not repeated.";

/** In the `_meta` of a server's request: the call that it belongs to, where the transport can tell. */
export const CALL_KEY = "agent-spaces/call";

/** `legacy` is the old handshake. `auto` asks for the current revision first. */
export type Handshake = (transport: Transport, mode: "legacy" | "auto") => Promise<Client>;

export type Server = {
  connect(handshake: Handshake): Promise<Client>;
  /** Why it went away, if it did. */
  readonly fault?: string;
  /** What it last logged, as a sentence to add to an error. */
  readonly lastWords?: string;
  /** When a person last had to be waited for: now, while one is. */
  readonly waitedAt?: number;
  close(): Promise<void>;
};

/** The server refused a call without running it, for a reason that is now mended. */
export class NotRun extends SpaceError {}
