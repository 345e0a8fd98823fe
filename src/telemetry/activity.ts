// Something that takes time, as a span. A span is exported only when it ends, and an approval may take days, so one
// that waits ends there. It goes on as a new span that links to the old.
import { NAME, VERSION } from "../package-files.ts";
import { type Attributes, activeContext, type Context, inContext, SPAN_KEY, type Span, sdk } from "./api.ts";

/** `type` names a kind of failure, and quotes nothing. */
export type Failure = { type: string; message?: string };
export type Opening = { name: string; attributes: Attributes; isClient?: boolean; startTime?: number };

export const STATUS = "agent_spaces.status";
const ACTIVITY_KEY = Symbol("activity");
// The API's SpanKind and SpanStatusCode.
const [INTERNAL, CLIENT, ERROR] = [0, 2, 2];

export const isTracing = (): boolean => sdk()?.trace !== undefined;

export class Activity {
  readonly #opening: Opening;
  #parent: Activity | Context;
  #span: Span | undefined;
  #context!: Context;
  #state: "open" | "paused" | "over" = "paused";

  /** The innermost one that the calling code runs within. */
  static get active(): Activity | undefined {
    return activeContext().getValue(ACTIVITY_KEY) as Activity | undefined;
  }

  constructor(opening: Opening, parent: Activity | Context = activeContext()) {
    this.#opening = opening;
    this.#parent = parent;
    this.resume();
  }

  /** To ask for it ends a pause. */
  get span(): Span | undefined {
    this.resume();
    return this.#state === "open" ? this.#span : undefined;
  }

  /** Spans that the work starts are its children. */
  within<Value>(work: () => Value): Value {
    this.resume();
    return inContext(this.#context, work);
  }

  /** What it is part of waits with it. After a pause `forGood`, another process goes on with it. */
  pause(forGood = false): void {
    if (this.#state === "open") this.#span?.setAttribute(STATUS, "waiting").end();
    if (this.#state !== "over") this.#state = forGood ? "over" : "paused";
    if (this.#parent instanceof Activity) this.#parent.pause(forGood);
  }

  resume(parent: Activity | Context = this.#parent): void {
    if (this.#state !== "paused") return;
    if (parent instanceof Activity) parent.resume();
    const outer = parent instanceof Activity ? parent.#context : parent;
    const { name, attributes, isClient, startTime } = this.#opening;
    const links = this.#span && [{ context: this.#span.spanContext() }];
    const options = { attributes, links, startTime, kind: isClient ? CLIENT : INTERNAL };
    this.#span = sdk()?.trace?.getTracer(NAME, VERSION).startSpan(name, options, outer);
    this.#context = outer.setValue(SPAN_KEY, this.#span).setValue(ACTIVITY_KEY, this);
    this.#parent = parent;
    this.#state = "open";
  }

  end(attributes: Attributes, failure?: Failure): void {
    const { span } = this;
    this.#state = "over";
    if (failure) span?.setAttribute("error.type", failure.type).setStatus({ code: ERROR, message: failure.message });
    span?.setAttributes(attributes).end();
  }
}

/** `name` is nothing for a tool that does not exist, since its caller could have written anything there. */
export const toolOpening = (name: string | undefined, callId?: string): Opening => ({
  name: name ? `execute_tool ${name}` : "execute_tool",
  attributes: {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": name ?? "_OTHER",
    "gen_ai.tool.type": "function",
    "gen_ai.tool.call.id": callId,
  },
});
