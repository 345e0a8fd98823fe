import { spawn } from "node:child_process";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";
import { interpreterCommand, spawnOptions, timeProcess } from "../commands.ts";
import type { Start } from "../types.ts";

export const start: Start = async (setting, language) => {
  // What a space has by default: no network, and a working folder to write in.
  await SandboxManager.initialize({
    network: { allowedDomains: [], deniedDomains: [] },
    filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
  });
  return {
    async run(program) {
      const command = setting === "shell" ? program.body : interpreterCommand(program, language).map(quote).join(" ");
      // With sh inside, it starts a little sooner than with its default, bash.
      const sample = await timeProcess(setting, async () =>
        spawn(await SandboxManager.wrapWithSandbox(command, "/bin/sh"), { ...spawnOptions, shell: true }),
      );
      SandboxManager.cleanupAfterCommand();
      return sample;
    },
    close: () => SandboxManager.reset(),
  };
};

function quote(word: string): string {
  return `'${word.replaceAll("'", "'\\''")}'`;
}
