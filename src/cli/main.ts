#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, InvalidArgumentError } from "commander";
import { messageOf } from "../protocol/errors.ts";

/** Distinct from a program's own failure, whose code the command passes on. */
const OUR_FAILURE = 2;

const wholeNumber =
  (unit: string) =>
  (text: string): number => {
    if (/^[1-9]\d*$/.test(text)) return Number(text);
    throw new InvalidArgumentError(`Give a whole number of ${unit}.`);
  };

const program = new Command("agent-spaces")
  .description("Isolated spaces where TypeScript, Python and shell call your tools as code.")
  .version(createRequire(import.meta.url)("../../package.json").version)
  .exitOverride(({ exitCode }) => process.exit(exitCode && OUR_FAILURE));

function toolsCommand(name: string): Command {
  return program
    .command(name)
    .option("--config <file>", "space options, MCP servers and OpenAPI documents (default: agent-spaces.json)")
    .option("--tools <file>", "a module whose default export is a record of tools");
}

/** A command that makes a space. */
function spaceCommand(name: string): Command {
  return toolsCommand(name)
    .option(
      "--mount <source:target[:rw]>",
      "show a host folder in the space; may be repeated",
      (mount, earlier: string[] = []) => [...earlier, mount],
    )
    .option("--timeout <ms>", "the time limit of a run (default: 30000)", wholeNumber("milliseconds"));
}

spaceCommand("run")
  .description("run a program in a new space, and exit with its code")
  .argument("[file]", 'the program, or "-" for stdin')
  .option("-e, --eval <code>", "the program itself")
  .option("-l, --language <name>", "typescript, python or bash (default: by the file's name, else typescript)")
  .option("--check", "type-check TypeScript first, and run nothing if that fails")
  .option("--json", "print the whole Run as JSON")
  .action(async (file, options) => (await import("./run.ts")).run(file, options));

spaceCommand("apply")
  .description("apply a list of operations in a new space, and print the events")
  .argument("<file>", 'the operations, or "-" for stdin')
  .option("--json", "print the events on one line")
  .action(async (file, options) => (await import("./apply.ts")).apply(file, options));

toolsCommand("tools")
  .description("list the tools, or search them")
  .argument("[query...]", "what a tool should do")
  .option("--detail <level>", "name-only, description or full, which shows declarations (default: description)")
  .option("-l, --language <name>", "of the declarations: typescript or python (default: typescript)")
  .option("--limit <count>", "the most tools to show (default: 10 for a search)", wholeNumber("tools"))
  .option("--built-ins", "include the tools that every space has")
  .option("--json", "print the tools as JSON")
  .action(async (query, options) => (await import("./tools.ts")).tools(query, options));

program
  .command("doctor")
  .description("say what works on this machine, and the fix for what does not")
  .option("--json", "print the checks as JSON")
  .action(async (options) => (await import("./doctor.ts")).doctor(options));

// The reader has gone, as with `| head`.
process.stdout.on("error", () => process.exit(141));

try {
  await program.parseAsync();
} catch (error) {
  process.stderr.write(`agent-spaces: ${messageOf(error)}\n`);
  process.exitCode = OUR_FAILURE;
}
// A tools module may hold connections open; exit once the output has left.
process.stdout.write("", () => process.stderr.write("", () => process.exit()));
