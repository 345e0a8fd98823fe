import { posix } from "node:path";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import { RUN_VARIABLE, WORKSPACE } from "../../protocol/layout.ts";
import type { Outcome } from "../../protocol/messages.ts";
import type { SpawnOptions } from "../../protocol/options.ts";
import type { Run } from "../../protocol/run.ts";
import { programEnv } from "../guest/environment.ts";
import type { Guest } from "../guest/guest.ts";
import { GuestProcess, type Supervisor } from "../guest/supervisor.ts";
import type { ActiveRun } from "./active-run.ts";
import { outcomeOf } from "./explain.ts";
import { settle, watchUnlessWaiting } from "./settle.ts";

/** Takes over the input of a process that is starting, and its output until it resolves. */
export type OnSpawn = (parts: {
  run: ActiveRun;
  supervisor: Supervisor;
  process: GuestProcess;
  folder: string;
}) => Promise<void>;

export type ShellJob = { run: ActiveRun; guest: Guest; command: string; onSpawn?: OnSpawn } & Pick<
  SpawnOptions,
  "cwd" | "env" | "stdin" | "pty"
>;

const MAX_COMMAND_BYTES = 1024 * 1024;

export function checkCommand(command: string): void {
  if (typeof command !== "string")
    throw new SpaceError("invalid_options", `A command must be a string, not ${typeof command}.`);
  if (command.includes("\0"))
    throw new SpaceError("invalid_options", "A command cannot hold a NUL character. Pass binary data as stdin.");
  if (Buffer.byteLength(command) > MAX_COMMAND_BYTES) {
    throw new SpaceError("invalid_options", "A command may take at most 1 MiB. Write it to a file and run that.");
  }
}

/** One argument may take only 128 KiB, so a longer command goes in pieces for bash to join. */
function bashArguments(command: string): string[] {
  if (command.length <= 32_000) return ["/bin/bash", "-c", command];
  return ["/bin/bash", "-c", 'IFS=; eval "set --; unset IFS; $*"', "bash", ...(command.match(/.{1,32000}/gsu) ?? [])];
}

async function execute(job: ShellJob): Promise<Outcome | undefined> {
  const { run, guest, command, cwd = ".", env = {}, stdin, pty, onSpawn } = job;
  const folder = posix.resolve(WORKSPACE, cwd);
  const supervisor = await run.unlessStopped(guest.supervisor());
  if (!supervisor || run.stop) return undefined;
  const process = new GuestProcess();
  process.onOutput = run.write;
  supervisor.spawn(process, {
    argv: bashArguments(command),
    cwd: folder,
    env: { ...(pty && { TERM: "xterm-256color" }), ...programEnv(guest.plan.env, env), [RUN_VARIABLE]: run.id },
    stdin,
    ...(onSpawn && { keepsInput: true }),
    ...(pty && { pty }),
  });
  run.onHold((isWaiting) => supervisor.pause(process, run.id, isWaiting));
  if (onSpawn) await onSpawn({ run, supervisor, process, folder });
  const ending = await run.unlessStopped(process.ended);
  if (ending?.errno && /ENOENT|ENOTDIR|EACCES/.test(ending.errno)) {
    return {
      exitCode: ending.code,
      error: {
        name: "SpawnError",
        message: `The cwd "${cwd}" is not a folder that the space can enter. Create it first.`,
      },
    };
  }
  const outcome = ending && outcomeOf(ending, "The command");
  await settle({ run, guest, supervisor, process, outcome });
  if (run.stop) {
    await supervisor.kill(process, run.id);
    await supervisor.confirmEnd(process);
  }
  return outcome;
}

export async function runShell(job: ShellJob): Promise<Run> {
  const { run, guest } = job;
  // A spawned process starts the watch, and leaves it to slow down.
  if (run.isSpawned) guest.sandbox.watch()();
  const unwatch = run.isSpawned ? undefined : watchUnlessWaiting(run, guest);
  try {
    run.begin();
    return run.finish(
      await execute(job).catch((error) => ({ error: { name: "SpaceError", message: messageOf(error) } })),
    );
  } finally {
    unwatch?.();
  }
}
