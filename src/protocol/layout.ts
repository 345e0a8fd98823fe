// Where things are inside every space, whichever backend runs it.

export const WORKSPACE = "/workspace";
export const GUEST_ROOT = "/opt/space";
export const HOST_SOCKET = `${GUEST_ROOT}/host.sock`;

/** Holds the id of the run that started a process; its calls and its end follow that run. */
export const RUN_VARIABLE = "AGENT_SPACES_RUN";

/** The global that rewritten TypeScript calls into. guest/bun/tools/runtime.ts defines it. */
export const RUNTIME = "__space";

/** Larger modules are loaded as they are, so their tool calls always block. */
export const MAX_REWRITE_BYTES = 1024 * 1024;

/** What rewritten code wants of a call: a promise if its own caller asked, a promise, or one that it awaits at once. */
export type Demand = "if asked" | "promise" | "awaited";

/** Where a space's programs find the proxy, on their own loopback. It lies above the ports that Linux hands out. */
export const PROXY = { host: "127.0.0.1", port: 61080 };

/** The certificates that a space with a network trusts. */
export const CA_BUNDLE = "/dev/shm/.certificates.pem";

/** The relay carries this many connections at once, and leaves further ones waiting. */
export const MAX_RELAYED = 256;

/** What the host sends first on a relayed connection that it takes. */
export const ACCEPTED = "\0";
