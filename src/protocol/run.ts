import type { Approval } from "./approvals.ts";
import type { RunError } from "./messages.ts";

export type { RunError };

/** An error as a program would print it. A bare exit code prints nothing. */
export function errorText({ name, message, traceback }: RunError): string {
  if (name === "ExitError" && /^The program exited with code \d+\.$/.test(message)) return "";
  const summary = `${name}: ${message}`;
  // The message may have advice that the traceback lacks.
  return `${(traceback?.includes(summary) ? [traceback] : [traceback, summary]).filter(Boolean).join("\n")}\n`;
}

export type ToolCallRecord = { tool: string; ok: boolean; duration: number };

/** One form of something that a run displayed. */
export type RunOutput = {
  mimeType: string;
  /** Text if `isTextType(mimeType)`, and base64 otherwise. */
  data: string;
  /** It is the same thing as the output before it, in another form: a table's HTML after its text. */
  isAlternative?: true;
  /** It shows the run's result. */
  isResult?: true;
};

/** SVG is text. */
export const isTextType = (mimeType: string): boolean => /^text\/|[/+](?:json|xml|javascript|yaml)$/.test(mimeType);

/** What came of one program or command. Durations are milliseconds. */
export type Run = {
  id: string;
  /** `"running"` only from `getRun`. */
  status: "running" | "completed" | "failed" | "timeout" | "cancelled" | "waiting" | "interrupted";
  /** 0 only when completed; null while waiting. */
  exitCode: number | null;
  /** `result` if this run assigned it, else what it returned, else its last expression. */
  result?: unknown;
  stdout: string;
  stderr: string;
  error?: RunError;
  /** Set when variables of earlier runs were lost during this run or since the last one. Files are kept. */
  variablesLost?: true;
  /** Set when it ran with no variables, because a run that waits for approval holds them. */
  ranFresh?: true;
  outputs: RunOutput[];
  calls: ToolCallRecord[];
  approvals: Approval[];
  duration: number;
};
