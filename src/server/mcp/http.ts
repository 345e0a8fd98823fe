// One key's toolkit over HTTP. A client from before revision 2026-07-28 gets a session, since it is asked over one.
import { randomUUID } from "node:crypto";
import {
  createMcpHandler,
  isLegacyRequest,
  WebStandardStreamableHTTPServerTransport as Session,
} from "@modelcontextprotocol/server";
import { SpaceError } from "../../protocol/errors.ts";
import type { Space } from "../../spaces/space.ts";
import { readJson } from "../body.ts";
import type { RequestContext } from "../context.ts";
import type { Caller } from "../keyring.ts";
import type { SpaceService } from "../service.ts";
import { describe } from "./describe.ts";
import { ANSWER_TIME, McpDoor } from "./door.ts";
import { sameSpace } from "./kept-space.ts";
import { MCP_LABEL as LABEL } from "./label.ts";

/** Clients seldom end theirs, so the one that was used longest ago makes room. */
const MAX_SESSIONS = 256;

export class McpRoute {
  readonly #door: McpDoor;
  readonly #modern: ReturnType<typeof createMcpHandler>;
  readonly #sessions = new Map<string, Session>();

  constructor(service: SpaceService, caller: Caller) {
    const answerTime = Math.min(ANSWER_TIME, service.limits.approvalTimeout);
    // One "always allow" on execute_code must not cover every server's destructive tools.
    const askDestructive = service.options.policy?.tools?.askDestructive ?? true;
    const request = { metadata: LABEL, limits: { approvalTimeout: answerTime }, policy: { tools: { askDestructive } } };
    const open = async (): Promise<Space> => {
      const [found] = await service.list(caller, { metadata: LABEL, limit: 1 });
      return found ? service.find(caller, found.id) : service.create(caller, request);
    };
    const space = sameSpace(open, (id) => service.find(caller, id));
    this.#door = new McpDoor({ space, describe: () => describe(service.options), answerTime });
    this.#modern = createMcpHandler(this.#door.server, { legacy: "reject" });
  }

  async answer({ req, env }: RequestContext): Promise<Response> {
    const parsedBody = req.method === "POST" ? await readJson(env.incoming) : undefined;
    env.onlyListens = req.method === "GET" || Object(parsedBody).method === "subscriptions/listen";
    if (!(await isLegacyRequest(req.raw, parsedBody))) return this.#modern.fetch(req.raw, { parsedBody });
    const id = req.header("mcp-session-id");
    return (id === undefined ? await this.#begin() : this.#use(id)).handleRequest(req.raw, { parsedBody });
  }

  #use(id: string): Session {
    const session = this.#sessions.get(id);
    if (!session) throw new SpaceError("not_found", "This MCP session has ended. Initialize a new one.");
    this.#sessions.delete(id);
    this.#sessions.set(id, session);
    return session;
  }

  async #begin(): Promise<Session> {
    const session: Session = new Session({
      sessionIdGenerator: randomUUID,
      onsessionclosed: (id) => void this.#sessions.delete(id),
      onsessioninitialized: async (id) => {
        this.#sessions.set(id, session);
        const [oldestId, oldest] = this.#sessions.entries().next().value as [string, Session];
        if (this.#sessions.size > MAX_SESSIONS && this.#sessions.delete(oldestId)) await oldest.close();
      },
    });
    await this.#door.server({ era: "legacy" }).connect(session);
    return session;
  }
}
