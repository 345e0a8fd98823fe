import { SpaceError } from "../protocol/errors.ts";

/** The spelling that the Agent Skills format wants. Names with the same one are the same skill. */
export const folderName = (name: string): string =>
  name
    .replace(/(?<=[a-z\d])(?=[A-Z][a-z])/g, "-")
    .toLowerCase()
    .replace(/[\s_-]+/g, "-")
    .replace(/^-|-$/g, "");

/** The spelling that Python can import. */
export const moduleName = (name: string): string => folderName(name).replaceAll("-", "_");

export function checkName(name: string): string {
  if (/^[\w -]{1,64}$/.test(name) && /^.{1,64}$/.test(folderName(name))) return name;
  const problem = `${JSON.stringify(name.slice(0, 80))} cannot be a skill's name.`;
  throw new SpaceError("invalid_skill", `${problem} Use up to 64 letters, digits, "_" or "-", as in find_test_files.`);
}
