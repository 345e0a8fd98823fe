// An AI SDK agent becomes a code agent: its tools move into a space, and the model gets `codeTools(space)`.
import { createSpace } from "agent-spaces";
import { codeTools } from "agent-spaces/ai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";
import { exampleModel } from "./scripted-model.mjs";

const cities = ["Paris", "Nantes", "Lyon"];
const tools = {
  listOrders: tool({
    description: "Every order of the year",
    inputSchema: z.object({}),
    outputSchema: z.array(z.object({ city: z.string(), euros: z.number() })),
    execute: () => Array.from({ length: 30_000 }, (_, id) => ({ city: cities[id % 3], euros: 10 + (id % 3) })),
  }),
};

const code = `const totals = {};
for (const { city, euros } of listOrders()) totals[city] = (totals[city] ?? 0) + euros;
Object.entries(totals).sort((a, b) => b[1] - a[1])[0]`;
const model = exampleModel([{ name: "execute_code", input: { code } }, (result) => `The best city: ${result}`]);

const space = await createSpace({ tools });
const { text } = await generateText({
  model,
  tools: codeTools(space),
  stopWhen: stepCountIs(10),
  prompt: "Which city brought in the most?",
});
console.log(text);
await space.close();
