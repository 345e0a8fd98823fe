// Durations, counted in buckets, so that any number of them add up in bounded room.

const PER_DECADE = [1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8];

/** Each bucket's upper bound in milliseconds, from 0.001 to over two hours. One more bucket takes what is longer. */
export const BOUNDS: readonly number[] = Array.from({ length: 100 }, (_, at) =>
  Number(`${PER_DECADE[at % 10]}e${Math.floor(at / 10) - 3}`),
);

/** `sum` is in milliseconds. `buckets` begins with the one at `first` in `BOUNDS`, which keeps it short. */
export type Histogram = { count: number; sum: number; first: number; buckets: number[] };

export const noDurations = (): Histogram => ({ count: 0, sum: 0, first: 0, buckets: [] });

function bucketOf(duration: number): number {
  let low = 0;
  for (let high = BOUNDS.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (duration <= (BOUNDS[middle] as number)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function addToBucket(histogram: Histogram, bucket: number, count: number): void {
  const { buckets } = histogram;
  if (buckets.length === 0) histogram.first = bucket;
  for (; histogram.first > bucket; histogram.first--) buckets.unshift(0);
  const at = bucket - histogram.first;
  while (buckets.length <= at) buckets.push(0);
  buckets[at] = (buckets[at] as number) + count;
  histogram.count += count;
}

export function observe(histogram: Histogram, duration: number): void {
  histogram.sum += duration;
  addToBucket(histogram, bucketOf(duration), 1);
}

export function addDurations(histogram: Histogram, { sum, first, buckets }: Histogram): void {
  histogram.sum += sum;
  for (let at = 0; at < buckets.length; at++) addToBucket(histogram, first + at, buckets[at] as number);
}

/** How many took no longer. It is exact for any of `BOUNDS`, which has 1, 2.5 and 5 times each power of ten. */
export function countUpTo({ first, buckets }: Histogram, bound: number): number {
  const last = bucketOf(bound) - first;
  return buckets.reduce((sum, count, at) => (at <= last ? sum + count : sum), 0);
}

/** The duration that `share` of them did not exceed, as if those of a bucket were spread evenly over it. */
export function percentile({ count, sum, first, buckets }: Histogram, share: number): number | null {
  let rank = Math.ceil(share * count);
  for (const [at, within] of buckets.entries()) {
    if (rank <= within) {
      const low = BOUNDS[first + at - 1] ?? 0;
      const high = BOUNDS[first + at] ?? low;
      return Number((count === 1 ? sum : low + ((high - low) * (rank - 0.5)) / within).toPrecision(3));
    }
    rank -= within;
  }
  return null;
}
