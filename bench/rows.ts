import { memoryGrowth } from "./measure-memory.ts";
import { medianTime } from "./measure-time.ts";
import {
  burstOfCalls,
  busyLoop,
  echoHi,
  largeResult,
  sequentialCalls,
  slowCalls,
  trivial,
  wholeTask,
} from "./tasks.ts";
import type { Bound, Contestant, Row } from "./types.ts";

const ofSandboxRuntime = (share: string, factor: number): Bound => ({
  rule: `${share} of sandbox-runtime`,
  factor,
  of: ["sandbox-runtime"],
});
const ofIsolates = (share: string, factor: number): Bound => ({
  rule: `${share} of the faster isolate`,
  factor,
  of: ["utcp", "codemode"],
});
const ofFloor = (factor: number): Bound => ({ rule: `${factor}× the floor`, factor, of: ["floor"] });
const both = (bound: Bound): Row["targets"] => ({ typescript: bound, python: bound });

const withTools: Contestant[] = ["utcp", "codemode", "just-bash", "monty", "pyodide"];

export const rows: Row[] = [
  {
    name: "task",
    work: "A whole task: a new space from the pool, 20 calls at once to a 20 ms tool, a 2 MB filter, a loop, close",
    setting: "whole",
    contestants: ["agent-spaces", ...withTools],
    targets: {
      typescript: { rule: "ahead of every peer", factor: 1, of: ["utcp", "codemode", "just-bash"] },
      python: { rule: "1/2 of the best peer", factor: 1 / 2, of: ["monty", "pyodide"] },
    },
    unit: "ms",
    task: wholeTask,
    measure: medianTime({ warmUp: 1, rounds: 3, pace: { gap: 150, samples: 5 } }),
  },
  {
    name: "cold",
    work: "New space to first result, no pool",
    setting: "cold",
    contestants: ["agent-spaces", "sandbox-runtime", "just-bash", "monty", "pyodide", "floor"],
    targets: { typescript: ofSandboxRuntime("2/3", 2 / 3), python: ofSandboxRuntime("9/10", 9 / 10) },
    goal: ofSandboxRuntime("1/2", 1 / 2),
    unit: "ms",
    task: trivial,
    measure: medianTime({ warmUp: 5, rounds: 25 }),
  },
  {
    name: "pool",
    work: "The same with the default pool, 150 ms apart",
    setting: "pooled",
    contestants: ["agent-spaces", ...withTools],
    targets: both(ofIsolates("1/2", 1 / 2)),
    unit: "ms",
    task: trivial,
    measure: medianTime({ warmUp: 1, rounds: 3, pace: { gap: 150, samples: 7 } }),
  },
  {
    name: "fresh",
    work: "A `fresh` run, 10 ms apart",
    setting: "fresh",
    contestants: ["agent-spaces", ...withTools, "floor"],
    targets: both(ofIsolates("1/2", 1 / 2)),
    unit: "ms",
    task: trivial,
    measure: medianTime({ warmUp: 1, rounds: 4, pace: { gap: 10, samples: 20 } }),
  },
  {
    name: "sequential",
    work: "One of 1,000 sequential tool calls",
    setting: "warm",
    contestants: ["agent-spaces", ...withTools, "floor"],
    targets: both({ rule: "no slower than utcp", factor: 1, of: ["utcp"] }),
    goal: { rule: "1/2 of utcp", factor: 1 / 2, of: ["utcp"] },
    // Milliseconds for a thousand calls are microseconds for one.
    unit: "µs",
    task: sequentialCalls,
    measure: medianTime({ warmUp: 4, rounds: 15 }),
  },
  {
    name: "burst",
    work: "1,000 calls at once",
    setting: "warm",
    contestants: ["agent-spaces", "utcp", "codemode", "just-bash", "floor"],
    targets: { typescript: ofIsolates("1/5", 1 / 5) },
    unit: "ms",
    task: burstOfCalls,
    measure: medianTime({ warmUp: 8, rounds: 21 }),
  },
  {
    name: "slow",
    work: "50 calls at once to a tool that takes 20 ms",
    setting: "warm",
    contestants: ["agent-spaces", ...withTools, "floor"],
    targets: both(ofFloor(1.15)),
    unit: "ms",
    task: slowCalls,
    measure: medianTime({ warmUp: 5, rounds: 15 }),
  },
  {
    name: "large",
    work: "A 2 MB tool result, filtered in the guest",
    setting: "warm",
    contestants: ["agent-spaces", ...withTools, "floor"],
    targets: both(ofFloor(1.3)),
    unit: "ms",
    task: largeResult,
    measure: medianTime({ warmUp: 4, rounds: 21 }),
  },
  {
    name: "cpu",
    work: "A CPU-bound loop",
    setting: "warm",
    contestants: ["agent-spaces", ...withTools, "floor"],
    targets: both(ofFloor(1.15)),
    unit: "ms",
    task: busyLoop,
    measure: medianTime({ warmUp: 2, rounds: 11 }),
  },
  {
    name: "shell",
    work: "`echo hi` in the shell",
    setting: "shell",
    contestants: ["agent-spaces", "sandbox-runtime", "just-bash", "floor"],
    // No program language takes part; the report calls this line "shell".
    targets: { typescript: ofSandboxRuntime("1/8", 1 / 8) },
    unit: "ms",
    task: echoHi,
    measure: medianTime({ warmUp: 5, rounds: 31 }),
  },
  {
    name: "memory",
    work: "Memory (PSS) of each further idle space that has run code",
    setting: "kept",
    contestants: ["agent-spaces", "monty", "pyodide", "floor"],
    targets: { typescript: { amount: 8 }, python: { amount: 10 } },
    unit: "MiB",
    task: trivial,
    measure: memoryGrowth({ from: 10, to: 40 }, { monty: { from: 1000, to: 5000 }, pyodide: { from: 2, to: 5 } }),
  },
];
