// A project that is mounted writable often holds what this library itself runs on the host: its own package,
// and the Python that it asks for its paths. A space that could change those would be run outside any sandbox.
import { existsSync, realpathSync } from "node:fs";
import { isAbsolute } from "node:path";
import { OWN_CODE } from "../package-files.ts";
import { SpaceError } from "../protocol/errors.ts";
import { isWithin } from "./paths.ts";

function pathsRunOnHost(programs: string[]): string[] {
  const searched = (process.env.PATH ?? "").split(":").filter(isAbsolute);
  const paths = [OWN_CODE, process.execPath, ...searched, ...programs];
  // One package can load any other beside it.
  const whole = paths.filter(existsSync).map((path) => realpathSync(path).replace(/(\/node_modules)\/.*/, "$1"));
  return [...new Set(whole)];
}

/** Those in a folder that is to be mounted writable. */
export function runOnHostIn(source: string, programs: string[]): string[] {
  const paths = pathsRunOnHost(programs);
  if (paths.includes(source)) {
    throw new SpaceError(
      "invalid_mount",
      `Cannot mount ${source} writable: the host runs programs from it. Mount it read-only, or mount a folder in it.`,
    );
  }
  return paths.filter((path) => isWithin(path, source));
}
