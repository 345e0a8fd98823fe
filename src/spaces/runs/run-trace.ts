// The span of a run. The GenAI conventions have none for that, so its attributes are our own.
import type { Gate } from "../../gate/call-tool.ts";
import { CallTraces, type TracePlace } from "../../gate/call-trace.ts";
import { errorClass } from "../../protocol/error-class.ts";
import type { Run } from "../../protocol/run.ts";
import { Activity, STATUS } from "../../telemetry/activity.ts";
import { activeContext, wantsContent } from "../../telemetry/api.ts";

type Facts = { spaceId: string; runId: string; language: string; code: string; isReplay: boolean };

export class RunTrace implements TracePlace {
  readonly calls: CallTraces;
  readonly run: Activity;
  readonly #gate: Gate;
  readonly #code: string;
  readonly #isNested: boolean;

  /** `outer` is the place of the run whose `execute_code` started this one. */
  constructor(gate: Gate, { spaceId, runId, language, code, isReplay }: Facts, outer: TracePlace | undefined) {
    const attributes = {
      "agent_spaces.space.id": spaceId,
      "agent_spaces.run.id": runId,
      "agent_spaces.run.language": language,
      "agent_spaces.run.replayed": isReplay || undefined,
    };
    this.calls = outer?.calls ?? new CallTraces(gate);
    this.run = new Activity({ name: `run ${language}`, attributes }, outer && (Activity.active ?? outer.run));
    this.#gate = gate;
    this.#code = code;
    this.#isNested = outer !== undefined;
  }

  /** Its caller has been told that it waits. */
  pause(forGood = false): void {
    for (const call of this.calls.waiting) call.pause(forGood);
    this.run.pause(forGood);
  }

  /** It goes on in the trace of whoever resumes it. */
  resume(): void {
    this.run.resume(activeContext());
  }

  /** With nothing, a fault of the host has ended it. */
  end(run: Run | undefined): void {
    const { shield, history } = this.#gate;
    const { status = "failed", exitCode, calls, error: raw } = run ?? {};
    const isShown = this.run.span?.isRecording() && wantsContent();
    // A nested run's error has not passed the shield.
    const error =
      raw && shield.textsToModel({ name: raw.name, message: isShown ? history.cut(raw.message, 1000) : "" });
    const type = status === "failed" ? (errorClass(error?.name) ?? "_OTHER") : status;
    const attributes = {
      [STATUS]: status,
      "agent_spaces.run.exit_code": exitCode ?? undefined,
      "agent_spaces.run.calls": calls?.length,
      "agent_spaces.run.untraced_calls": (!this.#isNested && this.calls.untraced) || undefined,
      "agent_spaces.run.code": isShown ? history.codeOf(this.#code) : undefined,
      "agent_spaces.run.result": isShown ? this.calls.show(() => run?.result) : undefined,
    };
    this.run.end(attributes, status === "completed" ? undefined : { type, message: error?.message || undefined });
  }
}
