// A model with no tool calling works in a space: it writes operations and reads events, as plain text.
// The model is scripted, unless MODEL_URL and MODEL name an OpenAI-compatible server, such as a local one.
import { createOpenAI } from "@ai-sdk/openai";
import { createAgent, createSpace } from "agent-spaces";
import { MockLanguageModelV3 } from "ai/test";

const PROGRAM = `import csv
print(sum(int(row["amount"]) for row in csv.DictReader(open("sales.csv"))))`;

/** Runs a program, and then reports what it printed. */
async function script({ prompt }) {
  const last = JSON.parse(prompt.at(-1).content[0].text).at(-1);
  const operations =
    last.type === "userMessage"
      ? [
          { type: "createFile", path: "total.py", content: PROGRAM },
          { type: "shell", command: "python3 total.py" },
        ]
      : [{ type: "message", content: `The sales come to ${last.stdout.trim()}.` }];
  return {
    content: [{ type: "text", text: JSON.stringify(operations) }],
    finishReason: { unified: "stop" },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  };
}

const { MODEL_URL, MODEL, MODEL_KEY = "none" } = process.env;
const model = MODEL_URL
  ? createOpenAI({ baseURL: MODEL_URL, apiKey: MODEL_KEY }).chat(MODEL)
  : new MockLanguageModelV3({ doGenerate: script });

const space = await createSpace({ files: { "sales.csv": "region,amount\nnorth,120\nsouth,85\nwest,45\n" } });
const agent = createAgent({ model, space, mode: "protocol" });
const { text, items } = await agent.respondFull("What do the sales come to?", { files: ["sales.csv"] });
for (const item of items) if (item.type === "tool-result") console.log(item.text);
console.log(text);
await space.close();
