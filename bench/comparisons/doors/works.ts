// Each piece of work, written once for all doors.
import assert from "node:assert";
import { randomBytes } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { median } from "../../comparison.ts";
import { time } from "../side-by-side.ts";
import type { Door, Entered } from "./doors.ts";
import { purposeOf } from "./tools.ts";

export type Work = {
  title: string;
  /** The usual size, and ten times that. Small work has neither. */
  sizes?: [number, number];
  /** Once for all doors and works, by its name. It may fill the folder, and gives more options for the space, or a number of more tools. */
  prepare?(folder: string, size: number): { options?: object; tools?: number };
  /** The milliseconds, or nothing if the door has no such feature. The space has run one program. */
  measure(space: Entered, size: number, door: Door): Promise<number> | undefined;
};

const MB = 1_000_000;
const range = (length: number): number[] => Array.from({ length }, (_, n) => n);

const gives = async (space: Entered, code: string, expected: number): Promise<void> =>
  assert.equal(await space.run(code), String(expected));

/** The median of as many rounds as fit in half a second. */
async function often(action: (round: number) => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  for (const end = performance.now() + 500; performance.now() < end; )
    times.push(await time(() => action(times.length)));
  return median(times);
}

function withFiles(folder: string, count: number) {
  mkdirSync(`${folder}/files`);
  for (const n of range(count)) writeFileSync(`${folder}/files/${n}.txt`, n % 100 === 0 ? "needle\n" : "hay\n");
  return { options: { mounts: [{ source: "files", target: "files" }] } };
}

const withTools = (_: string, tools: number) => ({ tools });

function withSkills(folder: string, count: number) {
  for (const n of range(count)) {
    const skill = `${folder}/skills/skill-${n}`;
    mkdirSync(`${skill}/scripts`, { recursive: true });
    writeFileSync(`${skill}/SKILL.md`, `---\nname: skill-${n}\ndescription: ${purposeOf(n)}\n---\nCall next().\n`);
    writeFileSync(`${skill}/scripts/main.ts`, `export const next = () => add(${n}, 1);\n`);
  }
  return { options: { skills: "skills" } };
}

/** By the word that selects each, in the order of the report's rows. */
export const works: Record<string, Work> = {
  run: {
    title: "A small run",
    measure: (space) => often((round) => gives(space, `${round} + 1`, round + 1)),
  },
  shell: {
    title: "A shell command",
    measure: (space) => often(async (round) => assert.equal((await space.shell(`echo ${round}`)).trim(), `${round}`)),
  },
  result: {
    title: "MB of one tool's result, filtered",
    sizes: [5, 50],
    measure(space, megabytes) {
      const count = (megabytes * MB) / 200;
      return time(() => gives(space, `getTrips(${count}).filter((trip) => trip.id % 10 === 0).length`, count / 10));
    },
  },
  calls: {
    title: "tool calls, one after another",
    sizes: [10_000, 100_000],
    measure: (space, count) =>
      time(() => gives(space, `let sum = 0; while (sum < ${count}) sum = await add(sum, 1); sum`, count)),
  },
  list: {
    title: "files, listed",
    sizes: [10_000, 100_000],
    prepare: withFiles,
    measure: ({ list }, count) => list && time(async () => assert.equal((await list("files")).length, count)),
  },
  grep: {
    title: "files, searched by a program",
    sizes: [10_000, 100_000],
    prepare: withFiles,
    measure: (space, count) => time(() => gives(space, `grep_file("needle", "files").matches.length`, count / 100)),
  },
  tools: {
    title: "tools: the first search, and a call",
    sizes: [500, 5000],
    prepare: withTools,
    measure: (space, count) =>
      time(async () => {
        assert.match(await space.searchTools(purposeOf(count - 1)), RegExp(`tool_${count - 1}\\b`));
        await gives(space, `tool_${count - 1}({ id: 1 })`, count);
      }),
  },
  skills: {
    title: "skills: the first search, and an import",
    sizes: [100, 1000],
    prepare: withSkills,
    measure: (space, count) =>
      time(async () => {
        assert.match(await space.searchSkills(purposeOf(count - 1)), RegExp(`skill.${count - 1}\\b`));
        await gives(space, `import { next } from "skills/skill-${count - 1}"; await next()`, count);
      }),
  },
  runs: {
    title: "runs in one space",
    sizes: [1000, 10_000],
    measure: (space, count) =>
      space.forgets
        ? undefined
        : time(async () => {
            await space.run("let total = 0");
            for (const n of range(count)) await gives(space, `total += ${n}`, (n * (n + 1)) / 2);
          }),
  },
  burst: {
    title: "new spaces at once, each to its first result",
    sizes: [20, 200],
    measure: (_, count, { makesSpaces, enter }) =>
      makesSpaces && time(() => Promise.all(range(count).map(async (n) => gives(await enter(), `${n} + 1`, n + 1)))),
  },
  file: {
    title: "MB of one file, up and down",
    sizes: [10, 100],
    measure({ roundTrip }, megabytes) {
      const bytes = new Uint8Array(randomBytes(megabytes * MB));
      return roundTrip && time(async () => assert(Buffer.compare(await roundTrip("large", bytes), bytes) === 0));
    },
  },
  output: {
    title: "MB of a command's output",
    sizes: [1, 10],
    measure(space, megabytes) {
      const [first, count] = [1_000_000, (megabytes * MB) / 8];
      const lines = range(count).map((n) => first + n);
      const expected = `${lines.join("\n")}\n`;
      return time(async () => {
        const text = await space.shell(`seq ${first} ${lines.at(-1)}`);
        assert(space.shortens ? text.includes(`${first}\n`) && text.includes(`\n${lines.at(-1)}`) : text === expected);
      });
    },
  },
};
