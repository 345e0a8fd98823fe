import { z } from "zod";
import type { OnApproval } from "./approvals.ts";
import { backendOptions } from "./backend-options.ts";
import { contentSchema, functionSchema, pathSchema, timeoutSchema, withoutNul } from "./fields.ts";
import { packagesSchema } from "./packages.ts";
import { piiSchema } from "./pii-options.ts";
import { policySchema, secretsSchema } from "./policy.ts";
import { retentionSchema } from "./queries.ts";
import { isRecord } from "./record.ts";
import type { Run } from "./run.ts";

const env = z.record(
  z.string().regex(/^[^=\0]+$/, "a variable's name cannot be empty, or hold = or NUL"),
  withoutNul.max(32_000),
);

const limits = z.strictObject({
  timeout: timeoutSchema.optional(),
  memoryMb: z
    .int()
    .min(32)
    .max(2 ** 24)
    .optional(),
  // Threads count, and so do the space's own runtimes.
  processes: z
    .int()
    .min(16)
    .max(2 ** 20)
    .optional(),
  cpus: z.number().min(0.01).max(4096).optional(),
  diskMb: z
    .int()
    .min(1)
    .max(2 ** 24)
    .optional(),
  outputBytes: z
    .int()
    .min(2)
    .max(2 ** 28)
    .optional(),
  toolCalls: z.int().min(0).optional(),
  approvalTimeout: timeoutSchema.optional(),
});

export type Limits = z.input<typeof limits>;
export { type ResolvedLimits, resolveLimits } from "./limits.ts";

const mount = z.strictObject({ source: pathSchema, target: pathSchema, writable: z.boolean().optional() });
export type Mount = z.input<typeof mount>;

export const lifespanSchema = z
  .number()
  .positive()
  .max(2 ** 45)
  .transform(Math.ceil);

export const spaceOptions = z.strictObject({
  // The catalog checks each entry.
  tools: z.custom<Record<string, unknown>>(isRecord, "expected an object of names and tools").optional(),
  embed: functionSchema<unknown>().optional(),
  files: z.record(pathSchema, contentSchema).optional(),
  mounts: z.array(mount).max(64).optional(),
  packages: packagesSchema.optional(),
  skills: pathSchema.optional(),
  env: env.optional(),
  secrets: secretsSchema.optional(),
  limits: limits.optional(),
  policy: policySchema.optional(),
  onApproval: functionSchema<OnApproval>().optional(),
  pii: piiSchema.optional(),
  metadata: z.record(z.string(), z.string()).optional(),
  from: z.string().optional(),
  expiresAfter: lifespanSchema.optional(),
  sleepAfter: timeoutSchema.optional(),
});

export const forkOptions = spaceOptions.pick({ metadata: true, expiresAfter: true });

export const spacesOptions = z.strictObject({
  ...backendOptions.shape,
  pool: z.int().min(0).max(256).optional(),
  data: pathSchema.optional(),
  sleepAfter: timeoutSchema.optional(),
  maxSpaces: z.int().min(1).optional(),
  retention: retentionSchema.optional(),
});

const listener = functionSchema<(text: string) => void>();

const executionOptions = z.strictObject({
  timeout: timeoutSchema.optional(),
  signal: z.instanceof(AbortSignal).optional(),
  // It gets the run's id, before any output.
  onStart: listener.optional(),
  onStdout: listener.optional(),
  onStderr: listener.optional(),
});

export const LANGUAGES = {
  typescript: "typescript",
  javascript: "typescript",
  python: "python",
  python3: "python",
  bash: "bash",
} as const;

export const languageSchema = z.enum(Object.keys(LANGUAGES) as (keyof typeof LANGUAGES)[]);
export const kernelLanguageSchema = languageSchema.exclude(["bash"]);
export const detailSchema = z.enum(["name-only", "description", "full"]);

export const contextName = z.string().min(1).max(200);
export const contextOptions = z.strictObject({ language: kernelLanguageSchema.optional(), cwd: pathSchema.optional() });

export const runOptions = executionOptions.extend({
  context: contextName.optional(),
  env: env.optional(),
  language: languageSchema.optional(),
  check: z.boolean().optional(),
  // As in a notebook: `result` is a variable like any other, and Python also displays the result's repr.
  cell: z.boolean().optional(),
  fresh: z.boolean().optional(),
});

export const resumeOptions = executionOptions.omit({ timeout: true, onStart: true });

export const applyOptions = z.strictObject({
  signal: executionOptions.shape.signal,
  onRun: functionSchema<(run: Run) => void>().optional(),
});

export const shellOptions = executionOptions.extend({
  cwd: pathSchema.optional(),
  env: env.optional(),
  stdin: contentSchema.optional(),
});

export const portSchema = z.int().min(1).max(65_535);
export const terminalSize = z.strictObject({ cols: z.int().min(1).max(10_000), rows: z.int().min(1).max(10_000) });

export const processListeners = z.strictObject({
  onStdout: listener.optional(),
  onStderr: listener.optional(),
  onData: functionSchema<(bytes: Uint8Array, stream: "stdout" | "stderr") => void>().optional(),
});

export const spawnOptions = shellOptions.extend({ ...processListeners.shape, pty: terminalSize.optional() });

export type ContextOptions = z.input<typeof contextOptions>;
export type ProcessListeners = z.input<typeof processListeners>;
export type SpawnOptions = z.input<typeof spawnOptions>;
export type DetailLevel = z.infer<typeof detailSchema>;
export type KernelLanguage = "typescript" | "python";
export type SpacesOptions = z.input<typeof spacesOptions>;
export type ExecutionOptions = z.input<typeof executionOptions>;
export type RunOptions = z.input<typeof runOptions>;
export type ApplyOptions = z.input<typeof applyOptions>;
export type ForkOptions = z.input<typeof forkOptions>;
export type ResumeOptions = z.input<typeof resumeOptions>;
export type ShellOptions = z.input<typeof shellOptions>;
