import { folderName, moduleName } from "./names.ts";
import type { StoredSkill } from "./read-skill.ts";

const MAX_SHOWN = 8;

/** The line of code that imports a skill, or else runs or reads it. */
export function usageOf({ name, language, exports }: Pick<StoredSkill, "name" | "language" | "exports">): string {
  const [names, quoted] = [exports.slice(0, MAX_SHOWN).join(", "), JSON.stringify(name)];
  if (language === null) return `load_skill(${quoted})`;
  if (names && language === "typescript") return `import { ${names} } from "skills/${folderName(name)}";`;
  if (names && language === "python" && /^[a-z]\w*$/.test(moduleName(name)))
    return `from skills.${moduleName(name)} import ${names}`;
  return `execute_code(load_skill(${quoted}).code, "${language}")`;
}
