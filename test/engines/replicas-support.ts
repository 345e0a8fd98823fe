import { expect, onTestFinished } from "vitest";
import { FOREIGN_LINES, SCRIBBLE, shell, startReplicas } from "../server/replicas.ts";
import { spaceOn } from "../server/support.ts";
import { startPostgres } from "../store/postgres.ts";

/** A space passes from a frozen replica to a second, and when that is killed to a third. `args` choose the backend. */
export async function takeOverTwice(args) {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const replicas = await startReplicas(await postgres.database(), 3, { args: [...args, "--pool", "0"] });
  onTestFinished(() => replicas.close());
  const [a, b, c] = replicas.servers;
  const space = await spaceOn(a, { files: { kept: "yes" } });
  await a.call("POST", `${space.path}/processes`, SCRIBBLE);
  await expect.poll(async () => Number((await shell(b, space, FOREIGN_LINES)).stdout)).toBeGreaterThan(0);

  a.child.kill("SIGSTOP");
  expect(await shell(b, space, `cat kept; ${FOREIGN_LINES}`)).toMatchObject({ stdout: "yes0\n" });
  a.child.kill("SIGCONT");
  const { id, approvals } = (await b.call("POST", `${space.path}/runs`, { code: `pay({ text: "paid" })` })).body;

  await b.kill();
  const resumed = await c.call("POST", `${space.path}/runs/${id}/resume`, { decisions: { [approvals[0].id]: true } });
  expect([resumed.body, replicas.calls()]).toMatchObject([{ result: "paid" }, ["paid"]]);
  expect((await shell(c, space, "cat kept")).stdout).toBe("yes");
  expect((await c.call("DELETE", space.path)).status).toBe(204);
}
