export type Language = "typescript" | "python";

/** Where a program runs, and so what its time includes. */
export type Setting =
  | "cold" // a new sandbox, with nothing prepared
  | "pooled" // a new sandbox, by the contestant's quickest way
  | "whole" // the same, and closing it
  | "fresh" // a sandbox that exists, with no variables
  | "warm" // a sandbox that exists
  | "shell" // the body is a command, and the answer is its stdout
  | "kept"; // a new sandbox that stays open

export const isNewEachTime = (setting: Setting): boolean => ["cold", "pooled", "whole", "kept"].includes(setting);

/** The answer is an expression of its own, since each contestant hands a value back in its own way. */
export type Program = { body: string; answer: string };

export type Sample = { answer: unknown; milliseconds: number };

export type Runner = {
  /** Times itself, so that tidying up can stay off the clock. Throws if the program fails. */
  run(program: Program): Promise<Sample>;
  close(): Promise<void>;
};

/** What a file in contestants/ exports as `start`. It is not timed. */
export type Start = (setting: Setting, language: Language) => Promise<Runner>;

/** In the order of the report's columns. Each has a file of that name in contestants/. */
export const contestants = [
  "agent-spaces",
  "sandbox-runtime",
  "utcp",
  "codemode",
  "just-bash",
  "monty",
  "pyodide",
  "floor",
] as const;
export type Contestant = (typeof contestants)[number];

/** One contestant in one language. */
export type Lane = { contestant: Contestant; language: Language };
export type Figure = Lane & { value: number };

/** The most that a figure may be: a multiple of the best of some contestants, or a fixed amount. */
export type Bound = { rule: string; factor: number; of: Contestant[] } | { amount: number };

export type Row = {
  /** The word that selects it on the command line. */
  name: string;
  work: string;
  setting: Setting;
  contestants: Contestant[];
  /** One line of the report for each language here. */
  targets: Partial<Record<Language, Bound>>;
  goal?: Bound;
  unit: "ms" | "µs" | "MiB";
  /** The text must differ from seed to seed, so that no cache of compiled source helps. */
  task(language: Language, seed: number): { program: Program; expected: unknown };
  measure(row: Row, lanes: Lane[]): Promise<Figure[]>;
};
