// Counts of events, as they are stored and added up again.
import fc from "fast-check";
import { expect, test } from "vitest";
import { BOUNDS, countUpTo, noDurations, observe, percentile } from "../../src/protocol/histogram.ts";
import { emptyRollup, fold, sumRollups } from "../../src/protocol/rollup.ts";

const options = { seed: 1, numRuns: 300 };
const name = fc.constantFrom("a", "TypeError", "__proto__", "constructor", "(other)", "");
const [duration, time] = [fc.nat(1e7), fc.nat()];
const event = fc.oneof(
  fc.record({ type: fc.constant("call"), tool: name, ok: fc.boolean(), bytes: fc.nat(), duration, time }),
  fc.record({ type: fc.constant("run"), status: name, language: name, error: fc.record({ name }), duration, time }),
  fc.record({ type: fc.constant("skill"), action: fc.constantFrom("save", "load"), name, time }),
);

function folded(events) {
  const rollup = emptyRollup();
  for (const each of events) fold(rollup, each, each.time);
  return rollup;
}

test("the sum of stored rollups is the rollup of all their events", () => {
  const property = fc.property(fc.array(fc.array(event)), (commits) => {
    const stored = commits.map((events) => JSON.parse(JSON.stringify(folded(events))));
    expect(sumRollups(stored)).toEqual(folded(commits.flat()));
  });
  fc.assert(property, options);
});

test("a histogram counts exactly at its bounds, and its percentiles are within a third", () => {
  const durations = fc.array(fc.double({ min: 0.002, max: 7e6, noNaN: true }), { minLength: 1 });
  const property = fc.property(
    durations,
    fc.constantFrom(...BOUNDS),
    fc.constantFrom(0.5, 0.9, 0.99),
    (all, bound, share) => {
      const histogram = noDurations();
      for (const each of all) observe(histogram, each);
      expect(countUpTo(histogram, bound)).toBe(all.filter((each) => each <= bound).length);
      const exact = all.toSorted((a, b) => a - b)[Math.ceil(share * all.length) - 1];
      expect(Math.abs(percentile(histogram, share) / exact - 1)).toBeLessThanOrEqual(1 / 3);
    },
  );
  fc.assert(property, options);
});
