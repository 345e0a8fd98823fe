// The heads of the frames between the host and a guest. What a guest sends has a schema, since it is untrusted.
import { z } from "zod";
import type { FileRequest } from "./file-messages.ts";
import type { Target } from "./host-rule.ts";

const id = z.number().int().nonnegative();
const name = z.string().max(1024);

export const guestMessage = z.discriminatedUnion("type", [
  // The first frame of a connection. A service gives its process number, which it reads from stdin.
  z.object({
    type: z.literal("hello"),
    role: z.enum(["supervisor", "service", "program", "command"]),
    process: id.optional(),
    language: z.enum(["typescript", "python"]).optional(),
  }),
  // The first and only frame of a connection that a program made to `to`. The host sends one byte; then all is raw.
  z.object({ type: z.literal("relay"), to: z.object({ host: name, port: id }) }),
  // The same for a connection that the host asked for with `dial`.
  z.object({ type: z.literal("dialed"), ticket: id }),
  // Answers a request. With `error`, which is a code, the body is the message.
  z.object({ type: z.literal("reply"), id, error: name.optional() }),
  // The body is `CallArguments`. `skill` is the `origin` of the bundle whose code makes the call.
  z.object({ type: z.literal("call"), id, name, run: name.optional(), skill: name.optional() }),
  // Asks for a `SkillBundle`.
  z.object({ type: z.literal("skill"), id, name, withFiles: z.boolean(), isImport: z.boolean().optional() }),
  // The body is something for the run's `outputs`.
  z.object({ type: z.literal("display"), id, run: name }),
  // Asks for the `ToolNames`, or for the list of a namespace's members.
  z.object({ type: z.literal("names"), id, namespace: name.optional() }),
  // The body is a module's source; the answer is that source rewritten, or nothing if it needs no change.
  z.object({ type: z.literal("rewrite"), id, path: z.string() }),
  z.object({ type: z.literal("output"), process: id, stream: z.enum(["stdout", "stderr"]) }),
  // `held`: something that the process started still has its output open.
  z.object({ type: z.literal("exit"), process: id, code: id.max(255), signal: id.max(127), held: z.boolean() }),
]);

export type GuestMessage = z.infer<typeof guestMessage>;
export type Hello = Extract<GuestMessage, { type: "hello" }>;
export type Exit = Extract<GuestMessage, { type: "exit" }>;
export type Stream = "stdout" | "stderr";

/** Positional values, then Python's keywords if there are any. */
export type CallArguments = [values: unknown[], keywords?: Record<string, unknown>];

/**
 * The globals that stand for tools. A namespace's members are looked up when they are called.
 * An alias is a tool's own name, such as `sum`, which serves in the language that has not taken it.
 */
export type ToolNames = { functions: string[]; namespaces: string[]; aliases: Record<string, string> };

export type TerminalSize = { cols: number; rows: number };

/** With `early`, a TypeScript kernel that was started with the sandbox serves instead, if there is one. */
export type Spawn = {
  argv: string[];
  cwd: string;
  env: Record<string, string>;
  stdin?: string | Uint8Array;
  early?: boolean;
  /** Its input stays open, for `input` requests. */
  keepsInput?: boolean;
  pty?: TerminalSize;
};

/** The loopback ports that lead to the host besides the proxy's, and the text of `CA_BUNDLE`. */
export type RelaySetup = { ports: Target[]; certificates?: string };

export type SupervisorRequest =
  // The body is `RelaySetup`. The answer says what could not be done, if anything.
  | { type: "listen" }
  // Connects to a port of the space's loopback. The answer says whether a `dialed` connection follows.
  | { type: "dial"; port: number; ticket: number }
  // The body is `Spawn`. The answer is the pid, or the errno negated.
  | { type: "spawn"; process: number }
  // The body is input; none closes it. One at a time. Answered once it is taken: with false if the input is closed.
  | { type: "input"; process: number }
  | ({ type: "resize"; process: number } & TerminalSize)
  // Answered once all that the process has written so far has been sent.
  | { type: "drain"; process: number }
  // Ends what `run` started under `process`, and that process too unless it is to be spared.
  | { type: "kill"; process: number; run?: string; spare?: boolean; interrupt?: boolean; signal?: number }
  // Stops `process` and what `run` started under it, or lets them go on.
  | { type: "pause"; process: number; run: string; paused: boolean }
  // Ends every process but the ones named.
  | { type: "clear"; keep: number[] };

/** The body is `Program`, and the answer is `Outcome`. After the `last` one, the kernel ends. */
export type KernelRequest = { type: "run"; run: string; last?: boolean };

/** TypeScript comes as a function expression; `generic` says that it has type arguments. */
export type Program = {
  code: string;
  generic?: boolean;
  check?: Check;
  /** The globals that may be left holding tools' promises. */
  holders?: string[];
  /** How long to wait for callbacks or threads that the program leaves behind. */
  grace?: number;
  /** Whether it is a notebook's cell, whose result is its last expression alone. */
  cell?: boolean;
  /** Variables for this run alone. */
  env?: Record<string, string>;
  /** The folder of its context, which a kernel enters once. */
  cwd?: string;
  setup?: { env: Record<string, string>; tools?: ToolNames };
};

/** What to type-check before running. */
export type Check = {
  source: string;
  /** Whether the source states types of its own. */
  isAnnotated: boolean;
  /** The names that it reads and does not define. */
  free: string[];
  declarations: string;
  /** The globals that those declare. */
  roots: string[];
};

const cutAt = (length: number): z.ZodType<string> => z.string().transform((text) => text.slice(0, length));

const runError = z.object({
  name: cutAt(200),
  message: cutAt(25_000),
  traceback: cutAt(50_000).optional(),
  line: z.number().int().positive().optional(),
});

export const outcome = z.object({
  result: z.unknown().optional(),
  error: runError.optional(),
  exitCode: id.max(255).optional(),
  // It wrote nothing, so there is no output to wait for.
  quiet: z.boolean().optional(),
  // An interrupted program left threads behind, so its kernel cannot be used again.
  unsettled: z.boolean().optional(),
});

export type RunError = z.infer<typeof runError>;
export type Outcome = z.infer<typeof outcome>;

/** Why a call failed. Each of `details` becomes a property of the guest's error. */
export type CallFailure = { message: string; details?: Record<string, unknown> };

export type Request = SupervisorRequest | KernelRequest | FileRequest;

export type HostMessage =
  | (Request & { id: number })
  // With `error`, which is a code, the body is `CallFailure`. With `skills`, it is from a built-in tool for skills.
  | { type: "reply"; id: number; error?: string; skills?: boolean }
  // The body is a line that a tool logged.
  | { type: "log" };
