// What all sandboxes of a process are made of, found once for each Python.
import { rmSync } from "node:fs";
import type { CgroupRoots } from "../enforce/cgroup-counts.ts";
import { findCgroupRoots } from "./cgroups.ts";
import { findBubblewrap, findBun, findRipgrep } from "./programs.ts";
import { compileSoon, findPython, guessPython, type Python } from "./python.ts";
import { copyGuest, makeFile } from "./runtime-folder.ts";

export type Runtime = {
  bubblewrap: string;
  guest: string;
  bun: string;
  ripgrep: string;
  python: Python | Error;
  cgroupRoots: CgroupRoots;
  /** Equal for runtimes that make the same sandbox. */
  key: string;
};

/** `likely` is what it will probably find, where that can be told before Python has answered. */
type Search = { found: Promise<Runtime>; likely(): Runtime | undefined };

let cgroupRoots: CgroupRoots | undefined;
const searches = new Map<string, Search>();

function search(interpreter: string | undefined): Search {
  const bubblewrap = findBubblewrap();
  cgroupRoots ??= findCgroupRoots();
  const asked = findPython(interpreter).catch((error: Error) => error);
  const parts = { bubblewrap, cgroupRoots, bun: findBun(), ripgrep: findRipgrep(), guest: copyGuest() };
  const { guest } = parts;
  const runtimeWith = (python: Python | Error): Runtime => ({
    ...parts,
    python,
    key: JSON.stringify([
      guest,
      python instanceof Error || [python.executable, python.paths, python.links, python.env],
    ]),
  });
  const found = asked.then((python) => {
    if (!(python instanceof Error)) compileSoon(python, `${guest}/python`);
    // A machine with no Python still runs TypeScript and shell, unless a Python was asked for by name.
    else if (interpreter !== undefined) {
      rmSync(guest, { recursive: true });
      throw python;
    }
    makeFile(`${guest}/python/interpreter`, `${python instanceof Error ? "/usr/bin/python3" : python.executable}\n`);
    return runtimeWith(python);
  });
  const likely = (): Runtime | undefined => {
    const python = guessPython(interpreter);
    return python && runtimeWith(python);
  };
  return { found, likely };
}

/** A failure is forgotten, so that a fix takes effect without a restart. */
export function searchRuntime(interpreter: string | undefined): Search {
  const key = `${interpreter}\0${process.env.PATH}`;
  const known = searches.get(key);
  if (known) return known;
  const begun = search(interpreter);
  searches.set(key, begun);
  begun.found.catch(() => searches.delete(key));
  return begun;
}
