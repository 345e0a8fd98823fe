import { z } from "zod";
import type { Config } from "./config/load-config.ts";
import { type RunOptions, runOptions, type SpacesOptions, spaceOptions } from "./protocol/options.ts";
import { parse } from "./protocol/parse.ts";
import type { Run } from "./protocol/run.ts";
import { Fleet } from "./spaces/fleet/fleet.ts";
import type { SpaceOptions } from "./spaces/settings.ts";
import type { Space as LocalSpace } from "./spaces/space.ts";
import { Spaces as LocalSpaces, type Status } from "./spaces/spaces.ts";

export * from "./agent/index.ts";
export type { Check } from "./backends/backend.ts";
export { type ConnectOptions, connect } from "./client/spaces.ts";
export type { Approval, Decision, Decisions, OnApproval, Question, Verdict } from "./protocol/approvals.ts";
export { type ErrorCode, SpaceError } from "./protocol/errors.ts";
export type { HistoryEvent } from "./protocol/history.ts";
export type { Edit, Operation, SpaceEvent } from "./protocol/operations.ts";
export type {
  ApplyOptions,
  ContextOptions,
  ForkOptions,
  Limits,
  Mount,
  ProcessListeners,
  ResumeOptions,
  RunOptions,
  ShellOptions,
  SpacesOptions,
  SpawnOptions,
} from "./protocol/options.ts";
export type { PiiOptions } from "./protocol/pii-options.ts";
export type { Policy, SecretOptions } from "./protocol/policy.ts";
export type { HistoryQuery, SnapshotInfo, SpaceInfo } from "./protocol/queries.ts";
export type { Run, RunError, RunOutput, ToolCallRecord } from "./protocol/run.ts";
export type { Skill, SkillInput } from "./protocol/skills.ts";
export type { Stats, StatsQuery } from "./protocol/stats.ts";
export type { ContextInfo } from "./spaces/api/contexts.ts";
export type { FileEvent, FileWatch, WatchOptions } from "./spaces/api/file-watch.ts";
export type { FileEntry, Match } from "./spaces/api/files.ts";
export type { ProcessInfo } from "./spaces/api/process.ts";
export type { DeclarationLanguage, SearchOptions } from "./spaces/api/space-tools.ts";
export type { Contexts, Files, Space, SpaceProcess, Spaces, SpaceTools } from "./spaces/interface.ts";
export { configureTelemetry, type TelemetryOptions } from "./telemetry/api.ts";
export type { Answer, Toolkit, ToolkitTool } from "./toolkit/toolkit.ts";
export { type McpOptions, mcp } from "./tools/mcp/mcp.ts";
export { type OpenApiOptions, openapi } from "./tools/openapi/openapi.ts";
export type { Embed } from "./tools/search/search-index.ts";
export { ToolFailure, ToolSource } from "./tools/source.ts";
export { type JsonSchema, type Schema, type Tool, type ToolContext, type Tools, tool } from "./tools/tool.ts";
export type { Config, LocalSpace, LocalSpaces, SpaceOptions, Status };

const executeOptions = z.strictObject({ ...spaceOptions.shape, ...runOptions.shape });

let defaultSpaces: LocalSpaces | undefined;

export function createSpaces(options?: SpacesOptions): LocalSpaces {
  return new LocalSpaces(new Fleet(options));
}

/** A space from a pool that the whole process shares. */
export function createSpace(options?: SpaceOptions): Promise<LocalSpace> {
  defaultSpaces ??= createSpaces();
  return defaultSpaces.create(options);
}

/** One run, in a space that is then closed. */
export async function executeCode(code: string, options: SpaceOptions & RunOptions = {}): Promise<Run> {
  const entries = Object.entries(parse(executeOptions, options, "options"));
  const part = (ofRun: boolean): object =>
    Object.fromEntries(entries.filter(([name]) => name in spaceOptions.shape !== ofRun));
  // Nobody could resume a run whose space is closed.
  const reason = "Give executeCode an onApproval, or use createSpace and resume the run.";
  const onApproval = options.onApproval ?? (() => ({ approved: false, reason }));
  const space = await createSpace({ ...part(false), onApproval });
  try {
    return await space.run(code, part(true));
  } finally {
    await space.close();
  }
}

/** The space options in a configuration file, with its MCP servers and OpenAPI documents as `tools`. */
export async function loadConfig(file = "agent-spaces.json"): Promise<Config> {
  return (await import("./config/load-config.ts")).loadConfig(file);
}

/** Whether spaces can run on this machine, how each limit is enforced, and the fix for what is missing. */
export function status(): Promise<Status> {
  return createSpaces({ pool: 0 }).status();
}
