// The network policies that the backend needs. Policies only add to what others allow, so the others matter too.
import type { V1LabelSelector, V1NetworkPolicy, V1NetworkPolicySpec } from "@kubernetes/client-node";
import { SpaceError } from "../../protocol/errors.ts";
import { type Cluster, unless } from "./cluster.ts";
import { LABELS, ROLE } from "./names.ts";

export const LISTENER_PORT = 7879;
const DENY_ALL = "agent-spaces-deny-all";

const POLICIES: Record<string, V1NetworkPolicySpec> = {
  [DENY_ALL]: { podSelector: { matchLabels: { [ROLE]: "space" } }, policyTypes: ["Ingress", "Egress"] },
  // Or a namespace's own default could hide the listener from a pod that can reach everything else.
  "agent-spaces-listener": {
    podSelector: { matchLabels: { [ROLE]: "listener" } },
    policyTypes: ["Ingress"],
    ingress: [{ ports: [{ port: LISTENER_PORT }] }],
  },
};

/** Gives all that the namespace has. Ours are shared by its hosts, and stay, as stored pods do. */
export async function ensurePolicies(cluster: Cluster): Promise<V1NetworkPolicy[]> {
  const found = await cluster.list("NetworkPolicy");
  const missing = Object.entries(POLICIES).filter(([name]) => !found.some(({ metadata }) => metadata?.name === name));
  for (const [name, spec] of missing)
    await cluster.create("NetworkPolicy", name, { metadata: { labels: LABELS }, spec }).catch(unless(409));
  return missing.length > 0 ? cluster.list("NetworkPolicy") : found;
}

function selects({ matchLabels = {}, matchExpressions = [] }: V1LabelSelector, labels: Map<string, string>): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => labels.get(key) === value) &&
    matchExpressions.every(({ key, operator, values }) => {
      const has = labels.has(key) && (!values?.length || values.includes(labels.get(key) as string));
      return has === (operator === "In" || operator === "Exists");
    })
  );
}

export function refuseOpenings(policies: V1NetworkPolicy[], labels: Record<string, string>): void {
  const known = new Map(Object.entries(labels));
  for (const [direction, rules] of [
    ["Egress", "egress"],
    ["Ingress", "ingress"],
  ] as const) {
    const applying = policies.filter(
      ({ spec }) => spec?.policyTypes?.includes(direction) && selects(spec.podSelector ?? {}, known),
    );
    const opening = applying.find(({ spec }) => spec?.[rules]?.length);
    if (opening) {
      throw new SpaceError(
        "isolation_unavailable",
        `The NetworkPolicy "${opening.metadata?.name}" allows ${rules} for the pods of spaces, so nothing was run.`,
        `Give spaces a namespace of their own, or have that policy leave out the label ${ROLE}=space.`,
      );
    }
    if (applying.length === 0) {
      const problem = `The NetworkPolicy "${DENY_ALL}" no longer denies ${rules} to the pods of spaces, so nothing was run.`;
      throw new SpaceError("isolation_unavailable", problem, "Delete it, and it is made again.");
    }
  }
}
