// Lists what the soak's processes hold. Others may be using the machine, so nothing else is counted.
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";

/** What is being listed can end meanwhile. */
function unlessGone(read, nothing = "") {
  try {
    return read();
  } catch {
    return nothing;
  }
}

export const readProc = (pid, file) => unlessGone(() => readFileSync(`/proc/${pid}/${file}`, "utf8"));

export const allPids = () => readdirSync("/proc").map(Number).filter(Boolean);

/** The process and its ancestors, nearest first. */
export function lineOf(pid) {
  const parent = Number(/^PPid:\s+(\d+)/m.exec(readProc(pid, "status"))?.[1]);
  return parent ? [pid, ...lineOf(parent)] : [pid];
}

const find = (...args) => spawnSync("find", args, { encoding: "utf8" }).stdout.split("\n").filter(Boolean);

const descriptorsOf = (pid) =>
  unlessGone(() => readdirSync(`/proc/${pid}/fd`), []).map((fd) =>
    unlessGone(() => readlinkSync(`/proc/${pid}/fd/${fd}`)),
  );

/** `hosts` are process ids by name. All that they write is in `folder`. */
export function takeCensus(hosts, folder) {
  const ofEach = (list) =>
    Object.entries(hosts).flatMap(([name, pid]) => list(pid).flatMap((item) => (item ? [`${name}: ${item}`] : [])));
  // An orphan is known by its sandbox's mounts.
  const isOurs = (pid) => lineOf(pid).includes(process.pid) || readProc(pid, "mountinfo").includes(`${folder}/tmp/`);
  const isHost = (pid) => Object.values(hosts).includes(pid);
  const census = {
    process: allPids().flatMap((pid) => (!isHost(pid) && isOurs(pid) ? [readProc(pid, "comm").trim()] : [])),
    descriptor: ofEach(descriptorsOf),
    cgroup: ofEach((pid) => find("/sys/fs/cgroup", "-type", "d", "-name", `agent-spaces-*-${pid}-*`)),
    mount: ofEach((pid) =>
      readProc(pid, "mountinfo")
        .split("\n")
        .map((line) => line.includes(folder) && line.split(" ")[4]),
    ),
    file: find(folder, "-mindepth", "1", "-printf", "%P\n"),
  };
  return Object.entries(census).flatMap(([kind, items]) => items.map((item) => `${kind} ${item}`));
}

/** A pool's sandboxes come and go, so things are compared without their numbers and random names. */
const likeness = (item) => item.replace(/[\da-f]{8,}(?:-[\da-f]+)*|\d+/g, "#");

/** What `census` has more of than `baseline`. */
export function surplus(census, baseline) {
  const left = baseline.map(likeness);
  return census.filter((item) => {
    const at = left.indexOf(likeness(item));
    return at < 0 || !left.splice(at, 1);
  });
}
