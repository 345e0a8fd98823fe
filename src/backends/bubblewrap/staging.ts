// Bubblewrap runs as the space's user, who cannot pass through a closed folder such as /root. So a root host
// binds such paths to open ones in a mount namespace of its own, and starts bubblewrap there.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, openSync, statSync } from "node:fs";
import { text } from "node:stream/consumers";
import { SpaceError } from "../../protocol/errors.ts";
import { systemProgram } from "./programs.ts";
import { makeFile, makeFolder, runtimeFolder } from "./runtime-folder.ts";

/** `namespace` is a descriptor, which keeps the namespace alive with no process in it. */
export type Stage = { namespace: number; paths: Map<string, string> };

const BIND_PAIRS = 'while [ $# -gt 0 ]; do mount --rbind -- "$1" "$2"; shift 2; done; echo; read -r _';

export async function stage(closedPaths: string[]): Promise<Stage> {
  const paths = new Map<string, string>();
  makeFolder(`${runtimeFolder()}/stage`);
  for (const [index, path] of closedPaths.entries()) {
    // Each namespace has its own mounts, so all share these empty points.
    const isFolder = statSync(path).isDirectory();
    const point = `${runtimeFolder()}/stage/${isFolder ? "folder" : "file"}-${index}`;
    if (!existsSync(point)) isFolder ? makeFolder(point) : makeFile(point, "");
    paths.set(path, point);
  }
  const command = ["--mount", "--propagation", "slave", "/bin/sh", "-ec", BIND_PAIRS, "sh", ...[...paths].flat()];
  const holder = spawn(systemProgram("unshare"), command, { env: { PATH: "/usr/bin:/bin" } });
  if (holder.pid === undefined) throw (await once(holder, "error"))[0];
  const complaint = text(holder.stderr).catch(String);
  const isReady = await Promise.race([
    once(holder.stdout, "data").then(() => true),
    once(holder, "close").then(() => false),
  ]).catch(() => false);
  try {
    if (isReady) return { namespace: openSync(`/proc/${holder.pid}/ns/mnt`, "r"), paths };
  } finally {
    holder.stdin.destroy();
  }
  throw new SpaceError(
    "isolation_unavailable",
    `A space's user cannot reach ${closedPaths.join(", ")}, and binding it elsewhere failed: ${(await complaint).trim()}.`,
    "Let others pass through the folders above it (chmod o+x), move it, or run as an ordinary user.",
  );
}
