import type { Command } from "commander";
import { toolsCommand, wholeNumber } from "./flags.ts";

export function defineSkills(program: Command): void {
  const skills = program.command("skills").description("search, show, import and check skills");
  const define = (name: string, description: string): Command => {
    // Made apart, since a command can become the default only as it is added.
    const command = toolsCommand(skills.createCommand().copyInheritedSettings(skills), name)
      .description(description)
      .option("--skills <folder>", 'the folder of skills (default: "skills" in the configuration)')
      .option("--json", "print JSON");
    skills.addCommand(command, { isDefault: name === "search" });
    return command;
  };
  const work = (): Promise<typeof import("../skills.ts")> => import("../skills.ts");

  define("search", "list the skills, or search them")
    .alias("list")
    .argument("[query...]", "what a skill should do")
    .option("--limit <count>", "the most skills that a search shows (default: 10)", wholeNumber("skills"))
    .action(async (query, options) => (await work()).search(query, options));
  define("show", "print a skill's instructions and code")
    .argument("<name>")
    .action(async (name, options) => (await work()).show(name, options));
  define("import", "copy skills into the folder")
    .argument("<path...>", "a skill's folder, a folder of skills, or a .ts, .js, .py or .sh file")
    .action(async (paths, options) => (await work()).add(paths, options));
  define("delete", "delete a skill, with its earlier versions")
    .argument("<name>")
    .action(async (name, options) => (await work()).remove(name, options));
  define("check", "compare the skills with the tools, and exit with 1 if one is outdated or broken").action(
    async (options) => (await work()).check(options),
  );
}
