// Each tenant's learner, which is loaded and made at its first use.
import { keepLatest } from "../../learning/keep-latest.ts";
import type { Learner } from "../../learning/learner.ts";
import type { Chronicle } from "./chronicle.ts";

/** One that is dropped is made again from history. */
const MOST_LEARNERS = 100;

const learners = new WeakMap<Chronicle, Map<string, Promise<Learner>>>();

async function makeLearner(chronicle: Chronicle, tenant: string): Promise<Learner> {
  const { Learner } = await import("../../learning/learner.ts");
  return new Learner((query) => chronicle.read(tenant, query));
}

/** It knows of every run that has ended here, and of other replicas' a second later, or with `ofAll` at once. */
export async function learnerOf(chronicle: Chronicle, tenant: string, { ofAll = false } = {}): Promise<Learner> {
  const known = learners.get(chronicle) ?? new Map<string, Promise<Learner>>();
  learners.set(chronicle, known);
  const learner = await keepLatest(known, tenant, known.get(tenant) ?? makeLearner(chronicle, tenant), MOST_LEARNERS);
  await (ofAll ? learner.catchUp() : learner.catchUpTo(chronicle.revisionOf(tenant).count));
  return learner;
}
