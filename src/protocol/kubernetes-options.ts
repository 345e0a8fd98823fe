// The `kubernetes` option of `createSpaces`. The API server checks the names and values that pass through to a pod.
import { z } from "zod";
import { pathSchema, timeoutSchema } from "./fields.ts";

const name = z.string().regex(/^[a-z\d]([a-z\d.-]{0,251}[a-z\d])?$/, "expected lower-case letters, digits and dashes");
const pairs = z.record(z.string(), z.string());

const toleration = z.strictObject({
  key: z.string().optional(),
  operator: z.enum(["Exists", "Equal"]).optional(),
  value: z.string().optional(),
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]).optional(),
  tolerationSeconds: z.int().optional(),
});

const address = z.strictObject({ host: z.union([z.ipv4(), z.ipv6()]), port: z.int().min(1).max(65_535) });
export type Address = z.input<typeof address>;

export const kubernetesOptions = z.strictObject({
  kubeconfig: pathSchema.optional(),
  context: z.string().min(1).optional(),
  namespace: name.optional(),
  imagePullSecrets: z.array(name).optional(),
  imagePullPolicy: z.enum(["Always", "IfNotPresent", "Never"]).optional(),
  nodeSelector: pairs.optional(),
  tolerations: z.array(toleration).optional(),
  priorityClassName: name.optional(),
  labels: pairs.optional(),
  annotations: pairs.optional(),
  requests: z.strictObject({ memoryMb: z.int().min(1).optional(), cpus: z.number().min(0.001).optional() }).optional(),
  storageClass: name.optional(),
  mustNotReach: z.array(address).max(32).optional(),
  scheduleTimeout: timeoutSchema.optional(),
  startTimeout: timeoutSchema.max(3_600_000).optional(),
  collectAfter: timeoutSchema.min(10_000).optional(),
});

export type KubernetesOptions = z.input<typeof kubernetesOptions>;
