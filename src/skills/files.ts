// The files of one skill, for a guest or for a copy.
import { SpaceError } from "../protocol/errors.ts";
import type { SkillBundle } from "../protocol/skills.ts";
import type { Folder } from "./folder.ts";
import { moduleName } from "./names.ts";
import type { StoredSkill } from "./read-skill.ts";

export type SkillFile = { path: string; size: number; executable: boolean; stamp: string };

const MAX_ENTRIES = 5000;
const MAX_BYTES = 32 * 1024 * 1024;
const MAX_DEPTH = 16;
const SKIPPED = /^(?:\.git|\.versions|\.venv|node_modules|__pycache__)$/;

const tooLarge = (folder: Folder): Error =>
  new SpaceError(
    "invalid_skill",
    `${folder.path} holds over ${MAX_ENTRIES} files or 32 MiB. Mount large data instead.`,
  );

/** Without links, and without the scripts of other versions. */
export function filesOf(top: Folder, { name, script, version }: StoredSkill): SkillFile[] {
  const files: SkillFile[] = [];
  const isOtherVersion = (path: string): boolean =>
    version > 0 && path !== script && path.replace(/_v\d+\.\w+$/, "") === `scripts/${moduleName(name)}`;
  let count = 0;
  const visit = (folder: Folder, above: string[]): void => {
    for (const entry of folder.entries()) {
      if (++count > MAX_ENTRIES) throw tooLarge(top);
      const names = [...above, entry.name];
      const [path, stats] = [names.join("/"), SKIPPED.test(entry.name) ? undefined : folder.stat(entry.name)];
      if (stats?.isDirectory() && names.length < MAX_DEPTH) folder.in([entry.name], (inner) => visit(inner, names));
      if (!stats?.isFile() || isOtherVersion(path)) continue;
      const { size, mode, ino, ctimeMs } = stats;
      files.push({ path, size, executable: (mode & 0o100) !== 0, stamp: `${path} ${ino} ${size} ${ctimeMs}` });
    }
  };
  visit(top, []);
  return files;
}

export function readFiles(folder: Folder, files: SkillFile[]): SkillBundle["files"] {
  if (files.reduce((sum, { size }) => sum + size, 0) > MAX_BYTES) throw tooLarge(folder);
  return files.flatMap(({ path, size, executable }) => {
    const content = folder.read(path, size);
    return content ? [{ path, content, executable }] : [];
  });
}
