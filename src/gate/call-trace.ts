// The spans of tool calls. A call comes in on the guest's socket, where the active context is that of whoever happened
// to open it, so its parent is always named.

import type { CallArguments } from "../protocol/messages.ts";
import { decodeValue, encodeValue } from "../protocol/values.ts";
import { Activity, toolOpening } from "../telemetry/activity.ts";
import { inContext, NO_CONTEXT, wantsContent } from "../telemetry/api.ts";
import type { History } from "./history/history.ts";
import { asWritten } from "./history/history-shelves.ts";
import type { Shield } from "./shield/shield.ts";

type Redactors = { shield: Shield; history: History };
type Ending = {
  /** Nothing if there is no such tool. */
  tool: string | undefined;
  id: string | undefined;
  /** The arguments as the guest sent them. */
  json: string | undefined;
  /** What the code got. */
  result?: unknown;
  error?: { code: string; message: string };
};

/** The SDK's queue holds 2,048 spans by default. With more at once it would drop some, and the run's own comes last. */
const SPANS_A_MINUTE = { calls: 1000, failures: 100 };
const CONTENT_LENGTH = 2048;

/** What a run shares with those that it starts. */
export class CallTraces {
  readonly redactors: Redactors;
  /** The calls that wait for a decision. */
  readonly waiting = new Set<Activity>();
  /** How many have ended with no span. */
  untraced = 0;
  #left = SPANS_A_MINUTE;
  #renewAt = 0;

  constructor(redactors: Redactors) {
    this.redactors = redactors;
  }

  allows(kind: keyof typeof SPANS_A_MINUTE): boolean {
    const now = performance.now();
    if (now >= this.#renewAt) [this.#left, this.#renewAt] = [{ ...SPANS_A_MINUTE }, now + 60_000];
    return this.#left[kind]-- > 0;
  }

  /** A value as history would show it: the start of its JSON, with no secret or personal value. */
  show(read: () => unknown): string | undefined {
    const { shield, history } = this.redactors;
    try {
      const value = read();
      if (value === undefined) return undefined;
      const encoded = encodeValue(value);
      // Only the start of a long one is searched, unless it has bytes, which JSON would disguise.
      const isCut = encoded.json.length > CONTENT_LENGTH && !encoded.tagged;
      return history.cut(isCut ? encoded.json : encodeValue(shield.toModel(decodeValue(encoded))).json, CONTENT_LENGTH);
    } catch {
      return undefined; // It is malformed, and its call has failed for that.
    }
  }
}

/** Where a ledger's calls are traced. There is no `run` for those of a process that no run is known for. */
export type TracePlace = { calls: CallTraces; run?: Activity };

export class CallTrace {
  readonly #place: TracePlace;
  readonly #tool: string | undefined;
  readonly #startTime = Date.now();
  #activity: Activity | undefined;

  constructor(place: TracePlace, tool: string | undefined) {
    this.#place = place;
    this.#tool = tool;
    if (place.calls.allows("calls")) this.#activity = new Activity(toolOpening(tool), place.run ?? NO_CONTEXT);
  }

  within(work: () => void): void {
    const activity = this.#activity ?? this.#place.run;
    if (activity) activity.within(work);
    else inContext(NO_CONTEXT, work);
  }

  waitsFor(answer: Promise<{ approved: boolean }>): void {
    const [activity, { waiting }] = [this.#activity, this.#place.calls];
    if (!activity) return;
    waiting.add(activity);
    activity.span?.addEvent("agent_spaces.approval.asked");
    const note = ({ approved }: { approved: boolean }): void => {
      waiting.delete(activity);
      activity.span?.addEvent(`agent_spaces.approval.${approved ? "granted" : "denied"}`);
    };
    answer.then(note, () => waiting.delete(activity));
  }

  end({ tool = this.#tool, id, json, result, error }: Ending): void {
    const { calls, run } = this.#place;
    if (!this.#activity && error && calls.allows("failures"))
      this.#activity = new Activity({ ...toolOpening(tool), startTime: this.#startTime }, run ?? NO_CONTEXT);
    if (!this.#activity) return void calls.untraced++;
    // A source that had yet to load has named its tool by now.
    const { name, attributes } = toolOpening(tool, id);
    const isShown = this.#activity.span?.updateName(name).isRecording() && wantsContent();
    const message = isShown && error ? calls.redactors.shield.textsToModel(error).message : undefined;
    if (isShown) {
      attributes["gen_ai.tool.call.arguments"] = calls.show(() => json && argumentsOf(json));
      attributes["gen_ai.tool.call.result"] = calls.show(() => result);
    }
    this.#activity.end(attributes, error && { type: error.code, message });
  }
}

const argumentsOf = (json: string): unknown =>
  asWritten(decodeValue({ json, tagged: json.includes('"$type"') }) as CallArguments) ?? {};
