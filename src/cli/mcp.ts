import { Writable } from "node:stream";
import { Server } from "@modelcontextprotocol/server";
import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import { isNested, showToNested } from "../config/own-entry.ts";
import type { LocalSpaces, SpaceOptions } from "../index.ts";
import { deferred } from "../protocol/deadline.ts";
import { messageOf } from "../protocol/errors.ts";
import { describe } from "../server/mcp/describe.ts";
import { ANSWER_TIME, McpDoor } from "../server/mcp/door.ts";
import { keptSpace } from "../server/mcp/kept-space.ts";
import { UnhurriedSource } from "../server/mcp/unhurried-source.ts";
import { ToolSource } from "../tools/source.ts";
import type { BackendFlags } from "./backend-flags.ts";
import { type SpaceFlags, withOptions } from "./open-space.ts";
import { writeGuestText } from "./terminal.ts";

type Factory = McpDoor["server"];

const log = (text: string): void => void writeGuestText(process.stderr, `agent-spaces: ${text}\n`);

/** Takes stdout for the protocol. Whatever else writes there, such as a tools module, now writes to stderr. */
function takeStdout(): Writable {
  const write = process.stdout.write.bind(process.stdout);
  process.stdout.write = process.stderr.write.bind(process.stderr);
  return new Writable({ decodeStrings: false, write: (text, _, done) => void write(text, done) });
}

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

function withDefaults({ tools = {}, policy, limits, ...rest }: SpaceOptions, onLate: () => void): SpaceOptions {
  const entries = Object.entries(tools).map(([name, given]) => [
    name,
    given instanceof ToolSource ? new UnhurriedSource(given, onLate) : given,
  ]);
  return {
    ...rest,
    tools: Object.fromEntries(entries),
    // One "always allow" on execute_code must not cover every server's destructive tools.
    policy: { ...policy, tools: { ...policy?.tools, askDestructive: policy?.tools?.askDestructive ?? true } },
    limits: { ...limits, approvalTimeout: limits?.approvalTimeout ?? ANSWER_TIME },
  };
}

async function serveSpace(given: SpaceOptions, flags: BackendFlags, output: Writable): Promise<void> {
  let server: Server | undefined;
  // A client that misses this still finds the late tools by searching.
  const options = withDefaults(given, () => void server?.sendToolListChanged().catch(() => {}));
  // Loaded at the first call, since a client starts its servers whether or not they get used.
  let spaces: Promise<LocalSpaces> | undefined;
  const getSpaces = (): Promise<LocalSpaces> => {
    spaces ??= import("./own-spaces.ts").then(({ ownSpaces }) => ownSpaces(flags));
    return spaces;
  };
  const door = new McpDoor({
    space: keptSpace(getSpaces, options),
    describe: () => describe(options),
    answerTime: options.limits?.approvalTimeout,
  });
  await serve((context) => {
    server = door.server(context);
    return server;
  }, output);
  await (await spaces)?.close();
}

/** A client hides stderr and says only that a server failed, so the model is given the cause to pass on. */
function serveFault(error: unknown, output: Writable): Promise<void> {
  const instructions = `agent-spaces cannot run code until the user fixes this and restarts it (its working folder is ${process.cwd()}): ${messageOf(error)}`;
  log(messageOf(error));
  process.exitCode = 2;
  const door = new McpDoor({
    space: () => Promise.reject(new Error(instructions)),
    describe: async () => ({ ...(await describe({})), instructions }),
  });
  return serve(door.server, output);
}

function withoutTools(): Server {
  const server = new Server({ name: "agent-spaces-nested", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", () => ({ tools: [] }));
  return server;
}

export async function mcp(flags: SpaceFlags): Promise<void> {
  const output = takeStdout();
  if (isNested()) {
    log("Another `agent-spaces mcp` started this one, so it offers no tools.");
    return serve(withoutTools, output);
  }
  showToNested();
  if (process.stdin.isTTY) log("This is an MCP server on stdio, for an MCP client to start. Ctrl-C ends it.");
  let isServing = false;
  const use = (options: SpaceOptions): Promise<void> => {
    isServing = true;
    return serveSpace(options, flags, output);
  };
  await withOptions(flags, use, { keepsGoing: true }).catch((error) =>
    isServing ? Promise.reject(error) : serveFault(error, output),
  );
}
