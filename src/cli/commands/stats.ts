import type { Command } from "commander";
import { duration } from "./duration.ts";
import { withDataFlags } from "./serve.ts";

export function defineStats(program: Command): void {
  withDataFlags(program.command("stats"))
    .description("add up the history of a data folder or a server: runs, tools, searches, skills and tokens")
    .argument("[url]", "a server, whose key is in AGENT_SPACES_API_KEY (default: read the data folder)")
    .option("--period <time>", "how far back to look, such as 30m, 12h or 7d (default: all that is kept)", duration)
    .option("--key-id <id>", "whose history to read in a data folder, if several keys have one")
    .option("--json", "print JSON")
    .action(async (url, options) => (await import("../stats.ts")).stats(url, options));
}
