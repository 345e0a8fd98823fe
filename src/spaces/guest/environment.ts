// The variables of a space. Nothing comes from the host's own environment.
import { GUEST_ROOT } from "../../protocol/layout.ts";
import { HOME, NPM_HOME, PYTHON_HOME } from "../../protocol/package-homes.ts";

type Env = Record<string, string>;

const BASE: Env = {
  // Outside the workspace, so that caches never land among the user's files or in a mount.
  HOME,
  USER: "space",
  SHELL: "/bin/bash",
  LANG: "C.UTF-8",
  PYTHONUNBUFFERED: "1",
  PYTHONDONTWRITEBYTECODE: "1",
  // The host's own settings for these are in its /etc, and Debian's matplotlib does not start without any.
  MATPLOTLIBRC: `${GUEST_ROOT}/etc/matplotlibrc`,
  FONTCONFIG_FILE: `${GUEST_ROOT}/etc/fonts.conf`,
  // Threads count as processes, and each `import numpy` would start one for each of the host's cores.
  OPENBLAS_NUM_THREADS: "4",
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
  const NODE_PATH = `${user.NODE_PATH ? `${user.NODE_PATH}:` : ""}${NPM_HOME}/node_modules`;
  // Installed commands come after the space's own runtimes, and before the system's older copies.
  const PATH = (backend.PATH ?? "").replace(":", `:${PYTHON_HOME}/bin:${NPM_HOME}/node_modules/.bin:`);
  return { ...BASE, ...backend, PATH, ...user, ...path, PYTHONPATH, NODE_PATH };
}

/** For the user's programs, where every `bun` and `python3` loads the tools. */
export function programEnv(backend: Env, user: Env): Env {
  return {
    ...serviceEnv(backend, user),
    BUN_OPTIONS: `--preload=${GUEST_ROOT}/preload.cjs ${user.BUN_OPTIONS ?? ""}`.trim(),
  };
}
