// A cluster accepts a network policy whether or not anything enforces it, and enforcement may lag a pod's start or
// differ by node. So before any guest code runs in a pod, that pod must fail to reach a listener that is known to be up.
import { lookup } from "node:dns/promises";
import { SpaceError } from "../../protocol/errors.ts";
import type { Address } from "../../protocol/kubernetes-options.ts";
import type { Cluster } from "./cluster.ts";
import { outputOf } from "./exec.ts";
import type { Listener } from "./listener.ts";

/** How long enforcement may lag. */
const LAG = 5000;
/** Silence counts once a lost first packet would have been sent again. */
const SILENCE = 1200;

/** Prints the addresses that it still reaches in the end. Its own loopback shows that it can tell. */
const PROBE = `
const reaches = ({ host, port }) => Promise.race([
  Bun.connect({ hostname: host, port, socket: { data() {} } }).then((socket) => (socket.end(), true), () => false),
  // The second wait lets an answer in that came while this process was held up.
  Bun.sleep(${SILENCE}).then(() => Bun.sleep(20)).then(() => false),
]);
const own = { host: "127.0.0.1", port: Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } }).port };
for (const end = Date.now() + ${LAG}; ; await Bun.sleep(250)) {
  const targets = JSON.parse(process.argv.at(-1));
  const [control, ...results] = await Promise.all([own, ...targets].map(reaches));
  if (!control) throw new Error("the pod cannot reach its own loopback");
  if (results.includes(true) && Date.now() < end) continue;
  console.log(JSON.stringify(targets.filter((_, index) => results[index])));
  process.exit();
}`;

/** Nothing for a server that is reached through the host's loopback or a proxy, which means nothing to a pod. */
async function addressesOf(server: string): Promise<Address[]> {
  const { hostname, port, protocol } = new URL(server);
  const found = await lookup(hostname.replace(/^\[|\]$/g, ""), { all: true }).catch(() => []);
  return found
    .filter(({ address }) => !/^(127\.|0\.0\.0\.0$|::1?$)/.test(address))
    .map(({ address }) => ({ host: address, port: Number(port) || (protocol === "http:" ? 80 : 443) }));
}

export async function proveCutOff(
  cluster: Cluster,
  pod: { name: string; node: string | undefined },
  listener: Listener,
  others: Address[],
): Promise<void> {
  const targets = [...listener.addresses, ...(await addressesOf(cluster.server)), ...others];
  const command = ["bun", "--no-install", "-e", PROBE, JSON.stringify(targets)];
  const answer = await outputOf(cluster, pod.name, command, 4 * LAG);
  if (answer === "[]") return listener.confirm();
  const reached = (JSON.parse(answer) as Address[]).map(({ host, port }) => `${host} port ${port}`).join(", ");
  throw new SpaceError(
    "isolation_unavailable",
    `The cluster does not enforce the network policy on the node "${pod.node}": a pod reached ${reached}. Nothing was run.`,
    "Use a network plugin that enforces NetworkPolicy, such as Calico or Cilium, or keep spaces to nodes that do with kubernetes.nodeSelector.",
  );
}
