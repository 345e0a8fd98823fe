// The flags that several commands share. A command's definition loads at every start, so it imports its work later.
import { type Command, InvalidArgumentError, Option } from "commander";

export const wholeNumber =
  (unit: string) =>
  (text: string): number => {
    if (/^[1-9]\d*$/.test(text)) return Number(text);
    throw new InvalidArgumentError(`Give a whole number of ${unit}.`);
  };

export function toolsCommand(parent: Command, name: string): Command {
  return parent
    .command(name)
    .option("--config <file>", "space options, MCP servers and OpenAPI documents (default: agent-spaces.json)")
    .option("--tools <file>", "a module whose default export is a record of tools");
}

function json(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new InvalidArgumentError(`${(error as Error).message}. Give JSON, such as '{"namespace": "spaces"}'.`);
  }
}

export function withBackendFlags(command: Command): Command {
  const backends = ["auto", "bubblewrap", "docker", "kubernetes"];
  return command
    .addOption(new Option("--backend <name>", "(default: auto, which is bubblewrap where it works)").choices(backends))
    .option("--image <name>", "a container image that has bash and bun (default: one that is built on first use)")
    .option("--runtime <name>", "a container runtime, such as runsc for gVisor")
    .option("--kubernetes <json>", "that backend's options, such as a namespace", json);
}

/** A command that makes a space. */
export function spaceCommand(parent: Command, name: string): Command {
  return withBackendFlags(toolsCommand(parent, name))
    .option(
      "--mount <source:target[:rw]>",
      "show a host folder in the space; may be repeated",
      (mount, earlier: string[] = []) => [...earlier, mount],
    )
    .option("--timeout <ms>", "the time limit of a run (default: 30000)", wholeNumber("milliseconds"));
}
