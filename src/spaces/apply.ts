import { messageOf } from "../protocol/errors.ts";
import type { Operation, SpaceEvent } from "../protocol/operations.ts";
import type { ShellOptions } from "../protocol/options.ts";
import type { Run } from "../protocol/run.ts";
import type { Files } from "./files.ts";

type Action = Exclude<Operation, { type: "message" }>;
type Target = { files: Files; shell(command: string, options: ShellOptions): Promise<Run> };

const CHANGES_FILES = new Set(["createFile", "editFile", "deleteFile"]);

function failure(action: Action, error: string): SpaceEvent {
  if (action.type === "shell") return { type: "shell", success: false, exitCode: null, stdout: "", stderr: "", error };
  return { type: action.type, path: action.path, success: false, error };
}

async function perform(space: Target, action: Action): Promise<SpaceEvent> {
  if (action.type === "shell") {
    const { exitCode, stdout, stderr, error } = await space.shell(action.command, {
      timeout: action.timeout ?? undefined,
    });
    return { type: "shell", success: !error, exitCode, stdout, stderr, ...(error && { error: error.message }) };
  }
  const { path } = action;
  if (action.type === "readFile")
    return { type: "readFile", path, success: true, content: await space.files.read(path) };
  if (action.type === "createFile") await space.files.write(path, action.content);
  if (action.type === "editFile") await space.files.edit(path, action.edits);
  if (action.type === "deleteFile") await space.files.delete(path);
  return { type: action.type, path, success: true };
}

/** What follows a failed file change was written for files that are not there, so it is not run. */
export async function applyOperations(space: Target, operations: Operation[]): Promise<SpaceEvent[]> {
  const events: SpaceEvent[] = [];
  let skipped: string | undefined;
  for (const action of operations) {
    if (action.type === "message") continue;
    const event = skipped
      ? failure(action, skipped)
      : await perform(space, action).catch((error) => failure(action, messageOf(error)));
    events.push(event);
    if (CHANGES_FILES.has(event.type) && "path" in event && !event.success) {
      skipped ??= `This was not run, because an earlier ${event.type} of "${event.path}" failed.`;
    }
  }
  return events;
}
