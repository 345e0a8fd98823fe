// A project that is mounted writable often holds what this library itself runs on the host: its own package,
// and the Python that it asks for its paths. A space that could change those would be run outside any sandbox.
import { existsSync, lstatSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import { NAME, OWN_CODE } from "../package-files.ts";
import { SpaceError } from "../protocol/errors.ts";
import { foldersAbove, isWithin } from "./paths.ts";

/** Where an import finds this package. OWN_CODE does not tell, since its links are already followed. */
function installedIn(source: string): string[] {
  return [source, process.cwd(), resolve(process.argv[1] ?? ".")]
    .flatMap((path) => [path, ...foldersAbove(path)])
    .map((folder) => join(folder, "node_modules", NAME))
    .filter((found) => existsSync(found) && isWithin(resolve(OWN_CODE), realpathSync(found)))
    .flatMap((found) => [dirname(found), join(found, relative(realpathSync(found), OWN_CODE))]);
}

function pathsRunOnHost(source: string, programs: string[]): string[] {
  const searched = (process.env.PATH ?? "").split(":").filter(isAbsolute);
  const paths = [OWN_CODE, ...installedIn(source), process.execPath, ...searched, ...programs];
  return paths.map((path) => resolve(path)).filter(existsSync);
}

/** One package can load any other beside it. */
const wholeOf = (path: string): string => realpathSync(path).replace(/(\/node_modules)\/.*/, "$1");

/** The links on the way to a path, each where it really lies. */
function linksTo(path: string): string[] {
  if (path === dirname(path) || !existsSync(path)) return [];
  const before = linksTo(dirname(path));
  const last = join(realpathSync.native(dirname(path)), basename(path));
  if (!lstatSync(last).isSymbolicLink()) return before;
  // Not `resolve`, which would drop a link that is followed by "..".
  const target = readlinkSync(last);
  return [...before, last, ...linksTo(isAbsolute(target) ? target : `${dirname(last)}/${target}`)];
}

/** Those in a folder that is to be mounted writable. */
export function runOnHostIn(source: string, programs: string[]): string[] {
  const refusal = (problem: string, fix: string): SpaceError =>
    new SpaceError("invalid_mount", `Cannot mount ${source} writable: ${problem}. Mount it read-only, or ${fix}.`);
  const paths = pathsRunOnHost(source, programs);
  const guarded = [...new Set(paths.map(wholeOf))].filter((path) => isWithin(path, source));
  if (guarded.includes(source))
    throw refusal("it is on the host's PATH, or is this library's or Python's own folder", "mount a folder in it");
  // Nothing can be mounted on a link, so only a guard on its folder keeps it in place.
  const loose = paths
    .flatMap(linksTo)
    .find((link) => isWithin(link, source) && !guarded.some((path) => isWithin(link, path)));
  if (loose) {
    const problem = `the host runs programs through the symbolic link ${loose}, which a space could replace`;
    throw refusal(problem, `replace the link with a copy of ${realpathSync(loose)}, or mount a folder without it`);
  }
  return guarded;
}
