// The real OpenTelemetry SDK, registered as a user would, with its spans kept in memory.
import { trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { beforeEach } from "vitest";

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
beforeEach(() => exporter.reset());

export const tracer = trace.getTracer("test");
export const spans = (name) => exporter.getFinishedSpans().filter((span) => !name || span.name === name);

export const inSpan = (name, work) =>
  tracer.startActiveSpan(name, (span) => Promise.resolve(work(span)).finally(() => span.end()));

/** Each span with its ancestors, as "parent > child", sorted. `all` is `{ id, parent, name }`. */
export function pathsOf(all) {
  const byId = new Map(all.map((span) => [span.id, span]));
  const path = ({ parent, name }) => (parent ? `${path(byId.get(parent) ?? { name: "?" })} > ${name}` : name);
  return all.map(path).sort();
}

export const plainSpans = () =>
  spans().map((span) => ({ id: span.spanContext().spanId, parent: span.parentSpanContext?.spanId, name: span.name }));

export const paths = () => pathsOf(plainSpans());
