// Waits for a pod to run, and says why one does not.
import { setTimeout as delay } from "node:timers/promises";
import type { V1ContainerStateTerminated, V1ContainerStatus, V1Pod } from "@kubernetes/client-node";
import { SpaceError } from "../../protocol/errors.ts";
import type { Cluster } from "./cluster.ts";
import { CONTAINER } from "./exec.ts";

/** How long a pod may be turned away, and how long it may take in all. */
export type Patience = { scheduleTimeout: number; startTimeout: number };

export const statusOf = (pod: V1Pod): V1ContainerStatus | undefined =>
  pod.status?.containerStatuses?.find(({ name }) => name === CONTAINER);

const conditionOf = (pod: V1Pod, type: string) => pod.status?.conditions?.find((found) => found.type === type);

const sentence = (text = "no reason was given"): string => `${text.trim().replace(/\.+$/, "")}.`;

/** Why a pod is gone for good, if it is: words that follow its name. */
export function lossOf(pod: V1Pod | undefined): string | undefined {
  if (!pod) return "was deleted.";
  const disruption = conditionOf(pod, "DisruptionTarget");
  if (disruption?.status === "True") return `was evicted: ${sentence(disruption.message)}`;
  if (pod.status?.reason === "Evicted") return `was evicted: ${sentence(pod.status.message)}`;
  if (pod.metadata?.deletionTimestamp) return "was deleted.";
  if (pod.status?.phase !== "Failed" && pod.status?.phase !== "Succeeded") return undefined;
  const ending = statusOf(pod)?.state?.terminated;
  return ending && !pod.status.reason ? describeEnding(ending) : `was ended: ${sentence(pod.status.message)}`;
}

export function describeEnding({ reason, exitCode }: V1ContainerStateTerminated): string {
  if (reason === "OOMKilled") return "ran out of memory, and its container was killed (OOMKilled).";
  if (exitCode > 128) return `had its container killed from outside, by signal ${exitCode - 128}.`;
  return `had its container end with status ${exitCode}.`;
}

/** A node limits its own pulls, and tries again. An older one gives no cause while it backs off, but does at each try. */
const PASSING_PULL = /pull QPS exceeded|^Back-off pulling image "[^"]*"$/;

function refuseHopeless(name: string, pod: V1Pod | undefined): asserts pod {
  const unfinished = pod?.status?.initContainerStatuses?.find(({ state }) => state?.terminated?.exitCode !== 0);
  const { state, lastState } = unfinished ?? (pod && statusOf(pod)) ?? {};
  const { reason = "", message } = state?.waiting ?? {};
  if (/^(ErrImage|ImagePull|InvalidImage)/.test(reason) && !PASSING_PULL.test(message ?? "")) {
    throw new SpaceError(
      "isolation_unavailable",
      `The cluster cannot get the image "${pod?.spec?.containers[0]?.image}" (${reason}): ${sentence(message)}`,
      "Push it to a registry that the nodes can reach, and check `image` and kubernetes.imagePullSecrets.",
    );
  }
  // Guest code may have written the last words of a container that it ran in.
  const ending = state?.running ? undefined : (state?.terminated ?? lastState?.terminated);
  const neverRan = unfinished || /^(StartError|ContainerCannotRun)$/.test(ending?.reason ?? "");
  const fault = /^(Create|Run)Container/.test(reason) ? message : neverRan && (ending?.message ?? ending?.reason);
  if (fault && !pod?.metadata?.deletionTimestamp) {
    throw new SpaceError(
      "isolation_unavailable",
      `The pod ${name} could not start: ${sentence(fault.slice(-600))}`,
      "Check that the image has bash and bun on its PATH, and that any storage class honours fsGroup.",
    );
  }
  const loss = lossOf(pod);
  if (loss) throw new SpaceError("isolation_unavailable", `The pod ${name} ${loss}`, "Try again.");
}

/** What holds up a pod that is not running. Trouble with its runtime or its volume shows in events alone. */
async function obstacleTo(cluster: Cluster, name: string, pod: V1Pod): Promise<SpaceError | undefined> {
  const warnings = await cluster.list("Event", { fields: `involvedObject.name=${name},type=Warning` });
  const latest = (reason: string): string | undefined =>
    warnings.findLast(
      ({ involvedObject: { kind, uid }, ...event }) =>
        event.reason === reason && (kind !== "Pod" || uid === pod.metadata?.uid),
    )?.message;
  const obstacle = (problem: string, cause: string | undefined, fix: string): SpaceError =>
    new SpaceError("isolation_unavailable", `The pod ${name} ${problem}: ${sentence(cause)}`, fix);
  const scheduled = conditionOf(pod, "PodScheduled");
  if (scheduled?.status === "False") {
    const volume = latest("ProvisioningFailed");
    if (volume) return obstacle("has no volume", volume, "Check kubernetes.storageClass.");
    const fix =
      "Add nodes, lower the limits, or check kubernetes.nodeSelector and tolerations. To wait for an autoscaler, raise kubernetes.scheduleTimeout.";
    return obstacle("cannot be scheduled", scheduled.message, fix);
  }
  const sandbox = conditionOf(pod, "PodReadyToStartContainers")?.status !== "True" && latest("FailedCreatePodSandBox");
  return sandbox ? obstacle("cannot be set up", sandbox, "Check `runtime`, and the node's network plugin.") : undefined;
}

/** Looks again and again, less often as time passes, until `look` gives something or throws. */
export async function poll<Value>(look: (waited: number) => Promise<Value | undefined>): Promise<Value> {
  const began = performance.now();
  for (;;) {
    const found = await look(performance.now() - began);
    if (found !== undefined) return found;
    await delay(Math.min(Math.max(150, (performance.now() - began) / 8), 2000));
  }
}

export function awaitRunning(cluster: Cluster, name: string, patience: Patience): Promise<V1Pod> {
  return poll(async (waited) => {
    const pod = await cluster.read("Pod", name);
    refuseHopeless(name, pod);
    const state = statusOf(pod)?.state;
    if (state?.running && pod.status?.podIP) return pod;
    const obstacle = waited > patience.scheduleTimeout && (await obstacleTo(cluster, name, pod));
    if (obstacle) throw obstacle;
    if (waited < patience.startTimeout) return undefined;
    const { reason = pod.status?.phase, message } = state?.waiting ?? {};
    throw new SpaceError(
      "isolation_unavailable",
      `The pod ${name} did not start in ${patience.startTimeout} ms: ${sentence(message ?? reason)}`,
      "Try again. If its image is slow to pull, raise kubernetes.startTimeout.",
    );
  });
}

/** Only its node can say that a pod's processes have ended. */
export async function awaitGone(cluster: Cluster, name: string, { startTimeout }: Patience): Promise<void> {
  await poll(async (waited) => {
    const pod = await cluster.read("Pod", name);
    if (!pod) return true;
    if (waited < startTimeout) return undefined;
    throw new SpaceError(
      "isolation_unavailable",
      `The space's last pod, ${name}, has not ended on the node "${pod.spec?.nodeName}" and may still write to its volume.`,
      "If that node is off for good, delete the node, and try again.",
    );
  });
}
