// Loaded into every `bun` that a space's shell starts, so that its program has the tools.
import { RUNTIME } from "../../src/protocol/layout.ts";
import type { ToolNames } from "../../src/protocol/messages.ts";
import { defineDisplay } from "./display.ts";
import { Client } from "./tools/client.ts";
import { installLoader, rewrite } from "./tools/loader.ts";
import { ToolPromise } from "./tools/promises.ts";
import { ToolRuntime } from "./tools/runtime.ts";

const client = new Client();
client.socket.greet({ role: "program" });
const runtime = new ToolRuntime(client);
defineDisplay(client);
runtime.define(client.wait(client.ask({ type: "names" })) as ToolNames);
installLoader(client, runtime);

process.on("beforeExit", () => {
  const error = ToolPromise.forgotten();
  if (!error) return;
  console.error(error.stack);
  process.exitCode = 1;
});

// The code of `bun -e` and `bun -` passes no loader, so if it needs the rewrite, it is started again with it.
const { _eval: inline } = process as { _eval?: string };
const rewritten = Bun.isMainThread && inline && !inline.includes(RUNTIME) && rewrite(client, "[eval].tsx", inline);
if (rewritten) {
  const prints = process.execArgv.some((option) => /^(?:-pe?|--print)(?:=|$)/.test(option));
  const cmd = [process.execPath, prints ? "-p" : "-e", rewritten, "--", ...process.argv.slice(1)];
  process.exit(Bun.spawnSync({ cmd, stdio: ["inherit", "inherit", "inherit"] }).exitCode ?? 1);
}
