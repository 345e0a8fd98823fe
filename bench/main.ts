// npm run bench [-- NAME... --corpora FOLDER], or [-- doors --door A,B --work C,D] for a part of the matrix.
// The report goes to stdout and progress to stderr.
// A wrong answer is a failure. A missed target is only reported, since a busy machine can cause one.
import { parseArgs } from "node:util";
import { choose } from "./choose.ts";
import type { Line } from "./comparison.ts";
import { comparison as agent } from "./comparisons/agent.ts";
import { comparison as catalog } from "./comparisons/catalog.ts";
import { comparison as declarations } from "./comparisons/declarations.ts";
import { comparison as docker } from "./comparisons/docker.ts";
import { matrix } from "./comparisons/doors/matrix.ts";
import { containers, pods } from "./comparisons/footprint.ts";
import { comparison as gate } from "./comparisons/gate.ts";
import { history, storedRuns } from "./comparisons/history.ts";
import { comparison as kubernetes } from "./comparisons/kubernetes.ts";
import { comparison as learning } from "./comparisons/learning.ts";
import { comparison as mcp } from "./comparisons/mcp.ts";
import { comparison as mcpServer } from "./comparisons/mcp-server.ts";
import { comparison as network } from "./comparisons/network.ts";
import { comparison as pii } from "./comparisons/pii.ts";
import { comparison as search } from "./comparisons/search.ts";
import { comparison as browse } from "./comparisons/server/browse.ts";
import { comparison as serverCrashes } from "./comparisons/server/crashes.ts";
import { comparison as server } from "./comparisons/server/latency.ts";
import { load as serverLoad, spaces as serverSpaces } from "./comparisons/server/load.ts";
import { comparison as replicas } from "./comparisons/server/replicas.ts";
import { comparison as start } from "./comparisons/start.ts";
import { comparison as tokens } from "./comparisons/tokens.ts";
import { comparison as workspace } from "./comparisons/workspace.ts";
import { lanesOf } from "./lanes.ts";
import { checkMachine, describeMachine } from "./machine.ts";
import { type Result, report } from "./report.ts";
import { rows } from "./rows.ts";

const comparisons = [
  search,
  learning,
  declarations,
  catalog,
  mcp,
  workspace,
  gate,
  pii,
  network,
  tokens,
  agent,
  mcpServer,
  start,
  docker,
  kubernetes,
  containers,
  pods,
  server,
  serverLoad,
  serverSpaces,
  serverCrashes,
  replicas,
  browse,
  history,
  storedRuns,
];

try {
  const { values, positionals: words } = parseArgs({
    options: { corpora: { type: "string" }, door: { type: "string" }, work: { type: "string" } },
    allowPositionals: true,
  });
  const named = [...rows, ...comparisons, { name: "doors" }].map((each) => [each.name, each] as const);
  const selected = new Map(choose(named, words));
  const isSelected = ({ name }: { name: string }): boolean => selected.has(name);

  checkMachine(new Set(rows.filter(isSelected).flatMap((row) => row.contestants)));
  const results: Result[] = [];
  for (const row of rows.filter(isSelected)) {
    console.error(`${row.name}: ${row.work}`);
    results.push({ row, figures: await row.measure(row, lanesOf(row)) });
  }
  const lines: Line[] = [];
  for (const { name, needsCorpora, measure } of comparisons.filter(isSelected)) {
    const canRun = !needsCorpora || values.corpora !== undefined;
    console.error(canRun ? name : `${name}: left out, since it needs --corpora FOLDER`);
    if (canRun) lines.push(...(await measure(values.corpora ?? "")));
  }
  const doors = selected.has("doors") ? matrix(values.door?.split(",") ?? [], values.work?.split(",") ?? []) : [];
  console.log(report(results, lines, doors, describeMachine()));
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
