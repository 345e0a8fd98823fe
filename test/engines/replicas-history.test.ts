// What is read from history, on two replicas that share a PostgreSQL database.
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startReplicas } from "../server/replicas.ts";
import { keysOf, spaceOn } from "../server/support.ts";
import { startPostgres } from "../store/postgres.ts";

const tools = `const simple = (execute = () => "done") => tool({ description: "Office", execute });
  export default {
    findContact: simple(), sendMail: simple(), broken: simple(() => { throw new Error("down\\0") }),
    pay: tool({ needsApproval: true, execute: () => "paid" }),
    confirm: simple(async (_, { ask }) => (await ask({ message: "Sure?" })).approved),
  };`;
const BOTH = "await findContact(); await sendMail()";

let postgres, replicas, a, b;
beforeAll(async () => {
  postgres = await startPostgres();
  replicas = await startReplicas(await postgres.database(), 2, { tools, args: ["--pool", "0"] });
  [a, b] = replicas.servers;
});
afterAll(async () => {
  await replicas?.close();
  await postgres.close();
});

const newKey = async () => ({ key: (await keysOf(a, "create")).key });
const get = async (server, path, init) => (await server.call("GET", path, undefined, init)).body;

/** By name and labels, without the tenant and what differs between processes. */
async function metricsOf(server, init) {
  const text = (await (await server.fetch("/metrics", init)).text()).replace(/tenant="[^"]*",?/g, "");
  const samples = [...text.replaceAll("{}", "").matchAll(/^agent_spaces_(?!process_)(\S+) (\S+)$/gm)];
  return Object.fromEntries(samples.map(([, name, value]) => [name, Number(value)]));
}

test("statistics and metrics add up both, for each key alone, with all that waits", async () => {
  const [mine, theirs] = await Promise.all([newKey(), newKey()]);
  const spaces = await Promise.all([a, b].map((server) => spaceOn(server, {}, mine)));
  const flood = "for (let n = 0; n < 300; n++) await sendMail(); await broken()";
  await Promise.all(spaces.map(({ run }) => run(flood)));
  await spaces[0].run("await pay()");
  await spaces[1].run("await confirm()");
  for (const server of [a, b]) {
    expect(await get(server, "/v1/stats?period=3600000", mine)).toMatchObject({
      spaces: 2,
      runs: { total: 2, byCause: { ToolError: 2 } },
      tools: [
        { name: "sendMail", calls: 600, failures: 0 },
        { name: "broken", calls: 2, failures: 2 },
      ],
    });
    expect(await metricsOf(server, mine)).toMatchObject({
      'runs_total{status="failed"}': 2,
      'tool_calls_total{tool="sendMail",status="ok"}': 600,
      approvals_pending: 2,
      spaces: 2,
    });
    expect(await get(server, "/v1/stats", theirs)).toMatchObject({ runs: { total: 0 }, tools: [] });
    expect(await metricsOf(server, theirs)).toMatchObject({ 'runs_total{status="failed"}': 0, approvals_pending: 0 });
  }
});

test("one learns from the other's use, and the dashboard's routes answer through either", async () => {
  const mine = await newKey();
  const [used, other] = await Promise.all([a, b].map((server) => spaceOn(server, {}, mine)));
  const search = async ({ path }) => (await get(b, `${path}/tools?query=qqq&detail=name-only`, mine)).items;
  expect([await search(other), await search(used)]).toEqual([[], []]);
  for (const code of [BOTH, "await broken()"]) for (let done = 0; done < 3; done++) await used.run(code);
  await expect.poll(() => search(other)).toEqual(["findContact"]);
  const asked = { after: ["findContact"], limit: 1, detail: "name-only" };
  expect((await b.call("POST", `${other.path}/tools/recommend`, asked, mine)).body.items).toEqual(["sendMail"]);
  const { skillOffers, failingTools } = await get(b, "/v1/insights", mine);
  expect(failingTools).toMatchObject([{ name: "broken", commonestError: "down\0" }]);

  expect((await b.call("POST", "/v1/skills", skillOffers[0].skill, mine)).status).toBe(201);
  await expect.poll(async () => (await get(a, "/v1/insights", mine)).skillOffers).toEqual([]);
  for (const server of [a, b]) {
    expect((await get(server, "/v1/skills", mine)).items).toMatchObject([{ code: BOTH, status: "ok" }]);
    expect((await get(server, "/v1/catalog?query=sendMail", mine)).items[0].name).toBe("sendMail");
    const first = await get(server, `${used.path}/runs?limit=3`, mine);
    const rest = await get(server, `${used.path}/runs?cursor=${first.next}`, mine);
    expect([...first.items, ...rest.items].map(({ status }) => status[0]).join("")).toBe("fffccc");
    const program = `${used.path}/runs/${rest.items[0].id}/program`;
    expect(await get(server, program, mine)).toMatchObject({ code: BOTH, startedAt: expect.any(Number) });
    expect((await server.call("GET", program)).status).toBe(404);
  }
});

test("a replica prunes the other's events, but none of a run that waits, and lowers no count", async () => {
  const own = await startReplicas(await postgres.database(), 1, { tools, args: ["--pool", "0"] });
  onTestFinished(() => own.close());
  const [first] = own.servers;
  const { path, run } = await spaceOn(first);
  const waiting = await run("await findContact(); await pay()");
  await first.call("POST", `${path}/processes`, { command: "tool broken '{}'; tool pay '{}'" });
  await expect.poll(async () => (await get(first, "/v1/approvals")).items).toHaveLength(2);
  const old = await run("for (let n = 0; n < 450; n++) await sendMail()", { language: "typescript", context: "other" });
  for (const command of ["true", "true"]) await run(command, { language: "bash" });
  const before = await metricsOf(first);
  expect(before['tool_calls_total{tool="sendMail",status="ok"}']).toBe(450);

  const second = await own.add({ args: ["--pool", "0", "--history-events", "2"] });
  const left = async () =>
    (await get(second, `${path}/history?limit=1000`)).items.map(({ tool, type }) => tool ?? type);
  await expect.poll(async () => (await left()).length).toBeLessThanOrEqual(6);
  expect(await left()).toEqual(["findContact", "broken", "sendMail", "sendMail", "run", "run"]);
  expect((await second.call("GET", `${path}/runs/${old.id}/program`)).status).toBe(404);
  expect(await metricsOf(second)).toEqual(before);
  const decisions = { [waiting.approvals[0].id]: true };
  expect((await second.call("POST", `${path}/runs/${waiting.id}/resume`, { decisions })).body.result).toBe("paid");
});
