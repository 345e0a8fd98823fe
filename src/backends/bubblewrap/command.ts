// The command that starts a sandbox, with the descriptors that guest/init.sh is handed.
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, constants, fstatSync, openSync, type Stats } from "node:fs";
import { SpaceError } from "../../protocol/errors.ts";
import { GUEST_ROOT } from "../../protocol/layout.ts";
import { systemProgram } from "./programs.ts";
import { FD } from "./recipe.ts";
import type { Launch } from "./sandbox.ts";

const O_PATH = 0o10000000;

/** Opens what is to be mounted, so that guest/init.sh can confirm that what was mounted is what was checked. */
function pin(source: string, stats: Stats): number {
  const fd = openSync(source, O_PATH | constants.O_NOFOLLOW);
  const { dev, ino } = fstatSync(fd);
  if (dev === stats.dev && ino === stats.ino) return fd;
  closeSync(fd);
  throw new SpaceError(
    "invalid_mount",
    `Cannot mount ${source}: it was replaced while it was being mounted. Try again.`,
  );
}

function ulimitOptions({ limits, runtime: { cgroupRoots }, disk, mounts }: Launch): string {
  // Set inside the user namespace, the process limit counts this sandbox alone.
  const processes = cgroupRoots.pids ? "" : ` -u ${limits.processes}`;
  // A backstop for when the watchdog is late. It counts what is reserved, of which Bun needs a lot.
  const data = cgroupRoots.memory ? "" : ` -d ${(limits.memoryMb * 2 + 4096) * 1024}`;
  // It would also hold in a writable mount, which has no limit.
  const fileSize = disk && !mounts.some(({ writable }) => writable) ? ` -f ${limits.diskMb * 1024}` : "";
  return `-c 0 -n 4096${processes}${data}${fileSize}`;
}

export function spawnBubblewrap(launch: Launch, prelude: string[], cgroupFiles: string[]): ChildProcess {
  const { runtime, mounts, confinement, user, stage } = launch;
  const inMounts = confinement.guards.flatMap(({ stats, ...guard }) =>
    stats && guard.view.kind === "mount" ? [{ ...guard, stats }] : [],
  );
  const isCovered = ({ access }: { access: string }): boolean => access === "hidden" || access === "refused";
  // Bubblewrap would make a missing mount point, in the host's folder.
  for (const { source, stats } of inMounts.filter(isCovered)) closeSync(pin(source, stats));
  const pinned = [...mounts, ...inMounts.filter((guard) => !isCovered(guard))];
  const targets = pinned.map(({ target }) => target);
  // Without --norc, bash reads start-up files when its input is a socket.
  const init = [
    "/bin/bash",
    "--norc",
    `${GUEST_ROOT}/init.sh`,
    ulimitOptions(launch),
    String(FD.FOR_INIT),
    String(cgroupFiles.length),
    ...targets,
  ];
  const [program = "", ...args] = [...prelude, runtime.bubblewrap, "--args", String(FD.OPTIONS), "--", ...init];
  const forInit: number[] = [];
  try {
    for (const file of cgroupFiles) forInit.push(openSync(file, constants.O_WRONLY));
    for (const { source, stats } of pinned) forInit.push(pin(source, stats));
    // Detached, so that Ctrl-C in the host's terminal is the host's to handle.
    const options = {
      env: {},
      cwd: "/",
      detached: true,
      stdio: [...Array(6).fill("pipe"), stage?.namespace ?? "ignore", ...forInit],
    };
    if (!stage || !user) return spawn(program, args, { ...options, ...user });
    const enter = [`--mount=/proc/self/fd/${FD.NAMESPACE}`, `--setuid=${user.uid}`, `--setgid=${user.gid}`];
    return spawn(systemProgram("nsenter"), [...enter, "--", program, ...args], options);
  } finally {
    for (const fd of forInit) closeSync(fd);
  }
}
