// What a request is about, if that lives in one replica's memory: a space, a client's line, or a key's MCP sessions.
import { getPath, getQueryParam } from "hono/utils/url";
import { callerId } from "../../protocol/callers.ts";
import type { Subject } from "../../store/owners.ts";
import { bearerOf, type Exchange } from "../context.ts";
import { Sandboxes } from "../e2b/sandboxes.ts";
import { MCP_LABEL } from "../mcp/label.ts";
import type { SpaceService } from "../service.ts";

const OF_SPACE = /^\/(?:v1\/spaces|(?:v2\/)?sandboxes)\/([^/]+)/;
const OF_LINE = /^\/v1\/callers\/([^/]+)$/;

export const MCP_CLAIM = "mcp ";

const space = (id: string | undefined): Subject | undefined => (id ? { table: "spaces", id } : undefined);

export const lineOf = (tenant: string, caller: string): Subject => ({
  table: "claims",
  id: `line ${tenant} ${caller}`,
});

export class Subjects {
  readonly #service: SpaceService;
  readonly #sandboxes: Sandboxes;

  constructor(service: SpaceService) {
    this.#service = service;
    this.#sandboxes = new Sandboxes(service);
  }

  /** Nothing if any replica can answer, as all can refuse a wrong key. */
  async of(request: Request, exchange: Exchange): Promise<Subject | undefined> {
    const path = getPath(request);
    const [, line] = OF_LINE.exec(path) ?? [];
    if (line !== undefined || path === "/mcp") {
      const caller = await this.#service.recognize(bearerOf(exchange));
      if (!caller) return undefined;
      if (line !== undefined) return callerId.safeParse(line).success ? lineOf(caller.tenant, line) : undefined;
      const [found] = await this.#service.store.listSpaces(caller.tenant, { metadata: MCP_LABEL, limit: 1 });
      return space(found?.id) ?? { table: "claims", id: MCP_CLAIM + caller.tenant };
    }
    const { headers } = exchange.incoming;
    const [, named] = OF_SPACE.exec(path) ?? [];
    if (named !== undefined) {
      for (const key of [bearerOf(exchange), headers["x-api-key"]?.toString()])
        if (await this.#service.recognize(key)) return space(named);
      return undefined;
    }
    const id = headers["e2b-sandbox-id"]?.toString();
    if (id !== undefined || path !== "/files") return space(id);
    const query = getQueryParam(request.url) as Record<string, string>;
    return space((await this.#sandboxes.signer(query, request.method === "POST" ? "write" : "read"))?.id);
  }
}
