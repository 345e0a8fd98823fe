import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { PersonalData } from "../../build/gate/pii/personal-data.js";
import type { PiiOptions } from "../../build/protocol/pii-options.js";
import { type Comparison, type Line, median } from "../comparison.ts";

type Span = { type: string; start: number; end: number };
type Sample = { text: string; spans: Span[] };

const TYPES = [
  ["EMAIL", "EMAIL_ADDRESS", 0.97],
  ["CARD", "CREDIT_CARD", 0.97],
  ["IBAN", "IBAN_CODE", 0.97],
  ["SSN", "US_SSN", 0.97],
  ["IP", "IP_ADDRESS", 0.97],
  ["PHONE", "PHONE_NUMBER", 0.8],
] as const;

/** Where the tokens of the hidden text stood in the original. */
function detect(text: string): Span[] {
  const data = new PersonalData("output");
  let shift = 0;
  return Array.from(data.hide(text).matchAll(/\[([A-Z_]+)_\d+\]/g), ({ 0: token, 1: type = "", index }) => {
    const [start, { length }] = [index + shift, data.reveal(token)];
    shift += length - token.length;
    return { type, start, end: start + length };
  });
}

/** A find counts only with the right kind and exactly the labelled start and end. */
function detection(samples: Sample[]): Line[] {
  const results = samples.map(({ text, spans }) => ({ spans, found: detect(text) }));
  return TYPES.map(([kind, label, target]) => {
    let [right, finds, labels] = [0, 0, 0];
    for (const { spans, found } of results) {
      const [wanted, got] = [spans.filter(({ type }) => type === label), found.filter(({ type }) => type === kind)];
      right += got.filter((a) => wanted.some((b) => a.start === b.start && a.end === b.end)).length;
      finds += got.length;
      labels += wanted.length;
    }
    return {
      work: `Personal data: ${kind}, ${labels} in texts that were not tuned on`,
      ours: `precision ${(right / finds).toFixed(3)}, recall ${(right / labels).toFixed(3)}`,
      reference: "",
      target: `both at least ${target.toFixed(2)}`,
      met: right / finds >= target && right / labels >= target,
    };
  });
}

const hash = (seed: number | string): string => createHash("sha256").update(String(seed)).digest("hex");
const number = (seed: number, below: number): number => Number.parseInt(hash(seed).slice(0, 12), 16) % below;
const epoch = (n: number): number => 1_500_000_000_000 + number(n, 400_000_000_000);
const date = (n: number): string => new Date(epoch(n)).toISOString();
const uuid = (n: number): string => hash(n).replace(/(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
const price = (n: number): string => (number(n, 1_000_000) / 100).toFixed(2);
const ip = (n: number): string => `${11 + (n % 100)}.${number(n, 256)}.${number(n + 1, 256)}.${n % 251}`;

const ORDINARY: ((n: number) => string | number | bigint)[] = [
  uuid,
  hash,
  date,
  epoch,
  price,
  (n) => Math.floor(epoch(n) / 1000),
  (n) => `${epoch(n)}${100_000 + number(n + 1, 900_000)}`,
  (n) => BigInt(epoch(n) - 1_288_834_974_657) << 22n,
  (n) => date(n).replace("T", " ").slice(0, 19),
  (n) => `order ${4e15 + number(n, 1e14)}`,
  (n) => `ORD-${2000 + (n % 30)}-${number(n, 1e6)}`,
  (n) => `$${Number(price(n) + n).toLocaleString("en")}`,
  (n) => `${number(n, 9e7) / 1e6}, -${number(n + 1, 18e7) / 1e6}`,
  (n) => `pkg@${n % 20}.${n % 13}.${n % 7}`,
  (n) => `v${n % 20}.${n % 13}.${n % 7}.${n % 200}`,
  (n) => `Chrome/${100 + (n % 40)}.0.0.0`,
];

function ordinary(): Line {
  const texts = ORDINARY.flatMap((make) => Array.from({ length: 2000 }, (_, n) => String(make(n))));
  const data = new PersonalData("output");
  const changed = texts.filter((text) => data.hide(text) !== text).length;
  const work = `Personal data: ${texts.length.toLocaleString("en")} ids, timestamps, prices and versions`;
  return { work, ours: `${changed} tokenized`, reference: "", target: "none tokenized", met: changed === 0 };
}

const SIZE = 4_000_000;
const fill = (text: string, size = SIZE): string => Buffer.alloc(size, text).toString();
/** 10,000 different rows, over and over. */
const rows = (make: (n: number) => string): string =>
  fill(Array.from({ length: 10_000 }, (_, n) => `${make(n)}\n`).join(""));
const prose = (): string => fill(readFileSync(new URL("../../docs/architecture.md", import.meta.url), "utf8"));

const TEXTS: Record<string, () => string> = {
  prose,
  "JSON rows": () =>
    rows((n) =>
      JSON.stringify({ id: uuid(n), sku: `A-${n}`, price: +price(n), createdAt: epoch(n), state: "shipped" }),
    ),
  "a server's log": () =>
    rows((n) => `${date(n)} INFO ${ip(n % 500)} "GET /items/${number(n, 1e6)}?page=2 HTTP/1.1" 200 ${n} 0.0${n}s`),
  "CSV of numbers": () => rows((n) => [n, epoch(n), price(n), number(n, 1e9), number(n, 1e8) / 1e6, n % 7].join()),
  "a table of numbers": () => rows((n) => Array.from({ length: 12 }, (_, at) => number(12 * n + at, 1e4)).join(" ")),
  "contacts, three values in each row": () =>
    rows((n) => `${n},Customer ${n},user.${hash(n).slice(0, 6)}@example.com,+1 415-555-${1000 + (n % 9000)},${ip(n)}`),
  "nothing but labelled phone numbers": () => rows((n) => `tel ${1e6 + n}`),
};

const REPEATS = [
  ...["a", "1", "1 ", "1.", "1-", "a@", "a.", "@a.", "a:", "1::", "+1 ", "(12) ", "[", "\\", "%40", "DE00 "],
  ...["sk-", "eyJ", "phone ", "1234567,", "[EMAIL_1]", "-----BEGIN PRIVATE KEY-----\n", "placeholder_"],
];

/** In MB a second of processor time: the middle of five runs, each with an empty vault. */
function speed(text: string, create = () => new PersonalData("output"), value?: unknown): number {
  const times = Array.from({ length: 5 }, () => {
    const data = create();
    const [start, clock] = [process.cpuUsage(), performance.now()];
    if (value) data.hideValue(value);
    else Buffer.byteLength(data.hide(text));
    const { user, system } = process.cpuUsage(start);
    // The collector's threads add processor time, and other programs add time on the clock.
    return Math.min(user + system, (performance.now() - clock) * 1000);
  });
  return Buffer.byteLength(text) / median(times);
}

function speedLine(name: string, rate: number): Line {
  const work = `Personal data: tokenizing ${name}`;
  return { work, ours: `${rate.toFixed(0)} MB/s`, reference: "", target: "at least 50 MB/s", met: rate >= 50 };
}

function repeats(): Line[] {
  const rates = REPEATS.map((unit) => ({ small: speed(fill(unit, 100_000)), large: speed(fill(unit, 1_000_000)) }));
  const growth = Math.max(...rates.map(({ small, large }) => (10 * small) / large));
  return [
    speedLine(`the slowest of ${REPEATS.length} hostile repeats`, Math.min(...rates.map(({ large }) => large))),
    {
      work: "Personal data: ten times as much of a hostile repeat, at worst",
      ours: `${growth.toFixed(1)}x the time`,
      reference: "100x if quadratic",
      target: "linear (under 20x)",
      met: growth < 20,
    },
  ];
}

/** As a tool's result in strict mode, by the size of its JSON. */
function records(count: number): Line {
  const note = "Leave it at the front door, please";
  const record = (n: number) => ({
    id: n,
    name: `Customer ${n}`,
    email: `user${n}@example.com`,
    createdAt: date(n),
    total: +price(n),
    state: "shipped",
    tags: ["new", "web"],
    note,
  });
  const json = JSON.stringify(Array.from({ length: count }, (_, n) => record(n)));
  const rate = speed(json, () => new PersonalData("strict"), JSON.parse(json));
  return speedLine(`a list of ${count.toLocaleString("en")} records, with an email in each`, rate);
}

function withOptions(name: string, options: PiiOptions, learned?: unknown): Line {
  const data = new PersonalData(options);
  data.learn(learned);
  return speedLine(
    `prose with ${name}`,
    speed(prose(), () => data),
  );
}

export const comparison: Comparison = {
  name: "pii",
  needsCorpora: true,
  async measure(corpora) {
    const lines = readFileSync(`${corpora}/pii.jsonl`, "utf8").trim().split("\n");
    const samples: Sample[] = lines.map((line) => JSON.parse(line));
    // Texts whose SHA-256 begins with an even byte are for tuning. The others are only ever reported.
    const heldOut = samples.filter(({ text }) => Number.parseInt(hash(text).slice(0, 2), 16) % 2 === 1);
    const people = Array.from({ length: 100_000 }, (_, n) => ({ name: `N${hash(n).slice(0, 5)} S${n}` }));
    return [
      ...detection(heldOut),
      ordinary(),
      ...Object.entries(TEXTS).map(([name, make]) => speedLine(name, speed(make()))),
      withOptions("a custom pattern", { mode: "output", patterns: { employee: /EMP-\d{6}/ } }),
      withOptions("100,000 learned values", { mode: "output", fields: ["name"] }, people),
      records(10_000),
      records(100_000),
      ...repeats(),
    ];
  },
};
