import { within } from "../../protocol/deadline.ts";
import { messageOf, SpaceError } from "../../protocol/errors.ts";

/** Gives one vector for each text, in order, all of one size. If it throws, that search fails and the next asks again. */
export type Embed = (texts: string[]) => Promise<readonly ArrayLike<number>[]> | readonly ArrayLike<number>[];

const BATCH_SIZE = 64;
/** Catalogs take turns, so one batch that never came would hold up every search. */
const BATCH_SECONDS = 60;
/** How many vectors a function's cache keeps beyond those of its largest catalog. */
const SPARE_VECTORS = 5000;

type Cache = { vectors: Map<string, Float32Array>; capacity: number; turn: Promise<unknown> };
const caches = new WeakMap<Embed, Cache>();

function misbehaved(problem: string): SpaceError {
  const fix = "It must give one list of numbers for each text, all of one length. Fix it, or search without it.";
  return new SpaceError("invalid_options", `The embed function ${problem}.`, fix);
}

function checkSize(vector: Float32Array, like: Float32Array = vector): void {
  if (vector.length !== like.length) throw misbehaved(`gave vectors of ${like.length} and of ${vector.length} numbers`);
}

/** A copy of length 1, so that a dot product is a cosine. */
function toUnitVector(given: ArrayLike<number> | undefined): Float32Array {
  const vector = Float32Array.from(given ?? [], (value) => (typeof value === "number" ? value : Number.NaN));
  const length = Math.sqrt(dot(vector, vector));
  if (vector.length === 0 || !Number.isFinite(length))
    throw misbehaved("gave a vector that is no list of finite numbers");
  return vector.map((value) => value / (length || 1));
}

function dot(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let at = 0; at < a.length; at++) sum += (a[at] ?? 0) * (b[at] ?? 0);
  return sum;
}

async function embedBatch(embed: Embed, texts: string[]): Promise<Float32Array[]> {
  let given: unknown;
  try {
    const late = (): Error => new Error(`it gave no answer in ${BATCH_SECONDS} s`);
    given = await within(BATCH_SECONDS * 1000, Promise.resolve(embed([...texts])), late);
  } catch (thrown) {
    throw new SpaceError(
      "source_unavailable",
      `The embed function failed: ${messageOf(thrown)}.`,
      "Search again, or fix it.",
    );
  }
  if (!Array.isArray(given)) throw misbehaved("gave no array");
  if (given.length !== texts.length) throw misbehaved(`gave ${given.length} vectors for ${texts.length} texts`);
  return Array.from(given, toUnitVector);
}

async function fill(cache: Cache, embed: Embed, texts: readonly string[]): Promise<Float32Array[]> {
  const { vectors } = cache;
  cache.capacity = Math.max(cache.capacity, texts.length + SPARE_VECTORS);
  const missing = [...new Set(texts)].filter((text) => !vectors.has(text));
  for (let start = 0; start < missing.length; start += BATCH_SIZE) {
    const batch = await embedBatch(embed, missing.slice(start, start + BATCH_SIZE));
    const like = vectors.values().next().value ?? batch[0];
    for (const vector of batch) checkSize(vector, like);
    for (const [at, vector] of batch.entries()) vectors.set(missing[start + at] ?? "", vector);
  }
  const wanted = texts.map((text) => {
    // Setting it anew puts it last in the line to be dropped.
    const vector = vectors.get(text) ?? new Float32Array();
    vectors.delete(text);
    vectors.set(text, vector);
    return vector;
  });
  for (const text of vectors.keys()) if (vectors.size > cache.capacity) vectors.delete(text);
  return wanted;
}

/** A vector for each text. The function is asked only for those that it has not given before. */
export function embedOnce(embed: Embed, texts: readonly string[]): Promise<Float32Array[]> {
  const cache = caches.get(embed) ?? { vectors: new Map(), capacity: 0, turn: Promise.resolve() };
  caches.set(embed, cache);
  // Catalogs take turns, so that two which arrive together do not both pay for the texts that they share.
  const filled = cache.turn.then(() => fill(cache, embed, texts));
  cache.turn = filled.then(
    () => {},
    () => {},
  );
  return filled;
}

/** The cosine of the query with each vector. Queries are not cached: a guest could push the tools out with them. */
export async function similarities(embed: Embed, query: string, vectors: Float32Array[]): Promise<Float64Array> {
  const [wanted = new Float32Array()] = await embedBatch(embed, [query]);
  checkSize(wanted, vectors[0]);
  return Float64Array.from(vectors, (vector) => dot(wanted, vector));
}
