import { tools, trips } from "../../tools.ts";

const VERBS = ["list", "create", "update", "delete", "archive", "export", "merge", "approve"];
const THINGS = ["invoice", "ticket", "branch", "contact", "shipment", "calendar", "report", "device", "payment"];

/** What the nth of many tools or skills does. Only the last word is its own. */
export const purposeOf = (n: number): string =>
  `${VERBS[n % VERBS.length]} the ${THINGS[n % THINGS.length]} of a customer in region${n}`;

const taking = (...names: string[]) => ({
  type: "object",
  properties: Object.fromEntries(names.map((name) => [name, { type: "number" }])),
  required: names,
});

/** The tools of every space, with `count` more. */
export function toolsWith(count: number): object {
  const more = Array.from({ length: count }, (_, n) => [
    `tool_${n}`,
    { description: purposeOf(n), inputSchema: taking("id"), execute: ({ id }: { id: number }) => id + n },
  ]);
  return {
    add: { description: "Adds two numbers", inputSchema: taking("a", "b"), execute: tools.add },
    getTrips: {
      description: "Trips, of 200 bytes each",
      inputSchema: taking("count"),
      execute: ({ count }: { count: number }) =>
        Array.from({ length: count }, (_, id) => ({ ...trips[id % trips.length], id })),
    },
    ...Object.fromEntries(more),
  };
}
