// Runs a comparison in a process of its own, with throwaway engines around it (see scripts/engines/with-docker):
//   export async function measure(): Promise<Line[]> { ... }
//   export const comparison = underEngines("docker", ["docker"], import.meta.url);
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import type { Comparison, Line } from "./comparison.ts";

const NO_ENGINE = 125;
const PROGRAM = `const { measure } = await import(process.argv[1]);
process.stdout.write("\\n" + JSON.stringify(await measure()), () => process.exit());`;

/** `module` is the URL of a module that exports `measure`. For both engines, name Docker first. */
export function underEngines(name: string, engines: ("docker" | "kubernetes")[], module: string): Comparison {
  const scripts = engines.map((engine) => join(import.meta.dirname, `../scripts/engines/with-${engine}`));
  async function measure(): Promise<Line[]> {
    const args = [...scripts, process.execPath, "--input-type=module", "-e", PROGRAM, module];
    const { status, stdout } = spawnSync("env", args, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });
    if (status === 0) return JSON.parse(stdout.slice(stdout.lastIndexOf("\n")));
    if (status !== NO_ENGINE) throw new Error(`The comparison "${name}" failed.`);
    // The other comparisons are still worth having on a machine that cannot run an engine.
    return [{ work: name, ours: "not measured", reference: "", target: "an engine that starts", met: false }];
  }
  return { name, measure };
}
