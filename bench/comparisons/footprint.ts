// What each further idle space costs on Docker and on Kubernetes, the engine's own processes included.
import assert from "node:assert";
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { createSpaces } from "../../dist/index.js";
import type { Line } from "../comparison.ts";
import { underEngines } from "../engines.ts";
import { descendants, readField } from "../measure-memory.ts";

const [FEW, MORE] = [4, 20];
/** Stands in for a network plugin, without which the Kubernetes backend refuses. */
const FIREWALL = `add table inet pods; add chain inet pods out { type filter hook prerouting priority 0; }
add rule inet pods out iifname cni0 reject`;

/** The engine and this process are children of one script. */
const everything = (): number =>
  descendants(process.ppid).reduce((sum, pid) => sum + readField(`/proc/${pid}/smaps_rollup`, "Pss"), 0);

export async function measure(): Promise<Line[]> {
  const backend = process.env.KUBECONFIG?.includes("with-kubernetes") ? "kubernetes" : "docker";
  if (backend === "kubernetes") execFileSync("nft", [FIREWALL]);
  const spaces = createSpaces({ backend, image: process.env.TEST_IMAGE, pool: 0 });
  async function after(count: number): Promise<{ kibibytes: number; files: number }> {
    for (let made = 0; made < count; made++) assert.equal((await (await spaces.create()).run("6 * 7")).result, 42);
    await sleep(3000);
    return { kibibytes: everything(), files: readdirSync("/proc/self/fd").length };
  }
  try {
    const [few, more] = [await after(FEW), await after(MORE)];
    const each = (what: keyof typeof few): number => (more[what] - few[what]) / MORE;
    const ours = `${(each("kibibytes") / 1024).toFixed(1)} MiB; ${each("files").toFixed(1)} open files in the host`;
    return [
      {
        work: `Memory (PSS) of each further idle space, on ${backend}`,
        ours,
        reference: "",
        target: "none",
        met: true,
      },
    ];
  } finally {
    await spaces.close();
  }
}

export const containers = underEngines("footprint-docker", ["docker"], import.meta.url);
export const pods = underEngines("footprint-kubernetes", ["kubernetes"], import.meta.url);
