// A save adds files under a new version's number, and then renames SKILL.md into place. That one step is the only
// one that readers can see, so it needs no lock, and a process that is killed leaves the earlier version in force.
import { SpaceError } from "../protocol/errors.ts";
import type { Skill, SkillLanguage } from "../protocol/skills.ts";
import type { Folder } from "./folder.ts";
import { writeManifest } from "./manifest.ts";
import { moduleName } from "./names.ts";
import {
  MANIFEST,
  MAX_RECORD_BYTES,
  MAX_TEXT_BYTES,
  manifestIn,
  readSkill,
  type SkillRecord,
  type StoredSkill,
  versionPath,
} from "./read-skill.ts";

export type NewSkill = Pick<Skill, "name" | "code" | "description" | "tags" | "usage"> & {
  language: SkillLanguage;
  record: SkillRecord;
};

const KEPT_VERSIONS = 10;
const EXTENSIONS = { typescript: "ts", python: "py", bash: "sh" };

const scriptPath = (name: string, version: number, extension: string): string =>
  `scripts/${moduleName(name)}_v${version}.${extension}`;

const versionsIn = (folder: Folder): number[] =>
  (folder.in([".versions"], (versions) => versions.entries()) ?? [])
    .flatMap(({ name }) => (/^\d{1,14}$/.test(name) ? [Number(name)] : []))
    .sort((a, b) => a - b);

/** Nothing also if it is broken, since a save is the way to mend it. */
function currentIn(folder: Folder): StoredSkill | undefined {
  try {
    return readSkill(folder, manifestIn(folder) ?? MANIFEST);
  } catch {
    return undefined;
  }
}

function claimVersion(folder: Folder, name: string, after: number): number {
  const hasScript = (version: number): boolean =>
    Object.values(EXTENSIONS).some((extension) => folder.stat(scriptPath(name, version, extension)));
  let version = Math.max(after, versionsIn(folder).at(-1) ?? 0) + 1;
  while (hasScript(version) || !folder.claim(versionPath(version))) version++;
  return version;
}

/** Version 0 is what another agent wrote, and always stays. */
function prune(folder: Folder, name: string): void {
  for (const version of versionsIn(folder).filter(Boolean).slice(0, -KEPT_VERSIONS)) {
    // Without this file a slow save can no longer take effect, so unless it has, its files can go.
    folder.remove(versionPath(version, "pending.md"));
    if ((currentIn(folder)?.version ?? version) === version) continue;
    for (const extension of Object.values(EXTENSIONS)) folder.remove(scriptPath(name, version, extension));
    folder.remove(versionPath(version));
  }
}

/** Gives the bytes that it wrote, or nothing if other saves or a delete overtook it. */
export async function writeSkill(folder: Folder, skill: NewSkill): Promise<number | undefined> {
  const { name, code, language, record } = skill;
  const json = JSON.stringify(record);
  if (Buffer.byteLength(json) > MAX_RECORD_BYTES)
    throw new SpaceError("invalid_skill", "The schemas of its tools take over 4 MiB. Split it into several skills.");
  const earlier = currentIn(folder);
  const replaced = folder.read(manifestIn(folder) ?? MANIFEST, MAX_TEXT_BYTES);
  const version = claimVersion(folder, name, earlier?.version ?? 0);
  const script = scriptPath(name, version, EXTENSIONS[language]);
  const tools = record.contracts.map((contract) => contract.name);
  const manifest = writeManifest({ ...skill, version, script, tools, signatures: record.signatures }, earlier);
  const [pending, copy] = [versionPath(version, "pending.md"), `${versionPath(version)}/replaced.md`];
  await folder.create(pending, manifest);
  const writes = await Promise.allSettled([
    folder.create(script, code),
    folder.create(versionPath(version, "record.json"), json),
    replaced && folder.create(copy, replaced),
  ]);
  for (const write of writes) if (write.status === "rejected") throw write.reason;
  if (replaced && earlier) folder.move(copy, versionPath(earlier.version, "manifest.md"));
  if (!folder.move(pending, MANIFEST)) return undefined;
  prune(folder, name);
  return code.length + json.length + 2 * manifest.length;
}
