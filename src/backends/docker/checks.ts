// What an engine can enforce.
import { SpaceError } from "../../protocol/errors.ts";
import { type Check, failedCheck, type SandboxSpec } from "../backend.ts";
import { describeImage } from "../container/install.ts";
import type { Endpoint } from "./endpoint.ts";
import type { Engine } from "./engine.ts";
import type { Image } from "./images.ts";

export type Info = {
  ServerVersion: string;
  OSType: string;
  SystemTime: string;
  Runtimes?: object;
  DefaultRuntime?: string;
  MemoryLimit?: boolean;
  PidsLimit?: boolean;
  CpuCfsQuota?: boolean;
  CgroupVersion?: string;
  BuildahVersion?: string;
};

export const isPodman = (info: Info): boolean => info.BuildahVersion !== undefined;

/** On cgroup v2, Podman's answer in Docker's terms always denies a CPU quota, and ignores what was delegated to it. */
export async function infoOf(engine: Engine): Promise<Info> {
  const info = await engine.ask<Info>("GET", "/info");
  if (!isPodman(info) || info.CgroupVersion !== "2") return info;
  const { host } = await engine.ask<{ host: { cgroupControllers: string[] | null } }>("GET", "/libpod/info");
  const [MemoryLimit, PidsLimit, CpuCfsQuota] = ["memory", "pids", "cpu"].map((name) =>
    host.cgroupControllers?.includes(name),
  );
  return { ...info, MemoryLimit, PidsLimit, CpuCfsQuota };
}

/** For what Podman takes through Docker's API, and then ignores. */
export const notOnPodman = (what: string, instead: string): SpaceError =>
  new SpaceError("policy_unenforceable", `Podman cannot enforce ${what}.`, `Use Docker, or ${instead}.`);

const CGROUPS = "Give the engine cgroups: a rootless one needs cgroup v2, with cpu, memory and pids delegated to it.";

/** An engine without the cgroup drops the limit, with a warning at most. */
export function refuseUnenforceable({ limits, mounts, disk, files, commands }: SandboxSpec, info: Info): void {
  const needs = { memoryMb: info.MemoryLimit, processes: info.PidsLimit, cpus: info.CpuCfsQuota };
  for (const [limit, isEnforced] of Object.entries(needs)) {
    if (isEnforced || limits[limit as keyof typeof needs] === undefined) continue;
    throw new SpaceError("limit_unenforceable", `This engine cannot enforce limits.${limit}.`, CGROUPS);
  }
  if (commands?.allow && (disk || mounts.some(({ writable }) => writable))) {
    const what = disk ? "a data folder's volumes" : "a writable mount";
    const problem = `policy.commands.allow needs all that a space can write to be noexec, and Docker cannot make ${what} so.`;
    throw new SpaceError("policy_unenforceable", problem, "Use policy.commands.deny, or the bubblewrap backend.");
  }
  if (process.platform === "win32" && mounts.some(({ writable }) => writable || files || commands)) {
    const problem = "On Windows a mount cannot be guarded, so it cannot be writable or have a file or command policy.";
    throw new SpaceError("policy_unenforceable", problem, "Run this in WSL2, or pass the files in `files`.");
  }
}

export function describeEngine(
  endpoint: Endpoint,
  info: Info,
  runtime: string | undefined,
  image: Image | Error,
): Check[] {
  const ok = (name: string, detail: string): Check => ({ name, ok: true, detail });
  const limit = (name: string, has: boolean | undefined, detail: string, without: string): Check =>
    has ? ok(name, detail) : { ...ok(name, `no cgroup: ${without}`), fix: CGROUPS };
  return [
    ok("docker", `${info.ServerVersion} at ${endpoint.url}, from ${endpoint.origin}`),
    ok("runtime", runtime ?? info.DefaultRuntime ?? "the engine's own"),
    ok("user", "spaces run as user 1000, or as their mounts' owner, with no capabilities and a read-only root"),
    ...(image instanceof Error ? [failedCheck("image", image)] : describeImage(image.name, image.findings)),
    limit(
      "memory",
      info.MemoryLimit,
      "the engine caps programs and files together; a watchdog in the container holds programs to memoryMb",
      "only a watchdog, so memoryMb is refused",
    ),
    limit(
      "processes",
      info.PidsLimit,
      "the engine's limit, and a watchdog",
      "only a watchdog, so the limit is refused",
    ),
    limit("cpus", info.CpuCfsQuota, "the engine's quota", "the limit is refused"),
    ok(
      "disk",
      "in memory, a sized tmpfs; with a data folder, volumes and a watchdog, which a program can overshoot; not enforced in writable mounts",
    ),
    ok("output", "cut on the host, and kept out of the engine's logs"),
    ok("time", "deadlines kept on the host"),
  ];
}
