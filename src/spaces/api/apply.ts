import type { History } from "../../gate/history/history.ts";
import type { Shield } from "../../gate/shield/shield.ts";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import type { Operation, SpaceEvent } from "../../protocol/operations.ts";
import type { ApplyOptions, ShellOptions } from "../../protocol/options.ts";
import type { Run } from "../../protocol/run.ts";
import type { Files } from "./files.ts";

export type Action = Exclude<Operation, { type: "message" }>;

export type Target = ApplyOptions & {
  files: Files;
  shell(command: string, options: ShellOptions): Promise<Run>;
  /** The types that `policy.operations` allows. */
  accepted: readonly Operation["type"][] | undefined;
  shield: Shield;
  history: History;
};

const CHANGES_FILES = new Set(["createFile", "editFile", "deleteFile"]);

export function failure(action: Action, error: string): SpaceEvent {
  if (action.type === "shell") return { type: "shell", success: false, exitCode: null, stdout: "", stderr: "", error };
  return { type: action.type, path: action.path, success: false, error };
}

function requireAccepted({ accepted }: Target, { type }: Operation): void {
  if (!accepted || accepted.includes(type)) return;
  const others = accepted.join(", ") || "none";
  throw new SpaceError("invalid_operations", `policy.operations does not allow ${type}. It allows: ${others}.`);
}

export function shellEvent({ id, status, exitCode, stdout, stderr, error, approvals }: Run): SpaceEvent {
  const event = { type: "shell", success: status === "completed", exitCode, stdout, stderr } as const;
  if (status === "waiting") return { ...event, error: "The command waits for approval.", id, approvals };
  return error ? { ...event, error: error.message } : event;
}

async function changeOrRead(files: Files, action: Exclude<Action, { type: "shell" }>): Promise<SpaceEvent> {
  const { path } = action;
  if (action.type === "readFile") return { type: "readFile", path, success: true, content: await files.read(path) };
  if (action.type === "createFile") await files.write(path, action.content);
  if (action.type === "editFile") await files.edit(path, action.edits);
  if (action.type === "deleteFile") await files.delete(path);
  return { type: action.type, path, success: true };
}

/** A model reads a secret's value as its placeholder, and would write that back in its place. */
async function keepSecrets({ files, shield }: Target, action: Exclude<Action, { type: "shell" }>): Promise<void> {
  const written = shield.secrets && JSON.stringify(action);
  const named = shield.secrets?.all.filter(({ placeholder }) => written?.includes(placeholder)) ?? [];
  const content = named.length > 0 ? await files.read(action.path).catch(() => "") : "";
  const held = named.find(({ value }) => content.includes(value.trim()));
  if (!held) return;
  const problem = `"${action.path}" holds the value of the secret ${held.name}, which is shown as a placeholder.`;
  throw new SpaceError("edit_failed", `${problem} Nothing was changed. Use editFile on the text around it.`);
}

async function perform(space: Target, action: Action, skipped: string | undefined): Promise<SpaceEvent> {
  const { files, shield, history } = space;
  let event: SpaceEvent;
  try {
    if (skipped) throw new Error(skipped);
    if (space.signal?.aborted) throw new Error("This was not run, because it was cancelled.");
    requireAccepted(space, action);
    if (action.type === "shell") {
      const run = await space.shell(action.command, { timeout: action.timeout ?? undefined, signal: space.signal });
      space.onRun?.(run);
      return shellEvent(run);
    }
    await keepSecrets(space, action);
    event = await changeOrRead(files, shield.toWorkspace(action));
  } catch (error) {
    event = failure(action, messageOf(error));
  }
  const tally = {};
  const hidden = { ...shield.textsToModel(event, tally), type: event.type } as SpaceEvent;
  history.recordTokens(event.type, tally);
  return hidden;
}

/** What follows was written for a state of the files that is not there, so it is not run. */
function reasonToSkip(event: SpaceEvent): string | undefined {
  if ("approvals" in event) return "This was not run, because an earlier command waits for approval.";
  if (!CHANGES_FILES.has(event.type) || !("path" in event) || event.success) return undefined;
  return `This was not run, because an earlier ${event.type} of "${event.path}" failed.`;
}

export async function applyOperations(space: Target, operations: Operation[]): Promise<SpaceEvent[]> {
  // A message has no event that could say it was refused.
  for (const operation of operations) if (operation.type === "message") requireAccepted(space, operation);
  const events: SpaceEvent[] = [];
  let skipped: string | undefined;
  for (const action of operations) {
    if (action.type === "message") continue;
    const event = await perform(space, action, skipped);
    events.push(event);
    skipped ??= reasonToSkip(event);
  }
  return events;
}
