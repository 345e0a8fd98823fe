import assert, { AssertionError } from "node:assert";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { Run } from "../../../dist/index.js";
import type { Comparison, Line } from "../../comparison.ts";
import { descendants } from "../../measure-memory.ts";
import { Served } from "./served.ts";

const KILLS = 50;

/** One client's work. A step that a kill cuts off is taken again, with the same idempotency key. */
type Client = { space: string; done: number; step(space: string, id: string): Promise<void> };

/** What the server has acknowledged, by the path that must give it back. */
type Acknowledged = { files: Map<string, string>; runs: Map<string, Run> };

function stepsOn(server: Served, { files, runs }: Acknowledged): Client["step"][] {
  const start = (space: string, id: string, code: string): Promise<Run> =>
    server.post(`${space}/runs`, { code }, { "idempotency-key": id });
  const accept = (space: string, id: string, run: Run): void => {
    if (run.status !== "interrupted") assert.equal(run.result, id, JSON.stringify(run));
    runs.set(`${space}/runs/${run.id}`, run);
  };
  const write = async (space: string, id: string): Promise<void> => {
    await server.send("PUT", `${space}/files/${id}`, id.repeat(100));
    files.set(`${space}/files/${id}`, id.repeat(100));
  };
  const call = async (space: string, id: string): Promise<void> =>
    accept(space, id, await start(space, id, `await note({ id: "${id}" })`));
  const approve = async (space: string, id: string): Promise<void> => {
    let run = await start(space, id, `await note({ id: "before-${id}" }); await pay({ id: "${id}" })`);
    if (run.status === "waiting") {
      const decisions = Object.fromEntries(run.approvals.map((approval) => [approval.id, true]));
      run = await server.post(`${space}/runs/${run.id}/resume`, { decisions });
    }
    accept(space, id, run);
  };
  return [write, call, approve];
}

/** Empty once a process has ended. */
function about(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

/** Kills the server, and counts its processes that are there two seconds later. */
async function crash(server: Served): Promise<number> {
  const known = descendants(server.pid);
  await server.kill("SIGKILL");
  // One that began since the list was made is known by its cgroup, which is named after the server.
  const cgroup = new RegExp(`/agent-spaces-\\d+-${server.pid}-`);
  const isLeft = (pid: number): boolean =>
    (known.includes(pid) || cgroup.test(about(pid, "cgroup"))) && about(pid, "cmdline") !== "";
  const count = (): number => readdirSync("/proc").map(Number).filter(Number.isInteger).filter(isLeft).length;
  for (let tries = 0; tries < 100 && count() > 0; tries++) await sleep(20);
  return count();
}

async function countLost(server: Served, { files, runs }: Acknowledged): Promise<number> {
  const read = (path: string): Promise<string> => server.send("GET", path).catch(() => "{}");
  let lost = 0;
  for (const [path, content] of files) if ((await read(path)) !== content) lost++;
  for (const [path, { status, result }] of runs) {
    const stored: Run = JSON.parse(await read(path));
    if (stored.status !== status || stored.result !== result) lost++;
  }
  return lost;
}

async function measure(): Promise<Line[]> {
  await using server = new Served(["--tools", fileURLToPath(new URL("logged-tools.ts", import.meta.url))]);
  await server.start();
  const acknowledged: Acknowledged = { files: new Map(), runs: new Map() };
  const clients: Client[] = [];
  for (const step of stepsOn(server, acknowledged)) clients.push({ space: await server.create(), done: 0, step });
  const advance = async (client: Client): Promise<void> => {
    await client.step(client.space, `${client.step.name}-${client.done}`).catch((error) => {
      // The server says that it began this request, and will not do so again.
      if (!error.message.includes('"request_interrupted"')) throw error;
    });
    client.done++;
  };
  const work = async (client: Client): Promise<void> => {
    try {
      for (;;) await advance(client);
    } catch (error) {
      // Anything else is the broken connection.
      if (error instanceof AssertionError) throw error;
    }
  };

  let left = 0;
  for (let kill = 0; kill < KILLS; kill++) {
    // One kill in five falls while the spaces wake.
    if (kill % 5 > 0) await Promise.all(clients.map(advance));
    const crashed = sleep(20 + ((kill * 137) % 200)).then(() => crash(server));
    left += (await Promise.all([crashed, ...clients.map(work)]))[0];
    await server.start();
  }
  await Promise.all(clients.map(advance));

  const lost = await countLost(server, acknowledged);
  const calls = readFileSync(`${server.folder}/calls`, "utf8").trimEnd().split("\n");
  const called = new Set(calls);
  const runs = [...acknowledged.runs.values()];
  for (const { status, result } of runs) assert(status === "interrupted" || called.has(result as string));
  const repeated = calls.length - called.size;
  const interrupted = runs.filter(({ status }) => status === "interrupted").length;
  const ours = `${lost} lost of ${acknowledged.files.size} files and ${runs.length} runs (${interrupted} interrupted), ${repeated} of ${calls.length} calls repeated, ${left} processes left`;
  // Not a matter of speed, so a busy machine is no excuse.
  assert.equal(lost + repeated + left, 0, ours);
  return [{ work: `${KILLS} SIGKILLs under load`, ours, reference: "", target: "none of each", met: true }];
}

export const comparison: Comparison = { name: "server-crashes", measure };
