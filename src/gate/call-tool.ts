// The one way from guest code to a tool. `check` and `execute` are its steps, and call.ts answers and records it.

import type { ErrorCode } from "../protocol/errors.ts";
import { messageOf, SpaceError } from "../protocol/errors.ts";
import type { CallArguments, CallFailure } from "../protocol/messages.ts";
import type { CallingSpace } from "../tools/built-ins.ts";
import type { Catalog } from "../tools/catalog.ts";
import type { Entry } from "../tools/entry.ts";
import type { Authorship } from "../tools/migration.ts";
import { ToolFailure } from "../tools/source.ts";
import type { Tool, ToolContext } from "../tools/tool.ts";
import type { ToolTest } from "../tools/tool-rules.ts";
import type { Approvals, Restored } from "./approvals/approvals.ts";
import { Call } from "./call.ts";
import { approve, type Checked, contextOf } from "./call-approval.ts";
import type { History } from "./history/history.ts";
import type { Ledger } from "./ledger.ts";
import type { Journal } from "./replay/journal.ts";
import type { Shield } from "./shield/shield.ts";

/** What one space's calls are judged by. */
export type Gate = {
  catalog: Catalog;
  metadata: ToolContext["metadata"];
  /** Whether `policy.tools.ask` names a tool. */
  asks: ToolTest | undefined;
  /** Whether any call might wait for approval. */
  mayAsk(): boolean;
  approvals: Approvals;
  shield: Shield;
  history: History;
  /** Throws if the space may have passed to another replica. */
  requireOwned?(): void;
};

export type CallRequest = {
  name: string;
  ledger: Ledger;
  /** The arguments as they came, and the bytes that they take. */
  sent: { size: number; json: string | undefined };
  /** How far apart the caller's concurrent calls may arrive. */
  patience: number;
  /** Parses the arguments. Throws if they are malformed. */
  readArguments(): CallArguments;
  log(text: string): void;
  /** For a built-in tool. */
  space(): CallingSpace;
  /** The approval that it waited for before a replay. It is asked whatever the rules now say. */
  restored?: Restored;
  onApproval?(id: string): void;
  /** The older versions of a tool that the call may have been written against. */
  authorship(entry: Entry): Authorship | undefined;
  /** The call may wait for days, and must not hold up others meanwhile. */
  setAside(): void;
  /** Gives the bytes that the value took. Throws, with nothing sent, if it cannot cross. */
  resolve(value: unknown): number;
  reject(code: ErrorCode, failure: CallFailure): void;
};

const LARGE_ARGUMENTS = 16 * 1024;

export function callTool(gate: Gate, request: CallRequest): void {
  const { journal, replay } = request.ledger.root;
  // `execute_code` only runs more code, whose own calls are recorded.
  if (!journal || (request.name === "execute_code" && gate.catalog.isBuiltIn(request.name))) start(gate, request);
  else if (!replay || replay.hasCaughtUp) startOnceSaved(gate, journal.follow(request), journal);
  else replay.take(request, (followed) => startOnceSaved(gate, followed, journal));
}

/** No tool runs while the store says that its run waits, since a replay would not know of it. */
function startOnceSaved(gate: Gate, request: CallRequest, journal: Journal): void {
  const saving = journal.changed();
  const refuse = (error: unknown): void => request.reject("call_refused", { message: messageOf(error) });
  if (saving) saving.then(() => start(gate, request), refuse);
  else start(gate, request);
}

function start(gate: Gate, request: CallRequest): void {
  const call = new Call(gate, request);
  call.inTrace(check, call);
}

// No step waits unless it has to: each wait would add a tenth to a quick call.
async function check(call: Call): Promise<void> {
  const { gate, request } = call;
  try {
    call.admit();
    const entry = gate.catalog.find(request.name) ?? (await gate.catalog.findLoading(request.name));
    call.identify(entry);

    let args = gate.shield.toTool(entry, request.readArguments());
    const authorship = entry.tool.migrate && request.authorship(entry);
    if (authorship) args = await (await import("../tools/migration.ts")).presentArguments(entry, args, authorship);
    const input = entry.read(args, request.sent.size > LARGE_ARGUMENTS);
    const checked: Checked = { call, entry, args, input: input instanceof Promise ? await input : input };

    const rule = request.restored !== undefined || gate.asks?.(entry) || entry.tool.needsApproval;
    if (rule && call.isOpen) await approve(checked, rule);
    // After a wait, its run may have been stopped, or go on in another trace.
    if (call.isOpen) call.inTrace(execute, checked);
  } catch (error) {
    call.fail(error);
  }
}

async function execute(checked: Checked): Promise<void> {
  const { call, entry, input } = checked;
  try {
    call.gate.requireOwned?.();
    let output = entry.isBuiltIn
      ? entry.tool.execute(input as never, contextOf(checked), call.request.space())
      : (entry.tool as Tool<unknown>).execute(input, contextOf(checked));
    if (has(output, "then")) output = await output;
    // An AI SDK tool may yield interim results; the last is its answer.
    if (has(output, Symbol.asyncIterator) && has(output, "next"))
      for await (output of output as AsyncIterable<unknown>);
    call.succeed(entry, output);
  } catch (error) {
    call.fail(toolFailure(call.gate.catalog, entry, error));
  }
}

const has = (value: unknown, key: PropertyKey): boolean =>
  typeof value === "object" && value !== null && typeof Reflect.get(value, key) === "function";

/** What a user's tool throws cannot pass for one of the gate's own errors. */
function toolFailure(catalog: Catalog, entry: Entry, error: unknown): unknown {
  const isDown = error instanceof SpaceError && error.code === "source_unavailable";
  const namespace = isDown ? catalog.namespaceOf(entry.name) : undefined;
  if (namespace) return namespace.unavailable(messageOf(error));
  return entry.isBuiltIn || error instanceof ToolFailure ? error : messageOf(error);
}
