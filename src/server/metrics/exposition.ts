// Prometheus's text format, version 0.0.4.
import { countUpTo, type Histogram } from "../../protocol/histogram.ts";

export const CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8";

type Labels = Record<string, string>;
export type Sample = { value: number; labels?: Labels; suffix?: string };
export type Family = { name: string; type: "counter" | "gauge" | "histogram"; help: string };

/** These three are the format's only escapes. */
const quote = (value: string): string => `"${value.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n")}"`;

function lineOf(name: string, { value, labels = {}, suffix = "" }: Sample): string {
  const pairs = Object.entries(labels).map(([label, text]) => `${label}=${quote(text)}`);
  return `${name}${suffix}${pairs.length > 0 ? `{${pairs}}` : ""} ${value}\n`;
}

export const writeFamily = ({ name, type, help }: Family, samples: Sample[]): string =>
  `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${samples.map((sample) => lineOf(name, sample)).join("")}`;

/** From milliseconds, to seconds. Each of `bounds` must be one of the histogram's own. */
export const histogramSamples = (histogram: Histogram, bounds: number[], labels: Labels = {}): Sample[] => [
  ...[...bounds, Infinity].map((bound) => ({
    suffix: "_bucket",
    labels: { ...labels, le: bound === Infinity ? "+Inf" : `${bound / 1000}` },
    value: countUpTo(histogram, bound),
  })),
  { suffix: "_sum", labels, value: histogram.sum / 1000 },
  { suffix: "_count", labels, value: histogram.count },
];
