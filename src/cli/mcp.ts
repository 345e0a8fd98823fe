// `agent-spaces mcp`. The servers behind it, and its sandbox, start before its own side of the protocol loads.
import { Writable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { isNested, showToNested } from "../config/own-entry.ts";
import type { SpaceOptions } from "../index.ts";
import { UnhurriedSource } from "../server/mcp/unhurried-source.ts";
import { Catalog } from "../tools/catalog.ts";
import { ToolSource } from "../tools/source.ts";
import { type SpaceFlags, withOptions } from "./open-space.ts";
import { log } from "./terminal.ts";

const stdio = (): Promise<typeof import("./mcp-stdio.ts")> => import("./mcp-stdio.ts");

/** Takes stdout for the protocol. Whatever else writes there, such as a tools module, now writes to stderr. */
function takeStdout(): Writable {
  const write = process.stdout.write.bind(process.stdout);
  process.stdout.write = process.stderr.write.bind(process.stderr);
  return new Writable({ decodeStrings: false, write: (text, _, done) => void write(text, done) });
}

function withDefaults({ tools = {}, policy, ...rest }: SpaceOptions, onLate: () => void): SpaceOptions {
  const entries = Object.entries(tools).map(([name, given]) => [
    name,
    given instanceof ToolSource ? new UnhurriedSource(given, onLate) : given,
  ]);
  return {
    ...rest,
    tools: Object.fromEntries(entries),
    // One "always allow" on execute_code must not cover every server's destructive tools.
    policy: { ...policy, tools: { ...policy?.tools, askDestructive: policy?.tools?.askDestructive ?? true } },
  };
}

export async function mcp(flags: SpaceFlags): Promise<void> {
  const output = takeStdout();
  if (isNested()) {
    log("Another `agent-spaces mcp` started this one, so it offers no tools.");
    return (await stdio()).serveNothing(output);
  }
  showToNested();
  if (process.stdin.isTTY) log("This is an MCP server on stdio, for an MCP client to start. Ctrl-C ends it.");
  let isServing = false;
  const use = async (given: SpaceOptions): Promise<void> => {
    const late = new EventTarget();
    const options = withDefaults(given, () => late.dispatchEvent(new Event("tools")));
    void Catalog.of(options.tools).restrictedTo(options.policy?.tools).load();
    await nextTurn();
    await (await import("./head-start.ts")).headStart(flags, { typescript: true });
    isServing = true;
    return (await stdio()).serveSpace(options, flags, output, late);
  };
  await withOptions(flags, use, { keepsGoing: true }).catch(async (error) =>
    isServing ? Promise.reject(error) : (await stdio()).serveFault(error, output),
  );
}
