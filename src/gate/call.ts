// One call's place in its run's ledger, its answer, and its record in history.
import { abridge, messageOf, SpaceError } from "../protocol/errors.ts";
import type { CallEvent } from "../protocol/history.ts";
import type { CallFailure } from "../protocol/messages.ts";
import type { Skill } from "../protocol/skills.ts";
import { Sealed } from "../protocol/values.ts";
import type { Entry } from "../tools/entry.ts";
import { ToolFailure } from "../tools/source.ts";
import type { CallRequest, Gate } from "./call-tool.ts";
import { CallTrace } from "./call-trace.ts";
import type { OpenCall } from "./ledger.ts";

/** Answered exactly once. An error reaches the guest as its message alone, never with a host stack. */
export class Call {
  readonly gate: Gate;
  readonly request: CallRequest;
  readonly trace: CallTrace | undefined;
  /** Nothing if the run has no calls left. */
  #open: OpenCall | undefined;
  #entry: Entry | undefined;

  constructor(gate: Gate, request: CallRequest) {
    const { name, ledger } = request;
    this.gate = gate;
    this.request = request;
    this.trace = ledger.trace && new CallTrace(ledger.trace, gate.catalog.peek(name)?.name);
  }

  get open(): OpenCall {
    return this.#open as OpenCall;
  }

  /** False once it has been answered, as it is when its run is stopped. */
  get isOpen(): boolean {
    return this.request.ledger.has(this.open);
  }

  /** A step answers the call, and never rejects. */
  inTrace<Subject>(step: (subject: Subject) => Promise<void>, subject: Subject): void {
    if (this.trace) this.trace.within(() => step(subject));
    else void step(subject);
  }

  /** Throws if its run may make no more calls. */
  admit(): void {
    this.#open = this.request.ledger.admit(this.request.name, this.fail);
  }

  identify(entry: Entry): void {
    this.#entry = entry;
    this.open.record.tool = entry.name;
  }

  log(text: string): void {
    this.request.log(Sealed.open(this.#forCode(String(text))) as string);
  }

  succeed(entry: Entry, output: unknown): void {
    const { ledger } = this.request;
    const { record } = this.open;
    if (!ledger.close(this.open, true)) return;
    let sent: unknown;
    let bytes: number;
    try {
      sent = this.#forCode(output);
      bytes = this.request.resolve(sent);
    } catch (error) {
      record.ok = false;
      this.#refuse(
        new SpaceError("invalid_value", `${entry.name} ran, but its result cannot be sent. ${messageOf(error)}`),
      );
      return;
    }
    this.#record({ type: "call", tool: record.tool, ok: true, duration: record.duration, bytes }, sent);
    if (entry.isBuiltIn && entry.name === "load_skill")
      this.gate.history.recordSkill("load", (output as Skill).name, ledger.rootId);
    // A learned type shows keys, so it is learned from what the code got.
    entry.observe(sent instanceof Sealed ? output : sent);
  }

  readonly fail = (error: unknown): void => {
    if (!this.#open || this.request.ledger.close(this.#open, false)) this.#refuse(error);
  };

  #refuse(error: unknown): void {
    const { gate, request } = this;
    const code = error instanceof SpaceError ? error.code : "tool_failed";
    const { details, mayAbridge = error instanceof SpaceError } = error instanceof ToolFailure ? error : {};
    let message = "The call failed, and its error cannot be shown.";
    try {
      const whole = Sealed.open(this.#forCode(messageOf(error))) as string;
      message = mayAbridge ? abridge(whole) : whole;
      request.reject(code, { message, details: Sealed.open(this.#forCode(details)) as CallFailure["details"] });
    } catch {
      request.reject(code, { message }); // The rest cannot cross.
    }
    const { tool = request.name, duration = 0 } = this.#open?.record ?? {};
    // A call can be refused before its tool is looked up.
    const isKnown = (this.#entry ?? gate.catalog.peek(request.name)) !== undefined;
    const failure = { code, message: gate.history.cut(message, 1000) };
    this.#record({ type: "call", tool, ok: false, duration, error: failure, ...(!isKnown && { unknown: true }) });
  }

  #forCode(value: unknown): unknown {
    const { shield, history } = this.gate;
    if (shield.isIdle) return value;
    const tally = {};
    const seen = shield.toCode(value, this.#entry, tally);
    history.recordTokens(this.#entry?.name ?? "error", tally, this.request.ledger.rootId);
    return seen;
  }

  #record(event: CallEvent, result?: unknown): void {
    const { ledger, sent } = this.request;
    this.gate.history.record(event, ledger.rootId, sent.json);
    this.trace?.end({ tool: this.#entry?.name, id: this.#open?.id, json: sent.json, result, error: event.error });
  }
}
