// Asks an interpreter where it lives, so that it can be mounted, with its packages, at the same paths.
import { spawn } from "node:child_process";
import { existsSync, lstatSync, readlinkSync, realpathSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import { GUEST_ROOT } from "../../protocol/layout.ts";
import { isWithin, SYSTEM_FOLDERS } from "../paths.ts";
import { findOnPath, run } from "./programs.ts";

export type Python = {
  executable: string;
  version: string;
  /** Paths outside /usr that it needs. */
  paths: string[];
  /** Links on the way to the real program that lie in none of those. */
  links: [path: string, target: string][];
  /** Where it finds code when it starts, also on the host. A prefix counts whole: a link in it, as lib64 is, decides what is mounted. */
  homes: string[];
  env: Record<string, string>;
};

const PROBE = `
import site, sys
assert sys.version_info >= (3, 9), "it is older than Python 3.9"
found = sys.executable, sys.version.split()[0], sys.prefix, sys.base_prefix, site.getuserbase(), site.getusersitepackages()
print(*found, sep="\\0", end="")`;

const COMPILE = `
import compileall, os, py_compile, sys
os.umask(0o22)
compileall.compile_dir(sys.argv[1], ddir="${GUEST_ROOT}/python", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)`;

/** A short command has ended by then, and would gain nothing. */
const COMPILE_AFTER = 200;

/** Compiles the guest's runtime, which is otherwise compiled at each start of Python. Nothing waits for it or needs it. */
export function compileSoon({ executable }: Python, folder: string): void {
  const compile = (): void => {
    const child = spawn(executable, ["-I", "-S", "-c", COMPILE, folder], { stdio: "ignore" });
    // It writes into a folder that is removed at exit.
    const kill = (): boolean => child.kill("SIGKILL");
    process.prependOnceListener("exit", kill);
    child
      .on("error", () => {})
      .on("close", () => process.off("exit", kill))
      .unref();
  };
  sleep(COMPILE_AFTER, undefined, { ref: false })
    .then(compile)
    .catch(() => {});
}

const isSystem = (path: string): boolean => [...SYSTEM_FOLDERS, "/etc"].some((folder) => isWithin(path, folder));

/** Only the parts that Python uses: a prefix may be a project or a home folder, with secrets beside them. */
function partsOf(prefix: string): string[] {
  const parts = ["bin", "lib", "lib64", "pyvenv.cfg", ...(existsSync(`${prefix}/conda-meta`) ? ["share", "ssl"] : [])];
  return parts.map((part) => resolve(prefix, part)).filter((path) => existsSync(path) && !isSystem(path));
}

function linkChain(path: string): string[] {
  return lstatSync(path).isSymbolicLink() ? [path, ...linkChain(resolve(dirname(path), readlinkSync(path)))] : [path];
}

/** The system's own Python needs no mounts, unless the user has packages for it. Only `findPython` can be sure. */
export function guessPython(name = "python3"): Python | undefined {
  const command = findOnPath(name);
  if (!command || !isSystem(command)) return undefined;
  return { executable: realpathSync(command), version: "", paths: [], links: [], homes: [command], env: {} };
}

export async function findPython(given: string | undefined): Promise<Python> {
  const name = given ?? "python3";
  const fix = "Install Python 3.9 or later (`sudo apt-get install python3`), or name one with the `python` option.";
  const command = name.includes("/") ? name : findOnPath(name);
  if (!command) throw new SpaceError("runtime_unavailable", `${name} is not on PATH.`, fix);
  // -I: the working folder may be a mount, and must not supply modules.
  const { stdout } = await run(command, ["-I", "-X", "utf8", "-c", PROBE], {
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
    homes: [command, prefix, base, ...paths],
    env: hasUserPackages ? { PYTHONUSERBASE: userBase } : {},
  };
}
