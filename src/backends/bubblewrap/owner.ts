// Folders and cgroups are named after the process that made them, so that a later one can remove what a killed one left.
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";

/** With its start time, a process id is never reused. Nothing if the process has ended. */
function startTime(pid: string | number): string | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return fields[0] === "Z" ? undefined : fields[19];
  } catch {
    return undefined;
  }
}

// Containers may share a folder, and their process ids mean nothing to each other.
const family = (): string => `agent-spaces-${readlinkSync("/proc/self/ns/pid").replace(/\D/g, "")}-`;

let prefix: string | undefined;

/** The random part keeps worker threads, and two copies of this library, apart. */
export function ownPrefix(): string {
  prefix ??= `${family()}${process.pid}-${startTime(process.pid)}-${randomBytes(3).toString("hex")}-`;
  return prefix;
}

/** The paths in `folder` whose owner has ended. */
export function abandonedIn(folder: string): string[] {
  const start = family();
  return readdirSync(folder)
    .filter((name) => {
      const [pid = "", started] = name.slice(start.length).split("-");
      return name.startsWith(start) && /^\d+$/.test(pid) && startTime(pid) !== started;
    })
    .map((name) => `${folder}/${name}`);
}
