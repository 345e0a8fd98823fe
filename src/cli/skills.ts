// None of this needs a sandbox, so it works where spaces cannot run.
import { existsSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, join, parse, resolve } from "node:path";
import { readText } from "../config/read-text.ts";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import type { Skill } from "../protocol/skills.ts";
import { importSkill } from "../skills/import-skill.ts";
import { languageOf } from "../skills/read-skill.ts";
import { Shelf } from "../skills/shelf.ts";
import { Skills } from "../skills/skills.ts";
import { Catalog } from "../tools/catalog.ts";
import { oneLine } from "../tools/declarations/text.ts";
import { type SpaceFlags, withOptions } from "./open-space.ts";
import { writeGuestText } from "./terminal.ts";

type Flags = SpaceFlags & { skills?: string; limit?: number };

const warn = (line: string): void => writeGuestText(process.stderr, `${line}\n`);

function print({ json }: Flags, data: unknown, lines: string[]): void {
  for (const line of json ? [JSON.stringify(data)] : lines) writeGuestText(process.stdout, `${line}\n`);
}

function withSkills(flags: Flags, use: (skills: Skills, folder: string) => Promise<void>, mayBeNew = false) {
  return withOptions(flags, async (options) => {
    const folder = flags.skills ?? options.skills;
    const fix = 'Name one with --skills FOLDER, or as "skills" in agent-spaces.json.';
    if (!folder) throw new SpaceError("invalid_options", `There is no folder of skills. ${fix}`);
    // A check of a misspelt folder must not pass.
    if (!mayBeNew && !existsSync(folder)) throw new SpaceError("invalid_options", `${folder} does not exist. ${fix}`);
    await use(
      await Skills.open(folder, Catalog.of(options.tools).restrictedTo(options.policy?.tools)),
      resolve(folder),
    );
  });
}

const headline = ({ name, status, description }: Skill): string =>
  `${name}  ${status === "ok" ? "" : "(outdated) "}${oneLine(description).slice(0, 160)}`;

export function search(words: string[], flags: Flags): Promise<void> {
  return withSkills(flags, async (skills) => {
    const query = words.join(" ");
    const found = query ? await skills.search(query, { limit: flags.limit }) : await skills.list();
    print(flags, found, found.map(headline));
    (await skills.problems()).forEach(warn);
    if (found.length === 0) warn(query ? "No skill matches. Try other words." : "There are no skills yet.");
  });
}

export function show(name: string, flags: Flags): Promise<void> {
  return withSkills(flags, async (skills) => {
    const skill = await skills.load(name);
    const instructions = skill.instructions.replace(/^<!--.*-->$\n*/gm, "").trim();
    const parts = [headline(skill), ...skill.problems, instructions, skill.code.trimEnd()];
    print(flags, skill, [parts.filter(Boolean).join("\n\n")]);
  });
}

export function remove(name: string, flags: Flags): Promise<void> {
  return withSkills(flags, (skills) => skills.delete(name));
}

export function check(flags: Flags): Promise<void> {
  return withSkills(flags, async (skills) => {
    const [all, broken] = [await skills.list(), await skills.problems()];
    const checked = all.map(({ name, status, problems }) => ({ name, status, problems }));
    const outdated = checked.filter(({ status }) => status !== "ok").length;
    print(flags, { skills: checked, broken }, [
      ...checked.flatMap(({ name, status, problems }) =>
        problems.length > 0 ? [`${name}: ${status}`, ...problems.map((problem) => `  ${oneLine(problem)}`)] : [],
      ),
      ...broken,
      `${all.length - outdated} ok, ${outdated} outdated, ${broken.length} broken`,
    ]);
    if (outdated + broken.length > 0) process.exitCode = 1;
  });
}

const isSkill = (path: string): boolean =>
  statSync(path, { throwIfNoEntry: false })?.isDirectory() === true &&
  readdirSync(path).some((name) => /^skill\.md$/i.test(name));

function sourcesAt(path: string): string[] {
  if (!existsSync(path)) throw new SpaceError("invalid_options", `Cannot import ${path}: there is no such file.`);
  if (/^skill\.md$/i.test(basename(path))) return [dirname(path)];
  if (isSkill(path) || (languageOf(path) && statSync(path).isFile())) return [path];
  const inside = statSync(path).isDirectory() ? readdirSync(path).map((name) => join(path, name)) : [];
  if (inside.some(isSkill)) return inside.filter(isSkill);
  throw new SpaceError("invalid_options", `Cannot import ${path}: give a folder with a SKILL.md, or a script.`);
}

export function add(paths: string[], flags: Flags): Promise<void> {
  const addAll = async (skills: Skills, folder: string): Promise<void> => {
    const addOne = async (source: string): Promise<string> => {
      if (isSkill(source)) return importSkill(Shelf.at(folder), source);
      const [code, language] = [await readText(source), languageOf(source) ?? undefined];
      return (await skills.save({ name: parse(source).name, code, language })).name;
    };
    const names: string[] = [];
    for (const source of paths.flatMap(sourcesAt)) {
      try {
        names.push(await addOne(source));
      } catch (error) {
        warn(`${source} was not imported: ${messageOf(error)}`);
        process.exitCode = 1;
      }
    }
    print(flags, names, names);
  };
  return withSkills(flags, addAll, true);
}
