import { parse } from "../../protocol/parse.ts";
import type { Fetch } from "../http/host-fetch.ts";
import { type Listing, ToolSource } from "../source.ts";
import type { ToolContext } from "../tool.ts";
import type { Connection } from "./connection.ts";
import { type Definition, Listings } from "./listings.ts";
import { type Fetching, type McpOptions, mcpOptions } from "./options.ts";
import { NotRun } from "./server.ts";

export { type McpOptions, mcpOptions };

/** Outlives its connections: a call that finds none makes the next. */
class McpSource extends ToolSource {
  readonly #options: McpOptions;
  readonly #listings = new Listings((definition, input, context) => this.#call(definition, input, context));
  /** All that have not ended: the current one, and any that is still finishing its calls. */
  readonly #connections = new Set<Connection>();
  #current: Connection | undefined;
  #connecting: Promise<Connection> | undefined;
  #closing = new AbortController();

  constructor(options: McpOptions & Fetching) {
    super();
    this.#options = options;
  }

  get listing(): Listing | undefined {
    this.#current?.refreshIfStale();
    return this.#listings.latest;
  }

  async load(): Promise<Listing> {
    if (!this.listing) await this.#connect();
    return this.listing as Listing;
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#closing = new AbortController();
    await Promise.allSettled([this.#connecting, ...[...this.#connections].map((connection) => connection.close())]);
  }

  #connect(): Promise<Connection> {
    this.#connecting ??= this.#open(this.#closing.signal).finally(() => {
      this.#connecting = undefined;
    });
    return this.#connecting;
  }

  async #open(closing: AbortSignal): Promise<Connection> {
    const { Connection } = await import("./connection.ts");
    const connection: Connection = new Connection(this.#options, {
      onTools: (definitions, usesHeaders) => this.#listings.update(definitions, usesHeaders),
      // For the sake of the list. If this fails, the next call tries again and reports why.
      onExpired: () => void this.#connect().catch(() => {}),
      onEnd: () => this.#connections.delete(connection),
    });
    this.#connections.add(connection);
    if (closing.aborted) await connection.close();
    await connection.open();
    this.#current = connection;
    return connection;
  }

  async #call(definition: Definition, input: unknown, context: ToolContext, mayResend = true): Promise<unknown> {
    const connection = this.#current?.isUsable ? this.#current : await this.#connect();
    try {
      return await connection.call(definition, input, context);
    } catch (error) {
      if (!mayResend || !(error instanceof NotRun)) throw error;
      return this.#call(this.#listings.definitionOf(definition.name) ?? definition, input, context, false);
    }
  }
}

/** The tools of an MCP server. Nothing is started or fetched until a space needs them. */
export function mcp(options: McpOptions): ToolSource {
  return new McpSource(parse(mcpOptions, options, "mcp() options"));
}

/** The same for a server at an address that the host does not trust. Every request goes through `fetch`. */
export function mcpThrough(fetch: Fetch, options: McpOptions & { url: string; oauth: false }): ToolSource {
  return new McpSource({ ...parse(mcpOptions, options, "mcp() options"), fetch });
}
