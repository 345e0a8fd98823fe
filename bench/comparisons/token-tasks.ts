// The tasks whose tokens are counted, each scripted twice: with direct tool calls, and with code.
import { z } from "zod";
import { tool } from "../../dist/index.js";

export type Call = { name: string; input: object };
/** One reply of the model. Gives the texts that answer its calls. */
export type Ask = (...calls: Call[]) => Promise<string[]>;
/** Gives the data of the final answer, which must be the same both ways. */
export type Script = (ask: Ask) => Promise<unknown>;
export type Task = { work: string; prompt: string; target?: number; direct: Script; code: Script; search: string };

const order = z.object({ id: z.int(), customer: z.int(), region: z.string(), status: z.string(), total: z.number() });
const ticket = z.object({
  id: z.int(),
  title: z.string(),
  body: z.string(),
  status: z.string(),
  openedAt: z.string(),
  blockedBy: z.int().nullable(),
});
const customer = z.object({ id: z.int(), name: z.string(), plan: z.string() });
type Order = z.infer<typeof order>;
type Ticket = z.infer<typeof ticket>;

const orders: Order[] = Array.from({ length: 10_000 }, (_, id) => ({
  id,
  customer: id % 500,
  region: ["north", "south", "east", "west"][id % 4] as string,
  status: id % 1999 === 1998 ? "disputed" : id % 7 === 0 ? "unpaid" : "paid",
  total: 20 + ((id * 37) % 480),
}));

export const TOOLS = {
  listOrders: tool({
    description: "Lists the orders of the year, or those of one month or one customer.",
    inputSchema: z.object({ month: z.int().optional(), customer: z.int().optional() }),
    outputSchema: z.array(order),
    execute: (only) =>
      orders.filter(
        ({ id, customer }) => (!only.month || id % 12 === only.month - 1) && (only.customer ?? customer) === customer,
      ),
  }),
  getTicket: tool({
    description: "Reads a support ticket.",
    inputSchema: z.object({ id: z.int() }),
    outputSchema: ticket,
    execute: ({ id }) => ({
      id,
      title: `The export of report ${id} stops halfway`,
      body: "The nightly export stops after the first page, and the file that is left cannot be opened. Starting it again by hand gives the same result.",
      status: "open",
      openedAt: `2026-03-${10 + (id % 19)}T09:00:00Z`,
      blockedBy: id < 119 ? id + 1 : null,
    }),
  }),
  getCustomer: tool({
    description: "Reads a customer's account.",
    inputSchema: z.object({ id: z.int() }),
    outputSchema: customer,
    execute: ({ id }) => ({ id, name: `Shop ${id}`, plan: id % 2 ? "team" : "free" }),
  }),
};

const CUSTOMERS = [11, 12, 13, 14, 15, 16, 17, 18, 19, 20];

export const SKILL = {
  name: "unpaid_totals",
  description: "The unpaid total of each customer",
  code: `export function unpaidTotals(customers: number[]) {
  const unpaid = (customer: number) => listOrders({ customer }).filter((order) => order.status === "unpaid");
  return customers.map((customer) => unpaid(customer).reduce((sum, order) => sum + order.total, 0));
}`,
};

const one = async <Value>(ask: Ask, name: string, input: object): Promise<Value> =>
  JSON.parse((await ask({ name, input }))[0] as string);
const program =
  (code: string): Script =>
  (ask) =>
    one(ask, "execute_code", { code });
const sum = (some: Order[]): number => some.reduce((total, order) => total + order.total, 0);

/** The toolkit's cost is fixed, so the saving depends on the size. */
const aggregating = (rows: string, period: string, input: object): Task => ({
  work: `Aggregating ${rows} rows by status`,
  prompt: `What did ${period} orders come to, by status?`,
  target: 95,
  search: "list orders",
  async direct(ask) {
    const groups = Map.groupBy(await one<Order[]>(ask, "listOrders", input), ({ status }) => status);
    return Object.fromEntries(Array.from(groups, ([status, some]) => [status, sum(some)]));
  },
  code: program(`const sums: Record<string, number> = {};
for (const { status, total } of listOrders(${JSON.stringify(input)})) sums[status] = (sums[status] ?? 0) + total;
sums`),
});

export const TASKS: Task[] = [
  {
    work: "Filtering 10,000 rows down to 5",
    prompt: "Which of this year's orders are disputed?",
    target: 99,
    search: "list orders",
    direct: async (ask) => (await one<Order[]>(ask, "listOrders", {})).filter(({ status }) => status === "disputed"),
    code: program(`listOrders().filter((order) => order.status === "disputed")`),
  },
  aggregating("834", "March's", { month: 3 }),
  aggregating("10,000", "this year's", {}),
  {
    work: "Chaining 20 calls, each needing the last",
    prompt: "Ticket 100 is blocked. Follow the chain: which ticket holds it all up?",
    target: 90,
    search: "read ticket",
    async direct(ask) {
      let last = await one<Ticket>(ask, "getTicket", { id: 100 });
      while (last.blockedBy) last = await one<Ticket>(ask, "getTicket", { id: last.blockedBy });
      return { id: last.id, title: last.title };
    },
    code: program(`let ticket = getTicket({ id: 100 });
while (ticket.blockedBy) ticket = getTicket({ id: ticket.blockedBy });
({ id: ticket.id, title: ticket.title })`),
  },
  {
    work: "Reusing a skill that reads 10 customers' 20 orders",
    prompt: "How much do customers 11 to 20 each owe?",
    target: 80,
    search: "list orders",
    async direct(ask) {
      const texts = await ask(...CUSTOMERS.map((customer) => ({ name: "listOrders", input: { customer } })));
      return texts.map((text) => sum((JSON.parse(text) as Order[]).filter(({ status }) => status === "unpaid")));
    },
    async code(ask) {
      const [found = ""] = await ask({ name: "search_skills", input: { keyword: "unpaid" } });
      return program(`${/import .*/.exec(found)?.[0]}\nunpaidTotals(${JSON.stringify(CUSTOMERS)})`)(ask);
    },
  },
  {
    work: "One small look-up, where code does not win",
    prompt: "Which plan is customer 7 on?",
    search: "read customer",
    direct: async (ask) => ({ plan: (await one<{ plan: string }>(ask, "getCustomer", { id: 7 })).plan }),
    code: program("({ plan: getCustomer({ id: 7 }).plan })"),
  },
];
