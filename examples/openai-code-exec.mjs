// OpenAI's freeform tool: the model writes plain Python, with no JSON around it, and keeps its reasoning between runs.
import { createSpace, tool } from "agent-spaces";
import { codeTools } from "agent-spaces/openai";
import OpenAI from "openai";
import { z } from "zod";
import { MODEL, openaiSettings } from "./scripted-model.mjs";

const temperature = tool({
  description: "Today's high in a city, in °C",
  inputSchema: z.object({ city: z.string() }),
  execute: ({ city }) => ({ Paris: 14, Lyon: 19, Nantes: 16 })[city],
});

const code = `max(["Paris", "Lyon", "Nantes"], key=lambda city: temperature(city=city))`;
const client = new OpenAI(openaiSettings([{ name: "code_exec", input: code }, (city) => `It is warmest in ${city}.`]));

const space = await createSpace({ tools: { temperature } });
const tools = codeTools(space, { freeform: true });
const input = [{ role: "user", content: "Where is it warmest today: Paris, Lyon or Nantes?" }];
for (let step = 0; step < 10; step++) {
  const response = await client.responses.create({ model: MODEL, input, tools });
  if (response.output_text) console.log(response.output_text);
  const outputs = await tools.answer(response);
  if (outputs.length === 0) break;
  input.push(...response.output, ...outputs);
}
await space.close();
