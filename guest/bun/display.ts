// The global `display`, which adds to the run's outputs. src/spaces/runs/outputs.ts is the other end.
import { messageOf } from "../../src/protocol/errors.ts";
import { readFile } from "./libc.ts";
import type { Client } from "./tools/client.ts";
import { mapPromises } from "./tools/promises.ts";
import { defineGlobal } from "./tools/runtime.ts";

type Form = { mimeType: string; data: string | Uint8Array };

const JUPYTER = Symbol.for("Jupyter.display");

function typeOfBytes(bytes: Uint8Array): string {
  const head = Buffer.from(bytes.subarray(0, 1000)).toString("latin1");
  if (head.startsWith("\x89PNG")) return "image/png";
  if (head.startsWith("\xff\xd8\xff")) return "image/jpeg";
  if (head.startsWith("GIF8")) return "image/gif";
  if (/^RIFF.{4}WEBP/s.test(head)) return "image/webp";
  if (head.startsWith("%PDF")) return "application/pdf";
  if (isSvg(head)) return "image/svg+xml";
  throw new TypeError(
    'These bytes are no PNG, JPEG, GIF, WebP, SVG or PDF. Name their type: display(bytes, "audio/wav").',
  );
}

const isSvg = (text: string): boolean => /^\s*(?:<[?!][^>]*>\s*)*<svg[\s>]/.test(text.slice(0, 1000));

function typeOfText(text: string): string {
  if (isSvg(text)) return "image/svg+xml";
  const isHtml =
    /^\s*<(?:!doctype html|[a-z][a-z\d]*[\s>])/i.test(text) && /(?:<\/\w+>|\/>)\s*$/.test(text.slice(-100));
  return isHtml ? "text/html" : "text/plain";
}

/** Gives JSON what it would otherwise drop or refuse. */
function plain(this: Record<string, unknown>, key: string, converted: unknown): unknown {
  // A Buffer's own `toJSON` has made a list of numbers by now.
  const value = Buffer.isBuffer(this[key]) ? this[key] : converted;
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (value instanceof Uint8Array) return value.toBase64();
  if (ArrayBuffer.isView(value)) return Array.from(value as Float64Array);
  const isNotFinite = typeof value === "number" && !Number.isFinite(value);
  return isNotFinite || typeof value === "bigint" || value instanceof Error ? String(value) : value;
}

function formOf(value: unknown, mimeType?: string): Form {
  if (value instanceof ArrayBuffer) return formOf(new Uint8Array(value), mimeType);
  if (value instanceof Uint8Array) return { mimeType: mimeType ?? typeOfBytes(value), data: value };
  if (typeof value === "string") return { mimeType: mimeType ?? typeOfText(value), data: value };
  if (value instanceof Blob) {
    const { name, size, type } = value as Bun.BunFile;
    if (value instanceof File || !name || !size)
      throw new TypeError("display takes bytes, or a Bun.file that exists. Write display(await blob.bytes()).");
    return formOf(readFile(name, size), mimeType ?? type.split(";")[0]);
  }
  if (value instanceof Promise) throw new TypeError("display was given a promise. Write display(await …).");
  try {
    const data = JSON.stringify(value, plain);
    if (data !== undefined) return { mimeType: mimeType ?? "application/json", data };
  } catch {
    // It holds itself, and can still be described.
  }
  return { mimeType: mimeType ?? "text/plain", data: Bun.inspect(value) };
}

function formsOf(value: unknown): Form[] {
  const bundle = Object(value)[JUPYTER]?.();
  if (!bundle || bundle instanceof Promise) return [formOf(value)];
  return Object.entries(bundle).map(([mimeType, data]) => formOf(data, mimeType));
}

const MEDIA_TYPE = /^(?:text|image|audio|video|application|font|model)\/[\w.+-]+$/i;

/** Each thing to display, from one and its type, or from several. */
function thingsOf(values: unknown[]): Form[][] {
  const [first, second, third] = values;
  // `items.forEach(display)` passes an index and the list.
  if (values.length === 3 && typeof second === "number" && Array.isArray(third) && Object.is(third[second], first))
    return [formsOf(first)];
  const type = Object(second).mimeType && Object.keys(Object(second)).length === 1 ? Object(second).mimeType : second;
  if (values.length === 2 && typeof type === "string" && MEDIA_TYPE.test(type)) return [[formOf(first, type)]];
  return (values.length === 2 && second === undefined ? [first] : values).map(formsOf);
}

/** Call it before the tools are defined, so that one of the same name takes its place. */
export function defineDisplay(client: Client): void {
  defineGlobal("display", function display(...given: unknown[]): void {
    try {
      const values = mapPromises(given, (promise) => promise.force()) as unknown[];
      for (const forms of thingsOf(values))
        client.wait(client.ask({ type: "display", run: client.run ?? "" }, { forms }));
    } catch (thrown) {
      const isRefusal = Object(thrown).tool === "display";
      const error = isRefusal ? new Error(messageOf(thrown)) : thrown;
      if (error instanceof Error) Error.captureStackTrace(error, display);
      throw error;
    }
  });
}
