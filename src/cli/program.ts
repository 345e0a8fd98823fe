import { Command } from "commander";
import { VERSION } from "../package-files.ts";
import { messageOf } from "../protocol/errors.ts";
import { defineAgent } from "./commands/agent.ts";
import { spaceCommand, toolsCommand, wholeNumber, withBackendFlags } from "./commands/flags.ts";
import { defineKeys } from "./commands/keys.ts";
import { defineMcp } from "./commands/mcp.ts";
import { defineServe } from "./commands/serve.ts";
import { defineSkills } from "./commands/skills.ts";
import { defineStats } from "./commands/stats.ts";
import { isTypeScript, languageOf } from "./language.ts";
import { log } from "./terminal.ts";

/** Distinct from a program's own failure, whose code the command passes on. */
const OUR_FAILURE = 2;

const program = new Command("agent-spaces")
  .description("Isolated spaces where TypeScript, Python and shell call your tools as code.")
  .version(VERSION)
  .exitOverride(({ exitCode }) => process.exit(exitCode && OUR_FAILURE));

spaceCommand(program, "run")
  .description("run a program in a new space, and exit with its code")
  .argument("[file]", 'the program, or "-" for stdin')
  .option("-e, --eval <code>", "the program itself")
  .option("-l, --language <name>", "typescript, python or bash (default: by the file's name, else typescript)")
  .option("--check", "type-check TypeScript first, and run nothing if that fails")
  .option("--json", "print the whole Run as JSON")
  .action(async (file, options) => (await import("./run.ts")).run(file, options));

spaceCommand(program, "apply")
  .description("apply a list of operations in a new space, and print the events")
  .argument("<file>", 'the operations, or "-" for stdin')
  .option("--json", "print the events on one line")
  .action(async (file, options) => (await import("./apply.ts")).apply(file, options));

toolsCommand(program, "tools")
  .description("list the tools, or search them")
  .argument("[query...]", "what a tool should do")
  .option("--detail <level>", "name-only, description or full, which shows declarations (default: description)")
  .option("-l, --language <name>", "of the declarations: typescript or python (default: typescript)")
  .option("--limit <count>", "the most tools to show (default: 10 for a search)", wholeNumber("tools"))
  .option("--built-ins", "include the tools that every space has")
  .option("--json", "print the tools as JSON")
  .action(async (query, options) => (await import("./tools.ts")).tools(query, options));

defineSkills(program);
defineAgent(program);
defineMcp(program);
defineServe(program);
defineKeys(program);
defineStats(program);

withBackendFlags(program.command("doctor"))
  .description("say what works on this machine, and the fix for what does not")
  .option("--json", "print the checks as JSON")
  .action(async (options) => (await import("./doctor.ts")).doctor(options));

let sendLastSpans: (() => Promise<void>) | undefined;
program.hook("preAction", async (_, command) => {
  const [name, flags] = [command.name(), command.opts()];
  if (name === "run" || name === "apply") {
    const typescript = name === "run" && isTypeScript(languageOf(command.args[0], flags.language));
    await (await import("./head-start.ts")).headStart(flags, { typescript });
  }
  if (process.env.OTEL_EXPORTER_OTLP_ENDPOINT || process.env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT)
    sendLastSpans = (await import("./export-spans.ts")).exportSpans();
});

// The reader has gone, as with `| head`.
process.stdout.on("error", () => process.exit(141));

async function main(): Promise<void> {
  try {
    await program.parseAsync();
  } catch (error) {
    log(messageOf(error));
    process.exitCode = OUR_FAILURE;
  }
  await sendLastSpans?.();
  // A tools module may hold connections open; exit once the output has left.
  process.stdout.write("", () => process.stderr.write("", () => process.exit()));
}

// With nothing left to wait for, Node would report success.
process.once("beforeExit", () => {
  log("It stopped before its work was done: a promise was never settled.");
  process.exitCode = OUR_FAILURE;
});
void main();
