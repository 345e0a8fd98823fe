// A project that is mounted writable often holds what this library itself runs on the host: its own package,
// and the Python that it asks for its paths. A space that could change those would be run outside any sandbox.
import { existsSync, realpathSync } from "node:fs";
import { dirname, isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import { SpaceError } from "../../protocol/errors.ts";
import { isWithin } from "./paths.ts";
import type { Runtime } from "./recipe.ts";

/** A path below a mount's folder, which is mounted again onto itself. */
export type Guard = { below: string; writable: boolean };

const OWN_CODE = fileURLToPath(new URL("../..", import.meta.url));

function pathsRunOnHost({ bubblewrap, bun, python }: Runtime): string[] {
  const searched = (process.env.PATH ?? "").split(":").filter(isAbsolute);
  const paths = [
    OWN_CODE,
    bun,
    bubblewrap,
    process.execPath,
    ...searched,
    ...(python instanceof Error ? [] : python.homes),
  ];
  // One package can load any other beside it.
  const whole = paths.filter(existsSync).map((path) => realpathSync(path).replace(/(\/node_modules)\/.*/, "$1"));
  return [...new Set(whole)];
}

/** Outermost first. A mount point cannot be renamed away, so each folder on the way becomes one too. */
export function guardsFor(source: string, runtime: Runtime): Guard[] {
  const paths = pathsRunOnHost(runtime);
  if (paths.includes(source)) {
    throw new SpaceError(
      "invalid_mount",
      `Cannot mount ${source} writable: the host runs programs from it. Mount it read-only, or mount a folder in it.`,
    );
  }
  const inside = paths.filter((path) => isWithin(path, source));
  const guards = new Map<string, boolean>();
  for (const path of inside.filter((path) => !inside.some((outer) => outer !== path && isWithin(path, outer)))) {
    guards.set(path, false);
    for (let folder = dirname(path); folder !== source; folder = dirname(folder)) guards.set(folder, true);
  }
  return [...guards.keys()]
    .sort()
    .map((path) => ({ below: path.slice(source.length), writable: guards.get(path) === true }));
}
