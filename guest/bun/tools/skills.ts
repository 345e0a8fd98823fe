// Skills in a space: their files come from the host, and `skills/NAME` resolves to them.
import { WORKSPACE } from "../../../src/protocol/layout.ts";
import { SKILLS_ROOT } from "../../../src/protocol/skill-layout.ts";
import type { SkillBundle } from "../../../src/protocol/skills.ts";
import type { Client } from "./client.ts";

const fs = (): typeof import("node:fs") => require("node:fs");

/** Whether each skill that was imported is still the one that the host has. */
const checks = new Map<string, () => boolean>();
/** Asking about each of them at every import would take quadratic time, so it waits until this has changed. */
let moment = (): string => "";
let checkedAt = "";

/** The folder appears whole, since other processes may be putting the same one in place. */
export function placeFiles({ path, files }: SkillBundle): void {
  if (fs().existsSync(path)) return;
  fs().mkdirSync(SKILLS_ROOT, { recursive: true });
  const draft = fs().mkdtempSync(`${SKILLS_ROOT}/.draft-`);
  for (const file of files) {
    const target = `${draft}/${file.path}`;
    fs().mkdirSync(target.slice(0, target.lastIndexOf("/")), { recursive: true });
    fs().writeFileSync(target, file.content, { mode: file.executable ? 0o755 : 0o644 });
  }
  // So that a skill finds the workspace's packages.
  fs().symlinkSync(`${WORKSPACE}/node_modules`, `${draft}/node_modules`);
  try {
    fs().renameSync(draft, path);
  } catch {
    fs().rmSync(draft, { recursive: true });
  }
}

/** Nothing if it is left to a package of the workspace that is named "skills". */
export function resolveSkill(client: Client, specifier: string): string | undefined {
  const [, spelled = "", ...inside] = specifier.split("/");
  const name = spelled.replace(/\.[jt]s$/, "");
  const ask = (withFiles: boolean, isImport = false): SkillBundle =>
    client.wait(client.ask({ type: "skill", name, withFiles, isImport })) as SkillBundle;
  let bundle: SkillBundle;
  try {
    bundle = ask(false, true);
  } catch (error) {
    if (fs().existsSync(`${WORKSPACE}/node_modules/skills`)) return undefined;
    throw Object.assign(new Error((error as Error).message), { name: "ImportError" });
  }
  if (!fs().existsSync(bundle.path)) {
    bundle = ask(true);
    // The host holds the files back if loading a skill needs approval.
    if (bundle.files.length > 0) placeFiles(bundle);
    else {
      client.wait(client.call("load_skill", [name]));
      return resolveSkill(client, specifier); // It may have been saved again meanwhile.
    }
  }
  const { path, main } = bundle;
  moment = () => `${client.run} ${client.skillReplies}`;
  checks.set(path, () => ask(false).path === path);
  if (inside.length > 0) return Bun.resolveSync(`./${inside.join("/")}`, path);
  if (main && /\.[cm]?[jt]s$/.test(main)) return `${path}/${main}`;
  const advice = main ? "Run it with execute_code(skill.code, skill.language)" : "Read skill.instructions";
  const problem = `The skill "${name}" has no TypeScript to import. ${advice}, after skill = load_skill("${name}").`;
  throw Object.assign(new Error(problem), { name: "ImportError" });
}

/** Whether a skill has been saved again or deleted since it was imported. */
export function haveSkillsChanged(): boolean {
  if (checkedAt === moment()) return false;
  checkedAt = moment();
  try {
    if ([...checks.values()].every((isCurrent) => isCurrent())) return false;
  } catch {
    // It is gone.
  }
  checks.clear();
  return true;
}
