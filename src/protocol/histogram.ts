// Durations, counted in buckets, so that any number of them add up in bounded room.

const PER_DECADE = [1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8];

/** Each bucket's upper bound in milliseconds, from 0.001 to over two hours. One more bucket takes what is longer. */
export const BOUNDS: readonly number[] = Array.from({ length: 100 }, (_, at) =>
  Number(`${PER_DECADE[at % 10]}e${Math.floor(at / 10) - 3}`),
);

/** `sum` is in milliseconds. `buckets` has the counts that are not 0, by their place in `BOUNDS`. */
export type Histogram = { count: number; sum: number; buckets: Record<number, number> };

export const noDurations = (): Histogram => ({ count: 0, sum: 0, buckets: {} });

function bucketOf(duration: number): number {
  let low = 0;
  for (let high = BOUNDS.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (duration <= (BOUNDS[middle] as number)) high = middle;
    else low = middle + 1;
  }
  return low;
}

export function observe(histogram: Histogram, duration: number): void {
  const at = bucketOf(duration);
  histogram.count++;
  histogram.sum += duration;
  histogram.buckets[at] = (histogram.buckets[at] ?? 0) + 1;
}

export function addDurations(histogram: Histogram, more: Histogram): void {
  histogram.count += more.count;
  histogram.sum += more.sum;
  for (const at in more.buckets) histogram.buckets[at] = (histogram.buckets[at] ?? 0) + (more.buckets[at] as number);
}

/** How many took no longer. It is exact for any of `BOUNDS`, which has 1, 2.5 and 5 times each power of ten. */
export function countUpTo({ buckets }: Histogram, bound: number): number {
  const last = bucketOf(bound);
  return Object.entries(buckets).reduce((sum, [at, count]) => (Number(at) <= last ? sum + count : sum), 0);
}

/** The duration that `share` of them did not exceed, as if those of a bucket were spread evenly over it. */
export function percentile({ count, sum, buckets }: Histogram, share: number): number | null {
  let rank = Math.ceil(share * count);
  for (const [at, within] of Object.entries(buckets)) {
    if (rank <= within) {
      const low = BOUNDS[Number(at) - 1] ?? 0;
      const high = BOUNDS[Number(at)] ?? low;
      return Number((count === 1 ? sum : low + ((high - low) * (rank - 0.5)) / within).toPrecision(3));
    }
    rank -= within;
  }
  return null;
}
