import { type Check, failedCheck } from "../backend.ts";
import type { Controller } from "../enforce/cgroup-counts.ts";
import { isRoot } from "../identity.ts";
import { run } from "./programs.ts";
import type { Runtime } from "./runtime.ts";

const versionOf = (program: string): Promise<string> =>
  run(program, ["--version"], { timeout: 5000 }).then(
    ({ stdout }) => stdout.replace("bubblewrap", "").trim(),
    () => "unknown",
  );

export const DELEGATE_CGROUP =
  "Run under `systemd-run --user --scope -p Delegate=yes`, or give the service `Delegate=yes`. Start node itself there, not npx or npm: it must be the only process.";

/** What was found, and how each limit is enforced. */
export async function describeMachine({ bubblewrap, bun, python, cgroupRoots }: Runtime): Promise<Check[]> {
  const [bubblewrapVersion, bunVersion] = await Promise.all([versionOf(bubblewrap), versionOf(bun)]);
  const isOld = /^0\.(?:\d|1[01])\./.test(bubblewrapVersion);
  const limit = (name: string, controller: Controller, withCgroup: string, without: string): Check => {
    const root = cgroupRoots[controller];
    return root
      ? { name, ok: true, detail: `cgroup v${root.version}${withCgroup}` }
      : { name, ok: true, detail: `no cgroup: ${without}`, fix: DELEGATE_CGROUP };
  };
  return [
    {
      name: "bubblewrap",
      ok: true,
      detail: `${bubblewrapVersion} at ${bubblewrap}`,
      ...(isOld && { fix: "Upgrade to 0.12 or later, which fixes CVE-2026-87766." }),
    },
    {
      name: "user",
      ok: true,
      detail: isRoot()
        ? "each space runs as an unprivileged user of its own, or as its mounts' owner"
        : "spaces run as this user, with no capabilities",
    },
    { name: "bun", ok: true, detail: bunVersion },
    python instanceof Error
      ? failedCheck("python", python)
      : { name: "python", ok: true, detail: `${python.version} at ${python.executable}` },
    limit(
      "memory",
      "memory",
      " caps programs and files together; a watchdog holds programs to memoryMb",
      "a watchdog holds programs to memoryMb, with an rlimit on each process behind it",
    ),
    limit("processes", "pids", "", "an rlimit inside the space's user namespace"),
    limit("cpus", "cpu", " quota", "CPU affinity, so whole CPUs only"),
    {
      name: "disk",
      ok: true,
      detail:
        "in memory, a sized tmpfs; in a data folder, an rlimit on each file and a watchdog, which a program can overshoot; not enforced in writable mounts",
    },
    { name: "output", ok: true, detail: "cut on the host" },
    { name: "time", ok: true, detail: "deadlines kept on the host" },
  ];
}
