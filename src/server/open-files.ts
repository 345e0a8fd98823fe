// A server that runs out of descriptors drops the connections of the spaces that it has, so it stops short of that.
import { spawnSync } from "node:child_process";
import { DEFAULT_MAX_SPACES } from "../spaces/fleet/fleet.ts";
import { log } from "./log.ts";

/** Its sandbox's pipes, both kernels, the file service and a client's connection. */
const PER_SPACE = 12;
const RESERVED = 128;

/** How many spaces may be awake, unless the operator says. Node has already raised its limit as far as it may. */
export function defaultMaxSpaces(pool = 0): number {
  // A child inherits the limit. Windows has neither the shell nor such a limit.
  const limit = Number(spawnSync("/bin/sh", ["-c", "ulimit -n"], { encoding: "utf8" }).stdout) || Infinity;
  const maxSpaces = Math.max(1, Math.floor((limit - RESERVED) / PER_SPACE) - pool);
  if (maxSpaces >= DEFAULT_MAX_SPACES) return DEFAULT_MAX_SPACES;
  log("warn", "few_open_files", { limit, maxSpaces, fix: "For more spaces, raise `ulimit -n` or LimitNOFILE." });
  return maxSpaces;
}
