// What a cgroup has counted, on v1 or v2. Each count is nothing where its controller is missing.
import { readFileSync } from "node:fs";
import { posix } from "node:path";
import { isWithin, unescapeMountPath } from "../paths.ts";
import { sumOf } from "./processes.ts";

export const CONTROLLERS = ["memory", "pids", "cpu"] as const;
export type Controller = (typeof CONTROLLERS)[number];

/** This process's own cgroup, for each controller that it can have. */
export type CgroupRoots = Partial<Record<Controller, { folder: string; version: 1 | 2 }>>;

/** The folder of our own cgroup in the hierarchy that has `controller`, from /proc/self/cgroup and mountinfo. */
export function locate(controller: Controller, membership: string, mountinfo: string): CgroupRoots[Controller] {
  const entries = membership.split("\n").map((line) => /^\d+:([^:]*):(.*)$/.exec(line) ?? []);
  const named = entries.find(([, names]) => names?.split(",").includes(controller));
  const path = (named ?? entries.find(([, names]) => names === ""))?.[2];
  for (const line of mountinfo.split("\n")) {
    const [root = "", point = ""] = line.split(" ").slice(3, 5).map(unescapeMountPath);
    const [type, , options = ""] = line.split(" - ")[1]?.split(" ") ?? [];
    const matches = named ? type === "cgroup" && options.split(",").includes(controller) : type === "cgroup2";
    if (!matches || path === undefined || !isWithin(path, root)) continue;
    // A cgroup namespace shows what lies outside it with "..", and then no folder is known to be ours.
    const inside = path.slice(root.length).split("/");
    if (!inside.includes("..")) return { folder: posix.join(point, ...inside), version: named ? 1 : 2 };
  }
  return undefined;
}

export type Counts = Pick<CgroupCounts, keyof CgroupCounts>;

export class CgroupCounts {
  readonly #roots: CgroupRoots;
  readonly #name: string;

  constructor(roots: CgroupRoots, name = ".") {
    this.#roots = roots;
    this.#name = name;
  }

  /** All memory charged to the sandbox, files and caches included. */
  memoryBytes(): number | undefined {
    return this.#read("memory", "memory.usage_in_bytes", "memory.current", /(\d+)/g);
  }

  /** What it holds that cannot be dropped: all but the caches of files on disk. */
  heldBytes(): number | undefined {
    return this.#read("memory", "memory.stat", "memory.stat", /^(?:rss|anon|shmem) (\d+)/gm);
  }

  memoryKills(): number | undefined {
    return this.#read("memory", "memory.oom_control", "memory.events", /^oom_kill (\d+)/gm);
  }

  refusedForks(): number | undefined {
    return this.#read("pids", "pids.events", "pids.events", /^max (\d+)/gm);
  }

  threads(): number | undefined {
    return this.#read("pids", "pids.current", "pids.current", /(\d+)/g);
  }

  #read(controller: Controller, v1: string, v2: string, pattern: RegExp): number | undefined {
    const root = this.#roots[controller];
    if (!root) return undefined;
    const text = readFileSync(`${root.folder}/${this.#name}/${root.version === 1 ? v1 : v2}`, "utf8");
    return sumOf(text, pattern);
  }
}
