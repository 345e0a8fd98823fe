import type { BackendFlags } from "./backend-flags.ts";
import { ownSpaces } from "./own-spaces.ts";

export async function doctor({ json, ...flags }: BackendFlags & { json?: boolean }): Promise<void> {
  const found = await ownSpaces(flags).status();
  const lines = found.checks.flatMap(({ name, ok, detail, fix }) => [
    `${ok ? "ok  " : "FAIL"}  ${name.padEnd(10)}  ${detail}`,
    ...(fix ? [`${" ".repeat(18)}${ok ? "Better" : "Fix"}: ${fix}`] : []),
  ]);
  const verdict = found.available
    ? `Spaces work here, on ${found.backend}.`
    : "Spaces cannot run here until that is fixed.";
  console.log(json ? JSON.stringify(found) : [...lines, "", verdict].join("\n"));
  if (!found.available) process.exitCode = 1;
}
