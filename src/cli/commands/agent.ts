import { type Command, Option } from "commander";
import { spaceCommand, wholeNumber } from "./flags.ts";

export function defineAgent(program: Command): void {
  spaceCommand(program, "agent")
    .description("let a model work in a new space: on one prompt, or in a conversation")
    .argument("[prompt...]", 'what to do, or "-" for stdin (default: a conversation, at a terminal)')
    .option("-m, --model <id>", "the model, such as gpt-5 or claude-sonnet-4-5")
    .addOption(
      new Option("--provider <name>", "(default: by the model's name, --base-url or the key that is set)").choices([
        "openai",
        "anthropic",
        "compatible",
      ]),
    )
    .option("--base-url <url>", "the API's address; by itself, that of an OpenAI-compatible server")
    .addOption(
      new Option("--mode <name>", "how the model asks for work")
        .choices(["tools", "code_exec", "protocol"])
        .default("tools"),
    )
    .option("--instructions <text>", "added to the system prompt")
    .option("--max-steps <count>", "the most replies of the model to one prompt (default: 20)", wholeNumber("steps"))
    .option("--context-tokens <count>", "past this, old results move to files (default: 100000)", wholeNumber("tokens"))
    .option("--no-images", "send no images, for a model that cannot see")
    .option("--json", "print each turn as a line of JSON")
    .action(async (words, options) => (await import("../agent.ts")).agent(words, options));
}
