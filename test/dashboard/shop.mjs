// A small shop's tools, and programs that use them.
export const TOOLS = `
const after = (time, value) => new Promise((resolve) => setTimeout(resolve, time, value));
const takes = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const region = { enum: ["north", "south", "west"], description: "The sales region." };
export default {
  shop: {
    list_orders: tool({
      description: "List a region's orders of the last twelve weeks.",
      inputSchema: takes({ region }),
      execute: ({ region }) => {
        const seed = "nsw".indexOf(region[0]) + 1;
        const order = (_, id) => ({ id, region, week: 1 + (id % 12), total: 20 * seed + (id % 12) * (5 - seed) + ((id * id * seed) % 37) });
        return after(60 + 45 * seed, Array.from({ length: 240 }, order));
      },
    }),
    get_targets: tool({ description: "Give each region's sales target.", execute: () => after(70, { north: 12000, south: 18000, west: 21000 }) }),
    track_parcel: tool({
      description: "Say where a parcel is.",
      execute: () => Promise.reject(new Error("The carrier's service did not answer.")),
    }),
    refund: tool({
      description: "Pay an order's money back to the customer.",
      inputSchema: takes({ order: { type: "integer" }, note: { type: "string" } }),
      needsApproval: true,
      execute: ({ order }) => (fs.appendFileSync("refunds", order + "\\n"), "refunded " + order),
    }),
    ship: tool({
      description: "Send a parcel.",
      execute: async (_, { ask }) => {
        const schema = takes({ speed: { enum: ["standard", "express"] }, boxes: { type: "integer", title: "Number of boxes" } });
        return (await ask({ message: "How should this order be sent?", schema })).content;
      },
    }),
  },
};`;

export const ANALYSIS = `import pandas as pd

regions = ["north", "south", "west"]
targets = shop.get_targets()

# All 720 orders stay in the space.
orders = pd.DataFrame(
    order
    for region in regions
    for order in shop.list_orders(region=region)
)

weekly = orders.pivot_table(
    "total", "week", "region", aggfunc="sum"
)
weekly.plot(title="Revenue", figsize=(6, 2.8))
write_file("weekly.csv", weekly.to_csv())

for region, total in weekly.sum().items():
    if total < targets[region]:
        print(region, "is behind its target")
`;
