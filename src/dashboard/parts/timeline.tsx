// A run's calls, requests and decisions along its time.
import { useState } from "preact/hooks";
import type { HistoryEvent } from "../../protocol/history.ts";
import type { Run } from "../../protocol/run.ts";
import { type Paged, pathOf } from "../api.ts";
import { asJson, duration, plural, size } from "../format.ts";
import { LIVE, usePages } from "../hooks.ts";
import { Code } from "./code.tsx";
import { Card, Loaded, Pager } from "./layout.tsx";
import { label } from "./text.tsx";

type Step = { id: number; name: string; start: number; end: number; tone: string; outcome: string; detail: unknown };

/** An event is recorded when it ends. */
function stepsOf(event: HistoryEvent): Step[] {
  const { id, time, type: _, runId: __, ...detail } = event;
  const step = (name: string, ok: boolean, outcome: string, took = 0): Step[] => [
    { id, name, start: time - took, end: time, tone: ok ? "" : "bad", outcome, detail },
  ];
  if (event.type === "call") {
    const { tool, ok, input, error, bytes } = event;
    const [call] = step(tool, ok, `${ok ? "" : "failed · "}${duration(event.duration)}`, event.duration);
    return [{ ...(call as Step), detail: { input, error, result: bytes === undefined ? undefined : size(bytes) } }];
  }
  if (event.type === "decision") return step(event.tool, event.approved, event.approved ? "approved" : "denied");
  if (event.type !== "request") return [];
  return step(`${event.method} ${event.host}`, event.allowed, event.allowed ? `${event.status ?? "sent"}` : "refused");
}

function Row({ step, from, span }: { step: Step; from: number; span: number }) {
  const [isOpen, setOpen] = useState(false);
  const share = (time: number): string => `${(100 * time) / span}%`;
  return (
    <details class={`step ${step.tone}`} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <code class="clip">{label(step.name)}</code>
        <span class="track">
          <span style={{ left: share(step.start - from), width: share(step.end - step.start) }} />
        </span>
        <span class="outcome">{step.outcome}</span>
      </summary>
      {isOpen && <Code code={asJson(step.detail)} language="json" />}
    </details>
  );
}

export const isOver = ({ status }: Pick<Run, "status">): boolean => status !== "running" && status !== "waiting";

export function Timeline({ spaceId, run }: { spaceId: string; run: Run }) {
  const query = { runId: run.id, limit: 100 };
  const [load, turns] = usePages<Paged<HistoryEvent>>(
    pathOf("spaces", spaceId, "history"),
    query,
    isOver(run) ? undefined : LIVE,
  );
  const steps = (load.value?.items ?? []).flatMap(stepsOf).sort((a, b) => a.start - b.start);
  const failed = run.calls.filter(({ ok }) => !ok).length;
  const from = steps[0]?.start ?? 0;
  const span = Math.max(1, ...steps.map(({ end }) => end - from));
  if (steps.length === 0 && run.calls.length === 0 && !load.error) return null;
  return (
    <Card title="Timeline" note={plural(run.calls.length, "tool call") + (failed > 0 ? `, ${failed} failed` : "")}>
      <Loaded load={load}>
        {() =>
          steps.length === 0 ? (
            <p class="none">History has no more of this run's calls.</p>
          ) : (
            <div class="steps">
              <div class="axis" aria-hidden="true">
                <span>0</span>
                <span>{duration(span)}</span>
              </div>
              {steps.map((step) => (
                <Row key={step.id} step={step} from={from} span={span} />
              ))}
            </div>
          )
        }
      </Loaded>
      <Pager turns={turns} />
    </Card>
  );
}
