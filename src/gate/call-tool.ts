// The one way from guest code to a tool: count the call, find the tool, restore what the code may not see, migrate
// and check the arguments, ask for approval, execute, hide what the code may not see, and record.
import type { Question, Verdict } from "../protocol/approvals.ts";
import { abridge, type ErrorCode, messageOf, SpaceError } from "../protocol/errors.ts";
import type { CallEvent } from "../protocol/history.ts";
import type { CallArguments, CallFailure } from "../protocol/messages.ts";
import type { Skill } from "../protocol/skills.ts";
import { copyValue, decodeValue, encodeValue, Sealed } from "../protocol/values.ts";
import type { CallingSpace } from "../tools/built-ins.ts";
import type { Catalog } from "../tools/catalog.ts";
import type { Entry } from "../tools/entry.ts";
import type { Authorship } from "../tools/migration.ts";
import { ToolFailure } from "../tools/source.ts";
import type { Tool, ToolContext } from "../tools/tool.ts";
import type { ToolTest } from "../tools/tool-rules.ts";
import type { Approvals, Restored } from "./approvals.ts";
import { CallTrace } from "./call-trace.ts";
import type { History } from "./history.ts";
import { asWritten } from "./history-shelves.ts";
import type { Journal } from "./journal.ts";
import type { Ledger, OpenCall } from "./ledger.ts";
import type { Shield } from "./shield.ts";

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

const has = (value: unknown, key: PropertyKey): boolean =>
  typeof value === "object" && value !== null && typeof Reflect.get(value, key) === "function";

/** An AI SDK tool may yield interim results; the last is its answer. */
async function finalValue(output: unknown): Promise<unknown> {
  let value = await output;
  if (has(value, Symbol.asyncIterator) && has(value, "next")) for await (value of value as AsyncIterable<unknown>);
  return value;
}

/** Answered exactly once. An error reaches the guest as its message alone, never with a host stack. */
class Call {
  readonly #gate: Gate;
  readonly #request: CallRequest;
  /** Nothing if the run has no calls left. */
  #open: OpenCall | undefined;
  #entry!: Entry;
  #input: unknown;
  #migrated: CallArguments | undefined;
  #trace: CallTrace | undefined;

  constructor(gate: Gate, request: CallRequest) {
    this.#gate = gate;
    this.#request = request;
  }

  start(): void {
    const { name, ledger } = this.#request;
    this.#trace = ledger.trace && new CallTrace(ledger.trace, this.#gate.catalog.peek(name)?.name);
    if (this.#trace) this.#trace.within(() => this.#admit());
    else this.#admit();
  }

  // No step waits unless it has to: promises would be a third of the time that a quick call takes.
  #admit(): void {
    const { catalog } = this.#gate;
    const { name, ledger } = this.#request;
    try {
      this.#open = ledger.admit(name, this.#fail);
      const entry = catalog.find(name);
      if (entry) this.#check(entry);
      else this.#after(catalog.findLoading(name), (loaded) => this.#check(loaded));
    } catch (error) {
      this.#fail(error);
    }
  }

  #check(entry: Entry): void {
    this.#entry = entry;
    (this.#open as OpenCall).record.tool = entry.name;
    const args = this.#gate.shield.toTool(entry, this.#request.readArguments());
    const authorship = entry.tool.migrate && this.#request.authorship(entry);
    if (authorship) this.#after(this.#migrate(args, authorship), (migrated) => this.#read(migrated));
    else this.#read(args);
  }

  async #migrate(args: CallArguments, authorship: Authorship): Promise<CallArguments> {
    const { presentArguments } = await import("../tools/migration.ts");
    this.#migrated = await presentArguments(this.#entry, args, authorship);
    return this.#migrated;
  }

  #read(args: CallArguments): void {
    const input = this.#entry.read(args, this.#request.sent.size > LARGE_ARGUMENTS);
    if (input instanceof Promise) this.#after(input, (checked) => this.#permit(checked));
    else this.#permit(input);
  }

  #permit(input: unknown): void {
    this.#input = input;
    const rule =
      this.#request.restored !== undefined || this.#gate.asks?.(this.#entry) || this.#entry.tool.needsApproval;
    // After a wait, it may go on in another trace.
    if (rule)
      this.#after(this.#approve(rule), () =>
        this.#trace ? this.#trace.within(() => this.#execute()) : this.#execute(),
      );
    else this.#execute();
  }

  async #approve(rule: NonNullable<Tool<unknown>["needsApproval"]>): Promise<void> {
    const isNeeded = async (): Promise<unknown> => typeof rule !== "function" || rule(this.#input, this.#context());
    const { approved, reason } = await isNeeded().then(
      (needed): Verdict | Promise<Verdict> => (needed ? this.#ask() : { approved: true }),
      (error) => ({ approved: false, reason: `Its needsApproval failed: ${messageOf(error)}` }),
    );
    if (approved) return;
    const message = `The call to ${this.#entry.identifier} was denied, and did not run.`;
    throw new SpaceError("call_denied", reason ? `${message} ${reason}` : message);
  }

  async #ask(question?: Question, signal?: AbortSignal): Promise<Verdict> {
    const { approvals, shield } = this.#gate;
    const { ledger, patience, setAside, restored, onApproval } = this.#request;
    const [input, shown] = shield.toUser([this.#inputAsData(), copyValue(question ?? null) ?? undefined]) as [
      unknown,
      Question | undefined,
    ];
    const asked = performance.now();
    const answer = approvals.ask({
      ledger,
      patience,
      signal,
      tool: this.#entry.name,
      input,
      question: shown,
      ...(!question && { restored, onApproval }),
    });
    setAside();
    this.#trace?.waitsFor(answer);
    const verdict = await answer;
    // If the store still said that it waits, it could be approved and run again after a crash.
    await ledger.root.journal?.changed();
    (this.#open as OpenCall).started += performance.now() - asked;
    return verdict;
  }

  /** A schema may have made something that has no form as data, and then the arguments show more. */
  #inputAsData(): unknown {
    try {
      return decodeValue(encodeValue(this.#input ?? null, true));
    } catch {
      return asWritten(this.#migrated ?? this.#gate.shield.toTool(this.#entry, this.#request.readArguments()));
    }
  }

  #context(): ToolContext {
    const { ledger, log } = this.#request;
    return {
      abortSignal: ledger.signal,
      toolCallId: (this.#open as OpenCall).id,
      messages: [],
      metadata: this.#gate.metadata,
      log: (text) => void log(Sealed.open(this.#forCode(String(text))) as string),
      ask: (question, signal) => this.#ask(question, signal),
    };
  }

  #execute(): void {
    const entry = this.#entry;
    try {
      this.#gate.requireOwned?.();
      const output = entry.isBuiltIn
        ? entry.tool.execute(this.#input as never, this.#context(), this.#request.space())
        : (entry.tool as Tool<unknown>).execute(this.#input, this.#context());
      if (!has(output, "then") && !has(output, Symbol.asyncIterator)) this.#succeed(output);
      else
        finalValue(output).then(
          (value) => this.#succeed(value),
          (error) => this.#toolFailed(error),
        );
    } catch (error) {
      this.#toolFailed(error);
    }
  }

  #succeed(output: unknown): void {
    const open = this.#open as OpenCall;
    if (!this.#request.ledger.close(open, true)) return;
    let sent: unknown;
    let bytes: number;
    try {
      sent = this.#forCode(output);
      bytes = this.#request.resolve(sent);
    } catch (error) {
      open.record.ok = false;
      this.#refuse(
        new SpaceError("invalid_value", `${this.#entry.name} ran, but its result cannot be sent. ${messageOf(error)}`),
      );
      return;
    }
    this.#record({ type: "call", tool: open.record.tool, ok: true, duration: open.record.duration, bytes }, sent);
    if (this.#entry.isBuiltIn && this.#entry.name === "load_skill")
      this.#gate.history.recordSkill("load", (output as Skill).name, this.#request.ledger.rootId);
    // A learned type shows keys, so it is learned from what the code got.
    this.#entry.observe(sent instanceof Sealed ? output : sent);
  }

  #toolFailed(error: unknown): void {
    const isDown = error instanceof SpaceError && error.code === "source_unavailable";
    const namespace = isDown ? this.#gate.catalog.namespaceOf(this.#entry.name) : undefined;
    if (namespace) this.#fail(namespace.unavailable(messageOf(error)));
    else this.#fail(this.#entry.isBuiltIn || error instanceof ToolFailure ? error : messageOf(error));
  }

  /** Takes the next step once a value is there, unless the call has been aborted meanwhile. */
  #after<Value>(waiting: Promise<Value>, next: (value: Value) => void): void {
    const { signal } = this.#request.ledger;
    waiting.then((value) => signal.aborted || next(value)).catch(this.#fail);
  }

  readonly #fail = (error: unknown): void => {
    if (!this.#open || this.#request.ledger.close(this.#open, false)) this.#refuse(error);
  };

  #refuse(error: unknown): void {
    const code = error instanceof SpaceError ? error.code : "tool_failed";
    const { details, mayAbridge = error instanceof SpaceError } = error instanceof ToolFailure ? error : {};
    const whole = Sealed.open(this.#forCode(messageOf(error))) as string;
    const message = mayAbridge ? abridge(whole) : whole;
    try {
      this.#request.reject(code, { message, details: Sealed.open(this.#forCode(details)) as CallFailure["details"] });
    } catch {
      this.#request.reject(code, { message }); // The details cannot cross.
    }
    const { history } = this.#gate;
    const { tool = this.#request.name, duration = 0 } = this.#open?.record ?? {};
    const failure = { code, message: history.cut(message, 1000) };
    this.#record({
      type: "call",
      tool,
      ok: false,
      duration,
      error: failure,
      ...(!this.#isKnown() && { unknown: true }),
    });
  }

  /** A call can be refused before its tool is looked up. */
  #isKnown(): boolean {
    return (this.#entry ?? this.#gate.catalog.peek(this.#request.name)) !== undefined;
  }

  #forCode(value: unknown): unknown {
    const { shield, history } = this.#gate;
    if (shield.isIdle) return value;
    const tally = {};
    const seen = shield.toCode(value, this.#entry, tally);
    history.recordTokens(this.#entry?.name ?? "error", tally, this.#request.ledger.rootId);
    return seen;
  }

  #record(event: CallEvent, result?: unknown): void {
    const { ledger, sent } = this.#request;
    this.#gate.history.record(event, ledger.rootId, sent.json);
    this.#trace?.end({ tool: this.#entry?.name, id: this.#open?.id, json: sent.json, result, error: event.error });
  }
}

/** No tool runs while the store says that its run waits, since a replay would not know of it. */
function startOnceSaved(gate: Gate, request: CallRequest, journal: Journal): void {
  const start = (): void => new Call(gate, request).start();
  const saving = journal.changed();
  if (saving) saving.then(start, (error) => request.reject("call_refused", { message: messageOf(error) }));
  else start();
}

export function callTool(gate: Gate, request: CallRequest): void {
  const { journal, replay } = request.ledger.root;
  // `execute_code` only runs more code, whose own calls are recorded.
  if (!journal || (request.name === "execute_code" && gate.catalog.isBuiltIn(request.name)))
    new Call(gate, request).start();
  else if (!replay || replay.hasCaughtUp) startOnceSaved(gate, journal.follow(request), journal);
  else replay.take(request, (followed) => startOnceSaved(gate, followed, journal));
}
