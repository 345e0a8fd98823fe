// What the steward does before any guest code runs.
import { ptr } from "bun:ffi";
import { accessSync, constants, statSync } from "node:fs";
import { seccompFilter } from "../../../src/backends/enforce/seccomp.ts";
import type { StewardSetup } from "../../../src/protocol/steward.ts";
import { mountPoints } from "../files/own-files.ts";
import { lastErrno, libc } from "../libc.ts";

const [PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS] = [22, 38];
const SECCOMP_MODE_FILTER = 2;
/** INT, ILL, TRAP, ABRT, BUS, FPE, SEGV and TERM. */
const FATAL_SIGNALS = [2, 4, 5, 6, 7, 8, 11, 15];

/** On top of whatever filter the engine has. All that the steward starts inherits it. */
export function addFilter({ noExec, onDisk }: StewardSetup): void {
  const options = { denyUnownedMemory: false, lockAffinity: false, noExec, denyPreallocation: onDisk.length > 0 };
  const filter = seccompFilter(options);
  const program = BigUint64Array.of(BigInt(filter.length / 8), BigInt(ptr(filter)));
  libc.prctl(PR_SET_NO_NEW_PRIVS, 1, null, 0, 0);
  if (libc.prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program, 0, 0) !== 0)
    throw new Error(`Its kernel refused a seccomp filter of ${filter.length} bytes (errno ${lastErrno()}).`);
}

function isAllowed(path: string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}

/** See `Place` in src/backends/container/messages.ts. */
export function describe(paths: string[]): object[] {
  const mounts = paths.length > 0 ? mountPoints() : [];
  return paths.map((path) => ({
    changedAt: isAllowed(path, constants.F_OK) ? statSync(path).ctimeMs : null,
    isReadable: isAllowed(path, constants.R_OK),
    isWritable: isAllowed(path, constants.W_OK),
    mount: mounts.findLast((mount) => mount.path === path)?.options ?? null,
  }));
}

/** From inside its container, process 1 gets only the signals that it handles. Bun ends itself on these. */
export function dropHandlers(): void {
  for (const signal of FATAL_SIGNALS) libc.signal(signal, 0);
}
