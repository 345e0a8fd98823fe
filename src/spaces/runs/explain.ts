// Words a run's failure so that its reader, often a model, can fix the program from the message alone.

import type { Breach } from "../../backends/backend.ts";
import { nameOf, SIGNALS } from "../../protocol/linux.ts";
import type { Outcome, RunError } from "../../protocol/messages.ts";
import type { ResolvedLimits } from "../../protocol/options.ts";
import type { Ending } from "../guest/supervisor.ts";

export function limitError(breach: Breach | "disk", limits: ResolvedLimits): RunError {
  switch (breach) {
    case "memory":
      return {
        name: "MemoryLimitError",
        message: `The space ran out of memory: its limit is ${limits.memoryMb} MB. Work on less data at a time, or raise limits.memoryMb.`,
      };
    case "crowded":
    case "processes":
      return {
        name: "ProcessLimitError",
        message: `The space reached its limit of ${limits.processes} processes and threads. Start fewer at a time, or raise limits.processes.`,
      };
    case "files":
      return {
        name: "DiskLimitError",
        message: `The space has too much data or too many files for its disk limit of ${limits.diskMb} MB. Delete some, or raise limits.diskMb.`,
      };
    case "disk":
      return {
        name: "DiskLimitError",
        message: `The space's disk is full: its limit is ${limits.diskMb} MB. Delete files, or raise limits.diskMb.`,
      };
  }
}

const SYMPTOMS: [Breach | "disk", RegExp][] = [
  ["disk", /ENOSPC|No space left on device|EFBIG|File too large|File size limit exceeded/i],
  [
    "processes",
    /fork: (?:retry: )?Resource temporarily|Cannot fork|can't start new thread|EAGAIN.*spawn|spawn.*EAGAIN|(?:fork|_execute_child)[\s\S]{0,300}Errno 11/i,
  ],
  ["memory", /MemoryError|Out of memory|Cannot allocate memory/i],
];

/** Which limit a failed program's last words point to. */
function limitIn(text: string): Breach | "disk" | undefined {
  return SYMPTOMS.find(([, symptom]) => symptom.test(text.slice(-4000)))?.[0];
}

/** What a process's end means for its run. `subject` names the process. */
export function outcomeOf({ code, signal, lost, errno }: Ending, subject: string): Outcome {
  if (errno)
    return {
      exitCode: code,
      error: { name: "SpawnError", message: `${subject} could not start (spawn gave ${errno}).` },
    };
  if (!signal) return { exitCode: code };
  const name = nameOf(SIGNALS, signal) ?? `signal ${signal}`;
  const how = lost ? "with all of the space's processes, because their supervisor was killed or stopped" : `by ${name}`;
  return { exitCode: 128 + signal, error: { name: "KilledError", message: `${subject} was killed ${how}.` } };
}

export type Evidence = {
  outcome: Outcome;
  stop: RunError | undefined;
  breaches: Set<Breach>;
  stderr: string;
  limits: ResolvedLimits;
};

/** Nothing if the run succeeded. */
export function explainFailure({
  outcome: { error, exitCode },
  stop,
  breaches,
  stderr,
  limits,
}: Evidence): RunError | undefined {
  if (stop) return stop;
  if (!error && !exitCode) return undefined;
  const plain = error ?? { name: "ExitError", message: `The program exited with code ${exitCode}.` };
  const wasKilled = exitCode === 128 + SIGNALS.SIGKILL;
  if (wasKilled && breaches.has("memory")) return limitError("memory", limits);
  if (exitCode === 128 + SIGNALS.SIGXFSZ) return limitError("disk", limits);
  // Bun aborts when it cannot start a thread.
  if (error?.name === "KilledError" && breaches.has("crowded")) return limitError("crowded", limits);
  // A tool's failure is about the host's disk or memory, not the space's.
  const words = error?.name === "ToolError" ? "" : (error?.traceback ?? `${stderr}\n${plain.message}`);
  const limit = breaches.has("memory") ? "memory" : limitIn(words);
  return limit ? withNote(plain, limitError(limit, limits).message) : plain;
}

export function withNote(error: RunError, note: string): RunError {
  const sentence = /[.?!]$/.test(error.message) || error.message === "" ? error.message : `${error.message}.`;
  return { ...error, message: `${sentence} ${note}`.trim() };
}
