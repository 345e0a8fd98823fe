// Asks an interpreter where it lives, so that it can be mounted, with its packages, at the same paths.
import { existsSync, lstatSync, readlinkSync, realpathSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import { isWithin, SYSTEM_FOLDERS } from "../paths.ts";
import { findOnPath, run } from "./programs.ts";

export type Python = {
  executable: string;
  version: string;
  /** Paths outside /usr that it needs. */
  paths: string[];
  /** Links on the way to the real program that lie in none of those. */
  links: [path: string, target: string][];
  /** Where it finds code when it starts, also on the host. */
  homes: string[];
  env: Record<string, string>;
};

// It also compiles the guest's runtime, which would otherwise be compiled at every start.
const PROBE = `
import os, site, sys
assert sys.version_info >= (3, 9), "it is older than Python 3.9"
from importlib import _bootstrap_external as loader
for folder, _, names in os.walk(sys.argv[1]):
    for path in [os.path.join(folder, name) for name in names if name.endswith(".py")]:
        code = compile(open(path, "rb").read(), path.replace(sys.argv[1], "/opt/space/python"), "exec")
        os.makedirs(os.path.join(folder, "__pycache__"), exist_ok=True)
        with open(loader.cache_from_source(path), "wb") as cache:
            cache.write(loader._code_to_hash_pyc(code, bytes(8), False))
found = sys.executable, sys.version.split()[0], sys.prefix, sys.base_prefix, site.getuserbase(), site.getusersitepackages()
print(*found, sep="\\0", end="")`;

const isSystem = (path: string): boolean => [...SYSTEM_FOLDERS, "/etc"].some((folder) => isWithin(path, folder));

/** Only the parts that Python uses: a prefix may be a project or a home folder, with secrets beside them. */
function partsOf(prefix: string): string[] {
  const parts = ["bin", "lib", "lib64", "pyvenv.cfg", ...(existsSync(`${prefix}/conda-meta`) ? ["share", "ssl"] : [])];
  return parts.map((part) => resolve(prefix, part)).filter((path) => existsSync(path) && !isSystem(path));
}

function linkChain(path: string): string[] {
  return lstatSync(path).isSymbolicLink() ? [path, ...linkChain(resolve(dirname(path), readlinkSync(path)))] : [path];
}

export async function findPython(given: string | undefined, guestRuntime: string): Promise<Python> {
  const name = given ?? "python3";
  const fix = "Install Python 3.9 or later (`sudo apt-get install python3`), or name one with the `python` option.";
  const command = name.includes("/") ? name : findOnPath(name);
  if (!command) throw new SpaceError("runtime_unavailable", `${name} is not on PATH.`, fix);
  // -I: the working folder may be a mount, and must not supply modules.
  const { stdout } = await run(command, ["-I", "-X", "utf8", "-c", `import os; os.umask(0o22)${PROBE}`, guestRuntime], {
    timeout: 20_000,
  }).catch((error) => {
    const cause =
      String(error.stderr ?? "")
        .trim()
        .split("\n")
        .at(-1) || messageOf(error).split("\n")[0];
    throw new SpaceError("runtime_unavailable", `${command} cannot be used: ${cause}.`, fix);
  });
  const [reported = "", version = "", prefix = "", base = "", userBase = "", userPackages] = stdout.split("\0");
  if (userPackages === undefined)
    throw new SpaceError("runtime_unavailable", `${command} is not a Python interpreter.`, fix);

  const isVenv = prefix !== base;
  const real = realpathSync(reported);
  const hasUserPackages = !isVenv && existsSync(userPackages);
  const paths = [
    ...new Set([prefix, base, realpathSync(base)].flatMap(partsOf)),
    ...(hasUserPackages ? [userPackages] : []),
  ];
  const isVisible = (path: string): boolean => isSystem(path) || paths.some((folder) => isWithin(path, folder));
  // A venv is recognised by the path that it is started by.
  const executable = isVenv ? reported : real;
  const links = linkChain(executable).flatMap((hop): Python["links"] =>
    isVisible(hop) || hop === real ? [] : [[hop, real]],
  );
  if (!isVisible(real)) paths.push(real);
  return {
    executable,
    version,
    paths,
    links,
    homes: [command, ...paths],
    env: hasUserPackages ? { PYTHONUSERBASE: userBase } : {},
  };
}
