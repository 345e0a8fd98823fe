import type { Command } from "commander";
import { wholeNumber } from "./flags.ts";
import { withDataFlags } from "./serve.ts";

export function defineKeys(program: Command): void {
  const keys = program.command("keys").description("create, list and revoke the server's API keys");
  const command = (name: string): Command => withDataFlags(keys.command(name)).option("--json", "print JSON");
  command("create")
    .description("make a key, with spaces of its own, and print it once")
    .argument("[name]", "what to call it in the list", "")
    .option(
      "--max-spaces <count>",
      "the most spaces that it may have, awake or asleep, and the most snapshots",
      wholeNumber("spaces"),
    )
    .option("--requests-per-minute <count>", "the most requests that it may make", wholeNumber("requests"))
    .action(async (name, options) => (await import("../keys.ts")).create(name, options));
  command("list")
    .description("list the keys")
    .action(async (options) => (await import("../keys.ts")).list(options));
  command("revoke")
    .description("end a key's use, also on a server that is running")
    .argument("<id>", "its id in the list")
    .action(async (id, options) => (await import("../keys.ts")).revoke(id, options));
}
