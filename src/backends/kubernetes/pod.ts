// One sandbox's hold on a pod: a new pod, or the one that a stored space left. It lasts until another takes the pod.
import { randomUUID } from "node:crypto";
import type { V1OwnerReference, V1Pod } from "@kubernetes/client-node";
import { SpaceError } from "../../protocol/errors.ts";
import type { Container, Stdio } from "../container/container.ts";
import { VISIT_COMMAND } from "../container/install.ts";
import { type Cluster, ClusterError, unless } from "./cluster.ts";
import { claim, filesGone, removeDisk } from "./disks.ts";
import { exec, outputOf } from "./exec.ts";
import { HOLDER } from "./names.ts";
import type { Outpost } from "./outpost.ts";
import { MARK_FOLDER, type PodOrder, spacePod, volumeClaim } from "./pod-spec.ts";
import { awaitGone, awaitRunning, describeEnding, lossOf, poll, statusOf } from "./pod-state.ts";
import { ensurePolicies, refuseOpenings } from "./policies.ts";

/** `folder` is that of its disk, if it has one. */
export type Order = PodOrder & { isNew: boolean; folder: string | undefined };

const bash = (script: string): string[] => ["bash", "--norc", "-c", script];

const END_ALL = "kill -KILL -1 2>/dev/null || :";
/** When process 1 started, which tells a container from the one that replaces it. */
const PRINT_BOOT = `read -ra stat </proc/1/stat; echo "\${stat[21]}"`;
const MARK = `${MARK_FOLDER}/used`;

/** How long a pod's status may lag its container. */
const STATUS_TIME = 8000;
/** Files that are only in a temporary pod are worth waiting out a restart of the API server for. */
const OUTAGE_TIME = 15_000;

export class Pod implements Container {
  readonly image: string;
  readonly isVisited = true;
  readonly #outpost: Outpost;
  readonly #cluster: Cluster;
  readonly #order: Order;
  readonly #holder = randomUUID();
  #isClaimed: boolean;
  #boot: string | undefined;
  #restarts = 0;
  #visits = 0;

  /** Running, and shown to have no network. If it rejects, nothing is left over. */
  static async start(outpost: Outpost, order: Order): Promise<Pod> {
    const pod = new Pod(outpost, order);
    try {
      await pod.#start(await outpost.enter());
      return pod;
    } catch (error) {
      await pod.destroy();
      throw error;
    }
  }

  private constructor(outpost: Outpost, order: Order) {
    this.#outpost = outpost;
    this.#cluster = outpost.cluster;
    this.#order = order;
    this.#isClaimed = !order.isNew;
    this.image = outpost.setup.image;
  }

  async attach(): Promise<Stdio> {
    const { name, limits } = this.#order;
    const cause = this.#visits++ > 0 && (await this.explainEnd());
    if (cause) throw cause;
    // A hard limit that is lower already stands.
    const limited = bash(`ulimit -u ${limits.processes} || (($(ulimit -Hu) < ${limits.processes})) && exec "$@"`);
    return exec(this.#cluster, name, [...limited, "bash", ...VISIT_COMMAND]);
  }

  async explainEnd(): Promise<Error | undefined> {
    const { name, storage } = this.#order;
    const explain = async (waited: number): Promise<Error | null | undefined> => {
      const pod = await this.#cluster.read("Pod", name);
      const cause = this.#causeIn(pod);
      if (cause) return cause;
      const boot = await outputOf(this.#cluster, name, bash(PRINT_BOOT)).catch((error: Error) => error);
      if (boot === this.#boot) return null;
      if (waited < STATUS_TIME) return undefined;
      return boot instanceof Error ? boot : this.#ended("had its container replaced.");
    };
    const cause = await poll((waited) =>
      explain(waited).catch((error) => {
        const isOutage = error instanceof ClusterError && (error.status ?? 500) >= 500;
        return isOutage && storage === "temporary" && waited < OUTAGE_TIME ? undefined : (error as Error);
      }),
    );
    return cause ?? undefined;
  }

  async claimDisk(): Promise<string> {
    const { name, folder } = this.#order;
    await claim(this.#cluster, name, folder as string);
    this.#isClaimed = true;
    return name;
  }

  async destroy(): Promise<void> {
    const cluster = this.#cluster;
    await (this.#isClaimed ? cluster.clearUp(() => this.#letGo()) : removeDisk(cluster, this.#order.name));
    await this.#outpost.leave();
  }

  async #start(owner: V1OwnerReference): Promise<void> {
    const cluster = this.#cluster;
    const { name, isNew } = this.#order;
    const policies = await ensurePolicies(cluster);
    const { metadata } = await this.#obtain(owner);
    refuseOpenings(policies, metadata?.labels ?? {});
    const pod = await awaitRunning(cluster, name, this.#outpost.setup);
    this.#restarts = statusOf(pod)?.restartCount ?? 0;
    const arrive = `${END_ALL}; ${isNew ? `: >${MARK} || exit` : `[[ -e ${MARK} ]] || exit 0`}; ${PRINT_BOOT}`;
    this.#boot = await outputOf(cluster, name, bash(arrive));
    if (!this.#boot) throw filesGone(name, "has come back empty, as after a restart of its node.");
    await this.#outpost.checkNetwork({ name, node: pod.spec?.nodeName });
  }

  /** From here on, whoever held the disk before can no longer attach to it. */
  async #obtain(owner: V1OwnerReference): Promise<V1Pod> {
    const [cluster, order, { setup }] = [this.#cluster, this.#order, this.#outpost];
    const { name, storage, isNew } = order;
    if (storage === "pod" && !isNew) {
      const mine = { metadata: { annotations: { [HOLDER]: this.#holder } } };
      const pod = await cluster.patch("Pod", name, mine).catch(unless(404));
      const loss = lossOf(pod);
      if (loss) throw filesGone(name, loss);
      return pod as V1Pod;
    }
    if (storage === "volume" && isNew)
      await cluster.create("PersistentVolumeClaim", name, volumeClaim(setup, order, owner));
    else if (storage === "volume") {
      const volume = await cluster.read("PersistentVolumeClaim", name);
      if (!volume || volume.metadata?.deletionTimestamp) throw filesGone(name, "was deleted.");
      if (volume.status?.phase === "Lost") throw filesGone(name, "has lost its volume.");
      // The pod has the claim's name, so there is never more than one.
      await cluster.remove("Pod", name);
      await awaitGone(cluster, name, setup);
    }
    return cluster.create("Pod", name, spacePod(setup, order, owner, this.#holder));
  }

  /** Ends the processes and keeps the files, unless they are another's by now. */
  async #letGo(): Promise<void> {
    const { name, storage } = this.#order;
    const pod = await this.#cluster.read("Pod", name);
    if (!pod || !this.#holds(pod)) return;
    if (storage === "volume") await this.#cluster.remove("Pod", name, { preconditions: { uid: pod.metadata?.uid } });
    else if (!lossOf(pod) && statusOf(pod)?.state?.running) await outputOf(this.#cluster, name, bash(END_ALL));
  }

  #holds(pod: V1Pod): boolean {
    return pod.metadata?.annotations?.[HOLDER] === this.#holder;
  }

  #causeIn(pod: V1Pod | undefined): Error | undefined {
    const { name, storage } = this.#order;
    if (pod && !this.#holds(pod)) return this.#ended("was taken over by another host.");
    const loss = lossOf(pod);
    if (loss) return storage === "pod" && this.#isClaimed ? filesGone(name, loss) : this.#ended(loss);
    const { state, lastState, restartCount = 0 } = statusOf(pod as V1Pod) ?? {};
    const ending =
      state?.terminated ?? (state?.waiting || restartCount > this.#restarts ? lastState?.terminated : null);
    return ending ? this.#ended(describeEnding(ending)) : undefined;
  }

  #ended(how: string): SpaceError {
    const next = this.#isClaimed ? "Its files are kept: try again." : "Create a new space.";
    return new SpaceError("space_failed", `The space's pod ${this.#order.name} ${how}`, next);
  }
}
