// A run's result and what it displayed, as the results of a notebook's cell.
import { inspect } from "node:util";
import { isRecord } from "../../protocol/record.ts";
import type { Run } from "../../protocol/run.ts";

type Result = Record<string, unknown>;

/** Any other type goes in `extra`, since the Python SDK fails on a field that it does not know. */
const FORMATS: Record<string, string> = {
  "text/plain": "text",
  "text/html": "html",
  "text/markdown": "markdown",
  "text/latex": "latex",
  "image/svg+xml": "svg",
  "image/png": "png",
  "image/jpeg": "jpeg",
  "application/pdf": "pdf",
  "application/javascript": "javascript",
  "application/json": "json",
};

const isPlain = (value: unknown): value is Result =>
  isRecord(value) && Object.getPrototypeOf(value) === Object.prototype;

function parsed(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return json; // A program can call anything JSON.
  }
}

function columnsOf(rows: unknown[]): Result {
  const names = isPlain(rows[0]) ? Object.keys(rows[0]) : [];
  const columns = new Map(names.map((name) => [name, [] as unknown[]]));
  for (const row of rows) for (const [name, cell] of Object.entries(row ?? {})) columns.get(name)?.push(cell);
  return Object.fromEntries(columns);
}

export function resultsOf({ outputs, result: value }: Run): Result[] {
  const main: Result = { type: "result", is_main_result: true };
  const results = new Set<Result>();
  let current = main;
  for (const { mimeType, data, isAlternative, isResult } of outputs) {
    if (!isAlternative) current = isResult ? main : { type: "result", is_main_result: false };
    const format = Object.hasOwn(FORMATS, mimeType) && FORMATS[mimeType];
    if (format) current[format] ??= format === "json" ? parsed(data) : data;
    else current.extra = { [mimeType]: data, ...Object(current.extra) };
    results.add(current);
  }
  if (value === undefined) return [...results];
  main.text ??= typeof value === "string" ? value : inspect(value, { depth: 10 });
  if (Array.isArray(value) && String(main.html).includes('class="dataframe"')) main.data = columnsOf(value);
  else if (Array.isArray(value) || isPlain(value)) main.json ??= value;
  return [...results.add(main)];
}

/** For `JSON.stringify`: what JSON lacks, as the nearest that it has. */
export function asJson(_key: string, value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  if (value instanceof Set || value instanceof Map) return [...value];
  return value instanceof Uint8Array ? Buffer.from(value).toString("base64") : value;
}
