// The owner of a host's pods: a Job that runs nothing, and whose deadline the host keeps putting off. Once it passes,
// the cluster itself deletes the Job and all that it owns. So no host needs to return, and none judges another's pods.
import type { V1OwnerReference, V1PodSpec } from "@kubernetes/client-node";
import { type Cluster, ClusterError } from "./cluster.ts";
import { LABELS, newName, ROLE } from "./names.ts";

export class Lease {
  readonly owner: V1OwnerReference;
  readonly #cluster: Cluster;
  readonly #term: number;
  readonly #began: number;
  readonly #timer: NodeJS.Timeout;
  #renewed: number;

  /** `template` is never run, but must pass the namespace's admission rules. */
  static async take(cluster: Cluster, term: number, template: V1PodSpec): Promise<Lease> {
    const [name, began] = [newName("host"), performance.now()];
    const { metadata } = await cluster.create("Job", name, {
      metadata: { labels: { ...LABELS, [ROLE]: "host" } },
      spec: {
        parallelism: 0,
        activeDeadlineSeconds: Math.ceil(term / 1000),
        ttlSecondsAfterFinished: 0,
        template: { spec: template },
      },
    });
    return new Lease(cluster, { apiVersion: "batch/v1", kind: "Job", name, uid: metadata?.uid as string }, term, began);
  }

  private constructor(cluster: Cluster, owner: V1OwnerReference, term: number, began: number) {
    this.owner = owner;
    this.#cluster = cluster;
    this.#term = term;
    this.#began = this.#renewed = began;
    this.#timer = setInterval(() => void this.#renew(), term / 6).unref();
  }

  /** Whether a new pod can count on it. */
  get isSound(): boolean {
    return performance.now() - this.#renewed < this.#term / 2;
  }

  end(): Promise<void> {
    clearInterval(this.#timer);
    return this.#cluster.clearUp(() => this.#cluster.remove("Job", this.owner.name));
  }

  async #renew(): Promise<void> {
    const now = performance.now();
    const activeDeadlineSeconds = Math.ceil((now - this.#began + this.#term) / 1000);
    try {
      const { status } = await this.#cluster.patch("Job", this.owner.name, { spec: { activeDeadlineSeconds } });
      this.#renewed = status?.conditions?.length ? -Infinity : now;
    } catch (error) {
      // Any other failure may be over by the next renewal.
      if (error instanceof ClusterError && error.status === 404) this.#renewed = -Infinity;
    }
  }
}
