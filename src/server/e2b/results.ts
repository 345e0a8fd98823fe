// A run's result and what it displayed, as the results of a notebook's cell.
import { inspect } from "node:util";
import { isRecord } from "../../protocol/record.ts";
import type { Run } from "../../protocol/run.ts";

type Result = Record<string, unknown>;

/** Any other type keeps its name, which the SDKs put in `extra`. */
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

function pythonString(text: string): string {
  const inner = JSON.stringify(text).slice(1, -1);
  if (text.includes("'") && !text.includes('"')) return `"${inner}"`;
  return `'${inner.replace(/\\.|'/g, (found) => ({ '\\"': '"', "'": "\\'" })[found] ?? found)}'`;
}

/** As Python would show the value that has crossed. */
function repr(value: unknown): string {
  if (value === null || value === undefined) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value === "string") return pythonString(value);
  if (typeof value !== "object") return String(value).replace("NaN", "nan").replace("Infinity", "inf");
  if (value instanceof Date) return value.toISOString();
  if (value instanceof Uint8Array) {
    const quoted = pythonString(Buffer.from(value).toString("latin1"));
    const hex = (byte: string): string => byte.charCodeAt(0).toString(16);
    return `b${quoted.replace(/\\u00(..)|\\.|[^ -~]/g, (found, code) => (found.length === 2 ? found : `\\x${code ?? hex(found)}`))}`;
  }
  if (Array.isArray(value)) return `[${value.map(repr).join(", ")}]`;
  if (value instanceof Set) return value.size ? `{${Array.from(value, repr).join(", ")}}` : "set()";
  const pairs = value instanceof Map ? [...value] : Object.entries(value);
  return `{${pairs.map(([key, item]) => `${repr(key)}: ${repr(item)}`).join(", ")}}`;
}

function textOf(value: unknown, isPython: boolean): string {
  if (typeof value === "string") return value;
  return isPython ? repr(value) : inspect(value, { depth: 10 });
}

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

export function resultsOf({ outputs, result: value }: Run, isPython: boolean): Result[] {
  const results: Result[] = [];
  for (const { mimeType, data, isAlternative, isResult = false } of outputs) {
    if (!isAlternative) results.push({ type: "result", is_main_result: isResult });
    const format = FORMATS[mimeType] ?? mimeType;
    Object.assign(results.at(-1) ?? {}, { [format]: format === "json" ? parsed(data) : data });
  }
  if (value === undefined) return results;
  const shown = results.find((each) => each.is_main_result);
  if (!shown) {
    const json = Array.isArray(value) || isPlain(value) ? value : undefined;
    return [...results, { type: "result", is_main_result: true, text: textOf(value, isPython), json }];
  }
  shown.text ??= textOf(value, isPython);
  if (Array.isArray(value) && String(shown.html).includes('class="dataframe"')) shown.data = columnsOf(value);
  return results;
}

/** For `JSON.stringify`: what JSON lacks, as the nearest that it has. */
export function asJson(_key: string, value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  if (value instanceof Set || value instanceof Map) return [...value];
  return value instanceof Uint8Array ? Buffer.from(value).toString("base64") : value;
}
