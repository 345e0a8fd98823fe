// A child process that is ended together with all that it started.
import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { join } from "node:path";
import spawnAnywhere from "cross-spawn";
import { IS_WINDOWS, NESTED_VARIABLE } from "../../host.ts";

/** `stop` closes its input, and ends it if it does not take the hint. */
export type ProcessTree = { child: ChildProcessWithoutNullStreams; stop(): void };

type Options = { cwd: string | undefined; env: Record<string, string> };

/** Ends the process group when its own input ends, which happens even if the host is killed outright. */
const REAPER = 'read _; sleep 0.5; kill -TERM "-$0" || exit; sleep 2; kill -KILL "-$0"';

function signalGroup({ pid }: ChildProcess, signal: NodeJS.Signals): boolean {
  try {
    return pid !== undefined && process.kill(-pid, signal);
  } catch {
    return false; // Nobody is left in it.
  }
}

function detach(child: ChildProcess): void {
  child.unref();
  // A broken pipe says nothing that the exit will not.
  for (const pipe of child.stdio) (pipe as Socket | null)?.on("error", () => {}).unref?.();
}

function startGroup(command: string, args: string[], options: Options): ProcessTree {
  const child = spawn(command, args, { ...options, detached: true });
  if (child.pid === undefined) return { child, stop: () => child.stdin?.destroy() };
  const reaper = spawn("/bin/sh", ["-c", REAPER, String(child.pid)], {
    stdio: ["pipe", "ignore", "ignore"],
    env: { PATH: `/usr/bin:/bin:${process.env.PATH}` },
    detached: true,
  }).on("error", () => signalGroup(child, "SIGKILL"));
  child.on("exit", () => signalGroup(child, "SIGTERM") || signalGroup(reaper, "SIGKILL"));
  detach(reaper);
  const stop = (): void => {
    child.stdin.destroy();
    reaper.stdin?.destroy();
  };
  return { child, stop };
}

/** Windows has no groups to signal, and there `npx` is a batch file, which Node alone does not start. */
function startOnWindows(command: string, args: string[], { cwd, env }: Options): ProcessTree {
  const options = { cwd, env: { ...env, [NESTED_VARIABLE]: process.env[NESTED_VARIABLE] }, windowsHide: true };
  const child = spawnAnywhere(command, args, options) as ChildProcessWithoutNullStreams;
  const kill = (): void => {
    // Its number may be another's by now.
    if (child.exitCode !== null || child.signalCode !== null) return;
    const taskkill = join(process.env.SystemRoot ?? "C:\\Windows", "System32", "taskkill.exe");
    const words = ["/pid", String(child.pid), "/t", "/f"];
    spawn(taskkill, words, { stdio: "ignore", windowsHide: true }).on("error", () => child.kill());
  };
  const stop = (): void => {
    child.stdin?.destroy();
    setTimeout(kill, 500).unref();
  };
  return { child, stop };
}

/** It does not keep the host alive. */
export function startTree(command: string, args: string[], options: Options): ProcessTree {
  const tree = (IS_WINDOWS ? startOnWindows : startGroup)(command, args, options);
  if (tree.child.pid !== undefined) detach(tree.child);
  return tree;
}
