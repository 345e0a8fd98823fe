// The pods and claims that the backend asks for. Every pod is valid under the restricted Pod Security Standard.
import { createHash } from "node:crypto";
import type {
  V1Container,
  V1OwnerReference,
  V1PersistentVolumeClaim,
  V1Pod,
  V1PodSpec,
  V1Volume,
} from "@kubernetes/client-node";
import type { KubernetesOptions } from "../../protocol/kubernetes-options.ts";
import { GUEST_ROOT, WORKSPACE } from "../../protocol/layout.ts";
import type { ResolvedLimits } from "../../protocol/options.ts";
import { HOME } from "../../protocol/package-homes.ts";
import { IDLE_COMMAND } from "../container/install.ts";
import { memoryCap } from "../container/sandbox.ts";
import { tmpfsSizes } from "../own-folders.ts";
import { CONTAINER } from "./exec.ts";
import { HOLDER, LABELS, ROLE } from "./names.ts";
import type { Patience } from "./pod-state.ts";

export type Setup = KubernetesOptions & Patience & { image: string; runtime?: string; collectAfter: number };

/** Where a space's files are: in a pod that ends with it, in a pod that is kept, or in a volume claim. */
export type Storage = "temporary" | "pod" | "volume";

export type PodOrder = { name: string; storage: Storage; limits: ResolvedLimits };

/** It is as lasting as the space's files, and is marked at first use. So storage that comes back empty is noticed. */
export const MARK_FOLDER = "/opt/space-disk";

/** In memory a write fails at the limit. On the node's disk it would succeed, and the pod be evicted for it later. */
export const foldersInMemory = ({ storage, limits }: PodOrder): Map<string, number> =>
  tmpfsSizes(limits, [], storage === "volume");

/** Guest code could write to the pod's log through process 1's descriptors, or end it by a signal that bash handles. */
const IDLE = ["bash", "--norc", "-c", `trap '' INT TERM HUP; exec "$@" &>/dev/null`, "bash", ...IDLE_COMMAND];

/** A volume's root belongs to root, which git, tar and cp trip over. So the user first makes folders in it, and an account. */
const FURNISH = `
const fs = require("node:fs");
const id = process.getuid();
const accounts = { passwd: "space:x:" + id + ":" + id + ":space:${HOME}:/bin/bash", group: "space:x:" + id + ":" };
process.chdir("${MARK_FOLDER}");
for (const folder of ["workspace", "home", "mark"])
  if (fs.mkdirSync(folder, { recursive: true })) fs.chmodSync(folder, 0o755);
for (const [file, line] of Object.entries(accounts)) {
  const others = fs.existsSync("/etc/" + file) ? fs.readFileSync("/etc/" + file, "utf8") : "";
  if (!fs.existsSync(file)) fs.writeFileSync(file, line + "\\n" + others);
}`;

const GUEST_BYTES = 16 * 2 ** 20;
const DEFAULT_REQUESTS = { memoryMb: 128, cpus: 0.05 };

/** The kubelet sets these whatever `enableServiceLinks` says, unless the pod does. */
const SERVICE_VARIABLES = ["SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTPS", "PORT"]
  .concat(["", "_PROTO", "_PORT", "_ADDR"].map((end) => `PORT_443_TCP${end}`))
  .map((name) => ({ name: `KUBERNETES_${name}`, value: "" }));

/** The kernel counts processes and watches by user, across a node. So each pod has its own, the same at every wake. */
const userOf = (name: string): number =>
  100_000 + (createHash("sha256").update(name).digest().readUInt32BE() % 2 ** 30);

const cores = (cpus: number): string => `${Math.round(cpus * 1000)}m`;

function confined(setup: Setup, user: number, container: Omit<V1Container, "name">): V1PodSpec {
  return {
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    hostname: "space",
    dnsPolicy: "None",
    dnsConfig: { nameservers: ["127.0.0.1"] },
    restartPolicy: "Never",
    terminationGracePeriodSeconds: 1,
    runtimeClassName: setup.runtime,
    imagePullSecrets: setup.imagePullSecrets?.map((name) => ({ name })),
    nodeSelector: { "kubernetes.io/os": "linux", ...setup.nodeSelector },
    tolerations: setup.tolerations,
    priorityClassName: setup.priorityClassName,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: user,
      runAsGroup: user,
      fsGroup: user,
      fsGroupChangePolicy: "OnRootMismatch",
      seccompProfile: { type: "RuntimeDefault" },
    },
    containers: [
      {
        name: CONTAINER,
        image: setup.image,
        imagePullPolicy: setup.imagePullPolicy,
        workingDir: "/",
        // This file is on the node's disk, has no limit and shows in the pod's status, so it goes where only root may.
        terminationMessagePath: "/root/termination-log",
        securityContext: {
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { drop: ["ALL"] },
        },
        ...container,
        // The host's own commands must read no settings from the space's home.
        env: [{ name: "HOME", value: "/" }, ...SERVICE_VARIABLES, ...(container.env ?? [])],
      },
    ],
  };
}

function metadataOf({ labels, annotations }: Setup, role: string, owner: V1OwnerReference) {
  return { labels: { ...labels, ...LABELS, [ROLE]: role }, annotations: { ...annotations }, ownerReferences: [owner] };
}

export function smallPodSpec(setup: Setup, command: string[]): V1PodSpec {
  return confined(setup, userOf("listener"), {
    command,
    env: [{ name: "POD_IPS", valueFrom: { fieldRef: { fieldPath: "status.podIPs" } } }],
    resources: { requests: { cpu: "10m", memory: "32Mi" }, limits: { cpu: "1", memory: "128Mi" } },
  });
}

export function listenerPod(setup: Setup, owner: V1OwnerReference, command: string[]): V1Pod {
  return { metadata: metadataOf(setup, "listener", owner), spec: smallPodSpec(setup, command) };
}

export function spacePod(setup: Setup, order: PodOrder, owner: V1OwnerReference, holder: string): V1Pod {
  const { name, storage, limits } = order;
  const sizes = foldersInMemory(order).set(GUEST_ROOT, GUEST_BYTES);
  const inMemory = (path: string) => ({ emptyDir: { medium: "Memory", sizeLimit: `${sizes.get(path)}` } });
  const scratch = [...sizes.keys()]
    .filter((path) => path !== WORKSPACE)
    .map((mountPath) => ({ name: mountPath.slice(1).replace("/", "-"), mountPath }));
  const volumes: V1Volume[] = [
    { name: "disk", ...(storage === "volume" ? { persistentVolumeClaim: { claimName: name } } : inMemory(WORKSPACE)) },
    ...scratch.map(({ name, mountPath }) => ({ name, ...inMemory(mountPath) })),
  ];
  const folders = { workspace: WORKSPACE, mark: MARK_FOLDER, ...(storage === "volume" && { home: HOME }) };
  const volumeMounts = [
    ...scratch,
    ...Object.entries(folders).map(([subPath, mountPath]) => ({ name: "disk", subPath, mountPath })),
    ...["passwd", "group"].map((file) => ({ name: "disk", subPath: file, mountPath: `/etc/${file}`, readOnly: true })),
  ];

  const { memoryMb = DEFAULT_REQUESTS.memoryMb, cpus = DEFAULT_REQUESTS.cpus } = setup.requests ?? {};
  const memory = Math.ceil(memoryCap(limits, sizes) / 2 ** 20);
  const resources = {
    requests: { memory: `${Math.min(memoryMb, memory)}Mi`, cpu: cores(Math.min(cpus, limits.cpus ?? cpus)) },
    limits: { memory: `${memory}Mi`, ...(limits.cpus && { cpu: cores(limits.cpus) }) },
  };
  const metadata = metadataOf(setup, "space", owner);
  metadata.annotations[HOLDER] = holder;
  const spec = confined(setup, userOf(name), { command: IDLE, volumeMounts, resources });
  const furnisher = {
    ...spec.containers[0],
    name: "furnish",
    command: ["bun", "--no-install", "-e", FURNISH],
    volumeMounts: [{ name: "disk", mountPath: MARK_FOLDER }],
    terminationMessagePolicy: "FallbackToLogsOnError",
  };
  return {
    metadata,
    spec: {
      ...spec,
      initContainers: [furnisher],
      // Files that are in the pod outlast a container that is killed.
      ...(storage === "pod" && { restartPolicy: "Always" }),
      volumes,
    },
  };
}

export function volumeClaim(setup: Setup, { limits }: PodOrder, owner: V1OwnerReference): V1PersistentVolumeClaim {
  return {
    metadata: metadataOf(setup, "space", owner),
    spec: {
      accessModes: ["ReadWriteOnce"],
      storageClassName: setup.storageClass,
      resources: { requests: { storage: `${limits.diskMb}Mi` } },
    },
  };
}
