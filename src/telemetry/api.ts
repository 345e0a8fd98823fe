// The OpenTelemetry SDK that this process has registered, if any. Every copy of `@opentelemetry/api` 1.x finds it under
// one global symbol, and so does this file. That imports nothing, and works with an SDK on any of those versions,
// whereas a copy of our own would ignore one that an older copy had registered. It needs only web APIs.
// biome-ignore-all lint/suspicious/noTsIgnore: there is an error only without the package

/** @ts-ignore */
import type * as otel from "@opentelemetry/api";
import { z } from "zod";
import { parse } from "../protocol/parse.ts";

export type Attributes = otel.Attributes;
export type Context = otel.Context;
export type Span = otel.Span;
type Registry = { trace?: otel.TracerProvider; context?: otel.ContextManager; propagation?: otel.TextMapPropagator };

const REGISTRY = Symbol.for("opentelemetry.js.api.1");
export const SPAN_KEY = Symbol.for("OpenTelemetry Context Key SPAN");
const CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

/** Made on use, so that the dashboard's build can leave zod out. */
const telemetryOptions = () => z.strictObject({ enabled: z.boolean().optional(), content: z.boolean().optional() });
export type TelemetryOptions = z.input<ReturnType<typeof telemetryOptions>>;
let options: TelemetryOptions = {};

/** For the whole process, as the SDK is. What is left out goes back to its default. */
export function configureTelemetry(given: TelemetryOptions): void {
  options = parse(telemetryOptions(), given, "telemetry options");
}

export const sdk = (): Registry | undefined =>
  options.enabled === false ? undefined : Reflect.get(globalThis, REGISTRY);

/** Whether spans carry code, arguments, results and error messages. */
export const wantsContent = (): boolean =>
  options.content ?? /^(?:true|span_only|span_and_event)$/i.test(process.env[CONTENT_VARIABLE]?.trim() ?? "");

const contextOf = (values: Map<symbol, unknown>): Context => ({
  getValue: (key) => values.get(key),
  setValue: (key, value) => contextOf(new Map(values).set(key, value)),
  deleteValue: (key) => contextOf(new Map(values).set(key, undefined)),
});

export const NO_CONTEXT = contextOf(new Map());

export const activeContext = (): Context => sdk()?.context?.active() ?? NO_CONTEXT;

export function inContext<Value>(context: Context, work: () => Value): Value {
  const manager = sdk()?.context;
  return manager ? manager.with(context, work) : work();
}

/** `traceparent` and its like, for another process to join the active trace. Nothing if there is none. */
export function traceFields(): Record<string, string> | undefined {
  const propagator = sdk()?.propagation;
  if (!propagator) return undefined;
  const fields: Record<string, string> = {};
  propagator.inject(activeContext(), fields, { set: (carrier, name, value) => Reflect.set(carrier, name, value) });
  return Object.keys(fields).length > 0 ? fields : undefined;
}

const TEXT_FIELDS: otel.TextMapGetter<Record<string, unknown>> = {
  keys: Object.keys,
  get: (fields, name) => (typeof fields[name] === "string" ? fields[name] : undefined),
};

/** Does the work in the trace that another process names in `fields`, and with none there, in `otherwise`. */
export function joinTrace<Value>(fields: object | undefined, work: () => Value, otherwise?: Context): Value {
  const propagator = sdk()?.propagation;
  if (!propagator) return work();
  return inContext(propagator.extract(otherwise ?? activeContext(), fields ?? {}, TEXT_FIELDS), work);
}

/** The same for an HTTP request, unless the SDK's own instrumentation has begun a span for it. */
export const joinRequest = <Value>(headers: object, work: () => Value): Value =>
  activeContext().getValue(SPAN_KEY) ? work() : joinTrace(headers, work);
