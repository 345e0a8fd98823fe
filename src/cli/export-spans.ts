// Sends a command's spans to the collector that OpenTelemetry's variables name. The build puts the SDK into this
// file's chunk, so it is neither installed nor loaded for those who name none.
import { getStringFromEnv, setGlobalErrorHandler } from "@opentelemetry/core";
import { OTLPTraceExporter as JsonExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { OTLPTraceExporter as ProtobufExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { NAME, VERSION } from "../package-files.ts";
import { messageOf } from "../protocol/errors.ts";
import { flushLog, log } from "../server/log.ts";
import { isTracing } from "../telemetry/activity.ts";

const EXPORTERS = new Map([
  ["http/protobuf", ProtobufExporter],
  ["http/json", JsonExporter],
]);

const setting = (name: string): string | undefined => getStringFromEnv(name)?.trim().toLowerCase();

/** The variables may have been set for another program, so a fault here never stops the command. */
function warn(error: unknown): void {
  log("warn", "spans_not_exported", { error: messageOf(error) || Object(error).code });
  flushLog();
}

/** Gives the function that sends what is left. An SDK that was loaded with `--import` is left to do it all. */
export function exportSpans(): (() => Promise<void>) | undefined {
  const isWanted =
    setting("OTEL_SDK_DISABLED") !== "true" && /\botlp\b/.test(setting("OTEL_TRACES_EXPORTER") ?? "otlp");
  if (!isWanted || isTracing()) return undefined;
  const protocol = setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") ?? setting("OTEL_EXPORTER_OTLP_PROTOCOL");
  const Exporter = EXPORTERS.get(protocol ?? "http/protobuf");
  if (!Exporter) {
    warn(`Spans cannot be sent by ${protocol}. Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or http/json.`);
    return undefined;
  }
  const resource = defaultResource()
    .merge(resourceFromAttributes({ "service.name": NAME, "service.version": VERSION }))
    .merge(detectResources({ detectors: [envDetector] }));
  const provider = new NodeTracerProvider({ resource, spanProcessors: [new BatchSpanProcessor(new Exporter())] });
  setGlobalErrorHandler(warn);
  provider.register();
  return () => provider.shutdown().catch(warn);
}
