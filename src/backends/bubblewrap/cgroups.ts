// A cgroup for each sandbox, beneath the host process's own, on cgroup v1 or v2.
import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { CgroupCounts, type CgroupRoots, CONTROLLERS, type Controller, locate } from "../enforce/cgroup-counts.ts";
import { read, sumOf } from "../enforce/processes.ts";
import { abandonedIn, ownPrefix } from "./owner.ts";

export type CgroupLimits = { memoryBytes: number; processes: number; cpus: number | undefined };

const CPU_PERIOD = 100_000;

function attempt(action: () => void): boolean {
  try {
    action();
    return true;
  } catch {
    return false;
  }
}

const isOurs = (pid: number): boolean =>
  pid === process.pid || (pid > 1 && isOurs(sumOf(read(pid, "status"), /^PPid:\s+(\d+)/gm)));

/**
 * On v2 a cgroup holds either processes or limited children. So a host that has its own to itself moves to a leaf,
 * with what it has started, such as MCP servers.
 */
function enableBelow(folder: string, controller: Controller): void {
  if (!readFileSync(`${folder}/cgroup.controllers`, "utf8").split(/\s/).includes(controller))
    throw new Error("The controller is not delegated.");
  const isRoot = !existsSync(`${folder}/cgroup.type`);
  const members = isRoot ? [] : readFileSync(`${folder}/cgroup.procs`, "utf8").split("\n").filter(Boolean).map(Number);
  if (!members.every(isOurs)) throw new Error("The cgroup is shared with other processes.");
  const leaf = `${folder}/${ownPrefix()}host`;
  if (members.length > 0) mkdirSync(leaf, { recursive: true });
  // One that has ended need not move, and for any other that stays the kernel refuses the next write.
  for (const pid of members) attempt(() => writeFileSync(`${leaf}/cgroup.procs`, String(pid)));
  writeFileSync(`${folder}/cgroup.subtree_control`, `+${controller}`);
}

export function findCgroupRoots(): CgroupRoots {
  const roots: CgroupRoots = {};
  let [membership, mountinfo] = ["", ""];
  attempt(() => {
    membership = readFileSync("/proc/self/cgroup", "utf8");
    mountinfo = readFileSync("/proc/self/mountinfo", "utf8");
  });
  for (const controller of CONTROLLERS) {
    const root = locate(controller, membership, mountinfo);
    if (!root) continue;
    attempt(() => {
      if (root.version === 2) enableBelow(root.folder, controller);
      const trial = `${root.folder}/${ownPrefix()}trial`;
      mkdirSync(trial);
      rmdirSync(trial);
      roots[controller] = root;
      for (const abandoned of abandonedIn(root.folder)) attempt(() => rmdirSync(abandoned));
    });
  }
  return roots;
}

export class Cgroup {
  readonly counts: CgroupCounts;
  readonly #roots: CgroupRoots;
  readonly #name: string;
  #folders: string[];

  constructor(roots: CgroupRoots, name: string) {
    this.#roots = roots;
    this.#name = `${ownPrefix()}${name}`;
    this.counts = new CgroupCounts(roots, this.#name);
    this.#folders = [...new Set(Object.values(roots).map(({ folder }) => `${folder}/${this.#name}`))];
  }

  /**
   * Makes the cgroup with its limits, and gives the files to which a process writes "0" to join it. Moving
   * a process from outside waits some 10 ms for a kernel-wide lock; on v1, a thread that moves itself does not.
   */
  create({ memoryBytes, processes, cpus }: CgroupLimits): string[] {
    for (const folder of this.#folders) mkdirSync(folder);
    this.#write("memory", ["memory.limit_in_bytes", memoryBytes], ["memory.max", memoryBytes]);
    // Absent where the kernel does not count swap.
    attempt(() => this.#write("memory", ["memory.memsw.limit_in_bytes", memoryBytes], ["memory.swap.max", 0]));
    this.#write("pids", ["pids.max", processes], ["pids.max", processes]);
    if (cpus !== undefined) {
      const quota = Math.round(cpus * CPU_PERIOD);
      this.#write("cpu", ["cpu.cfs_quota_us", quota], ["cpu.max", `${quota} ${CPU_PERIOD}`]);
    }
    const doors = Object.values(this.#roots).map(
      ({ folder, version }) => `${folder}/${this.#name}/${version === 1 ? "tasks" : "cgroup.procs"}`,
    );
    return [...new Set(doors)];
  }

  /** False while a process is still dying in it. */
  remove(): boolean {
    this.#folders = this.#folders.filter((folder) => !attempt(() => rmdirSync(folder)) && existsSync(folder));
    return this.#folders.length === 0;
  }

  #write(controller: Controller, ...byVersion: [file: string, value: string | number][]): void {
    const root = this.#roots[controller];
    const setting = root && byVersion[root.version - 1];
    if (setting) writeFileSync(`${root.folder}/${this.#name}/${setting[0]}`, String(setting[1]), { flag: "r+" });
  }
}
