// One space works something out and keeps it as a skill. Later spaces reuse it, also after its tool has changed.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { createSpace, tool } from "agent-spaces";
import { z } from "zod";

const skills = mkdtempSync(`${tmpdir()}/skills-`);
const orders = [
  { id: "A", cents: 1200 },
  { id: "B", cents: 25_000 },
];

const inEuros = tool({
  version: 1,
  inputSchema: z.object({ minEuros: z.number() }),
  execute: ({ minEuros }) => orders.filter(({ cents }) => cents >= minEuros * 100),
});
const inCents = {
  version: 2,
  inputSchema: z.object({ minCents: z.int() }),
  execute: ({ minCents }) => orders.filter(({ cents }) => cents >= minCents),
};
const migrate = ({ minEuros }) => ({ minCents: minEuros * 100 });

async function withSpace(listOrders, use) {
  const space = await createSpace({ skills, tools: { listOrders } });
  await use(space).finally(() => space.close());
}

await withSpace(inEuros, async (space) => {
  const saved = await space.skills.save({
    name: "large_orders",
    description: "Finds the ids of the orders above an amount",
    code: "export const largeOrders = (minEuros: number) => listOrders({ minEuros }).map(({ id }) => id);",
  });
  console.log(`Saved ${saved.name}, which calls ${saved.tools}.`);
});

await withSpace(tool(inCents), async (space) => {
  const { status, problems } = await space.skills.load("large_orders");
  console.log(`After the tool changed it is ${status}:\n  ${problems.join("\n  ")}`);
});

await withSpace(tool({ ...inCents, migrate }), async (space) => {
  const [found] = await space.skills.search("orders above an amount");
  const { result } = await space.run(`${found.usage}\nlargeOrders(100)`);
  console.log(`With a migration it is ${found.status}, and finds ${result}.`);
});

rmSync(skills, { recursive: true });
