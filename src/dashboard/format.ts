// Numbers, times and values as a person reads them.
const NONE = "–";
const LOCALE = "en";
const plain = new Intl.NumberFormat(LOCALE);
const short = new Intl.NumberFormat(LOCALE, { notation: "compact", maximumFractionDigits: 1 });
const rounded = new Intl.NumberFormat(LOCALE, { maximumSignificantDigits: 3 });
const relative = new Intl.RelativeTimeFormat(LOCALE, { style: "short" });

type Units<Name> = [name: Name, size: number][];

const DURATIONS: Units<string> = [
  ["ms", 1],
  ["s", 1000],
  ["min", 60_000],
  ["h", 3_600_000],
];
const SIZES: Units<string> = [
  ["B", 1],
  ["KiB", 2 ** 10],
  ["MiB", 2 ** 20],
  ["GiB", 2 ** 30],
];
const AGES: Units<Intl.RelativeTimeFormatUnit> = [
  ["minute", 60_000],
  ["hour", 3_600_000],
  ["day", 86_400_000],
];

const unitFor = <Name>(value: number, units: Units<Name>) => units.findLast(([, size]) => size <= Math.abs(value));

function measure(value: number, units: Units<string>): string {
  const [name, size] = unitFor(value, units) ?? (units[0] as Units<string>[0]);
  return `${rounded.format(Math.round((100 * value) / size) / 100)} ${name}`;
}

export const count = (value: number): string => plain.format(value);
export const compact = (value: number): string => (value < 10_000 ? plain : short).format(value);
export const plural = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const duration = (value: number | null): string => (value === null ? NONE : measure(value, DURATIONS));
export const size = (value: number): string => measure(value, SIZES);

/** Rounded down, so that only all is 100%. */
export const percent = (share: number | null): string =>
  share === null ? NONE : `${Math.floor(share * 1000 + 1e-9) / 10}%`;

export function fromNow(time: number): string {
  const gap = time - Date.now();
  const unit = unitFor(gap, AGES);
  if (unit) return relative.format(Math.round(gap / unit[1]), unit[0]);
  return gap > 5000 ? "in a moment" : "just now";
}

export const asJson = (value: unknown): string => JSON.stringify(value, null, 2) ?? "undefined";

export const LANGUAGE_NAMES: Record<string, string> = { typescript: "TypeScript", python: "Python", bash: "Shell" };
