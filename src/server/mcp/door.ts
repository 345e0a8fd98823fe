// A space's toolkit as an MCP server, on any transport and in both eras of the protocol.
import { CLIENT_CAPABILITIES_META_KEY, type ClientCapabilities, Server, type Tool } from "@modelcontextprotocol/server";
import { VERSION as version } from "../../package-files.ts";
import type { Space } from "../../spaces/space.ts";
import { joinTrace } from "../../telemetry/api.ts";
import type { Toolkit } from "../../toolkit/toolkit.ts";
import { Calls, type Client } from "./calls.ts";

export type Description = Pick<Toolkit, "instructions" | "tools">;

export type DoorOptions = {
  /** Asked at each call. The space must have no `onApproval`. If it is another than before, the model is told. */
  space(): Promise<Space>;
  /** What to list, so that listing need not start a space. */
  describe(): Promise<Description>;
  /** The milliseconds that a user has for a question. */
  answerTime?: number;
};

export const ANSWER_TIME = 10 * 60_000;

/** Fixed, so that the handshake waits for nothing. */
const INSTRUCTIONS =
  "Use the user's tools by writing code: execute_code runs TypeScript, Python or bash in an isolated space, where " +
  "each tool is a function. Its description says how, and search_tools finds the tools.";

/** Many clients never show a server's instructions to the model, but all show a tool's description. */
function listed({ instructions, tools }: Description): Tool[] {
  return tools.map(({ name, description, inputSchema }) => ({
    name,
    description: name === "execute_code" ? `${description}\n\n${instructions}` : description,
    inputSchema: inputSchema as Tool["inputSchema"],
    ...(/^(?:search|list|load)_/.test(name) && { annotations: { readOnlyHint: true } }),
  }));
}

/** One for each user. It holds what outlasts a request, since over HTTP each request has a server of its own. */
export class McpDoor {
  readonly #describe: DoorOptions["describe"];
  readonly #calls: Calls;

  constructor({ space, describe, answerTime = ANSWER_TIME }: DoorOptions) {
    this.#describe = describe;
    this.#calls = new Calls(space, answerTime);
  }

  /** The factory for `serveStdio` and `createMcpHandler`. */
  readonly server = ({ era }: Pick<Client, "era">): Server => {
    const options = { capabilities: { tools: { listChanged: true } }, instructions: INSTRUCTIONS };
    const server = new Server({ name: "agent-spaces", title: "Agent Spaces", version }, options);
    server.setRequestHandler("tools/list", async () => ({ tools: listed(await this.#describe()) }));
    server.setRequestHandler("tools/call", (request, context) => {
      const capabilities: ClientCapabilities | undefined =
        era === "modern"
          ? Object(context.mcpReq.envelope)[CLIENT_CAPABILITIES_META_KEY]
          : server.getClientCapabilities();
      return joinTrace(context.mcpReq._meta, () => this.#calls.answer(request, context, { era, capabilities }));
    });
    return server;
  };
}
