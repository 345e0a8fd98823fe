import type { Command } from "commander";
import { duration } from "./duration.ts";
import { withDataFlags } from "./serve.ts";

function historyCommand(program: Command, name: string): Command {
  return withDataFlags(program.command(name))
    .argument("[url]", "a server, whose key is in AGENT_SPACES_API_KEY (default: read the data folder)")
    .option("--key-id <id>", "whose history to read in a data folder, if several keys have one")
    .option("--json", "print JSON");
}

export function defineStats(program: Command): void {
  historyCommand(program, "stats")
    .description("add up the history of a data folder or a server: runs, tools, searches, skills and tokens")
    .option("--period <time>", "how far back to look, such as 30m, 12h or 7d (default: all that is kept)", duration)
    .action(async (url, options) => (await import("../stats.ts")).stats(url, options));
  historyCommand(program, "insights")
    .description("list the tools that keep failing, and the programs worth keeping as skills")
    .action(async (url, options) => (await import("../insights.ts")).insights(url, options));
}
