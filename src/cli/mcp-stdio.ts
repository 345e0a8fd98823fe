// A space, or the reason why there is none, as an MCP server on stdio.
import type { Writable } from "node:stream";
import { Server } from "@modelcontextprotocol/server";
import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import type { LocalSpaces, SpaceOptions } from "../index.ts";
import { deferred } from "../protocol/deadline.ts";
import { messageOf } from "../protocol/errors.ts";
import { describe } from "../server/mcp/describe.ts";
import { ANSWER_TIME, McpDoor } from "../server/mcp/door.ts";
import { keptSpace } from "../server/mcp/kept-space.ts";
import { loadRewriter } from "../spaces/runs/rewriter.ts";
import type { BackendFlags } from "./backend-flags.ts";
import { ownSpaces } from "./own-spaces.ts";
import { log } from "./terminal.ts";

type Factory = McpDoor["server"];

/** Until the client closes stdin, or a signal comes. */
async function serve(factory: Factory, output: Writable): Promise<void> {
  const ended = deferred<unknown>();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, ended.resolve);
  const transport = new StdioServerTransport(process.stdin, output);
  const serving = serveStdio(factory, { transport, onerror: (error) => log(messageOf(error)) });
  // It also closes by itself, on a message that is too large.
  const { onclose } = transport;
  transport.onclose = () => ended.resolve(onclose?.());
  await ended.promise;
  await serving.close();
}

/** `late` has an event "tools" when a slow source has started. */
export async function serveSpace(
  given: SpaceOptions,
  flags: BackendFlags,
  output: Writable,
  late: EventTarget,
): Promise<void> {
  const options = {
    ...given,
    limits: { ...given.limits, approvalTimeout: given.limits?.approvalTimeout ?? ANSWER_TIME },
  };
  let server: Server | undefined;
  // A client that misses this still finds the late tools by searching.
  late.addEventListener("tools", () => void server?.sendToolListChanged().catch(() => {}));
  // Made at the first call, which then reports a fault in the flags.
  let spaces: LocalSpaces | undefined;
  const getSpaces = (): LocalSpaces => {
    spaces ??= ownSpaces(flags);
    return spaces;
  };
  const door = new McpDoor({
    space: keptSpace(getSpaces, options),
    describe: () => {
      // The parser loads while the servers start. A run hears of a failure.
      setImmediate(() => loadRewriter().catch(() => {}));
      return describe(options);
    },
    answerTime: options.limits.approvalTimeout,
  });
  await serve((context) => {
    server = door.server(context);
    return server;
  }, output);
  await spaces?.close();
}

/** A client hides stderr and says only that a server failed, so the model is given the cause to pass on. */
export function serveFault(error: unknown, output: Writable): Promise<void> {
  const instructions = `agent-spaces cannot run code until the user fixes this and restarts it (its working folder is ${process.cwd()}): ${messageOf(error)}`;
  log(messageOf(error));
  process.exitCode = 2;
  const door = new McpDoor({
    space: () => Promise.reject(new Error(instructions)),
    describe: async () => ({ ...(await describe({})), instructions }),
  });
  return serve(door.server, output);
}

export function serveNothing(output: Writable): Promise<void> {
  return serve(() => {
    const server = new Server({ name: "agent-spaces-nested", version: "1" }, { capabilities: { tools: {} } });
    server.setRequestHandler("tools/list", () => ({ tools: [] }));
    return server;
  }, output);
}
