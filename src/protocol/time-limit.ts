import { Script } from "node:vm";

const JOB = Symbol.for("agent-spaces.job");
const runJob = new Script('globalThis[Symbol.for("agent-spaces.job")]()');

/** Throws if synchronous work on a guest's input takes longer. It costs a thread, so use it only where that can be. */
export function withTimeLimit<Value>(milliseconds: number, job: () => Value): Value {
  Reflect.set(globalThis, JOB, job);
  try {
    return runJob.runInThisContext({ timeout: milliseconds });
  } finally {
    Reflect.deleteProperty(globalThis, JOB);
  }
}
