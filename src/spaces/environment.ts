// The variables of a space. Nothing comes from the host's own environment.
import { GUEST_ROOT } from "../protocol/layout.ts";

type Env = Record<string, string>;

const BASE: Env = {
  // Outside the workspace, so that caches never land among the user's files or in a mount.
  HOME: "/tmp/home",
  USER: "space",
  SHELL: "/bin/bash",
  LANG: "C.UTF-8",
  PYTHONUNBUFFERED: "1",
  PYTHONDONTWRITEBYTECODE: "1",
};

/** Runtimes read these as they start, so a warm one cannot be given them later. */
const READ_AT_START = /^(?:PYTHON|BUN_|NODE_|LD_|LC_|MALLOC_|(?:LANG|TZ|HOME|PATH|TMPDIR)$)/;

export function startupPart(env: Env): Env {
  return Object.fromEntries(Object.entries(env).filter(([name]) => READ_AT_START.test(name)));
}

/** For kernels and the file service. The user's own search paths are added to what the tools need. */
export function serviceEnv(backend: Env, user: Env): Env {
  const path =
    user.PATH && !user.PATH.includes(`${GUEST_ROOT}/bin`) ? { PATH: `${user.PATH}:${GUEST_ROOT}/bin` } : undefined;
  const PYTHONPATH = `${GUEST_ROOT}/python${user.PYTHONPATH ? `:${user.PYTHONPATH}` : ""}`;
  return { ...BASE, ...backend, ...user, ...path, PYTHONPATH };
}

/** For the user's programs, where every `bun` and `python3` loads the tools. */
export function programEnv(backend: Env, user: Env): Env {
  return {
    ...serviceEnv(backend, user),
    BUN_OPTIONS: `--preload=${GUEST_ROOT}/preload.cjs ${user.BUN_OPTIONS ?? ""}`.trim(),
  };
}
