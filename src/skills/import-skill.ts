import { realpathSync } from "node:fs";
import { SpaceError } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import { filesOf, readFiles } from "./files.ts";
import { Folder } from "./folder.ts";
import { checkName, folderName } from "./names.ts";
import { MAX_RECORD_BYTES, manifestIn, readSkill, versionPath } from "./read-skill.ts";
import type { Shelf } from "./shelf.ts";

/** Copies the skill in the folder `source` as it is, and gives its name. It appears whole, and replaces none. */
export async function importSkill(shelf: Shelf, source: string): Promise<string> {
  const folder = Folder.open(realpathSync(source));
  try {
    const file = folder && manifestIn(folder);
    const skill = folder && file && readSkill(folder, file);
    if (!skill) throw new SpaceError("invalid_skill", `${source} has no SKILL.md.`);
    const files = readFiles(folder, filesOf(folder, skill));
    const path = versionPath(skill.version, "record.json");
    const content = folder.read(path, MAX_RECORD_BYTES);
    if (content) files.push({ path, content, executable: false });

    const [target, draft] = [folderName(checkName(skill.name)), `.${newId("import")}`];
    const namesake = await shelf.find(target).catch(() => undefined);
    await shelf.use(async (root) => {
      if (namesake || root.stat(target))
        throw new SpaceError("invalid_skill", `${shelf.path} has ${target} already. Delete that one first.`);
      shelf.requireRoom(root);
      try {
        for (const each of files)
          await root.create(`${draft}/${each.path}`, each.content, each.executable ? 0o777 : 0o666);
        root.move(draft, target);
      } finally {
        root.remove(draft);
      }
    }, true);
    return skill.name;
  } finally {
    folder?.close();
  }
}
