// One life of a connection: a process from its start to its exit, or an HTTP session until it expires.
import { setTimeout as sleep } from "node:timers/promises";
import { Client, METHOD_NOT_FOUND, ProtocolError, SdkHttpError } from "@modelcontextprotocol/client";
import { NAME as name, VERSION as version } from "../../package-files.ts";
import { within } from "../../protocol/deadline.ts";
import { abridge, messageOf, SpaceError } from "../../protocol/errors.ts";
import { mark } from "../exact-json.ts";
import { MAX_MESSAGE_BYTES } from "../http/host-fetch.ts";
import { ToolFailure, unavailable } from "../source.ts";
import type { ToolContext } from "../tool.ts";
import { HttpServer, isSessionRefusal } from "./http-server.ts";
import type { Definition } from "./listings.ts";
import type { HttpOptions, McpOptions, StdioOptions } from "./options.ts";
import { Questions } from "./questions.ts";
import { callTool, listTools, NO_TIMEOUT, usesHeaders } from "./requests.ts";
import { Secrets } from "./secrets.ts";
import { BROKE_OFF, type Handshake, NotRun, type Server } from "./server.ts";
import { StdioServer } from "./stdio-server.ts";

const capabilities = { elicitation: { form: {}, url: {} } };
const CLOSED = "The source was closed.";
/** The SDK does not say why it could not read an error's text. */
const UNREAD = `its reply broke off, or took more than ${MAX_MESSAGE_BYTES / 2 ** 20} MiB. See the server's log.`;
const HEADER_MISMATCH = -32020;
/** A list counts as fresh for this long, though most servers say 0 or nothing. */
const MIN_LIST_LIFE = 60_000;

type Events = { onTools(definitions: unknown[], usesHeaders: boolean): void; onExpired(): void; onEnd(): void };

export class Connection {
  readonly #server: Server;
  readonly #secrets: Secrets;
  readonly #events: Events;
  readonly #questions = new Questions();
  readonly #timeout: number;
  #client!: Client;
  #closing: Promise<void> | undefined;
  #wasLost = false;
  #hasExpired = false;
  #calls = 0;
  #freshUntil = Infinity;
  #listing: Promise<void> | undefined;
  #nextListing: Promise<void> | undefined;

  constructor(options: McpOptions, events: Events) {
    this.#events = events;
    this.#timeout = options.connectTimeout ?? 30_000;
    this.#secrets = new Secrets(options);
    this.#server = (options as StdioOptions).command
      ? new StdioServer(options as StdioOptions, this.#secrets)
      : new HttpServer(options as HttpOptions, this.#secrets);
  }

  get isUsable(): boolean {
    return !this.#closing && !this.#hasExpired;
  }

  /** Resolves once the tools have been reported. */
  async open(): Promise<void> {
    const late = (): Error | undefined => {
      if (Date.now() - (this.#server.waitedAt ?? 0) < this.#timeout) return undefined;
      const fix = `If it is only slow, raise connectTimeout.${this.#server.lastWords ?? ""}`;
      return unavailable(`The MCP server was not ready in ${this.#timeout} ms.`, fix);
    };
    try {
      if (this.#closing) throw unavailable(CLOSED);
      await within(this.#timeout, this.#start(), late);
    } catch (error) {
      const explained = this.#explain(error);
      await this.close();
      throw explained;
    }
  }

  /** Not every server announces its changes. The list that is there serves until the next has come. */
  refreshIfStale(): void {
    if (performance.now() > this.#freshUntil && this.isUsable) this.#listAgain();
  }

  async call(definition: Definition, input: unknown, context: ToolContext): Promise<unknown> {
    const params = { name: definition.name, arguments: mark(input ?? {}) as Record<string, unknown> };
    const call = this.#questions.begin(context);
    const resend = (more?: object) => callTool(this.#client, definition, { ...params, ...more }, call);
    this.#calls++;
    try {
      let result: Record<string, unknown>;
      try {
        result = await callTool(this.#client, definition, params, call);
      } catch (error) {
        result = await this.#questions.visitPages(error, call, resend);
      }
      if (result.resultType === "input_required") result = await this.#questions.supplyInput(result, call, resend);
      // If this call changed the tools, the code that made it should find them. The result matters more, though.
      const listing = this.#nextListing ?? this.#listing;
      if (listing) await within(1000, listing, Error).catch(() => {});
      return result;
    } catch (error) {
      context.abortSignal?.throwIfAborted();
      if (error instanceof ProtocolError && error.code === HEADER_MISMATCH && usesHeaders(this.#client)) {
        this.#listAgain();
        await (this.#nextListing ?? this.#listing)?.catch(() => {});
        throw new NotRun("tool_failed", this.#explain(error).message);
      }
      if (error instanceof ProtocolError) throw new ToolFailure(error.message, { code: error.code, data: error.data });
      if (!this.#endsSession(error)) throw this.#explain(error);
      this.#hasExpired = true;
      throw new NotRun("source_unavailable", this.#explain(error).message);
    } finally {
      this.#questions.end(call);
      // Closing sooner would cut off calls that are about to be refused too, and so can be sent again.
      if (--this.#calls === 0 && this.#hasExpired) void this.close();
    }
  }

  close(): Promise<void> {
    this.#questions.withdrawAll();
    // A tick later, since closing a transport calls back here.
    this.#closing ??= Promise.resolve()
      .then(() => this.#server.close())
      .finally(this.#events.onEnd);
    return this.#closing;
  }

  readonly #handshake: Handshake = async (transport, mode) => {
    if (this.#closing) throw unavailable(CLOSED);
    const client = new Client({ name, version }, { capabilities, versionNegotiation: { mode }, logger: {} });
    // A handler for the method would get the SDK's checks, which refuse forms that Python's servers commonly send.
    client.fallbackRequestHandler = (request, { mcpReq }) => this.#questions.answerRequest(request, mcpReq.signal);
    client.acceptResultType("tools/list", "complete"); // Unchecked in the current revision too.
    await client.connect(transport, { timeout: NO_TIMEOUT });
    return client;
  };

  async #start(): Promise<void> {
    const client = await this.#server.connect(this.#handshake);
    this.#client = client;
    client.onclose = () => {
      this.#wasLost = !this.#closing;
      void this.close();
    };
    const offer = client.getServerCapabilities()?.tools;
    if (client.getProtocolEra() === "modern" && offer?.listChanged) await this.#subscribe();
    client.setNotificationHandler("notifications/tools/list_changed", () => this.#listAgain());
    await this.#list(NO_TIMEOUT).catch((error) => {
      // Some servers have tools and do not say so, which is why they are asked at all.
      if (offer || !(error instanceof ProtocolError && error.code === METHOD_NOT_FOUND)) throw error;
      this.#events.onTools([], false);
    });
  }

  /** The current revision tells of changes only on a stream, which is opened again whenever it ends. */
  async #subscribe(pause = 250): Promise<void> {
    const listening = this.#client.listen({ toolsListChanged: true }, { timeout: 5000 });
    const subscription = await listening.catch(() => undefined); // Calls work without it.
    void (async () => {
      await subscription?.closed;
      await sleep(subscription ? 250 : pause, undefined, { ref: false });
      if (!this.isUsable) return;
      await this.#subscribe(subscription ? undefined : Math.min(pause * 2, 60_000));
      this.#listAgain();
    })();
  }

  #list(timeout: number): Promise<void> {
    let life = MIN_LIST_LIFE;
    this.#freshUntil = Infinity;
    this.#listing = listTools(this.#client, { timeout })
      .then(({ definitions, ttl }) => {
        life = Math.max(life, ttl);
        if (this.isUsable) this.#events.onTools(definitions, usesHeaders(this.#client));
      })
      .finally(() => {
        this.#freshUntil = performance.now() + life;
        this.#listing = undefined;
      });
    return this.#listing;
  }

  /** One listing at a time, however many changes are announced. If it fails, the last one stands. */
  #listAgain(): void {
    const ignore = (): void => {};
    const list = (): Promise<void> => {
      this.#nextListing = undefined;
      return this.#list(this.#timeout).catch((error) => {
        if (!this.isUsable || !this.#endsSession(error)) return;
        this.#hasExpired = true;
        if (this.#calls === 0) void this.close();
        this.#events.onExpired();
      });
    };
    if (this.#nextListing) return;
    if (!this.#listing) void list();
    // The pause lets the host exit even if the server announces a change at every listing.
    else this.#nextListing = this.#listing.catch(ignore).then(() => sleep(20, undefined, { ref: false }).then(list));
  }

  #endsSession(error: unknown): boolean {
    return Boolean(this.#client.transport?.sessionId) && isSessionRefusal(error);
  }

  #explain(error: unknown): SpaceError {
    if (this.#closing && !this.#wasLost) return unavailable(CLOSED);
    if (this.#server.fault || this.#wasLost) return unavailable(this.#server.fault ?? BROKE_OFF);
    // The gate abridges a call's error, after it has masked the space's secrets in it.
    const isUnread = error instanceof SdkHttpError && error.data.text === null;
    const whole = isUnread ? UNREAD : this.#secrets.hide(messageOf(error));
    const said = this.#calls > 0 ? whole : abridge(whole);
    if (error instanceof SpaceError) return unavailable(said);
    const status = error instanceof SdkHttpError ? ` with HTTP ${error.status}` : "";
    return unavailable(`The MCP server failed${status}: ${said}`);
  }
}
