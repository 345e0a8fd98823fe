// A pod that only listens. Spaces' pods try to reach it, which shows whether their network policy is enforced.
import type { V1OwnerReference } from "@kubernetes/client-node";
import type { Address } from "../../protocol/kubernetes-options.ts";
import type { Cluster } from "./cluster.ts";
import { outputOf } from "./exec.ts";
import { newName } from "./names.ts";
import { listenerPod, type Setup } from "./pod-spec.ts";
import { awaitRunning } from "./pod-state.ts";
import { LISTENER_PORT } from "./policies.ts";

const LISTEN = `Bun.listen({ hostname: process.env.POD_IPS.includes(":") ? "::" : "0.0.0.0", port: ${LISTENER_PORT},
  socket: { open: (socket) => void socket.end(), data() {} } })`;

/** Waits for each address to answer, as Bun may still be starting. */
const KNOCK = `for host; do
  until (: <>"/dev/tcp/$host/${LISTENER_PORT}") 2>/dev/null; do
    ((SECONDS < 8)) || { echo "nothing listens on $host" >&2; exit 1; }
    read -rt 0.05
  done
done`;

export class Listener {
  readonly addresses: Address[];
  readonly #cluster: Cluster;
  readonly #name: string;
  #knocking: Promise<unknown> = Promise.resolve();
  #next: Promise<void> | undefined;
  isLost = false;

  static async start(cluster: Cluster, setup: Setup, owner: V1OwnerReference): Promise<Listener> {
    const name = newName("listener");
    try {
      await cluster.create("Pod", name, listenerPod(setup, owner, ["bun", "-e", LISTEN]));
      const { status } = await awaitRunning(cluster, name, setup);
      const hosts = status?.podIPs?.map(({ ip }) => ip) ?? [status?.podIP as string];
      const listener = new Listener(cluster, name, hosts);
      await listener.confirm();
      return listener;
    } catch (error) {
      await cluster.discard(name);
      throw error;
    }
  }

  private constructor(cluster: Cluster, name: string, hosts: string[]) {
    this.#cluster = cluster;
    this.#name = name;
    this.addresses = hosts.map((host) => ({ host, port: LISTENER_PORT }));
  }

  /** Rejects unless it answers after this call. It is never restarted, so it has then been up all along. */
  confirm(): Promise<void> {
    const knock = async (): Promise<void> => {
      this.#next = undefined;
      const hosts = this.addresses.map(({ host }) => host);
      await outputOf(this.#cluster, this.#name, ["bash", "-c", KNOCK, "knock", ...hosts]).catch((error) => {
        this.isLost = true;
        throw error;
      });
    };
    // Those who ask meanwhile share the next answer.
    this.#next ??= this.#knocking.then(knock, knock);
    this.#knocking = this.#next;
    return this.#next;
  }

  remove(): Promise<void> {
    return this.#cluster.discard(this.#name);
  }
}
