// Charts, as boxes that the browser lays out at any width.
import { useState } from "preact/hooks";
import { compact, count } from "../format.ts";
import { label } from "./text.tsx";

export type Series = { name: string; tone: string; values: number[] };

const DAY = 86_400_000;
const MOVES: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

const sum = (values: number[]): number => values.reduce((all, value) => all + value, 0);

/** A round number that is at least this, and whose half is whole. */
function ceilingOf(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return unit * ([2, 4, 6, 8, 10].find((times) => times * unit >= value) as number);
}

/** Stacked. The pointer or the arrow keys choose a step, whose figures take the place of the totals. */
export function Columns({ title, times, series }: { title: string; times: number[]; series: Series[] }) {
  const [chosen, setChosen] = useState<number>();
  const last = times.length - 1;
  const ceiling = ceilingOf(Math.max(0, ...times.map((_, at) => sum(series.map(({ values }) => values[at] ?? 0)))));
  const isLong = (times[last] ?? 0) - (times[0] ?? 0) > 2 * DAY;
  const [date, clock] = [
    { month: "short", day: "numeric" },
    { hour: "numeric", minute: "2-digit" },
  ] as const;
  const timeOf = (at: number, form: Intl.DateTimeFormatOptions): string =>
    new Date(times[at] ?? 0).toLocaleString([], form);
  const figures = series.map(({ name, tone, values }) => ({
    name,
    tone,
    text: compact(chosen === undefined ? sum(values) : (values[chosen] ?? 0)),
  }));
  const when = chosen === undefined ? "" : timeOf(chosen, { ...date, ...clock });
  function move(event: KeyboardEvent): void {
    const by = MOVES[event.key];
    if (by === undefined) return;
    event.preventDefault();
    setChosen(Math.max(0, Math.min(last, (chosen ?? last) + by)));
  }
  return (
    <div class="chart">
      <div class="legend row">
        {figures.map(({ name, tone, text }) => (
          <span key={name} class={tone}>
            <i /> {name} <b>{text}</b>
          </span>
        ))}
        <time>{when}</time>
      </div>
      <div class="scale" aria-hidden="true">
        {[ceiling, ceiling / 2, 0].map((value) => (
          <span key={value}>{compact(value)}</span>
        ))}
      </div>
      <div
        class="columns"
        role="slider"
        tabIndex={0}
        aria-label={title}
        aria-valuemin={0}
        aria-valuemax={last}
        aria-valuenow={chosen ?? last}
        aria-valuetext={[when, ...figures.map(({ name, text }) => `${name} ${text}`)].join(", ")}
        onKeyDown={move}
        onFocus={() => setChosen(chosen ?? last)}
        onBlur={() => setChosen(undefined)}
        onPointerLeave={() => setChosen(undefined)}
      >
        {times.map((time, at) => (
          <div key={time} class={at === chosen ? "chosen" : undefined} onPointerEnter={() => setChosen(at)}>
            {series.map(({ name, tone, values }) =>
              values[at] ? <i key={name} class={tone} style={{ height: `${(100 * values[at]) / ceiling}%` }} /> : null,
            )}
          </div>
        ))}
      </div>
      <div class="times" aria-hidden="true">
        {[0, last >> 1, last].map((at, place) => (
          <span key={place}>{timeOf(at, isLong ? date : clock)}</span>
        ))}
      </div>
    </div>
  );
}

const MOST_BARS = 6;

/** The largest few, in order. */
export function Bars({ counts, tone, none }: { counts: [string, number][]; tone(name: string): string; none: string }) {
  const sorted = counts.filter(([, value]) => value > 0).sort((a, b) => b[1] - a[1]);
  const most = sorted[0]?.[1];
  if (!most) return <p class="none">{none}</p>;
  return (
    <ul class="bars">
      {sorted.slice(0, MOST_BARS).map(([name, value]) => (
        <li key={name} class={tone(name)}>
          <span class="clip">{label(name)}</span>
          <b>{count(value)}</b>
          <i style={{ width: `${(100 * value) / most}%` }} />
        </li>
      ))}
      {sorted.length > MOST_BARS && <li class="note">and {count(sorted.length - MOST_BARS)} more</li>}
    </ul>
  );
}
