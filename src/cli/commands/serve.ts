import { type Command, InvalidArgumentError } from "commander";
import { duration } from "./duration.ts";
import { spaceCommand, wholeNumber } from "./flags.ts";

const upTo =
  (most: number, least = 0) =>
  (text: string): number => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };

const each = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export function withDataFlags(command: Command): Command {
  return command
    .option("--data <folder>", "where spaces and keys are kept (default: ~/.local/share/agent-spaces)")
    .option(
      "--database <url>",
      "postgres://… or sqlite:PATH (default: $AGENT_SPACES_DATABASE_URL, or SQLite in the data folder)",
    );
}

export function defineServe(program: Command): void {
  withDataFlags(spaceCommand(program, "serve"))
    .description("serve spaces over REST, MCP and the E2B API")
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--port <port>", "the port, or 0 for any that is free", upTo(65_535), 7878)
    .option("--allow-host <name>", "a name that clients reach the server by; may be repeated", each)
    .option("--allow-origin <origin>", "a web origin whose pages may use the server; may be repeated", each)
    .option("--allow-packages", "let requests install packages from the host's registries")
    .option("--history-age <time>", "how long history is kept, such as 12h or 90d (default: 30d)", duration)
    .option(
      "--history-events <count>",
      "the most events of each type for a key (default: 1000000)",
      wholeNumber("events"),
    )
    .option("--python <path>", "the interpreter (default: python3 on PATH)")
    .option("--pool <count>", "spaces kept warm (default: 2)", upTo(256))
    .option(
      "--max-spaces <count>",
      "the most spaces awake at once (default: 2000, or what the limit on open files allows)",
      wholeNumber("spaces"),
    )
    .option("--sleep-after <ms>", "how long an idle space stays awake (default: 300000)", wholeNumber("milliseconds"))
    .option("--advertise <host[:port]>", "where other replicas reach this one (default: where it listens)")
    .option("--lease <ms>", "how long a replica that is silent keeps its spaces (default: 10000)", upTo(600_000, 1000))
    .option("--grace <ms>", "how long runs may go on once the server is told to stop", upTo(2 ** 31 - 1), 8000)
    .action(async (options) => (await import("../serve.ts")).serve(options));
}
