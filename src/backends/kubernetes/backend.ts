// Runs each space in a pod. docs/kubernetes.md describes it.
import type { BackendOptions } from "../../protocol/backend-options.ts";
import { SpaceError } from "../../protocol/errors.ts";
import { resolveLimits } from "../../protocol/options.ts";
import { type Backend, type Check, failedCheck, type Plan, type SandboxSpec } from "../backend.ts";
import { runtimesOf } from "../container/install.ts";
import type { Findings } from "../container/messages.ts";
import { ContainerSandbox } from "../container/sandbox.ts";
import { diskTargets } from "../own-folders.ts";
import { Cluster } from "./cluster.ts";
import { idOfFolder, newDiskName, removeOwnDisk, storageOf, sweep } from "./disks.ts";
import { Outpost } from "./outpost.ts";
import { Pod } from "./pod.ts";
import { foldersInMemory, type Setup, type Storage } from "./pod-spec.ts";

/** For what follows a pod's start: the check of its network, and the guest's own start. */
const SETTLING_TIME = 60_000;

function refuseUnenforceable({ mounts, commands, files, limits }: SandboxSpec, { runtime }: Setup): void {
  if (mounts.length > 0) {
    const problem = `Cannot mount ${mounts[0]?.source}: a pod does not run on this host.`;
    throw new SpaceError("invalid_mount", problem, "Copy the files in with `files`, or put them in the image.");
  }
  for (const [name, rules] of Object.entries({ commands, files })) {
    if (!rules) continue;
    const problem = `policy.${name} is enforced by mounts, which a restricted pod cannot make.`;
    const fix = "Leave it out and use an image that has only what spaces may use, or use the bubblewrap backend.";
    throw new SpaceError("policy_unenforceable", problem, fix);
  }
  if (runtime && limits.processes !== undefined) {
    const problem = `A pod has no process limit of its own, and the runtime "${runtime}" may ignore the kernel's.`;
    throw new SpaceError(
      "limit_unenforceable",
      problem,
      "Leave limits.processes out, and set the kubelet's podPidsLimit.",
    );
  }
}

export class KubernetesBackend implements Backend {
  readonly name = "kubernetes";
  readonly #setup: Setup;
  #cluster: Promise<Cluster> | undefined;
  #outpost: Outpost | undefined;

  constructor({ image, runtime, kubernetes = {} }: BackendOptions) {
    if (!image) {
      const fix = "Name one that has bash and bun, and that the nodes can pull: see docs/kubernetes.md.";
      throw new SpaceError("invalid_options", "The Kubernetes backend needs `image`.", fix);
    }
    // A new volume keeps its pod from being scheduled until it is made.
    const { storageClass, scheduleTimeout = storageClass ? 30_000 : 5000, collectAfter = 60_000 } = kubernetes;
    const { startTimeout = Math.max(120_000, 2 * scheduleTimeout) } = kubernetes;
    this.#setup = { ...kubernetes, image, runtime, scheduleTimeout, startTimeout, collectAfter };
  }

  async plan(spec: SandboxSpec): Promise<Plan> {
    const setup = this.#setup;
    refuseUnenforceable(spec, setup);
    const cluster = await this.#open();
    const limits = resolveLimits(spec.limits);
    const { folder, name } = spec.disk ?? {};
    const storage: Storage = name ? storageOf(name) : !folder ? "temporary" : setup.storageClass ? "volume" : "pod";
    const plan: Plan = {
      key: JSON.stringify([limits.memoryMb, limits.processes, limits.cpus, limits.diskMb, spec.disk]),
      // Only a pod can tell what the image has, so these two are filled in as one starts.
      env: {},
      python: "",
      placed: [],
      mounts: [],
      startTime: 2 * setup.startTimeout + SETTLING_TIME,
      start: async (events, hints) => {
        const order = { name: name ?? newDiskName(storage), isNew: !name, folder, storage, limits };
        if (!this.#outpost?.isOpen) this.#outpost = new Outpost(cluster, setup);
        const pod = await Pod.start(this.#outpost, order);
        const folders = {
          inMemory: [...foldersInMemory(order).keys()],
          onDisk: storage === "volume" ? diskTargets([]) : [],
        };
        const launch = { ...folders, limits, hints, isNew: order.isNew, mounts: [], places: [], noExec: false };
        const sandbox = await ContainerSandbox.start(pod, launch, events);
        Object.assign(plan, runtimesOf(setup.image, sandbox.findings as Findings));
        return sandbox;
      },
    };
    return plan;
  }

  async removeDisks(folder: string, which: { only: string } | { except: string[] }): Promise<void> {
    if ("only" in which) return removeOwnDisk(await this.#open(), which.only, folder);
    const id = idOfFolder(folder);
    if (id) await sweep(await this.#open(), id, which.except, this.#setup.storageClass !== undefined);
  }

  async checks(): Promise<Check[]> {
    const { image, runtime, storageClass } = this.#setup;
    try {
      const cluster = await this.#open();
      await cluster.list("NetworkPolicy");
      const details = {
        kubernetes: `${cluster.server}, namespace "${cluster.namespace}", image ${image}`,
        runtime: runtime
          ? `the RuntimeClass "${runtime}"`
          : "the cluster's default, which usually shares the node's kernel",
        storage: storageClass
          ? `a stored space's files are in a volume claim of the class "${storageClass}"`
          : "a stored space's files are in its pod's memory, and are lost with the pod; see kubernetes.storageClass",
      };
      return Object.entries(details).map(([name, detail]) => ({ name, ok: true, detail }));
    } catch (error) {
      return [failedCheck("kubernetes", error)];
    }
  }

  /** Forgets a failure, so that a fix takes effect without a restart. */
  #open(): Promise<Cluster> {
    this.#cluster ??= Cluster.open(this.#setup).catch((error) => {
      this.#cluster = undefined;
      throw error;
    });
    return this.#cluster;
  }
}
