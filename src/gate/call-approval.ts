// Where a call stops for a decision: before its tool runs, or when the tool itself asks.
import type { Question, Verdict } from "../protocol/approvals.ts";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import type { CallArguments } from "../protocol/messages.ts";
import { copyValue } from "../protocol/values.ts";
import type { Entry } from "../tools/entry.ts";
import type { Tool, ToolContext } from "../tools/tool.ts";
import type { Call } from "./call.ts";
import { asWritten } from "./history/history-shelves.ts";

/** A call whose `args` the tool's schema has accepted, and made its `input`. */
export type Checked = { call: Call; entry: Entry; args: CallArguments; input: unknown };

export function contextOf(checked: Checked): ToolContext {
  const { call } = checked;
  return {
    abortSignal: call.request.ledger.signal,
    toolCallId: call.open.id,
    messages: [],
    metadata: call.gate.metadata,
    log: (text) => call.log(text),
    ask: (question, signal) => ask(checked, question, signal),
  };
}

/** Rejects if the call is denied. */
export async function approve(checked: Checked, rule: NonNullable<Tool<unknown>["needsApproval"]>): Promise<void> {
  const isNeeded = async (): Promise<unknown> => typeof rule !== "function" || rule(checked.input, contextOf(checked));
  const { approved, reason } = await isNeeded().then(
    (needed): Verdict | Promise<Verdict> => (needed ? ask(checked) : { approved: true }),
    (error) => ({ approved: false, reason: `Its needsApproval failed: ${messageOf(error)}` }),
  );
  if (approved) return;
  const message = `The call to ${checked.entry.identifier} was denied, and did not run.`;
  throw new SpaceError("call_denied", reason ? `${message} ${reason}` : message);
}

async function ask(checked: Checked, question?: Question, signal?: AbortSignal): Promise<Verdict> {
  const { call, entry } = checked;
  const { approvals, shield } = call.gate;
  const { ledger, patience, setAside, restored, onApproval } = call.request;
  const asked = performance.now();
  const answer = approvals.ask({
    ledger,
    patience,
    signal,
    tool: entry.name,
    input: shield.toUser(inputAsData(checked)),
    question: question ? (shield.toUser(copyValue(question)) as Question) : undefined,
    ...(!question && { restored, onApproval }),
  });
  setAside();
  call.trace?.waitsFor(answer);
  const verdict = await answer;
  // If the store still said that it waits, it could be approved and run again after a crash.
  await ledger.root.journal?.changed();
  call.open.started += performance.now() - asked;
  return verdict;
}

/** A schema may have made something that has no form as data, and then the arguments show more. */
function inputAsData({ input, args }: Checked): unknown {
  try {
    return copyValue(input ?? null, true);
  } catch {
    return asWritten(args);
  }
}
