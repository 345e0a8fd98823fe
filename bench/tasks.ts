import { trips } from "./tools.ts";
import type { Language, Row } from "./types.ts";

// The TypeScript has no type annotations, because the isolates accept only JavaScript.

type Task = ReturnType<Row["task"]>;

export function trivial(_: Language, seed: number): Task {
  return { program: { body: "", answer: `${seed} + 1` }, expected: seed + 1 };
}

export function sequentialCalls(language: Language, seed: number): Task {
  const body = {
    typescript: `let total = ${seed};\nfor (let i = 0; i < 1000; i++) total = await add({ a: total, b: i });`,
    python: `total = ${seed}\nfor i in range(1000):\n    total = add(a=total, b=i)`,
  }[language];
  return { program: { body, answer: "total" }, expected: seed + (999 * 1000) / 2 };
}

export function burstOfCalls(_: Language, seed: number): Task {
  const body = `const sums = await Promise.all(Array.from({ length: 1000 }, (_, i) => add({ a: ${seed}, b: i })));`;
  return { program: { body, answer: "sums" }, expected: countFrom(seed, 1000) };
}

export function slowCalls(language: Language, seed: number, count = 50): Task {
  const body = {
    typescript: `const values = await Promise.all(Array.from({ length: ${count} }, (_, i) => slowEcho({ value: ${seed} + i })));`,
    python: `import asyncio\nvalues = await asyncio.gather(*[slowEcho.aio(value=${seed} + i) for i in range(${count})])`,
  }[language];
  return { program: { body, answer: "values" }, expected: countFrom(seed, count) };
}

export function largeResult(language: Language, seed: number): Task {
  const body = {
    typescript: `const ids = (await getTrips({ station: "all" })).filter((t) => t.hour === 8).map((t) => t.id + ${seed});`,
    python: `ids = [t["id"] + ${seed} for t in getTrips(station="all") if t["hour"] == 8]`,
  }[language];
  const expected = trips.filter((trip) => trip.hour === 8).map((trip) => trip.id + seed);
  return { program: { body, answer: "ids" }, expected };
}

export function busyLoop(language: Language, seed: number, share = 1): Task {
  // Sized to take a few tens of milliseconds in either language.
  const steps = { typescript: 10_000_000, python: 500_000 }[language] * share;
  const body = {
    typescript: `let state = ${seed};\nfor (let i = 0; i < ${steps}; i++) state = (state * 31 + i) % 1000003;`,
    python: `state = ${seed}\nfor i in range(${steps}):\n    state = (state * 31 + i) % 1000003`,
  }[language];
  let expected = seed;
  for (let i = 0; i < steps; i++) expected = (expected * 31 + i) % 1000003;
  return { program: { body, answer: "state" }, expected };
}

export function wholeTask(language: Language, seed: number): Task {
  const parts = [slowCalls(language, seed, 20), largeResult(language, seed), busyLoop(language, seed, 0.1)];
  const programs = parts.map(({ program }) => program);
  return {
    program: { body: programs.map(({ body }) => body).join("\n"), answer: `[${programs.map(({ answer }) => answer)}]` },
    expected: parts.map(({ expected }) => expected),
  };
}

export function echoHi(_: Language, seed: number): Task {
  return { program: { body: `echo hi # ${seed}`, answer: "" }, expected: "hi\n" };
}

function countFrom(first: number, length: number): number[] {
  return Array.from({ length }, (_, i) => first + i);
}
