import { setTimeout as sleep } from "node:timers/promises";
import { type Host, startHost } from "./host.ts";
import type { Row } from "./types.ts";

type Pace = { gap: number; samples: number };
type Plan = {
  warmUp: number;
  rounds: number;
  /** For rows that fix the time between samples: a turn is then a series, since other lanes would stretch the gap. */
  pace?: Pace;
};

/** Lets one lane's background work end before the next lane is timed. */
const settle = 10;
/** A lane whose samples take this long is far behind, and three of them say so. */
const hopeless = 300;
const isHopeless = (times: number[]): boolean => times.length >= 3 && Math.min(...times) > hopeless;

/** The lanes take turns, so that the machine's noise falls on all alike. */
export function medianTime({ warmUp, rounds, pace }: Plan): Row["measure"] {
  return async (row, lanes) => {
    await using stack = new AsyncDisposableStack();
    const entries: { host: Host; times: number[] }[] = [];
    for (const lane of lanes) entries.push({ host: stack.use(await startHost(row, lane)), times: [] });

    for (let round = -warmUp; round < rounds; round++) {
      // Alternating, so that no lane always runs in the wake of the same other.
      for (const { host, times } of round % 2 ? entries.toReversed() : entries) {
        if (isHopeless(times)) continue;
        await sleep(settle);
        const turn = pace ? await series(host, pace) : [await host.sample()];
        if (round >= 0 || Math.min(...turn) > hopeless) times.push(...turn);
      }
    }
    return entries.map(({ host, times }) => ({ ...host.lane, value: median(times) }));
  };
}

async function series(host: Host, { gap, samples }: Pace): Promise<number[]> {
  // Not counted: it follows a longer rest than the row allows.
  await host.sample();
  const times: number[] = [];
  while (times.length < samples && !isHopeless(times)) {
    await sleep(gap);
    times.push(await host.sample());
  }
  return times;
}

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}
