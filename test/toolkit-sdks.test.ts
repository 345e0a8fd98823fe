// The toolkit through each real SDK, over HTTP, against a scripted model that checks every request.
import Anthropic from "@anthropic-ai/sdk";
import { generateText, stepCountIs, streamText } from "ai";
import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { codeTools as aiTools, showImages } from "../src/agent/sdks/ai.ts";
import { codeTools as anthropicTools } from "../src/agent/sdks/anthropic.ts";
import { codeTools as openaiTools } from "../src/agent/sdks/openai.ts";
import { tool } from "../src/index.ts";
import { PNG } from "./models/images.ts";
import { stubModel } from "./models/stub.ts";
import { exec, open } from "./support.ts";

const tools = {
  price: tool({
    description: "The price of seats",
    inputSchema: z.object({ seats: z.number() }),
    execute: ({ seats }) => seats * 1234,
  }),
  screenshot: tool({ execute: () => [{ type: "image", mimeType: "image/png", data: PNG }] }),
};
const run = (code, rest) => ({ name: "execute_code", input: { code, ...rest } });
const prompt = "How much?";
const clientOf = ({ baseURL, apiKey }) => new OpenAI({ baseURL, apiKey, maxRetries: 0 });

const responsesLoop = (options, isStream) => async (space, stub) => {
  const tools = openaiTools(space, options);
  const input = [{ role: "user", content: prompt }];
  for (;;) {
    const request = { model: "gpt-5", store: false, input, tools };
    let response = await clientOf(stub).responses.create({ ...request, stream: isStream });
    if (isStream) for await (const event of response) response = event.response ?? response;
    const outputs = await tools.answer(response);
    if (outputs.length === 0) return response.output.at(-1).content[0].text;
    input.push(...response.output, ...outputs);
  }
};

const chatLoop = (options, isStream) => async (space, stub) => {
  const tools = openaiTools(space, { api: "chat", ...options });
  const messages = [{ role: "user", content: prompt }];
  const { completions } = clientOf(stub).chat;
  for (;;) {
    const request = { model: "gpt-5", messages, tools };
    const completion = await (isStream
      ? completions.stream(request).finalChatCompletion()
      : completions.create(request));
    const answers = await tools.answer(completion);
    if (answers.length === 0) return completion.choices[0].message.content;
    messages.push(completion.choices[0].message, ...answers);
  }
};

const anthropicLoop = (isStream) => async (space, stub) => {
  const client = new Anthropic({ baseURL: stub.origin, apiKey: stub.apiKey, maxRetries: 0 });
  const tools = anthropicTools(space);
  const messages = [{ role: "user", content: prompt }];
  for (;;) {
    const request = { model: "claude", max_tokens: 1000, messages, tools };
    const reply = await (isStream ? client.messages.stream(request).finalMessage() : client.messages.create(request));
    const results = await tools.answer(reply);
    if (results.length === 0) return reply.content.at(-1).text;
    messages.push({ role: "assistant", content: reply.content }, ...results);
  }
};

const aiLoop = (provider, call, options) => async (space, stub) => {
  const settings = { model: stub.models[provider], prompt, tools: aiTools(space), stopWhen: stepCountIs(9) };
  const result = await call({ ...settings, ...options });
  expect(await result.warnings).toEqual([]);
  return result.text;
};

const LOOPS = {
  Responses: responsesLoop(),
  "Responses, strict and streamed": responsesLoop({ strict: true }, true),
  "Chat Completions, strict": chatLoop({ strict: true }),
  "Chat Completions, streamed": chatLoop({}, true),
  Anthropic: anthropicLoop(),
  "Anthropic, streamed": anthropicLoop(true),
  "the AI SDK on Responses": aiLoop("responses", generateText),
  "the AI SDK on Responses, streamed": aiLoop("responses", streamText, {
    providerOptions: { openai: { store: false } },
  }),
  "the AI SDK on Chat Completions": aiLoop("chat", generateText, { prepareStep: showImages }),
  "the AI SDK on Chat Completions, streamed": aiLoop("chat", streamText, { prepareStep: showImages }),
  "the AI SDK on Anthropic": aiLoop("anthropic", generateText, { prepareStep: showImages }),
  "the AI SDK on Anthropic, streamed": aiLoop("anthropic", streamText),
};

/** The keys under which a request holds the image. */
function keysOfImage(request) {
  const keys = [];
  JSON.stringify(request, (key, value) => {
    if (typeof value === "string" && value.includes(PNG)) keys.push(key);
    return value;
  });
  return keys.join();
}

test.each(Object.entries(LOOPS))("a conversation through %s", async (name, loop) => {
  const stub = await stubModel([
    { reasoning: "Look first.", calls: [run("const total = price(2)", { language: null }), run("total + 1")] },
    { calls: [{ name: "run_code", input: {} }, { name: "execute_code", input: { program: "1" } }, run("null.x")] },
    { calls: [run("screenshot()")] },
    "Done.",
  ]);
  expect(await loop(await open({ tools }), stub)).toBe("Done.");
  const [first, second, third] = stub.requests.map((request) => JSON.stringify(request));
  expect(first.split("The price of seats")).toHaveLength(2);
  expect(second).toContain('"2469"');
  expect(third).toMatch(/run_code.*execute_code.*program\\" is not known.*TypeError/);
  expect(keysOfImage(stub.requests[3])).toMatch(/^(image_url|url|data)$/);
  if (/^Anthropic|on Anthropic/.test(name)) expect(second).toContain("signature_");
  expect(new Set(stub.requests.map((request) => JSON.stringify(request.tools))).size).toBe(1);
});

test.each([
  ["Responses", responsesLoop({ freeform: true })],
  ["streamed Responses", responsesLoop({ freeform: true }, true)],
  ["Chat Completions", chatLoop({ freeform: true })],
])("code_exec takes plain Python on %s", async (_, loop) => {
  const code = (input) => ({ calls: [{ name: "code_exec", input }] });
  const stub = await stubModel([code('{"total": price(seats=2)}'), code("```py\nscreenshot()\n```"), "Done."]);
  expect(await loop(await open({ tools }), stub)).toBe("Done.");
  expect(stub.requests[0].tools).toHaveLength(1);
  expect(JSON.stringify(stub.requests[0].tools)).toContain("def price(seats: float)");
  expect(JSON.stringify(stub.requests[1])).toContain('{\\"total\\":2468}');
  expect(keysOfImage(stub.requests[2])).toMatch(/^(image_url|url)$/);
});

test.each(["Responses", "Chat Completions, strict", "the AI SDK on Responses"])(
  "arguments that are not JSON are answered through %s",
  async (name) => {
    const stub = await stubModel([{ calls: [{ name: "execute_code", input: '{"code": "1' }] }, "Sorry."]);
    expect(await LOOPS[name](await open(), stub)).toBe("Sorry.");
    expect(JSON.stringify(stub.requests[1].input ?? stub.requests[1].messages)).toContain("JSON");
  },
);

test.each([
  ["code_exec", responsesLoop({ freeform: true }), { name: "code_exec", input: "write_file('ran', '')" }],
  ["Chat Completions", chatLoop(), run("write_file('ran', '')")],
  ["Anthropic", anthropicLoop(), run("write_file('ran', '')")],
])("a call that was cut off does not run: %s", async (_, loop, call) => {
  const space = await open();
  for (const cutOff of [true, "refusal", false]) {
    await loop(space, await stubModel([{ calls: [call], cutOff }, "Done."]));
    expect(await space.files.list()).toHaveLength(cutOff ? 0 : 1);
  }
});

test("with only its tools, the AI SDK sends Chat Completions no base64 as text", async () => {
  const stub = await stubModel([{ calls: [run("screenshot()")] }, "Done."]);
  await aiLoop("chat", generateText)(await open({ tools }), stub);
  expect(keysOfImage(stub.requests[1])).toBe("");
  expect(stub.requests[1].messages.at(-1).content).toContain("showImages");
});

test("the AI SDK's signal cancels the program", async () => {
  const stub = await stubModel([{ calls: [run("console.log('begun'); await Bun.sleep(60_000)")] }]);
  const stop = new AbortController();
  const answers = [];
  const tools = aiTools(await open(), { onStdout: () => stop.abort(), onAnswer: (answer) => answers.push(answer) });
  await generateText({ model: stub.models.responses, prompt, tools, abortSignal: stop.signal });
  expect(answers).toMatchObject([{ isError: true, run: { status: "cancelled" } }]);
});

describe("options", () => {
  test("the instructions can be left to the system prompt", async () => {
    const space = await open({ tools });
    for (const codeTools of [aiTools, openaiTools, anthropicTools]) {
      expect(JSON.stringify(codeTools(space))).toContain("price(");
      expect(JSON.stringify(codeTools(space, { instructions: false }))).not.toContain("price(");
      expect(() => codeTools(space, { instruction: false })).toThrow('Did you mean "instructions"');
    }
  });

  test("the caller's own tools are left to it, and a reply of the other API is refused", async () => {
    const tools = openaiTools(await open());
    const output = [{ type: "function_call", call_id: "1", name: "weather", arguments: "{}" }];
    expect(await tools.answer({ output }, { except: ["weather"] })).toEqual([]);
    expect(await tools.answer({ output })).toMatchObject([{ output: expect.stringContaining("No tool is named") }]);
    await expect(tools.answer({ choices: [] })).rejects.toThrow('{ api: "chat" }');
  });
});

test("the stub refuses what a provider would", async () => {
  const stub = await stubModel(["", "", ""]);
  const { responses, chat } = clientOf(stub);
  const loose = { type: "function", name: "f", strict: true, parameters: { type: "object", properties: {} } };
  const unanswered = { type: "function_call", call_id: "1", name: "f", arguments: "{}" };
  await expect(responses.create({ model: "m", input: "a", tools: [loose] })).rejects.toThrow("additionalProperties");
  await expect(responses.create({ model: "m", input: [unanswered] })).rejects.toThrow("no output");
  const messages = [{ role: "user", content: "a" }];
  await expect(chat.completions.create({ model: "m", messages, tools: [loose] })).rejects.toThrow("tools[0]");
  expect(stub.faults.splice(0)).toHaveLength(3);
});

test.each(["ai-sdk", "openai-code-exec"])("the example %s", async (name) => {
  const { code, stdout, stderr } = await exec(process.execPath, [`examples/${name}.mjs`], {
    env: { PATH: process.env.PATH },
  });
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  expect(stdout).toContain("Lyon");
});
