// What a host keeps in the cluster for as long as it has a sandbox there: the owner of its pods, and the listener.
import type { V1OwnerReference } from "@kubernetes/client-node";
import type { Cluster } from "./cluster.ts";
import { Lease } from "./lease.ts";
import { Listener } from "./listener.ts";
import { proveCutOff } from "./network.ts";
import { type Setup, smallPodSpec } from "./pod-spec.ts";

export class Outpost {
  readonly cluster: Cluster;
  readonly setup: Setup;
  readonly #leasing: Promise<Lease>;
  #lease: Lease | undefined;
  #listener: Promise<Listener> | undefined;
  #users = 0;
  #isOver = false;

  constructor(cluster: Cluster, setup: Setup) {
    this.cluster = cluster;
    this.setup = setup;
    this.#leasing = Lease.take(cluster, setup.collectAfter, smallPodSpec(setup, ["true"]));
  }

  /** Otherwise the next sandbox needs another. */
  get isOpen(): boolean {
    return !this.#isOver && (this.#lease?.isSound ?? true);
  }

  /** Gives the owner for a sandbox's pod. Call `leave` afterwards, even if it rejects. */
  async enter(): Promise<V1OwnerReference> {
    this.#users++;
    this.#lease = await this.#leasing;
    this.#listening().catch(() => {}); // It starts beside the sandbox's pod, whose check hears of a failure.
    return this.#lease.owner;
  }

  async leave(): Promise<void> {
    if (--this.#users > 0) return;
    this.#isOver = true;
    // A listener that is still starting goes with the lease, and gives up.
    const removing = this.#listener?.then((listener) => listener.remove()).catch(() => {});
    await Promise.all([removing, this.#lease?.end()]);
  }

  /** A listener that has gone proves nothing, so the check is made once more with a new one. */
  async checkNetwork(pod: { name: string; node: string | undefined }, mayRepeat = true): Promise<void> {
    const starting = this.#listening();
    const listener = await starting;
    try {
      await proveCutOff(this.cluster, pod, listener, this.setup.mustNotReach ?? []);
    } catch (error) {
      if (!listener.isLost) throw error;
      if (this.#listener === starting) this.#listener = undefined;
      await listener.remove();
      if (!mayRepeat) throw error;
      await this.checkNetwork(pod, false);
    }
  }

  #listening(): Promise<Listener> {
    this.#listener ??= Listener.start(this.cluster, this.setup, (this.#lease as Lease).owner).catch((error) => {
      this.#listener = undefined;
      throw error;
    });
    return this.#listener;
  }
}
