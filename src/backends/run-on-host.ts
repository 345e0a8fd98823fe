// A project that is mounted writable often holds what this library itself runs on the host: its own package,
// and the Python that it asks for its paths. A space that could change those would be run outside any sandbox.
import { existsSync, lstatSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { OWN_CODE } from "../package-files.ts";
import { SpaceError } from "../protocol/errors.ts";
import { isWithin } from "./paths.ts";

function pathsRunOnHost(programs: string[]): string[] {
  const searched = (process.env.PATH ?? "").split(":").filter(isAbsolute);
  return [OWN_CODE, process.execPath, ...searched, ...programs].map((path) => resolve(path)).filter(existsSync);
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
  const paths = pathsRunOnHost(programs);
  const guarded = [...new Set(paths.map(wholeOf))].filter((path) => isWithin(path, source));
  if (guarded.includes(source))
    throw refusal("it is on the host's PATH, or is this library's or Python's own folder", "mount a folder in it");
  // Nothing can be mounted on a link, so only a guard on its folder keeps it in place.
  const loose = paths
    .flatMap(linksTo)
    .find((link) => isWithin(link, source) && !guarded.some((path) => isWithin(link, path)));
  if (loose) {
    const problem = `the host runs programs through the symbolic link ${loose}, which a space could replace`;
    throw refusal(problem, `put ${realpathSync(loose)} in its place in PATH and the \`python\` option`);
  }
  return guarded;
}
