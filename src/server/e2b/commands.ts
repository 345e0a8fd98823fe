// `sandbox.commands` and `sandbox.pty`: the service process.Process, on `space.spawn`.
import { z } from "zod";
import { deferred } from "../../protocol/deadline.ts";
import { SpaceError } from "../../protocol/errors.ts";
import { terminalSize } from "../../protocol/options.ts";
import type { Run } from "../../protocol/run.ts";
import type { SpaceProcess } from "../../spaces/api/process.ts";
import { pastDeadline, read, type Service, type Stream } from "./connect.ts";
import { refusal } from "./errors.ts";
import { inSpace, placeVariables } from "./paths.ts";
import type { Sandbox } from "./sandboxes.ts";

const pty = z.object({ size: terminalSize });
const config = z.object({
  cmd: z.string(),
  args: z.array(z.string()).default([]),
  envs: z.record(z.string(), z.string()).default({}),
  cwd: z.string().optional(),
});
const start = z.object({
  process: config,
  pty: pty.optional(),
  tag: z.string().optional(),
  stdin: z.boolean().default(true),
});
const selected = z.object({ process: z.object({ pid: z.int() }) });
const input = z.object({ input: z.object({ stdin: z.base64().optional(), pty: z.base64().optional() }) });
const streamed = z.object({ start: selected.optional(), data: input.optional() });
const signalled = z.object({ signal: z.enum(["SIGNAL_SIGKILL", "SIGNAL_SIGTERM"]) });

type Config = z.output<typeof config>;

/** As its client described it. A process that another door started is not this one's. */
const described = new WeakMap<SpaceProcess, { config: Config; tag?: string }>();

/** The SDKs ask for a login shell, but /etc/profile is the host's, and would take the space's runtimes off PATH. */
function commandOf({ cmd, args }: Config): string | string[] {
  const [first, second, script] = args;
  if (cmd !== "/bin/bash") return [cmd, ...args];
  if (first === "-l" && second === "-c" && args.length === 3) return script as string;
  return first === "-i" && second === "-l" ? [cmd, "-i", ...args.slice(2)] : [cmd, ...args];
}

async function find({ space }: Sandbox, request: unknown): Promise<SpaceProcess> {
  const { pid } = read(selected, request).process;
  const found = (await space.processes()).find((each) => each.pid === pid && described.has(each));
  if (found) return found;
  throw new SpaceError(
    "run_not_found",
    `No running command has the pid ${pid}. See commands.list() for those that do.`,
  );
}

const bytesIn = ({ input: { stdin, pty } }: z.output<typeof input>): Buffer =>
  Buffer.from(stdin ?? pty ?? "", "base64");

function endOf({ signal }: SpaceProcess, { status, exitCode, error }: Run): object {
  if (status === "timeout") throw pastDeadline();
  if (status === "cancelled" || status === "interrupted")
    throw new SpaceError("space_closed", `The command was stopped. ${error?.message}`);
  const text = signal ? `signal: ${signal === "SIGKILL" ? "killed" : signal}` : `exit status ${exitCode}`;
  const reason = error && error.name !== "ExitError" ? error.message : text;
  return { exitCode: signal ? -1 : exitCode, exited: !signal, status: text, ...(exitCode && { error: reason }) };
}

/** The process goes on if its client leaves. */
async function follow(process: SpaceProcess, { send, keepAlive, signal }: Stream): Promise<void> {
  signal.throwIfAborted();
  const ended = deferred<Run>();
  signal.addEventListener("abort", () => ended.reject(signal.reason));
  process.ended.then(ended.resolve, ended.reject);
  send({ event: { start: { pid: process.pid } } });
  keepAlive({ event: { keepalive: {} } });
  const stopListening = process.listen({
    onData: (bytes, stream) =>
      send({ event: { data: { [process.hasPty ? "pty" : stream]: Buffer.from(bytes).toString("base64") } } }),
  });
  send({ event: { end: endOf(process, await ended.promise.finally(stopListening)) } });
}

export const commands: Service = {
  streams: {
    async Start({ space, home }, request, stream) {
      const { process: config, pty, tag, stdin } = read(start, request);
      const process = await space.spawn(commandOf(config), {
        cwd: inSpace(config.cwd),
        env: { ...placeVariables(home, config.cwd), ...config.envs },
        timeout: stream.timeout,
        pty: pty?.size,
      });
      described.set(process, { config, tag });
      if (!stdin && !pty) void process.end();
      await follow(process, stream);
    },
    Connect: async (sandbox, request, stream) => follow(await find(sandbox, request), stream),
  },
  fed: {
    async StreamInput(sandbox, requests) {
      let process: SpaceProcess | undefined;
      for await (const request of requests) {
        const { start, data } = read(streamed, request);
        if (start) process = await find(sandbox, start);
        if (!process) throw refusal("The first message must name a process.");
        if (data) await process.write(bytesIn(data));
      }
      return {};
    },
  },
  methods: {
    async List({ space }) {
      const own = (await space.processes()).filter((each) => described.has(each));
      return { processes: own.map((each) => ({ pid: each.pid, ...described.get(each) })) };
    },
    async SendInput(sandbox, request) {
      await (await find(sandbox, request)).write(bytesIn(read(input, request)));
      return {};
    },
    async CloseStdin(sandbox, request) {
      await (await find(sandbox, request)).end();
      return {};
    },
    async SendSignal(sandbox, request) {
      const { signal } = read(signalled, request);
      await (await find(sandbox, request)).kill(signal === "SIGNAL_SIGKILL" ? "SIGKILL" : "SIGTERM");
      return {};
    },
    async Update(sandbox, request) {
      await (await find(sandbox, request)).resize(read(z.object({ pty }), request).pty.size);
      return {};
    },
  },
};
