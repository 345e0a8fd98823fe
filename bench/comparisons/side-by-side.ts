import { type Line, median } from "../comparison.ts";

/** Gives its own time in milliseconds, so that it can leave out what is not to be counted. */
export type Timed = (round: number) => Promise<number>;

export type Pair = {
  work: string;
  ours: Timed;
  reference: Timed;
  referenceName: string;
  factor: number;
  rounds: number;
  unit?: "ms" | "µs";
};

export async function time(action: () => unknown): Promise<number> {
  const started = performance.now();
  await action();
  return performance.now() - started;
}

/** The two take turns, so that the machine's noise falls on both. The first third of the rounds is warm-up. */
export async function sideBySide({
  work,
  ours,
  reference,
  referenceName,
  factor,
  rounds,
  unit = "ms",
}: Pair): Promise<Line> {
  const times: [number, number][] = [];
  for (let round = 0; round < rounds; round++) times.push([await ours(round), await reference(round)]);
  const kept = times.slice(Math.floor(rounds / 3));
  const [our, their] = [median(kept.map(([first]) => first)), median(kept.map(([, second]) => second))];
  const show = (value: number): string => `${value >= 1000 ? Math.round(value) : value.toPrecision(3)} ${unit}`;
  return {
    work,
    ours: show(our),
    reference: `${show(their)} (${referenceName})`,
    target: `${show(their * factor)} (${factor}×)`,
    met: our <= their * factor,
  };
}
