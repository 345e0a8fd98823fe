// `import` and `require` for a run: resolved from the working folder, and never stale.
import { WORKSPACE } from "../../../src/protocol/layout.ts";
import { SKILLS_ROOT } from "../../../src/protocol/skill-layout.ts";
import { readFile } from "../libc.ts";
import { haveSkillsChanged } from "../tools/skills.ts";

const hashes = new Map<string, number | bigint>();
let load: NodeJS.Require | undefined;

// By content, since an edit can keep a file's size and fall in the same tick of its clock. A skill's path
// holds its digest.
const hashOf = (path: string): number | bigint =>
  path.startsWith(SKILLS_ROOT) ? 0 : Bun.hash(readFile(path, Bun.file(path).size));

export function noteLoaded(path: string): void {
  hashes.set(path, hashOf(path));
}

/** One change drops all of the program's own modules, because any of them may import the changed one. */
function dropStale(): void {
  if (!haveSkillsChanged() && [...hashes].every(([path, hash]) => hashOf(path) === hash)) return;
  for (const path of hashes.keys()) delete require.cache[path];
  hashes.clear();
}

function resolve(specifier: string): string {
  if (specifier === "tools") return specifier;
  dropStale();
  return Bun.resolveSync(specifier, process.cwd());
}

export function requireModule(specifier: string): unknown {
  load ??= (require("node:module") as typeof import("node:module")).createRequire(`${WORKSPACE}/`);
  dropStale();
  return load(specifier);
}

/** `used` are the names that the program needs; a static import of a missing one is an error. */
export async function importModule(
  specifier: string,
  options?: ImportCallOptions,
  used: string[] = [],
): Promise<unknown> {
  const module = await import(resolve(String(specifier)), options);
  const missing = used.find((name) => !(name in module));
  if (missing === undefined) return module;
  const offered = Object.keys(module).slice(0, 30).join(", ");
  throw new SyntaxError(`"${specifier}" has no export named "${missing}". It exports: ${offered}.`);
}
