import assert from "node:assert";
import { execFileSync } from "node:child_process";
import { setTimeout as delay } from "node:timers/promises";
import { createSpaces } from "../../dist/index.js";
import type { Line } from "../comparison.ts";
import { underEngines } from "../engines.ts";
import { sideBySide, time } from "./side-by-side.ts";

const BUN = ["bun", "-p", "6 * 7"];
/** Stands in for a network plugin in the throwaway cluster, which the backend would otherwise refuse. */
const FIREWALL = `add table inet pods; add chain inet pods out { type filter hook prerouting priority 0; }
add rule inet pods out iifname cni0 reject`;
/** A warm pod's kernel starts after it is counted, and the last pod's removal takes the same cores. */
const SETTLING_TIME = 1000;

const outputOf = (program: string, ...args: string[]): string =>
  execFileSync(program, args, { encoding: "utf8" }).trim();

export async function measure(): Promise<Line[]> {
  const image = process.env.TEST_IMAGE;
  assert(image && process.env.KUBECONFIG, "This runs under scripts/engines/with-kubernetes.");
  outputOf("nft", FIREWALL);
  const spaces = createSpaces({ backend: "kubernetes", image, pool: 1 });
  async function settle(): Promise<void> {
    for (const end = Date.now() + 60_000; (await spaces.stats()).warm === 0; await delay(50))
      assert(Date.now() < end, "The pool did not fill.");
    await delay(SETTLING_TIME);
  }
  try {
    const live = await spaces.create();
    const [pod = ""] = outputOf(
      "kubectl",
      "get",
      "pods",
      "-lagent-spaces/role=space",
      "-oname",
      "--sort-by=.metadata.creationTimestamp",
    ).split("\n");
    await settle();
    const running = await sideBySide({
      work: "A run in a live space, on Kubernetes",
      ours: () => time(async () => assert.equal((await live.run("6 * 7")).result, 42)),
      reference: () => time(() => assert.equal(outputOf("kubectl", "exec", pod, "-cspace", "--", ...BUN), "42")),
      referenceName: "`kubectl exec`",
      factor: 0.05,
      rounds: 30,
    });
    const creating = await sideBySide({
      work: "Create to first result with the pool, on Kubernetes",
      async ours() {
        const started = performance.now();
        const space = await spaces.create();
        assert.equal((await space.run("6 * 7")).result, 42);
        const taken = performance.now() - started;
        await space.close();
        await settle();
        return taken;
      },
      reference: () =>
        time(() => assert.equal(outputOf("docker", "run", "--rm", "--network=none", image, ...BUN), "42")),
      referenceName: "`docker run`",
      factor: 0.1,
      rounds: 9,
    });
    return [creating, running];
  } finally {
    await spaces.close();
  }
}

export const comparison = underEngines("kubernetes", ["docker", "kubernetes"], import.meta.url);
