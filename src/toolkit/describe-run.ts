// A run, in words for a model.
import { isRecord } from "../protocol/record.ts";
import { errorText, isTextType, type Run, type RunOutput } from "../protocol/run.ts";
import { Attachments, fromBase64, type Image, toBase64 } from "./attachments.ts";
import { listOf } from "./outline.ts";
import { type Save, shortenJson, shortenText, wellFormed } from "./shorten.ts";

export type Answer = { text: string; isError: boolean; images: Image[]; run?: Run };

/** Fewer bytes than this, such as a hash, are shown as numbers. */
const SHOWN_BYTES = 32;

/** Gives JSON what it would otherwise drop or refuse. */
function plain(value: unknown): unknown {
  if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value))) return String(value);
  if (value instanceof Set || value instanceof Map) return [...value];
  if (value instanceof Uint8Array) return value.length > SHOWN_BYTES ? toBase64(value) : [...value];
  return value;
}

function toJson(result: unknown, attachments: Attachments): string {
  return JSON.stringify(result, (_key, value: unknown) => {
    if (typeof value === "string") return attachments.takeFrom(value);
    if (value instanceof Uint8Array && value.length > SHOWN_BYTES) return attachments.add(value);
    if (!isRecord(value) || typeof value.mimeType !== "string") return plain(value);
    // MCP's blocks: an image or a sound has `data`, and an embedded resource `blob`.
    const key = value.type === "image" || value.type === "audio" ? "data" : "blob";
    const bytes = typeof value[key] === "string" && fromBase64(value[key]);
    return bytes ? { ...value, [key]: attachments.add(bytes, value.mimeType) } : value;
  });
}

function describeOutput({ mimeType, data }: RunOutput, attachments: Attachments): string {
  if (mimeType === "image/svg+xml") return attachments.add(new TextEncoder().encode(data), mimeType);
  const bytes = isTextType(mimeType) ? undefined : fromBase64(data);
  return bytes ? attachments.add(bytes, mimeType) : data;
}

/** A figure's value is only its name, and an empty table's lacks the columns. */
const isBetterDisplayed = ({ result, outputs }: Run): boolean =>
  outputs.some(({ isResult }) => isResult) &&
  (typeof result === "string" || (Array.isArray(result) && result.length === 0));

function counted(names: string[]): string {
  const counts = new Map<string, number>();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return listOf(
    Array.from(counts, ([name, count]) => (count > 1 ? `${name} (${count} times)` : name)),
    150,
  );
}

/** Without the approvals' ids, which are for the person who decides. */
function describeWait({ approvals }: Run): string {
  const tools = counted(approvals.map(({ tool }) => tool));
  return `The program is paused until a person decides on: ${tools}. You cannot approve it. Do not run it again or work around it: tell the user what is waiting.`;
}

function describeError({ error, exitCode }: Run): string {
  const text = (error && errorText(error).trimEnd()) || `The program exited with code ${exitCode}.`;
  // Some providers have no flag for an error, so the text must say it.
  const label = /^\w*Error\b/.test(text) ? "" : "Error: ";
  return `${label}${text}${error?.line && !error.traceback ? ` (line ${error.line})` : ""}`;
}

/** Running the fixed program would repeat what these did. */
function describeCalls({ calls }: Run): string {
  const done = counted(calls.filter(({ ok }) => ok).map(({ tool }) => tool));
  return done && `Calls that had already succeeded: ${done}.`;
}

export async function describeRun(run: Run, save: Save): Promise<Answer> {
  const { status } = run;
  const result = isBetterDisplayed(run) ? undefined : run.result;
  const attachments = new Attachments();
  // What is saved keeps its binary data, so that code can work on it.
  const shorten = (text: string, name: string): Promise<string> =>
    shortenText(attachments.takeFrom(text), () => save(name, text));
  const saveResult: Save = (name) =>
    save(
      name,
      JSON.stringify(result, (_key, value) => plain(value)),
    );
  const displayed = run.outputs
    .filter(({ mimeType, isAlternative, isResult }) => {
      const repeatsResult = isResult && result !== undefined && isTextType(mimeType);
      return !isAlternative && !repeatsResult;
    })
    .map((output) => describeOutput(output, attachments))
    .join("\n");
  const stdout = (await shorten(run.stdout, "stdout.txt")).trimEnd();
  const stderr = (await shorten(run.stderr, "stderr.txt")).trimEnd();
  const shown = await shorten(displayed, "displayed.txt");
  let value = "";
  if (typeof result === "string") value = (await shorten(result, "result.txt")) || '""';
  else if (result !== undefined) value = await shortenJson(toJson(result, attachments), saveResult);
  const isError = status !== "completed" && status !== "waiting";
  const parts = [
    stdout,
    stderr && `stderr:\n${stderr}`,
    shown,
    value && (stdout || stderr || shown ? `Result: ${value}` : value),
    isError && (await shorten(describeError(run), "error.txt")),
    isError && describeCalls(run),
    await attachments.saveFiles(save),
    status === "waiting" && describeWait(run),
    run.variablesLost &&
      !/variables of earlier runs/i.test(run.error?.message ?? "") &&
      "Variables of earlier runs are gone. Files are kept.",
  ];
  const text = parts.filter(Boolean).join("\n") || "The run completed with no output.";
  return { text: wellFormed(text), isError, images: attachments.images, run };
}
