import { messageOf } from "./errors.ts";
import type { Stream } from "./messages.ts";
import type { ProcessListeners } from "./options.ts";
import type { RunError } from "./run.ts";

/** Gives a piece of a process's output to each listener, even after one has thrown. */
export function tellListeners(
  listeners: Iterable<ProcessListeners>,
  { stream, text, bytes }: { stream: Stream; text: string; bytes: Uint8Array | undefined },
  onFault: (error: RunError) => void,
): void {
  for (const { onData, onStdout, onStderr } of listeners) {
    try {
      if (bytes) onData?.(bytes, stream);
      if (text) (stream === "stdout" ? onStdout : onStderr)?.(text);
    } catch (thrown) {
      onFault({ name: "ListenerError", message: `A listener threw: ${messageOf(thrown)}` });
    }
  }
}
