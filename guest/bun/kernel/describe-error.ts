import { messageOf } from "../../../src/protocol/errors.ts";
import { GUEST_ROOT, RUNTIME } from "../../../src/protocol/layout.ts";
import type { RunError } from "../../../src/protocol/messages.ts";
import { ToolError } from "../tools/client.ts";

const MAX_TEXT = 20_000;

/** Where Bun's transpiler found a fault; it has no stack. */
function buildPlace(thrown: object): string[] {
  const { position } = thrown as { position?: { file: string; line: number } };
  return position?.file ? [`    at ${position.file}:${position.line}`] : [];
}

/** `file` is the name under which this run's code was loaded. */
export function describeError(thrown: unknown, file: string): RunError {
  const cause = thrown instanceof AggregateError && thrown.errors[0]?.position ? thrown.errors[0] : thrown;
  const text = messageOf(cause).slice(0, MAX_TEXT);
  if (typeof cause !== "object" || cause === null) return { name: "Error", message: text };
  const name =
    cause.name === "BuildMessage"
      ? "SyntaxError"
      : cause.name === "ResolveMessage"
        ? "ImportError"
        : String(cause.name ?? "Error");
  const message = cause instanceof ToolError && cause.code === "tool_failed" ? `${cause.tool} failed: ${text}` : text;

  const frames = [...buildPlace(cause), ...String(cause.stack ?? "").split("\n")]
    .filter(
      (frame) => /^\s+at .*:\d+/.test(frame) && !frame.includes(GUEST_ROOT) && !/[( ](?:native|unknown):/.test(frame),
    )
    .map((frame) =>
      frame
        .replace(`${RUNTIME}_`, "")
        .replace(file, "<code>")
        .replace(/run:\d+\.cts/, "<earlier code>"),
    )
    // The rewrite keeps lines, not columns.
    .map((frame) => frame.replace(/(code>:\d+):\d+/, "$1").replace(/<anonymous> \((.*)\)/, "$1"));
  const line = Number(/<code>:(\d+)/.exec(frames.join("\n"))?.[1]) || undefined;
  const causedBy = cause.cause === undefined ? [] : [`Caused by: ${messageOf(cause.cause).slice(0, MAX_TEXT)}`];
  return { name, message, line, traceback: [`${name}: ${message}`, ...frames, ...causedBy].join("\n") };
}
