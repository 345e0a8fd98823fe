// What a container can tell of its own use.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { CgroupCounts, type CgroupRoots, type Counts, locate } from "../../../src/backends/enforce/cgroup-counts.ts";
import { type Member, memberOf, read, sumOf } from "../../../src/backends/enforce/processes.ts";

/** `ownBytes` is the steward's memory, which is not held against the space. */
type Gauges = { cgroup: Counts; members(): Member[]; ownBytes: number };

const members = (): Member[] => readdirSync("/proc").map(Number).filter(Boolean).map(memberOf);

function ownCgroup(): CgroupCounts {
  const [membership, mountinfo] = [read(process.pid, "cgroup"), read(process.pid, "mountinfo")];
  const find = (controller: "memory" | "pids", ...signs: string[]): CgroupRoots["memory"] => {
    const root = locate(controller, membership, mountinfo);
    return root && signs.some((sign) => existsSync(`${root.folder}/${sign}`)) ? root : undefined;
  };
  return new CgroupCounts({
    memory: find("memory", "memory.oom_control", "memory.events"),
    pids: find("pids", "pids.events"),
  });
}

/** gVisor has no cgroup inside, but all of its machine is the container. */
function ofGvisor(): Gauges {
  const held = (): number => 1024 * sumOf(readFileSync("/proc/meminfo", "utf8"), /^AnonPages:\s+(\d+)/gm);
  // A process's size there includes what it has only mapped, which for any Bun is about as much as for this one.
  const mapped = memberOf(process.pid).bytes;
  const corrected = (member: Member): Member =>
    read(member.pid, "comm").trim() === "bun" ? { ...member, bytes: Math.max(0, member.bytes - mapped) } : member;
  return {
    cgroup: Object.assign(new CgroupCounts({}), { memoryBytes: held, heldBytes: held }),
    members: () => members().map(corrected),
    ownBytes: held(),
  };
}

export function gauges(): Gauges {
  if (!read(process.pid, "status").includes("RssAnon")) return ofGvisor();
  return { cgroup: ownCgroup(), members, ownBytes: memberOf(process.pid).bytes };
}
