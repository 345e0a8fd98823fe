import { assignIdentifiers } from "../tools/identifiers.ts";
import { folderName, moduleName } from "./names.ts";
import type { StoredSkill } from "./read-skill.ts";

const MAX_SHOWN = 8;

type Used = Pick<StoredSkill, "name" | "language" | "exports"> & { version?: number };

/** The line of code that imports a skill, or else runs or reads it. */
export function usageOf({ name, language, exports, version }: Used): string {
  const [shown, quoted, module] = [exports.slice(0, MAX_SHOWN), JSON.stringify(name), moduleName(name)];
  // Only its instructions tell how a script that was written elsewhere is to be run.
  if (language === null || version === 0) return `load_skill(${quoted})`;
  if (shown.length === 0 || language === "bash") return `execute_code(load_skill(${quoted}).code, "${language}")`;
  if (language === "typescript") {
    const names = shown.map((each) => (each === "default" ? "default as skill" : each));
    return `import { ${names.join(", ")} } from "skills/${folderName(name)}";`;
  }
  if (assignIdentifiers([module], "member").get(module) === module)
    return `from skills.${module} import ${shown.join(", ")}`;
  return `import importlib; skill = importlib.import_module("skills.${module}")`;
}
