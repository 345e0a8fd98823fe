// The functions that every contestant calls. They use only web APIs, because codemode runs them in workerd.

/** 2 MB as JSON. Flat and mostly text: the cheaper it is to parse, the more the cost of moving it shows. */
export const trips = Array.from({ length: 10_000 }, (_, id) => ({
  id,
  hour: id % 24,
  destination: `Harbour Station ${id % 89}`,
  remarks: `Train ${id} has a restaurant and room for bicycles. `.padEnd(133, "Reserve a seat. "),
}));

export const tools = {
  add: ({ a, b }: { a: number; b: number }): number => a + b,
  slowEcho: ({ value }: { value: number }): Promise<number> =>
    new Promise((resolve) => setTimeout(() => resolve(value), 20)),
  getTrips: (_: { station: string }): typeof trips => trips,
};

export type ToolName = keyof typeof tools;
export const toolNames = Object.keys(tools) as ToolName[];

/** For the contestants that pass input on without validating it. */
export function callTool(name: ToolName, input: unknown): unknown {
  return tools[name](input as never);
}
